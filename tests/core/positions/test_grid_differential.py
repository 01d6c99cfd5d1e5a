"""The grid families against the installed transformers' `get_rope_index` and config classes."""

import copy
import importlib
import random

import pytest
import torch
from numpy.testing import assert_array_equal
from support.grid_prompts import FAMILIES, IMAGE, Sample, each_family, padded, random_rows

import ropecore
from ropecore_tools.kit.transformers_positions import reference_positions, rope_index

transformers = pytest.importorskip("transformers", minversion="5.27")


@each_family
def test_random_padded_batches_agree(family):
    model, get_rope_index = family.load(), rope_index(family.config)
    for seed in range(8):
        # transformers takes a run of placeholders for one item, so it needs twins kept apart.
        rows = random_rows(family, seed, twins_touch=False)
        outputs, counted = padded(rows, left=seed % 2)
        tensors = {name: torch.tensor(value) for name, value in outputs.items()}
        want_ids, want_deltas = get_rope_index(**tensors)
        assert_array_equal(counted, want_ids)  # The other grid tests rely on the counted ones.
        for given in (tensors, tensors | {"mm_token_type_ids": None}):
            ids, deltas = model.batch_positions(**given)
            assert_array_equal(ids, want_ids)
            assert_array_equal(deltas, want_deltas)


def test_timed_video_agrees_at_any_frame_rate():
    (family,) = (family for family in FAMILIES if family.timed)
    model, rng = family.load(), random.Random(0)
    sample = Sample(family).text().video(200, 1, 1).text()
    for seconds in [2 / fps for fps in range(1, 61)] + [rng.uniform(0, 4) for _ in range(40)]:
        inputs = sample.media | {"second_per_grid_ts": [seconds], "mm_token_type_ids": sample.types}
        want, delta = reference_positions(family.config, sample.ids, inputs)
        got = model.positions(sample.ids, **inputs)
        assert_array_equal(got.ids, want)
        assert got.delta == delta


# What these config classes' defaults lack, without which the models themselves do not run.
_HALF = {"rope_parameters": {"partial_rotary_factor": 0.5}}
_NEEDED = {
    "glm4v": _HALF,
    "glm46v": _HALF,
    "glmga": _HALF,
    "glm4v_moe": {"head_dim": 128},
    "cohere_compass": {"rope_parameters": {"full_attention": {"rope_theta": 1e4}}},
}


@each_family
def test_defaults_are_those_of_the_config_class(family):
    bare = {"model_type": family.model_type, "text_config": _NEEDED.get(family.model_type, {})}
    ours = ropecore.load(bare)
    filled = transformers.AutoConfig.for_model(**copy.deepcopy(bare))
    theirs = ropecore.load(filled)
    assert ours.specs == theirs.specs
    assert ours.layers == theirs.layers
    assert ours.context_length == theirs.context_length

    vision = filled.vision_config
    side, frames = vision.spatial_merge_size, getattr(vision, "temporal_merge_size", 1)
    size = 1 + family.extra_columns
    image, video = [filled.image_token_id] * size, [filled.video_token_id] * size * 2
    if family.frame_id == IMAGE:
        video = [filled.video_start_token_id, *image * 2, filled.video_end_token_id]
    inputs = {"image_grid_thw": [[1, side, side]], "video_grid_thw": [[2 * frames, side, side]]}
    got, want = (
        model.positions(image + video, second_per_grid_ts=[1.0], **inputs)
        for model in (ours, theirs)
    )
    assert_array_equal(got.ids, want.ids)


@each_family
def test_default_sections_rotate_as_the_models_own_table(family):
    """Default sections stand in the model's code, where no config shows them."""
    bare = {"model_type": family.model_type, "text_config": _NEEDED.get(family.model_type, {})}
    spec = ropecore.load(bare).rotary().spec
    text = transformers.AutoConfig.for_model(**copy.deepcopy(bare)).text_config
    source = importlib.import_module(type(text).__module__.replace("configuration_", "modeling_"))
    (table,) = (
        value
        for name, value in vars(source).items()
        if name.endswith("RotaryEmbedding") and "Vision" not in name
    )
    layer_type = ["full_attention"] if family.model_type == "cohere_compass" else []
    # Token i is at 1 on axis i and at 0 on the others, so only that axis's pairs turn.
    _, sin = table(text)(torch.zeros(1), torch.eye(3, dtype=torch.long)[:, None], *layer_type)
    pairs = len(spec.inv_freq)
    doubled_in_place = torch.equal(sin[..., ::2], sin[..., 1::2])
    sin = sin[0, :, ::2] if doubled_in_place else sin[0, :, :pairs]
    assert sin.argmax(0).tolist() == list(spec.axes)
    torch.testing.assert_close(sin.sum(0), torch.tensor(spec.inv_freq).sin(), rtol=1e-5, atol=0)


def test_no_reference_for_a_model_without_get_rope_index():
    for model_type in ("llama", "qwen3_5_text", "no_such_model"):
        assert reference_positions({"model_type": model_type}, [1, 2], {}) is None
