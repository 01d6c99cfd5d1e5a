"""Our positions beside vLLM's own, through vLLM's registry, configs and feature classes.

The prompts are those of the plugins' vectors, so transformers' positions are there to say who is
right where the two differ.
"""

import json
import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ropecore.integrations.vllm import MRoPEMixin

SAMPLES = {
    sample["name"]: sample
    for path in Path(__file__).parents[3].glob("plugins/*/*/vectors/*.json")
    for sample in json.loads(path.read_text()).get("samples", ())
    if sample.get("cases")
}
# Each sample, with what vLLM needs in its config besides.
FAMILIES = {
    "cohere_compass": {},
    "cosmos3_edge": {},
    "cosmos3_omni": {"architectures": ["Cosmos3ForConditionalGeneration"]},
    "ernie4_5_vl_moe": {"spatial_conv_size": 2, "temporal_conv_size": 2},
    "glm4v": {},
    "glm4v_moe": {},
    "glm_ocr": {},
    "paddleocr_vl": {},
    "qwen2_vl": {},
    "qwen2_5_vl": {},
    "qwen2_5_omni": {},
    "qwen3_vl": {},
    "qwen3_vl_moe": {},
    "qwen3_5": {},
    "qwen3_5_moe": {},
    "qwen3_omni_moe": {},
    "qwen4_exp": {},
    "minicpmv4_7": {"mrope_mode": "canvas"},
}
# The prompts for which vLLM's own answer is not that of transformers.
FLOAT64_TIME = {"video_seconds_0.7_rounding", "video_seconds_0.08"}
VLLM_DIFFERS = {
    "qwen2_5_vl": FLOAT64_TIME,
    "qwen2_5_omni": FLOAT64_TIME
    | {case["name"] for case in SAMPLES["qwen2_5_omni"]["cases"] if "in_video" in case["name"]},
    "qwen3_omni_moe": FLOAT64_TIME | {"audio_in_video_seconds_0.5"},
    "minicpmv4_7": {"image_at_end_no_closer"},
}


def features_of(case, config, feature):
    """The case's items as vLLM's processors describe them, last first: vLLM promises no order."""
    tokens, inputs = np.array(case["input_ids"]), case["inputs"]
    config = config.get("thinker_config", config)
    types = np.array(inputs.get("mm_token_type_ids", np.zeros_like(tokens))).ravel()
    features = []
    for code, modality in enumerate(("image", "video", "audio"), start=1):
        own_id = config.get(f"{modality}_token_id", config.get(f"{modality}_token_index"))
        own = np.flatnonzero((types == code) | ((types == 0) & (tokens == own_id)))
        for indices, data in _items(modality, own, inputs):
            start, stop = indices[0], indices[-1] + 1
            if inputs.get("use_audio_in_video") and modality != "image":
                # Frames and sound share one span, from marker to marker.
                start = np.flatnonzero(tokens[:start] == config["audio_start_token_id"])[-1]
                stop += np.flatnonzero(tokens[stop:] == config["audio_end_token_id"])[0] + 1
                data |= {"use_audio_in_video": True} if modality == "video" else {}
            elif stop - start > len(indices):  # Frames, with markers and timestamps between.
                start, stop = start - 1, min(stop + 1, len(tokens))
            is_embed = torch.from_numpy(np.isin(np.arange(start, stop), indices))
            span = int(start), int(stop - start), None if is_embed.all() else is_embed
            features.append(feature(modality, *span, **data))
    return features[::-1]


def _items(modality, own, inputs):
    """Each item's token indices, and its outputs under vLLM's names."""
    runs = np.split(own, np.flatnonzero(np.diff(own) > 1) + 1)
    if not len(own):
        return []
    if modality == "audio":
        data = [{"audio_feature_lengths": length} for length in inputs["audio_seqlens"]]
        return zip(runs if len(data) > 1 else [own], data, strict=True)
    if sizes := inputs.get("target_sizes" if modality == "image" else "target_sizes_videos"):
        key = "tgt_sizes" if modality == "image" else "video_tgt_sizes"
        return [(run, {key: [size]}) for run, size in zip(runs, sizes, strict=True)]
    grids = inputs[f"{modality}_grid_thw"]
    data = [{f"{modality}_grid_thw": grid} for grid in grids]
    seconds = inputs.get("second_per_grid_ts") or inputs.get("video_second_per_grid")
    for entry, step in zip(data, seconds if modality == "video" and seconds else (), strict=False):
        entry["second_per_grid_ts"] = step
    if modality == "image" and len(runs) == len(data):
        return zip(runs, data, strict=True)
    patches = np.cumsum([math.prod(grid) for grid in grids])
    return zip(np.split(own, patches[:-1] * len(own) // patches[-1]), data, strict=True)


def without_weights(name, model_config):
    """A sample's model as the registry now gives it, and as vLLM's own class. No layers."""
    from transformers import PreTrainedConfig
    from vllm import ModelRegistry
    from vllm.model_executor.model_loader.utils import get_model_architecture

    config = SAMPLES[name]["config"] | FAMILIES[name]
    if "thinker_config" in config:
        config["thinker_config"] = config["thinker_config"] | {"model_type": name + "_thinker"}
    if name == "minicpmv4_7":  # This release of transformers has no config class for it.
        hf_config = PreTrainedConfig.from_dict(config)
        ours = _new(ModelRegistry.models[config["architectures"][0]], hf_config, 3)
    else:
        settings = model_config(config)
        hf_config, (cls, _) = settings.hf_config, get_model_architecture(settings)
        ours = cls.__new__(cls, vllm_config=SimpleNamespace(model_config=settings))
    mixin, stock_cls = type(ours).__bases__
    assert issubclass(mixin, MRoPEMixin) and stock_cls.__module__.startswith("vllm.")
    stock = stock_cls.__new__(stock_cls)
    vars(stock)["config"] = hf_config
    if name == "minicpmv4_7":
        stock._init_canvas_mrope(None)
    return ours, stock


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family(name, model_config, feature, monkeypatch):
    from vllm.model_executor.models.interfaces import supports_mrope
    from vllm.multimodal.utils import strip_covered_mm_data

    if name == "qwen3_omni_moe":
        monkeypatch.setenv("ROPECORE_VLLM_TRUNCATE", "1")
    ours, stock = without_weights(name, model_config)
    assert supports_mrope(ours)
    differing = set()
    for case in SAMPLES[name]["cases"]:
        tokens = case["input_ids"]
        features = features_of(case, SAMPLES[name]["config"], feature)
        ids, delta = ours.get_mrope_input_positions(tokens, features)
        assert ids.dtype == torch.int64 and type(delta) is int
        assert ids.tolist() == np.floor(case["positions"]).tolist(), case["name"]
        assert case["delta"] is None or delta == math.floor(case["delta"]), case["name"]

        # After a preemption, vLLM prefills the generated tokens too, and strips cached items.
        cached = strip_covered_mm_data(features, len(tokens), uses_mrope=True)
        longer, _ = ours.get_mrope_input_positions([*tokens, 7, 8], cached)
        decoded = torch.arange(len(tokens), len(tokens) + 2).expand(3, -1) + delta
        assert torch.equal(longer, torch.cat([ids, decoded], dim=1)), case["name"]

        if name == "cohere_compass" and "video" in case["name"]:  # vLLM gives it images only.
            continue
        own_ids, own_delta = stock.get_mrope_input_positions(tokens, features)
        if not (torch.equal(ids, own_ids) and delta == own_delta):
            differing.add(case["name"])
    assert differing == VLLM_DIFFERS.get(name, set())


@pytest.mark.parametrize("name", ["qwen2_5_vl", "qwen2_5_omni", "qwen3_omni_moe"])
def test_video_embeddings_with_no_timing(name, model_config, feature, monkeypatch):
    monkeypatch.setenv("ROPECORE_VLLM_TRUNCATE", "1")
    ours, stock = without_weights(name, model_config)
    vars(ours)["config"] = stock.config  # For vLLM's own code, which has the default.
    config = getattr(stock.config, "thinker_config", stock.config)
    prompt = (
        [5, *[config.video_token_id] * 3, 6],
        [feature("video", 1, 3, video_grid_thw=[3, 2, 2])],
    )
    (ids, delta), (own_ids, own_delta) = (
        m.get_mrope_input_positions(*prompt) for m in (ours, stock)
    )
    assert torch.equal(ids, own_ids) and delta == own_delta


def test_a_family_that_vllm_registers_only_on_a_gpu(feature):
    """vLLM also puts markers around each of its frames, so the vectors' prompts do not fit."""
    from vllm.models.hy_v4.common.vl_model import HYV4VLForConditionalGeneration as Stock
    from vllm.transformers_utils.configs.hy_v4 import HYV4VLConfig

    config = HYV4VLConfig(text_config=SAMPLES["hy_v4_vl"]["config"]["text_config"])
    ours, stock = (cls.__new__(cls) for cls in (type("Ours", (MRoPEMixin, Stock), {}), Stock))
    vars(ours)["config"] = vars(stock)["config"] = config

    def frame(token):  # 2 rows of 3 tokens and a newline
        return [config.image_start_token_id, *[token] * 8, config.image_end_token_id]

    frames = [7, *frame(config.video_token_id)] * 2
    video = [config.video_start_token_id, *frames, config.video_end_token_id]
    tokens = [5, *frame(config.image_token_id), *video, 6]
    features = [
        feature("image", 1, 10, image_grid_thw=[1, 4, 6]),
        feature("video", 11, len(video), video_grid_thw=[2, 4, 6]),
    ]
    ids, delta = ours.get_mrope_input_positions(tokens, features)
    own_ids, own_delta = stock.get_mrope_input_positions(tokens, features)
    assert torch.equal(ids, own_ids) and delta == own_delta == -12


@pytest.mark.parametrize(
    "architecture, name",
    [
        ("HunYuanVLForConditionalGeneration", "hunyuan_vl"),
        ("TransformersMultiModalForCausalLM", "glm46v"),
        ("TransformersMultiModalForCausalLM", "qwen2_5_vl"),
    ],
)
def test_the_transformers_back_end(architecture, name, feature):
    """vLLM's own answer here is that of transformers, which the vectors hold."""
    from transformers import AutoConfig
    from vllm import ModelRegistry
    from vllm.transformers_utils.config import mrope_num_dims

    config = SAMPLES[name]["config"]
    hf_config = AutoConfig.for_model(**json.loads(json.dumps(config)))
    model = _new(ModelRegistry.models[architecture], hf_config, mrope_num_dims(hf_config))
    for case in SAMPLES[name]["cases"]:
        features = features_of(case, config, feature)
        ids, delta = model.get_mrope_input_positions(case["input_ids"], features)
        assert ids.tolist() == case["positions"] and case["delta"] in (None, delta), case["name"]


def test_the_transformers_back_end_keeps_models_that_have_no_plugin():
    from transformers import PreTrainedConfig
    from vllm import ModelRegistry

    entry = ModelRegistry.models["TransformersMultiModalForCausalLM"]
    model = _new(entry, PreTrainedConfig(architectures=["UnheardOf"]), 3)
    answer = torch.full((3, 1, 2), 9), torch.tensor([[4]])
    vars(model)["model"] = SimpleNamespace(get_rope_index=lambda **_: answer)
    ids, delta = model.get_mrope_input_positions([1, 2], [])
    assert (ids.tolist(), delta) == ([[9, 9]] * 3, 4)


def _new(entry, hf_config, axes):
    """A model with no layers, where vLLM's `ModelConfig` needs files that we lack."""
    cls = entry.load_model_cls()
    settings = SimpleNamespace(
        hf_config=hf_config, uses_mrope=True, mrope_num_dims=axes, multimodal_config=None
    )
    return cls.__new__(cls, vllm_config=SimpleNamespace(model_config=settings))
