"""Vision towers against transformers' own forward passes, on random configs and grids."""

import json
import random

import pytest
import torch

import ropecore
from ropecore.testing import measured_attention

transformers = pytest.importorskip("transformers")

from support.steps import assert_measured  # noqa: E402
from support.towers import TOWERS  # noqa: E402
from support.towers.sequences import SEQUENCES  # noqa: E402

each_tower = pytest.mark.parametrize("tower", TOWERS.values(), ids=TOWERS)
# Their configs tie the width to other keys.
FIXED_WIDTH = ("efficientloftr",)


def varied(section, rng, keeps_width):
    """The config with other values for whichever of these keys it has."""
    heads, size = rng.choice([2, 4]), rng.choice([8, 16, 20, 40, 72])
    merge, patch = rng.randint(1, 4), rng.randint(1, 3)

    def side():
        return rng.randint(2, 6) * patch + rng.randrange(patch)

    values = {
        **dict.fromkeys(("spatial_merge_size", "adapter_merge_size"), merge),
        **dict.fromkeys(("pos_emb_height", "pos_emb_width"), rng.randint(2, 5)),
        "rope_theta": rng.choice([30.0, 1e4, 1e6]),
        "patch_size": patch,
        "crop_size": side(),
        "head_dim": rng.choice([8, 24]),
        "num_register_tokens": rng.randint(0, 4),
        "num_blocks": rng.randint(1, 3),
        "num_queries": rng.randint(1, 5),
        "global_attn_indexes": rng.sample(range(3), rng.randint(0, 2)),
        "perceiver_resampler_num_latents": rng.randint(0, 4),
        "memory_attention_rope_feat_sizes": [rng.randint(1, 5), rng.randint(1, 5)],
        "memory_attention_rope_k_sizes": [rng.randint(1, 5), rng.randint(1, 5)],
        "memory_attention_hidden_size": 4 * size,
        "pred_hidden_size": 2 * rng.choice([12, 14, 32]),
        "point_query_dims": [size, 16, 8],
        "window_size": rng.randint(2, 4),
    }
    if "spatial_merge_size" in section:
        values["window_size"] = rng.randint(merge * patch, 4 * merge * patch)
    if isinstance(section.get("image_size"), list):
        values["image_size"] = [side(), side()]
    if not keeps_width:
        values |= dict.fromkeys(("num_heads", "num_attention_heads"), heads)
        values |= dict.fromkeys(("hidden_size", "embed_dim", "adapter_in_dim"), heads * size)
    return {
        key: varied(old, rng, keeps_width) if isinstance(old, dict) else values.get(key, old)
        for key, old in section.items()
    }


def random_grids(rng):
    shapes = [(rng.randint(1, 3), rng.randint(1, 3), rng.randint(4, 6)) for _ in range(3)]
    return [(t, *rng.sample([a, b], 2)) for t, a, b in shapes[: rng.randint(1, 3)]]


def load(tower, config):
    return ropecore.load(config, part=tower.name.partition(".")[2] or None)


def saved(data):
    return json.loads(
        transformers.AutoConfig.for_model(**json.loads(json.dumps(data))).to_json_string()
    )


def assert_rotates_alike(models, tower, data, all_grids):
    for name, host in {None: tower, **tower.named}.items():
        network = host.build(host.config(data))
        for grids in all_grids:
            inputs = host.inputs(network.config, grids)
            layers = host.trace(network, inputs)
            for model in models:
                assert name or len(model.layers or [None]) == len(layers)
            for index, layer in enumerate(layers):
                if layer is None:
                    assert all(model.rotary(index) is None for model in models)
                    continue
                # The layers of a full-sized model repeat.
                if index >= 8 and index != len(layers) - 1:
                    continue
                q = torch.randn(1, 1, layer[1], generator=torch.Generator().manual_seed(index))
                want = layer[0](q)
                for model in models:
                    ids = model.axial_positions(**inputs, layer=name or index).ids
                    got, _ = model.rotary(name or index)(ids, q.repeat(len(want), 1, 1))
                    torch.testing.assert_close(got, want, atol=1e-4, rtol=0)


@pytest.mark.slow
@each_tower
def test_random_configs_as_typed_and_as_saved_rotate_like_the_model(tower):
    rng = random.Random(tower.name)
    for _ in range(2):
        data = varied(tower.example, rng, tower.name in FIXED_WIDTH)
        models = [load(tower, data), load(tower, saved(data))]
        assert_rotates_alike(models, tower, data, [random_grids(rng) for _ in range(2)])


# The kit cannot follow angles that differ by head, or within a pair. Nor are the sequences run.
UNMEASURED = ("efficientloftr", "vjepa2", *(each.name for each in SEQUENCES))


@pytest.mark.parametrize("name", [name for name in TOWERS if name not in UNMEASURED])
def test_the_step_before_attention_is_the_measured_one(name):
    tower, calls = TOWERS[name], []
    network = tower.build(tower.config(tower.example))
    attention = tower.attentions(network)[0]
    with attention.register_forward_pre_hook(lambda _, *call: calls.append(call), with_kwargs=True):
        tower.trace(network, tower.inputs(network.config, [(1, 2, 3)]))
    probe = measured_attention(attention, *calls[0][0], **calls[0][1])
    assert_measured(load(tower, tower.example), 0, probe)


@each_tower
def test_a_towers_own_config_loads_like_the_whole_models(tower):
    whole, own = load(tower, tower.example), ropecore.load(tower.config(tower.example))
    if tower.name == "molmo3.vision":  # Its head has no config of its own.
        own = load(tower, tower.config(tower.example))
    if tower.name == "mistral_large4.vision":  # Its section is a Pixtral's, which has half pairs.
        own = load(
            tower,
            {
                "model_type": "mistral_large4",
                "vision_config": tower.config(tower.example).to_dict(),
            },
        )
    assert (own.specs, own.layers) == (whole.specs, whole.layers)


@each_tower
def test_the_default_config_as_saved_agrees_with_our_defaults(tower):
    data = {"model_type": tower.example["model_type"]}
    if "gemma" in tower.name or tower.name == "llava.vision":  # They have no such tower by default.
        data["vision_config"] = {"model_type": tower.config(tower.example).model_type}
    ours, theirs = load(tower, data), load(tower, saved(data))
    assert (ours.specs, ours.layers) == (theirs.specs, theirs.layers)


@pytest.mark.parametrize("seed", range(5))
def test_window_order_and_bounds_are_those_of_transformers(seed):
    from transformers.vision_utils import get_vision_window_index

    rng = random.Random(seed)
    merge, window = rng.randint(1, 3), rng.randint(6, 30)
    grids = [[t, h * merge, w * merge] for t, h, w in random_grids(rng)]
    sizes = {"spatial_merge_size": merge, "window_size": window, "patch_size": 2}
    tower = ropecore.load({"model_type": "qwen2_5_vl", "vision_config": sizes}, part="vision")
    squares, bounds = get_vision_window_index(torch.tensor(grids), merge, window, 2)
    got = tower.axial_positions(grids)
    assert (
        got.order.tolist()
        == (squares[:, None] * merge**2 + torch.arange(merge**2)).ravel().tolist()
    )
    assert got.window_bounds.tolist() == bounds.tolist()


def test_sam3_orders_the_padded_grid_as_its_windows_do():
    from transformers.models.sam3.modeling_sam3 import window_partition

    tower = load(TOWERS["sam3.vision"], TOWERS["sam3.vision"].example)
    windows, _ = window_partition(torch.arange(54).view(1, 9, 6, 1), 3)
    got = tower.axial_positions([[1, 7, 4]], layer="window")
    assert got.order.tolist() == windows.ravel().tolist()
