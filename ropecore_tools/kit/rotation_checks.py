"""Checks of a plugin's specs: which layer has which, their numbers, and what the kernels do."""

import importlib.util
import os
from collections.abc import Iterator
from unittest import mock

import numpy as np
import torch

from ropecore.compare import differences
from ropecore.extension import load_extension
from ropecore.model import Model
from ropecore.positions.arrays import Array
from ropecore.rotary import Rotary
from ropecore.spec import RotarySpec
from ropecore_tools.kit.compare import Failure, about, expect_number, expect_rotation, layer_name
from ropecore_tools.kit.rotation import LONG, SHORT, Rotation, channels
from ropecore_tools.kit.step import expect_steps
from ropecore_tools.kit.vectors import Rotated, Sample, Spec

_SOURCE = "the vectors have"
# Reference code computes its frequencies in float32, through a power.
TOLERANCE = 2e-5


def rotations(sample: Sample) -> None:
    """Every layer's spec matches the vectors, and each back end at hand carries it out."""
    model = sample.load()
    expect_layout(model, sample)
    if sample.specs:
        for spec in set(model.specs.values()):
            positions = np.arange(3 * spec.num_axes).reshape(-1, 3) * 37 % 211
            fixed = channels(spec.at_length(positions.max() + 1))
            want = fixed.rotate(probe(3, spec.head_dim).double().numpy()[:, None], positions)
            _expect_kernels(spec, positions, want[:, 0], "its spec says")


def attention(sample: Sample) -> None:
    """Each step before attention that the plugin describes matches the vectors."""
    model = sample.load()
    _expect_count(model, sample)
    expect_steps(model, sample.steps)


def expect_layout(model: Model, sample: Sample) -> None:
    """Compare all that `rope_config` decides, but for the angles of an axial model."""
    for layer, want in distinct_layers(model, sample):
        with about(layer_name(layer)):
            _expect_presence(spec := model._spec(layer), want)
            if spec and want:
                expect_number("head_dim", spec.head_dim, want.head_dim, _SOURCE)
                _expect_lengths(spec, want)
    for rotated in sample.rotations:
        with about(layer_name(rotated.layer)):
            _expect_rotated(model._spec(rotated.layer), rotated)
    if sample.context_length is not None:
        expect_number("context_length", model.context_length, sample.context_length, _SOURCE)
    if sample.query_scales is not None:
        _expect_query_scales(model, sample)


def distinct_layers(model: Model, sample: Sample) -> list[tuple[int | str | None, Spec | None]]:
    """The first layer, and its record, for each way in which specs and records meet."""
    _expect_count(model, sample)
    recorded = dict(sample.specs)
    if None in recorded and model.layers:
        recorded |= dict.fromkeys(range(len(model.layers)), recorded.pop(None))
    first: dict[object, tuple[int | str | None, Spec | None]] = {}
    for layer, want in recorded.items():
        if want is None and isinstance(layer, str) and layer not in model.specs:
            continue
        name = model.layers[layer] if model.layers and isinstance(layer, int) else layer
        first.setdefault((name, want), (layer, want))
    return list(first.values())


def probe(tokens: int, head_dim: int) -> torch.Tensor:
    """The input whose rotation format 1 holds, `[tokens, head_dim]`."""
    return torch.linspace(-1, 1, head_dim).repeat(tokens, 1)


def _expect_count(model: Model, sample: Sample) -> None:
    if sample.layer_count:
        count = len(model.layers) if model.layers else None
        expect_number("the number of layers", count, sample.layer_count, _SOURCE)


def _expect_presence(got: object, want: object) -> None:
    if got is not None and want is None:
        raise Failure(f"it rotates, but {_SOURCE} no rotary there.")
    if got is None and want is not None:
        raise Failure(f"it has no rotary, but {_SOURCE} one.")


def _expect_lengths(spec: RotarySpec, want: Spec) -> None:
    for length, rotation in want.by_length.items():
        with about(f"at a length of {length}" if length > SHORT else ""):
            _expect_numbers(spec.at_length(length), rotation)
    if len(want.by_length) == 1 and spec.depends_on_length:
        with about(f"at a length of {LONG}"):
            _expect_numbers(spec.at_length(LONG), want.by_length[SHORT])


def _expect_numbers(spec: RotarySpec, rotation: Rotation) -> None:
    for what, mine, theirs, pairs, *_ in differences(spec, rotation.spec(), TOLERANCE):
        where = f" of pair {pairs[0]}" if pairs else ""
        others = f" {len(pairs)} of {len(spec.inv_freq)} pairs differ." if pairs else ""
        mine = float(f"{mine:.7g}") if isinstance(mine, float) else mine  # As it would be stored.
        raise Failure(f"{what}{where} is {mine!r}, but {_SOURCE} {theirs!r}.{others}")


def _expect_query_scales(model: Model, sample: Sample) -> None:
    recorded = {layer: each for each in sample.query_scales or () for layer in each.layers}
    for layer in range(sample.layer_count or 1):
        _, positions, want = recorded.get(layer, (None, [LONG], np.ones(1)))
        scale = model.query_scale(positions, layer)
        got = np.ones(len(want)) if scale is None else scale.numpy()
        with about(layer_name(layer)):
            for position, mine, theirs in zip(positions, got.tolist(), want, strict=True):
                expect_number(f"the query scale at position {position}", mine, theirs, _SOURCE)


def _expect_rotated(spec: RotarySpec | None, want: Rotated) -> None:
    _expect_presence(spec, want.out)
    if spec is None or want.out is None:
        return
    expect_number("head_dim", spec.head_dim, want.out.shape[1], _SOURCE)
    if want.softmax_factor is not None:
        expect_number("softmax_factor", spec.softmax_factor, want.softmax_factor, _SOURCE)
    fixed = spec.at_length(want.fixed_length) if want.fixed_length else spec
    _expect_kernels(fixed, want.positions, want.out, _SOURCE)


def _expect_kernels(spec: RotarySpec, positions: Array, want: Array, source: str) -> None:
    rope = Rotary(spec)
    for backend, device in _backends():
        with about(f"{backend} kernel"), mock.patch.dict(os.environ, ROPECORE_BACKEND=backend):
            got, _ = rope(torch.tensor(positions, device=device), probe(*want.shape).to(device))
            expect_rotation(got.cpu(), want, source)


def _backends() -> Iterator[tuple[str, str]]:
    yield "torch", "cpu"
    if load_extension() is not None:
        yield "native", "cpu"
    if torch.cuda.is_available() and importlib.util.find_spec("triton"):
        yield "triton", "cuda"
