"""Mistakes that only a well-chosen sample shows, recorded with the wrong plugin in place."""

from dataclasses import replace

import numpy as np
import pytest
from support.acme import GRID, GRID_EXAMPLE, grid_reference, ladder

import ropecore
from ropecore import RopeLayout, RotarySpec, TextModel, VisionTower, registry
from ropecore.testing import Axial, Reference, Rotation, grid_inputs, grid_prompts, record
from ropecore.testing import write_vectors as write

SIZES = {"hidden_size": 64, "num_attention_heads": 4}


@pytest.fixture
def problems(acme, tmp_path):
    def check(name, plugin, example, reference):
        registry.register(plugin, name)
        options = {"oracle": "Acme", "scalings": ["linear"], "unproven": {"attention": "Apart."}}
        write(tmp_path / "v.json", record(name, example, reference, **options))
        results = acme(name, tmp_path / "v.json", strict=True).values()
        return "\n".join(result.detail for result in results if result.status == "failed")

    return check


def text_reference(config):
    size = config.get("hidden_size", 256) // config.get("num_attention_heads", 8)
    size = config.get("head_dim", size)
    inv_freq = ladder(config.get("rope_theta", 1e4), size)
    return Reference(
        [Rotation(size, inv_freq / config.get("rope_scaling", {}).get("factor", 1))]
        * config.get("num_hidden_layers", 2),
        context_length=config.get("max_position_embeddings"),
    )


def tower_reference(config):
    tower = config.get("vision_config", {})
    size = tower.get("hidden_size", 256) // tower.get("num_attention_heads", 8)
    inv_freq = np.tile(ladder(tower.get("rope_theta", 1e4), size // 2), 2)
    rotation = Rotation(size, inv_freq, axes=np.repeat([0, 1], size // 4))

    def positions(grid_thw):
        return np.concatenate([np.indices(grid).reshape(3, -1)[1:] for grid in grid_thw], axis=1)

    layers = [Axial.from_numbers(rotation, positions)] * tower.get("num_hidden_layers", 2)
    return Reference(layers, inputs=grid_inputs())


def test_two_wrong_defaults_with_the_right_ratio(problems):
    example = SIZES
    assert not problems("a", TextModel(hidden_size=256, heads=8, layers=2), example, text_reference)
    wrong = TextModel(hidden_size=512, heads=16, layers=2)
    assert "head_dim is 16, but the vectors have 32" in problems(
        "a", wrong, example, text_reference
    )


def test_a_wrong_count_of_heads_that_the_reference_takes_no_width_for(problems):
    def reference(config):
        if config.get("hidden_size", 256) // config.get("num_attention_heads", 8) not in (16, 32):
            raise ValueError("Its heads have one of two sizes.")
        return text_reference(config)

    wrong = TextModel(hidden_size=1024, heads=32, layers=2)
    assert "head_dim is 4, but the vectors have 16" in problems("a", wrong, SIZES, reference)


def test_two_wrong_defaults_of_a_tower(problems):
    example, right = {"vision_config": SIZES}, VisionTower(hidden_size=256, heads=8, layers=2)
    assert not problems("a.vision", right, example, tower_reference)
    wrong = replace(right, hidden_size=512, heads=16)
    assert "head_dim is 16, but" in problems("a.vision", wrong, example, tower_reference)


def fraction_reference(config):
    """Unlike `grid_reference`, it turns only a part of each head."""
    size = config.get("head_dim") or config.get("hidden_size", 256) // 4
    part = int(size * config.get("partial_rotary_factor", 1))
    whole = grid_reference(config | {"head_dim": part})
    return replace(whole, layers=[replace(each, head_dim=size) for each in whole.layers])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mistake", "word"),
    [({}, "partial_rotary_factor"), ({"head_dim": "derived", "fraction": 1.0}, "head_dim")],
)
def test_a_size_that_the_sections_hide(mistake, word, problems):
    """The sections must fill the rotated pairs, so no key can be varied alone."""

    def found(**changes):
        text = replace(GRID.text, hidden_size=256, heads=4, **{"head_dim": None} | changes)
        example = {k: v for k, v in GRID_EXAMPLE.items() if k != "head_dim"} | SIZES

        def reference(config):
            size = config.get("hidden_size", 256) // config.get("num_attention_heads", 4)
            return replace(fraction_reference({"head_dim": size} | config), attention=())

        return problems("a", replace(GRID, text=text), example, reference)

    assert f"No sample has a {word}" not in found(fraction=1.0)
    assert f"No sample has a {word}" in found(**mistake)


def editor_positions(grid_thw, advance, far=65536):
    """The target lies far away. Each reference image starts where `advance` says."""
    target, *references = (np.indices(grid).reshape(3, -1) for grid in grid_thw)
    start, parts = 0, []
    for grid, cells in zip(grid_thw[1:], references, strict=True):
        parts.append(cells + start)
        start = advance(start, *grid[1:])
    return np.concatenate([*parts, target + far], axis=1)


ADVANCES = {
    "right": lambda start, rows, columns: start + max(rows, columns) + 1,
    "off by one": lambda start, rows, columns: start + max(rows, columns),
    "rows": lambda start, rows, columns: start + rows + 1,
    "columns": lambda start, rows, columns: start + columns + 1,
    "no sum": lambda start, rows, columns: max(rows, columns) + 1,
}


@pytest.mark.parametrize("rule", ADVANCES)
def test_reference_images_beside_a_far_target(rule, problems):
    numbers = {"head_dim": 256, "inv_freq": ladder(1e4, 256), "axes": np.arange(128) % 3}

    class Editor:
        @ropecore.hookimpl
        def rope_config(self, config):
            return RopeLayout.uniform(RotarySpec(**numbers), 1)

        @ropecore.hookimpl
        def axial_input_positions(self, inputs):
            builder, grids = ropecore.AxialBuilder(inputs, 3), inputs.images()
            ids = editor_positions([tuple(g[:3]) for g in grids], ADVANCES[rule])
            for grid in [*grids[1:], grids[0]]:
                own, ids = np.split(ids, [grid.rows * grid.columns], axis=1)
                builder.grid(grid, list(own.reshape(3, 1, grid.rows, grid.columns)))
            return builder.build()

    def reference(config):
        layer = Axial.from_numbers(
            Rotation(**numbers), lambda grid_thw: editor_positions(grid_thw, ADVANCES["right"])
        )
        return Reference([layer], inputs=grid_inputs(video=False))

    found = problems("a.vision", Editor(), {}, reference)
    assert "turns differently" in found if rule != "right" else not found


@pytest.mark.parametrize(("text", "frame"), [(0, [8, 8]), (2, [1, 1, 8, 8])])
def test_the_text_between_frames_can_be_left_out(text, frame):
    prompt = grid_prompts(image=7, video=8, per_frame=True, frame_text=text)[1]
    assert prompt["input_ids"][1 : 1 + 5 * len(frame)] == frame * 5
