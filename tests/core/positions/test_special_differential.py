"""Families with position rules of their own, against the installed transformers."""

import numpy as np
import pytest
import torch
from support.special_prompts import CONFIGS, drafts, forwarded, padded

import ropecore
from ropecore_tools.kit.transformers_positions import reference_positions, rope_index

pytest.importorskip("transformers", minversion="5.27")

# transformers takes all of a call's videos to have sound, or none.
VARIANTS = [
    ("qwen2_5_omni", False),
    ("qwen2_5_omni", True),
    ("qwen3_omni_moe", False),
    ("qwen3_omni_moe", True),
    ("hunyuan_vl", False),
    ("minicpmv4_7", False),
    ("glm_image", False),
]


@pytest.mark.parametrize(("family", "sound"), VARIANTS)
def test_random_prompts(family, sound):
    config = CONFIGS[family]
    model = ropecore.load(config)
    for draft in drafts(family, 1, 150, sound):
        inputs = draft.inputs() | {"use_audio_in_video": sound}
        want, delta = reference_positions(config, draft.ids, forwarded(inputs))
        got = model.positions(draft.ids, **inputs)
        np.testing.assert_array_equal(got.ids, want)
        if family == "glm_image":  # It keeps the generated tokens' positions in place of a delta.
            future = rope_index(config).__self__._cached_decode_position_ids
            if future is not None:
                assert torch.equal(got.slice(len(got), len(got) + future.shape[-1]), future[0])
        elif want[:, -1].max() == want.max():  # Otherwise its delta contradicts its own prefill.
            assert got.delta == pytest.approx(delta, abs=1e-3)
        else:
            longer = inputs | {"mm_token_type_ids": [*draft.types, 0]}
            want, _ = reference_positions(config, [*draft.ids, 1000], forwarded(longer))
            np.testing.assert_allclose(got.slice(0, len(got) + 1), want, rtol=1e-6)


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize(("family", "sound"), VARIANTS)
def test_random_batches(family, sound, left):
    config = CONFIGS[family]
    model = ropecore.load(config)
    for seed in range(3):
        batch = {
            k: torch.tensor(v) for k, v in padded(drafts(family, seed, 7, sound), left).items()
        }
        got, _ = model.batch_positions(**batch)
        if "omni" in family:
            del batch["mm_token_type_ids"]
            batch["second_per_grids"] = batch.pop("video_second_per_grid")
            batch["use_audio_in_video"] = sound
        want, _ = rope_index(config)(**batch)
        real = batch["attention_mask"].bool()
        if family == "hunyuan_vl":  # Its image ordinal runs on across the rows.
            got, want = got[:-1], want[:-1]
        assert torch.equal(got[:, real], want[:, real])


def test_minicpmv_stretches_a_thumbnail_as_torch_does():
    model = ropecore.load(CONFIGS["minicpmv4_7"])
    for count in range(1, 41):
        for size in range(1, 41):
            ids = [60, *[50] * count, 61, 62, *[50] * size, 63]
            got = model.positions(ids, target_sizes=[[4, 4 * count], [4, 4 * size]]).ids
            want = torch.linspace(0, size - 1, count).round().long()
            assert torch.equal(got[2, 1 : 1 + count], want), (count, size)
