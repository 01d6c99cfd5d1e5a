"""`inspect` and `diff` on vision towers and diffusion transformers."""

import pytest
from support.small_configs import TEXT

from ropecore import AxialBuilder, RopeLayout, axial_spec, hookimpl, registry

FLUX = {"_class_name": "FluxTransformer2DModel", "attention_head_dim": 16}
FLUX |= {"axes_dims_rope": [4, 6, 6]}


class Tower:
    @hookimpl
    def rope_config(self, config):
        vision = config.section("vision_config")
        spec = axial_spec(8, [4, 4], 100, pairing="half")
        second = [f * vision.number("second", default=1) for f in spec.inv_freq]
        blocks = vision.integer("blocks", default=1)
        return RopeLayout.uniform(spec.replace(blocks=blocks, second_inv_freq=second))

    @hookimpl
    def axial_input_positions(self, config, inputs):
        builder, grid = AxialBuilder(inputs, 2), inputs.grid()
        merge = config.section("vision_config").integer("merge", default=1)
        builder.grid(grid, grid.indices()[1:], merge=merge)
        return builder.build()


@pytest.fixture
def tower(tmp_path):
    (tmp_path / "grid.json").write_text('{"grid_thw": [[1, 2, 4]]}')
    registry.register(Tower(), "qwen2.vision")
    yield lambda **keys: TEXT | {"vision_config": keys}
    registry.unregister("qwen2.vision")


def test_inspect_shows_blocks_second_frequencies_and_each_axis(cli, tower):
    rows = cli("inspect", tower(blocks=2, second=0.5), "--part", "vision", "--pairs").rows
    assert {
        "positions axial, 2 axes",
        "blocks 2, of 4 channels each",
        "second_inv_freq wavelengths 12.57 to 125.7 positions",
        "axis 1 2 pairs (2-3), wavelengths 6.283 to 62.83 positions",
        "1 0 0.1, 0.05 62.83185, 125.6637 -",
    } <= set(rows)
    assert "--part='vision'" in cli("inspect", TEXT, "--part", "audio").error


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, {}),
        ({"blocks": 2}, {"blocks": ["vision_config.blocks"]}),
        ({"second": 2}, {"second_inv_freq": ["vision_config.second"]}),
        ({"merge": 2}, {"merge": ["merge"], "token 2": ["merge"]}),
    ],
)
def test_diff_compares_a_parts_specs_and_positions(cli, tower, change, expected):
    options = "--part", "vision", "--prompt", "grid.json", "--json"
    result = cli("diff", tower(), tower(**change) | {"rope_theta": 5}, *options)
    assert {each["what"]: each["keys"] for each in result.json["differences"]} == expected
    assert result.status == bool(expected)


def test_diff_places_inputs_of_its_own_for_a_diffusion_model(cli):
    assert cli("diff", FLUX, FLUX, "--json").json["prompts_compared"] > 0
    result = cli("diff", FLUX, FLUX | {"axes_dims_rope": [8, 4, 4]})
    assert result.status == 1 and "axes_dims_rope" in result.out
