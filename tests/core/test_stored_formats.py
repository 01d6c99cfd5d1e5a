"""What a release stored opens in every later one. Never rewrite the files in tests/stored."""

import pickle
from pathlib import Path

import pytest
import torch
from support.small_configs import IMAGE, VISION, YARN

import ropecore
from ropecore import ConfigError, model, spec
from ropecore.positions import result

STORED = Path(__file__).parents[1] / "stored"
PROMPT = {"input_ids": [1, *[IMAGE] * 6], "image_grid_thw": [[1, 4, 6]]}


def examples():
    """What pickles-1.pkl was made from."""
    divisors = {"short_factor": [1, 2], "long_factor": [3, 4]}
    stepped = ropecore.get_rope(
        head_dim=8, rotary_dim=4, max_position=16, rope_scaling={"type": "longrope", **divisors}
    )
    dynamic = {"type": "dynamic", "factor": 2}
    loaded = ropecore.load(VISION, rope_scaling=YARN)
    return {
        "spec": stepped.spec.replace(offset=2, axes=[0, 1], second_axes=[1, 2], softmax_factor=2),
        "layer": ropecore.get_rope(head_dim=4, max_position=16, rope_scaling=dynamic),
        "model": loaded,
        "positions": loaded.positions(**PROMPT),
    }


def test_format_1_opens_whole():
    old, new = pickle.loads((STORED / "pickles-1.pkl").read_bytes()), examples()
    assert old["spec"] == new["spec"] and old["spec"].scaling == new["spec"].scaling
    arguments = torch.tensor([3, 99]), torch.ones(2, 4)
    assert torch.equal(old["layer"](*arguments)[0], new["layer"](*arguments)[0])
    for name in ("architecture", "context_length", "layers", "supports_mrope", "defaults"):
        assert getattr(old["model"], name) == getattr(new["model"], name)
    frequencies = (each["model"].rotary().spec.inv_freq for each in (old, new))
    assert next(frequencies) == pytest.approx(next(frequencies), rel=1e-14)
    for positions in (old["positions"], old["model"].positions(**PROMPT)):
        assert positions.slice(5, 9).tolist() == [[1, 1, 4, 5], [2, 2, 4, 5], [2, 3, 4, 5]]
        assert positions.segments == [("text", 0, 1), ("image", 1, 7)]


def windowed():
    """What positions-2.pkl was made from."""
    builder = ropecore.AxialBuilder(ropecore.AxialInputs({}), axes=1)
    builder.grid((1, 2, 3), [[0, 1, 2]], window=2)
    return builder.build()


def test_positions_of_format_2_open_whole():
    old = pickle.loads((STORED / "positions-2.pkl").read_bytes())
    assert torch.equal(old.order, windowed().order)
    assert old.ids.tolist() == [[0, 1, 0, 1, 2, 2]] and old.segments == [("image", 0, 6)]
    assert (old.order.tolist(), old.window_bounds.tolist()) == ([0, 1, 3, 4, 2, 5], [0, 4, 6])


@pytest.mark.parametrize(
    ("name", "home"), [("spec", spec), ("model", model), ("positions", result)]
)
def test_a_later_format_is_refused(name, home, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(home, "FORMAT", 99)
        stored = pickle.dumps(examples()[name])
    with pytest.raises(ConfigError, match=r"stored in format 99.*Upgrade"):
        pickle.loads(stored)
