"""Reads vector files: sample configs, with what the model's reference code makes of them."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ropecore.config.jsontext import parse_json
from ropecore.config.view import Config, Origin
from ropecore.errors import ConfigError, did_you_mean, show
from ropecore.loading import load
from ropecore.model import Model
from ropecore.positions.arrays import Array

FORMAT = 1
TOKEN_TYPES = "mm_token_type_ids"

_SAMPLE_KEYS = {"name", "architecture", "oracle", "config", "context_length", "rotations", "cases"}
_ROTATION_KEYS = {"layer", "positions", "out", "softmax_factor", "fixed_length"}
_CASE_KEYS = {"name", "input_ids", "inputs", "positions", "delta", "decode_positions"}


@dataclass(frozen=True)
class Rotation:
    layer: int | str | None
    positions: Array
    out: Array | None  # None: the layer has no rotary
    softmax_factor: float | None
    fixed_length: int | None


@dataclass(frozen=True)
class Case:
    name: str
    input_ids: list[int]
    inputs: dict[str, Any]
    positions: Array
    delta: float | None
    decode_positions: Array | None

    def arguments(self) -> dict[str, Any]:
        """A fresh copy of the arguments of `positions`, so that no plugin can spoil the case."""
        return copy.deepcopy({"input_ids": self.input_ids, **self.inputs})


@dataclass(frozen=True)
class Sample:
    name: str
    architecture: str
    config: dict[str, Any]
    context_length: int | None
    rotations: list[Rotation]
    cases: list[Case]

    def load(self, **options: Any) -> Model:
        return load(self.config, architecture=self.architecture, **options)


def read_samples(source: Path) -> list[Sample]:
    """The samples of one file, or of every .json file in a folder."""
    if source.is_dir():
        return [sample for file in sorted(source.glob("*.json")) for sample in read_samples(file)]
    if not source.is_file():
        raise ConfigError(f"{source}: no such file or folder of vectors.")
    file = Config(parse_json(source.read_bytes(), source.name), Origin(source.name))
    if (version := file.integer("format")) != FORMAT:
        raise file.error(
            "format", f"is {version}, and this release reads format {FORMAT}. Upgrade ropecore."
        )
    return [_sample(entry) for entry in _entries(file, "samples", _SAMPLE_KEYS)]


def _sample(entry: Config) -> Sample:
    return Sample(
        name=entry.string("name"),
        architecture=entry.string("architecture"),
        config=dict(entry.section("config")._data),
        context_length=entry.integer("context_length", default=None),
        rotations=[_rotation(each) for each in _entries(entry, "rotations", _ROTATION_KEYS)],
        cases=[_case(each) for each in _entries(entry, "cases", _CASE_KEYS)],
    )


def _rotation(entry: Config) -> Rotation:
    layer = entry.get("layer")
    if not isinstance(layer, str):
        layer = entry.integer("layer", default=None, minimum=0)
    if "out" not in entry:
        raise entry.error("out", "is missing. For a layer with no rotary, write null.")
    out = None if entry["out"] is None else _matrix(entry, "out")
    return Rotation(
        layer=layer,
        positions=np.zeros((1, 0)) if out is None else _matrix(entry, "positions", len(out)),
        out=out,
        softmax_factor=entry.number("softmax_factor", default=None),
        fixed_length=entry.integer("fixed_length", default=None),
    )


def _case(entry: Config) -> Case:
    input_ids = list(entry.integers("input_ids", minimum=-(2**53)))
    if not isinstance(delta := entry.get("delta"), int | float | None):
        raise entry.error("delta", f"is {show(delta)}; it must be a number or null.")
    decodes = entry.get("decode_positions") is not None
    return Case(
        name=entry.string("name"),
        input_ids=input_ids,
        inputs=dict(entry.section("inputs")._data),
        positions=_matrix(entry, "positions", len(input_ids)),
        delta=delta,
        decode_positions=_matrix(entry, "decode_positions") if decodes else None,
    )


def _entries(parent: Config, key: str, known: set[str]) -> list[Config]:
    entries = parent.get(key) or ()
    if not isinstance(entries, tuple) or not all(isinstance(each, Config) for each in entries):
        raise parent.error(key, "must be a list of objects.")
    for entry in entries:
        # A misspelled key would drop an expectation without a word.
        for name in entry.keys() - known - {"note"}:
            raise entry.error(name, f"is not a key of format {FORMAT}.{did_you_mean(name, known)}")
    return list(entries)


def _matrix(entry: Config, key: str, tokens: int | None = None) -> Array:
    try:
        matrix = np.array(entry._data.get(key))
    except ValueError:
        matrix = np.array(None)
    if matrix.ndim != 2 or matrix.dtype.kind not in "if" or not np.isfinite(matrix).all():
        raise entry.error(key, "must be a list of equally long rows of finite numbers.")
    if tokens not in (None, matrix.shape[1]):
        raise entry.error(key, f"has {matrix.shape[1]} columns for {tokens} tokens.")
    return matrix
