"""Compares a loaded model with what an engine built."""

import math

import pytest
import torch

import ropecore

POSITIONS = torch.tensor(
    [[0, 1, 7, 130, 1000, 2047], [0, 5, 2, 900, 31, 1500], [0, 9, 77, 4, 2000, 8]]
)
# The engines' angles are float32, and so off by about 1e-4 rad at these positions.
TOLERANCE = 2e-3
_FAR = torch.tensor([0, 62, 63, 64, 511, 512, 8190, 8191, 100_000])


def expect_same_rotations(model, observed, *, sliced=False):
    """`sliced`: the engine's layers are given only the channels that rotate."""
    count = len(model.layers or observed.layers)  # The plugin may leave the number open.
    ours = [model.rotary(index) is not None for index in range(count)]
    assert ours == [bool(seen) for seen in observed.layers], "other layers rotate"
    for index, seen in enumerate(observed.layers):
        if seen:
            spec = model.rotary(index).spec
            assert spec.softmax_factor == pytest.approx(seen.softmax_factor), "softmax_factor"
            _expect_same(f"layer {index}", spec, seen, sliced)
    for index, scale in enumerate(observed.query_scales):
        got, want = model.query_scale(_FAR, index), scale(_FAR)
        ones = torch.ones(len(_FAR))
        torch.testing.assert_close(ones if got is None else got, ones if want is None else want)
    assert ("indexer" in model.specs) == bool(observed.indexer), "indexer"
    if observed.indexer:
        _expect_same("the indexer", model.specs["indexer"], observed.indexer, sliced=True)


def expect_same_steps(model, observed, *, may_refuse=False):
    """A step that the engine shows to be inexpressible must be refused."""
    for index, want in enumerate(observed.steps):
        try:
            got = model.attention(index)
        except ropecore.ConfigError as error:
            is_described = "does not describe" not in str(error)
            assert is_described and (may_refuse or isinstance(want, str)), f"attention: {error}"
            continue
        assert not isinstance(want, str), f"attention {index} must be refused: {want}"
        ours, theirs = _facts(got), _facts(want)
        wrong = [key for key in ours | theirs if ours.get(key) != pytest.approx(theirs.get(key))]
        found = ", ".join(f"{key} is {ours.get(key)}, not {theirs.get(key)}" for key in wrong)
        assert not wrong, f"attention {index}: {found}"


def _facts(step):
    if step is None:
        return {"softmax": False}
    facts = {name: getattr(step, name) for name in ("head_dim", "norm", "v_norm_eps", "clip")}
    facts |= {"softmax": True, "scale": float(f"{step.softmax_scale:.4e}")}
    if step.norm:
        facts |= {name: getattr(step, name) for name in ("eps", "weight_offset", "across_heads")}
        facts |= {name: math.prod(shape) for name, shape in step.shapes.items()}
        # With no weights, an RMS norm commutes with a rotation that keeps lengths.
        commutes = not step.shapes and step.norm == "rms"
        facts |= {"only": step.only, "after_rotation": step.after_rotation and not commutes}
    return facts


def _expect_same(what, spec, seen, sliced):
    if sliced and seen.head_dim == spec.rotary_dim:
        spec = spec.replace(head_dim=spec.rotary_dim, offset=0)
    assert (spec.head_dim, spec.num_axes) == (seen.head_dim, seen.num_axes), f"{what}: sizes"
    positions = POSITIONS[: seen.num_axes]
    q = torch.randn(positions.shape[1], seen.head_dim, generator=torch.Generator().manual_seed(0))
    got, _ = ropecore.Rotary(spec)(positions, q)
    error = (got - seen.rotate(positions, q)).abs().max().item()
    assert error < TOLERANCE, f"{what} is off by {error:.2g}"
