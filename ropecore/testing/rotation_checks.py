"""Checks of a plugin's specs, by the rotations that they give."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Iterator
from unittest import mock

import torch

from ropecore.extension import load_extension
from ropecore.rotary import Rotary
from ropecore.testing.compare import Failure, about, expect_number, expect_rotation
from ropecore.testing.vectors import Rotation, Sample

_SOURCE = "the vectors have"


def rotations(sample: Sample) -> None:
    """Rotations match the vectors on every back end at hand, as does the context length."""
    lengths = {None, *(rotation.fixed_length for rotation in sample.rotations)}
    models = {length: sample.load(fixed_length=length) for length in lengths}
    for rotation in sample.rotations:
        with about("all layers" if rotation.layer is None else f"layer {rotation.layer!r}"):
            _check_rotation(models[rotation.fixed_length].rotary(rotation.layer), rotation)
    if sample.context_length is not None:
        expect_number("context_length", models[None].context_length, sample.context_length, _SOURCE)


def probe(tokens: int, head_dim: int) -> torch.Tensor:
    """The input whose rotation the vectors hold, `[tokens, head_dim]`."""
    return torch.linspace(-1, 1, head_dim).repeat(tokens, 1)


def _check_rotation(rope: Rotary | None, want: Rotation) -> None:
    if rope is None or want.out is None:
        if rope is not None:
            raise Failure(f"it rotates, but {_SOURCE} no rotary there.")
        if want.out is not None:
            raise Failure(f"it has no rotary, but {_SOURCE} one.")
        return
    expect_number("head_dim", rope.head_dim, want.out.shape[1], _SOURCE)
    if want.softmax_factor is not None:
        expect_number("softmax_factor", rope.spec.softmax_factor, want.softmax_factor, _SOURCE)
    for backend, device in _backends():
        with about(f"{backend} kernel"), mock.patch.dict(os.environ, ROPECORE_BACKEND=backend):
            positions = torch.tensor(want.positions, device=device)
            got, _ = rope(positions, probe(*want.out.shape).to(device))
            expect_rotation(got.cpu(), want.out, _SOURCE)


def _backends() -> Iterator[tuple[str, str]]:
    yield "torch", "cpu"
    if load_extension() is not None:
        yield "native", "cpu"
    if torch.cuda.is_available() and importlib.util.find_spec("triton"):
        yield "triton", "cuda"
