"""Multimodal models' rotations and positions, against vLLM's and SGLang's own code."""

import copy
import random
from dataclasses import replace

import pytest
import torch
from support.engines import for_each, multimodal_cases, needs
from support.engines.compare import POSITIONS, TOLERANCE, expect_same_rotations
from support.engines.prompts import (
    TEXT,
    engine_positions,
    moss_positions,
    page_positions,
    random_parts,
    style_of,
)
from support.engines.wrappers import observe_model

import ropecore

PROMPTS = 100
PAGES = multimodal_cases.PAGES


def random_prompts(style):
    rng = random.Random(0)
    return [style.prompt(random_parts(rng)) for _ in range(PROMPTS)]


@needs("vllm")
def test_pixtrals_config_as_vllm_makes_it_from_params_json():
    from vllm.transformers_utils.configs.mistral import adapt_config_dict

    sizes = {"dim": 128, "n_heads": 4, "n_kv_heads": 4, "n_layers": 2, "hidden_dim": 128}
    yarn = {"factor": 4, "original_max_position_embeddings": 512, "apply_scale": False}
    params = sizes | {
        "head_dim": 64,
        "norm_eps": 1e-5,
        "vocab_size": 256,
        "rope_theta": 5e4,
        "max_position_embeddings": 2048,
    }
    params |= {"yarn": yarn, "vision_encoder": multimodal_cases.PIXTRAL}
    rewritten = adapt_config_dict(copy.deepcopy(params), defaults={}).to_dict()
    for section in ("text_config", "vision_config"):  # Only typed sections become objects again.
        rewritten[section]["model_type"] = "transformer"
    case = multimodal_cases.vllm(
        rewritten["architectures"][0], rewritten | {"model_type": "adapted"}
    )
    adapted = ropecore.load(rewritten)
    expect_same_rotations(adapted, observe_model(case)[1])
    original = ropecore.load(params, architecture=case.architecture)
    assert original.specs["default"] == adapted.specs["default"].replace(pairing="adjacent")


@for_each(multimodal_cases.ON_GRIDS)
def test_random_prompts_are_placed_as_in_the_engine(case):
    theirs, _ = observe_model(case)
    ours = ropecore.load(case.file())
    for prompt in random_prompts(style_of(case, theirs)):
        want, delta = engine_positions(case, theirs, prompt)
        longer, _ = engine_positions(case, theirs, replace(prompt, ids=[*prompt.ids, TEXT, TEXT]))
        flat = ours.positions(prompt.ids, **prompt.outputs())
        for got in (flat, ours.span_positions(prompt.ids, prompt.items[::-1])):
            assert got.ids.tolist() == want.tolist(), prompt
            assert got.slice(0, len(got) + 2).tolist() == longer.tolist(), prompt
            assert delta in (None, got.delta), prompt


@for_each([case for case in multimodal_cases.ON_GRIDS if case.architecture.startswith("MossVL")])
def test_moss_vls_cross_attention_keys_are_placed_as_in_the_engine(case):
    theirs, _ = observe_model(case)
    ours = ropecore.load(case.file(), part="cross_attention")
    style = style_of(case, theirs)
    for prompt in random_prompts(style):
        if grids := prompt.outputs().get("grid_thw"):
            merged = [[t, h // style.merge, w // style.merge] for t, h, w in grids]
            got = ours.axial_positions(merged, input_ids=prompt.ids).ids
            assert got.tolist() == moss_positions(theirs.config, prompt)[2].tolist(), prompt


@needs("vllm")
@pytest.mark.parametrize("modulus", [0, 3])
def test_unlimited_ocr_2_places_prompts_and_responses_as_in_vllm(modulus):
    section = PAGES | {"sparse_rope_page_mod": modulus}
    model = ropecore.load(multimodal_cases.UNLIMITED_OCR_2 | {"sparse_attention_config": section})
    image, page = section["image_token_id"], section["page_token_id"]
    rng = random.Random(0)
    for _ in range(PROMPTS):
        ids = [TEXT] * rng.randrange(3)
        for _ in range(rng.randint(1, 5)):
            ids += [page, *[image] * rng.randint(1, 6), *[TEXT] * rng.randrange(2)]
        ids += [TEXT, *rng.choices([TEXT, TEXT, page], k=rng.randrange(25))]
        got = model.positions(ids).slice(0, len(ids) + 2)
        assert got.tolist() == page_positions(section, [*ids, TEXT, TEXT]).tolist(), ids


@pytest.mark.parametrize("engine", [pytest.param(e, marks=needs(e)) for e in ("vllm", "sglang")])
@pytest.mark.parametrize(("name", "branch"), [("default", "main"), ("indexer", "index")])
def test_unlimited_ocr_2_rotates_as_in_the_engine(engine, name, branch):
    section = PAGES | {"sparse_rope_page_mod": 0}
    positions, q = POSITIONS[:2], torch.randn(POSITIONS.shape[1], 32)
    if engine == "vllm":
        from vllm.model_executor.layers.dash_attention import page_rope

        want = page_rope(q, *positions, section, main=branch == "main")
    else:
        from sglang.srt.layers.attention.unlimited_ocr_v2_backend import _rope_from_cfg

        cos, sin = _rope_from_cfg(section, 32, branch).cos_sin(*positions, torch.float32)
        want = q * cos + torch.cat([-q[:, 16:], q[:, :16]], dim=1) * sin
    got, _ = ropecore.load(multimodal_cases.UNLIMITED_OCR_2).rotary(name)(positions, q)
    assert (got - want).abs().max() < TOLERANCE
