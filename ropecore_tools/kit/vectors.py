"""Reads vector files: sample configs, with what the model's reference code makes of them."""

import copy
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ropecore.config.jsontext import parse_json
from ropecore.config.log import ReadLog
from ropecore.config.source import read_source
from ropecore.config.view import Config, Origin
from ropecore.errors import ConfigError, RopeError, did_you_mean, show
from ropecore.limits import MAX_HEAD_DIM
from ropecore.loading import read_model
from ropecore.model import Model
from ropecore.positions.arrays import Array
from ropecore_tools.kit.measure import Sums
from ropecore_tools.kit.rotation import SHORT, Rotation
from ropecore_tools.kit.step import FIELDS, Step, Steps
from ropecore_tools.names import name_and_part

FORMAT = 3
TOKEN_TYPES = "mm_token_type_ids"
# What a declaration names when a plugin has no independent source at all.
EVERYTHING = "everything"
# A file's tables, with the keys by which a sample points into each: by layer, and by name.
TABLES = {"specs": ("layers", "named"), "steps": ("attention", "named_attention")}

_COMMON_KEYS = {"name", "architecture", "oracle", "config", "context_length", "rotations", "cases"}
_SAMPLE_KEYS = {1: _COMMON_KEYS, 2: _COMMON_KEYS | {"layers", "named", "query_scales"}}
_SAMPLE_KEYS[3] = _SAMPLE_KEYS[2] | {*TABLES["steps"]}
_SPEC_KEYS = {each.name for each in dataclasses.fields(Rotation)} | {"longer", "calls"}
_ROTATED_KEYS = {"layer", "positions", "out", "softmax_factor", "fixed_length"}
_CASE_KEYS = {"name", "input_ids", "inputs", "positions", "delta", "decode_positions"}


@dataclass(frozen=True)
class Rotated:
    """One head at a few positions: all that format 1 holds of a rotation."""

    layer: int | str | None
    positions: Array
    out: Array | None  # None: the layer has no rotary
    softmax_factor: float | None
    fixed_length: int | None


@dataclass(frozen=True, eq=False)
class Spec:
    """One kind of layer: its rotation by the sequence's length, or an axial model's calls."""

    head_dim: int
    by_length: Mapping[int, Rotation]
    calls: list[tuple[dict[str, Any], Sums]]


class QueryScales(NamedTuple):
    layers: list[int]
    positions: list[int]
    values: Array


class Unproven(NamedTuple):
    """The author's word that no independent source answers for a key, or for `EVERYTHING`."""

    architecture: str
    what: str
    why: str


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
    oracle: str
    config: dict[str, Any]
    context_length: int | None
    rotations: list[Rotated]
    cases: list[Case]
    specs: Mapping[int | str | None, Spec | None]
    """By layer index or spec name. The key None stands for all layers, however many."""
    query_scales: list[QueryScales] | None  # None: the reference did not say
    steps: Steps

    @property
    def layer_count(self) -> int:
        return sum(isinstance(layer, int) for layer in self.specs)

    @property
    def calls(self) -> list[dict[str, Any]]:
        """The inputs of its axial calls."""
        specs = dict.fromkeys(filter(None, self.specs.values()))
        return [inputs for spec in specs for inputs, _ in spec.calls]

    def load(self, **options: Any) -> Model:
        return load_as(self.architecture, self.config, **options)


@dataclass
class Vectors:
    samples: list[Sample] = field(default_factory=list)
    unproven: list[Unproven] = field(default_factory=list)


def load_as(name: str, config: Mapping[str, Any], **options: Any) -> Model:
    """Load by an entry-point name, which may be that of a part, as in "model.vision".

    No key is refused, since a sample with an unread key proves that the model ignores it.
    """
    name, part = name_and_part(name)
    return read_model(*read_source(config), architecture=name, part=part, ignore=None, **options)


def logging_to(log: ReadLog, model: Model) -> Model:
    """The same model, whose position hooks note what they read of the config."""
    config = Config(model._config._data, model._config._origin._replace(log=log))
    return type(model)(model._plugin, config, model._layout, model.defaults)


def read_vectors(*sources: Path) -> Vectors:
    """The vectors of these files, and of every .json file in these folders."""
    found = Vectors()
    for source in sources:
        if not source.exists():
            raise ConfigError(f"{source}: no such file or folder of vectors.")
        for path in sorted(source.glob("*.json")) if source.is_dir() else [source]:
            more = parse_vectors(parse_json(path.read_bytes(), path.name), path.name)
            found.samples += more.samples
            found.unproven += more.unproven
    return found


def parse_vectors(data: Mapping[str, Any], source: str) -> Vectors:
    file = Config(data, Origin(source))
    if (version := file.integer("format")) > FORMAT:
        raise file.error(
            "format",
            f"is {version}, and this release reads up to format {FORMAT}. Upgrade ropecore.",
        )
    specs = [_spec(entry) for entry in _entries(file, "specs", _SPEC_KEYS)]
    steps = [_step(entry) for entry in _entries(file, "steps", {*FIELDS, "inexpressible"})]
    samples = _entries(file, "samples", _SAMPLE_KEYS[version])
    declared = _entries(file, "unproven", set(Unproven._fields))
    read = [_sample(entry, specs, steps) for entry in samples]
    return Vectors(
        read if version > 2 else [*map(_without_assumed_outputs, read)],
        [Unproven(*map(entry.string, Unproven._fields)) for entry in declared],
    )


def _sample(entry: Config, specs: list[Spec], steps: list[Step | str]) -> Sample:
    scales = [_scales(each) for each in _entries(entry, "query_scales", set(QueryScales._fields))]
    return Sample(
        name=entry.string("name"),
        architecture=entry.string("architecture"),
        oracle=entry.string("oracle", default=""),
        config=dict(entry.section("config")._data),
        context_length=entry.integer("context_length", default=None),
        rotations=[_rotated(each) for each in _entries(entry, "rotations", _ROTATED_KEYS)],
        cases=[_case(each) for each in _entries(entry, "cases", _CASE_KEYS)],
        specs=_by_layer(entry, specs, *TABLES["specs"]),
        steps=_by_layer(entry, steps, *TABLES["steps"]),
        query_scales=scales if "query_scales" in entry else None,
    )


def _without_assumed_outputs(sample: Sample) -> Sample:
    """Before format 3, a case could leave an output to its usual value. That now raises."""

    def is_whole(case: Case) -> bool:
        try:
            sample.load().positions(**case.arguments())
        except RopeError as error:
            return "Its usual value is" not in str(error)
        return True

    return dataclasses.replace(sample, cases=[*filter(is_whole, sample.cases)])


def _by_layer(entry: Config, table: list[Any], key: str, named: str) -> dict[Any, Any]:
    layers = entry._data.get(key, [])
    indices: dict[Any, Any] = dict(enumerate(layers)) if type(layers) is list else {None: layers}
    indices |= entry.section(named)._data
    if not all(i is None or (type(i) is int and 0 <= i < len(table)) for i in indices.values()):
        raise entry.error(key, f"and {named} must hold nulls, or indices below {len(table)}.")
    return {layer: None if i is None else table[i] for layer, i in indices.items()}


def _step(entry: Config) -> Step | str:
    if "inexpressible" in entry:
        return entry.string("inexpressible")
    shapes = entry.section("shapes")
    fields: dict[str, Any] = {name: entry._data[name] for name in FIELDS if name in entry}
    numbers = ("softmax_scale", "eps", "v_norm_eps", "clip")
    fields |= {name: entry.number(name, default=None, positive=False) for name in numbers}
    fields["shapes"] = {name: shapes.integers(name) for name in shapes}
    return Step(**fields)


def _spec(entry: Config) -> Spec:
    head_dim = entry.integer("head_dim", minimum=2, maximum=MAX_HEAD_DIM)
    if calls := _entries(entry, "calls", {"inputs", *Sums._fields}):
        return Spec(head_dim, {}, [(dict(c.section("inputs")._data), _sums(c)) for c in calls])

    def rotation(where: Config, **fields: Any) -> Rotation:
        fields = {k: v for k, v in fields.items() if k not in ("longer", "length", "note")}
        try:
            return Rotation(**fields)
        except (TypeError, ValueError) as error:
            raise where.error("inv_freq", f"and its neighbours are no rotation: {error}") from None

    by_length = {SHORT: rotation(entry, **entry._data)}
    for longer in _entries(entry, "longer", {"length", "inv_freq", "scale"}):
        by_length[longer.integer("length")] = rotation(longer, **{**entry._data, **longer._data})
    return Spec(head_dim, by_length, [])


def _sums(entry: Config) -> Sums:
    arrays = (_array(entry, key, 1) for key in ("by_token", "by_channel"))
    return Sums(entry.integer("tokens"), list(entry.integers("distances")), *arrays)


def _scales(entry: Config) -> QueryScales:
    positions = list(entry.integers("positions"))
    values = _array(entry, "values", 1, len(positions))
    return QueryScales(list(entry.integers("layers")), positions, values)


def _rotated(entry: Config) -> Rotated:
    layer = entry.get("layer")
    if not isinstance(layer, str):
        layer = entry.integer("layer", default=None, minimum=0)
    if "out" not in entry:
        raise entry.error("out", "is missing. For a layer with no rotary, write null.")
    out = None if entry["out"] is None else _array(entry, "out", 2)
    return Rotated(
        layer=layer,
        positions=np.zeros((1, 0)) if out is None else _array(entry, "positions", 2, len(out)),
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
        positions=_array(entry, "positions", 2, len(input_ids)),
        delta=delta,
        decode_positions=_array(entry, "decode_positions", 2) if decodes else None,
    )


def _entries(parent: Config, key: str, known: set[str]) -> list[Config]:
    entries = parent.get(key) or ()
    if not isinstance(entries, tuple) or not all(isinstance(each, Config) for each in entries):
        raise parent.error(key, "must be a list of objects.")
    for entry in entries:
        # A misspelled key would drop an expectation without a word.
        for name in entry.keys() - known - {"note"}:
            raise entry.error(name, f"is not a key of this format.{did_you_mean(name, known)}")
    return list(entries)


def _array(entry: Config, key: str, ndim: int, tokens: int | None = None) -> Array:
    try:
        array = np.array(entry._data.get(key))
    except ValueError:
        array = np.array(None)
    if array.ndim != ndim or array.dtype.kind not in "if" or not np.isfinite(array).all():
        rows = "equally long rows of " if ndim == 2 else ""
        raise entry.error(key, f"must be a list of {rows}finite numbers.")
    if tokens not in (None, array.shape[-1]):
        raise entry.error(key, f"has {array.shape[-1]} columns for {tokens} tokens.")
    return array
