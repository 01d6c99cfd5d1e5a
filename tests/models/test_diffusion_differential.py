"""The diffusion transformers' plugins, against the code of diffusers' models and pipelines."""

import os
import random
from dataclasses import replace
from functools import partial

import pytest
import torch

import ropecore
from ropecore.testing import measured_attention

pytest.importorskip("diffusers")
from support.diffusion import FAMILIES, inputs_for, trials
from support.diffusion.attention import attention_of, step_of, text_norms
from support.diffusion.probe import arguments, saved, tiny
from support.steps import assert_measured, norm_of

SEEDS = range(int(os.environ.get("ROPECORE_SEEDS", 2)))


@pytest.mark.parametrize("name", FAMILIES)
def test_keys_rotate_as_in_the_models_own_code(name):
    for seed in SEEDS:
        for trial in trials(name, seed):
            model = ropecore.load(trial.config)
            ids = model.axial_positions(**trial.inputs, layer=trial.layer).ids
            ours, _ = model.rotary(trial.layer)(ids, trial.head.repeat(len(trial.rotated), 1))
            torch.testing.assert_close(
                ours,
                trial.rotated,
                atol=FAMILIES[name].tolerance,
                rtol=0,
                msg=lambda text: f"{text}\nseed {seed}, {trial.layer}, {trial.inputs}",  # noqa: B023
            )


def _steps(model):
    return [model.attention(name) for name in model.specs if _is_served(model, name)]


def _is_served(model, name):
    try:
        model.attention(name)
    except ropecore.ConfigError:
        return False
    return True


# The kit cannot follow angles that differ by head or within a pair, or keys that a mask zeroes.
UNMEASURED = ("LTX", "Ernie", "HiDream")


@pytest.mark.parametrize("name", FAMILIES)
def test_the_step_before_attention_is_the_models_own(name):
    """It is measured by running the attention, wherever the family's trial reaches that."""
    rng, family = random.Random(name), FAMILIES[name]
    host = tiny(name, **family.config(rng))
    model = ropecore.load(saved(host))
    for layer in family.layers:
        size = model.rotary(layer).head_dim
        if isinstance(want := step_of(host, layer, size), str | None):
            assert not _is_served(model, layer) if want else model.attention(layer) is None
            continue
        attention, calls = attention_of(host, layer), []
        for other in (others := text_norms(attention)):
            own = norm_of(attention, "q" if "q" in other else "k")
            assert repr(getattr(attention, other)) == repr(own)
            setattr(attention, other, own)
        assert _is_served(model, layer) != bool(others)
        step = "stream" if others else layer
        assert replace(model.attention(step), spec=None) == want
        with attention.register_forward_pre_hook(partial(_note, calls), with_kwargs=True):
            family.rotated(host, torch.ones(size), layer, **_rich_inputs(name, layer, host))
        if calls and not any(part in name for part in UNMEASURED):
            assert_measured(model, step, measured_attention(attention, *calls[0][0], **calls[0][1]))


def _note(calls, module, *call):
    calls.append(call)


def _rich_inputs(name, layer, host):
    drawn = (inputs_for(name, layer, random.Random(seed), saved(host)) for seed in range(99))
    return next(each for each in drawn if min(each.get("grid_thw", [[2] * 3])[0][1:]) > 1)


# The keys for which the class has no default that runs.
NEEDED = {
    "HunyuanDiT2DModel": {"patch_size": 2},
    "HunyuanDiT2DControlNetModel": {"patch_size": 2},
    "EasyAnimateTransformer3DModel": {"patch_size": 2},
    "HiDreamImageTransformer2DModel": {"axes_dims_rope": [64, 32, 32], "patch_size": 2},
    "OmniGenTransformer2DModel": {
        "rope_scaling": {"short_factor": [1.5] * 48, "long_factor": [2.5] * 48}
    },
    "CogVideoXTransformer3DModel": {"use_rotary_positional_embeddings": True},
    "ConsisIDTransformer3DModel": {"use_rotary_positional_embeddings": True},
}


@pytest.mark.parametrize("name", FAMILIES)
def test_an_absent_key_means_the_classs_default(name):
    bare = {"_class_name": name} | NEEDED.get(name, {})
    short, full = ropecore.load(bare), ropecore.load(arguments(name) | bare)
    assert (short.specs, _steps(short)) == (full.specs, _steps(full))
    for trial in trials(name, 0):
        ids = (
            each.axial_positions(**trial.inputs, layer=trial.layer).ids for each in (short, full)
        )
        assert torch.equal(*ids)


@pytest.mark.parametrize(
    ("name", "config", "cause"),
    [
        ("MochiTransformer3DModel", {}, "learned"),
        ("HunyuanVideoFramepackTransformer3DModel", {}, "averages cos and sin"),
        ("FluxTransformer2DModel", {"attention_head_dim": 160}, "head"),
        ("Flux2Transformer2DModel", {"axes_dims_rope": [16, 56, 56]}, "needs 4"),
        ("ChronoEditTransformer3DModel", {"attention_head_dim": 64}, "no rotation"),
        ("AnyFlowFARTransformer3DModel", {"compressed_patch_size": [1, 16, 16]}, "no position"),
        ("HiDreamImageTransformer2DModel", {"axes_dims_rope": [32, 32]}, "3 entries"),
        ("LTX2VideoTransformer3DModel", {"rope_type": "half"}, "rope_type"),
        ("WanModel", {"model_type": "s2v"}, "another rule"),
        ("AllegroTransformer3DModel", {"interpolation_scale_t": None}, "null"),
        ("OmniGenTransformer2DModel", {}, "long_factor"),
    ],
)
def test_a_config_that_no_spec_expresses_is_refused(name, config, cause):
    with pytest.raises(ropecore.ConfigError, match=cause):
        ropecore.load({"_class_name": name} | config)


IMAGE = [1, 4, 6]


@pytest.mark.parametrize(
    ("name", "grids", "inputs", "cause"),
    [
        ("FluxTransformer2DModel", [IMAGE], {}, "text_length"),
        ("FluxTransformer2DModel", [[2, 4, 6]], {"text_length": 3}, "frame"),
        ("FluxTransformer2DModel", [IMAGE], {"text_length": 3, "start_frame": 1}, "start_frame"),
        ("ChromaTransformer2DModel", [IMAGE] * 2, {"text_length": 3}, "2 grids"),
        ("WanTransformer3DModel", [IMAGE], {"text_length": 3}, "text_length"),
        ("LTXVideoTransformer3DModel", [IMAGE], {}, "fps"),
        ("HeliosTransformer3DModel", [IMAGE] * 3, {}, "averages cos and sin"),
        ("ZImageTransformer2DModel", [IMAGE] * 2, {"text_length": 3}, "omni"),
        ("QwenImage21Transformer2DModel", [IMAGE] * 2, {"text_length": 3}, "reference_offsets"),
        ("Kandinsky5Transformer3DModel", [IMAGE], {"scale_factor": [1, 0, 1]}, "scale_factor"),
        ("Kandinsky5Transformer3DModel", [IMAGE], {}, "One frame needs the input scale_factor"),
        ("Kandinsky6SRTransformer3DModel", [IMAGE], {}, "multiples of 8"),
        ("HiDreamImageTransformer2DModel", [[1, 64, 65]], {"text_length": 3}, "4096"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(name, grids, inputs, cause):
    model = ropecore.load({"_class_name": name} | NEEDED.get(name, {}))
    with pytest.raises(ropecore.PromptError, match=cause):
        model.axial_positions(grids, **inputs)


def test_cogvideox_2b_does_not_rotate():
    assert ropecore.load({"_class_name": "CogVideoXTransformer3DModel"}).rotary() is None
