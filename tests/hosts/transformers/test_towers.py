"""Vision towers, patched beside stock."""

import copy
import pickle

import pytest
import torch
import transformers
from support import tiny_models as tiny

from ropecore.integrations.transformers import describe, patch, unpatch

# Wider than a window, tall, and of several frames.
GRIDS = torch.tensor([[1, 4, 14], [1, 10, 2], [3, 6, 6]])
FRAMES = torch.tensor([[1, 4, 14], [1, 10, 2], *[[1, 6, 6]] * 3])
PIXELS = torch.randn(int(GRIDS.prod(1).sum()), 12, generator=torch.Generator().manual_seed(0))


def outcome(model):
    """The tower's output, and the gradients of its weights and its pixels."""
    tower, pixels = model.model.visual, PIXELS.clone().requires_grad_()
    grids = FRAMES if model.config.model_type == "glm4v" else GRIDS  # It takes frames one by one.
    output = tower(pixels, grid_thw=grids).pooler_output
    used = pixels, *tower.blocks.parameters()
    return output, torch.autograd.grad(output.sin().sum(), used)


def build(name):
    model = tiny.with_trained_norms(tiny.build(name))
    for block in model.model.visual.blocks:  # So that the output depends on the rotation.
        block.attn.qkv.weight.data.normal_(0, 0.4)
        block.attn.proj.weight.data.normal_(0, 0.4)
    return model


def tower_state(model):
    (state,) = (s for name, s in describe(model).items() if "visual.rotary" in name)
    return state


@pytest.mark.parametrize("name", ["qwen2_vl", "qwen2_5_vl", "qwen3_vl", "glm4v", "glm_ocr"])
def test_outputs_gradients_and_unpatch(name, rotations, tower_runs, no_other_patches):
    model = build(name)
    expected, before = outcome(model), tiny.snapshot(model)
    assert tower_state(patch(model)) == "patched"
    rotations.clear(), tower_runs.clear()
    tiny.assert_close(outcome(model), expected)
    assert rotations == [(3, name == "glm_ocr")] and tower_runs() == [False, True]
    assert tiny.snapshot(unpatch(model)) == before
    torch.testing.assert_close(outcome(model), expected, atol=0, rtol=0)


def test_a_tower_whose_weights_transformers_permutes():
    """Its plugin gives the pairing of the stored weights, and the patch that of the loaded ones."""
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "patch_size": 2}
    config = transformers.AutoConfig.for_model(
        "kimi_k25",
        text_config=tiny.config("deepseek-v3").to_dict(),
        vision_config=tower | {"num_hidden_layers": 1},
        projection_hidden_size=16,
    )
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config).eval()
    for weight in model.vision_tower.parameters():
        weight.data.normal_(0, 0.4)
    inputs = torch.randn(24, 3, 2, 2), torch.tensor([[1, 4, 6]])
    expected = model.vision_tower(*inputs)[0]
    state = describe(patch(model))["vision_tower.rotary_emb"]
    # On 5.16 its positions cannot be verified, so it keeps its own rotation.
    assert state == "patched" or transformers.__version__.startswith("5.16.")
    tiny.assert_close(model.vision_tower(*inputs)[0], expected)


def test_the_comparison_would_notice_another_rotation():
    model = build("qwen2_5_vl")
    expected = outcome(model)[0]
    next(x for x in model.model.visual.buffers()).mul_(1.5)
    changed = outcome(model)[0]
    assert (changed - expected).norm() > 0.02 * expected.norm()
    assert "not patched: what apply_rotary_pos_emb_vision computes" in tower_state(patch(model))
    assert torch.equal(outcome(model)[0], changed)


def test_a_tower_with_other_positions_is_left_alone():
    model = build("qwen2_vl")
    model.model.visual.spatial_merge_size = 1
    expected = outcome(model)
    assert "its positions are not those of the plugin" in tower_state(patch(model))
    torch.testing.assert_close(outcome(model), expected, atol=0, rtol=0)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_with_a_scaling_has_its_tower_patched_and_unscaled(duplicate, rotations):
    model = build("qwen2_5_vl")
    expected = outcome(model)
    twin = duplicate(patch(model, {"rope_type": "yarn", "factor": 4.0}))
    unpatch(model), rotations.clear()
    tiny.assert_close(outcome(twin), expected)
    assert rotations == [(3, False)]


@pytest.mark.parametrize("patch_first", [True, False])
def test_an_offloaded_tower(patch_first, rotations):
    accelerate = pytest.importorskip("accelerate")
    model, inputs = build("qwen2_5_vl"), tiny.batch("qwen2_5_vl")
    expected = tiny.logits(model, inputs)
    for step in (patch, lambda m: accelerate.cpu_offload(m, "cpu"))[:: 1 if patch_first else -1]:
        step(model)
    rotations.clear()
    tiny.assert_close(tiny.logits(model, inputs), expected)
    assert rotations.count((3, False)) == 2
