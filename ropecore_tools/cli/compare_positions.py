"""Finds where two models place a prompt's tokens differently.

A position rule is code, so it is judged in two ways: by its answers for the prompts in both
plugins' vectors, and by the config values that it reads, which a short prompt may not bring out.
"""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ropecore.config.log import ReadLog
from ropecore.config.rope_block import BLOCK_KEYS
from ropecore.config.values import same
from ropecore.config.view import Config
from ropecore.errors import ConfigError, PromptError, RopeWarning
from ropecore.model import Model
from ropecore.positions.result import Positions
from ropecore_tools.cli.compare_specs import Difference
from ropecore_tools.cli.prompts import place_sequences

if TYPE_CHECKING:
    from ropecore_tools.kit.vectors import Sample

Prompts = Mapping[str, Mapping[str, Any]]
Outcome = list[Positions] | PromptError

_WHERE = "positions"
_DECODED = 2
# For a plugin with no vectors. Inputs that both models refuse do not count.
_USUAL_INPUTS: list[dict[str, Any]] = [
    {"grid_thw": [[1, 12, 24]]},
    {"grid_thw": [[1, 4, 6]], "text_length": 3},
]


class _Watched:
    """A model whose position rule leaves a record of the keys that it reads."""

    def __init__(self, model: Model) -> None:
        self.log = ReadLog()
        self.data = model._config._data
        config = Config(self.data, model._config._origin._replace(log=self.log))
        self.model = type(model)(model._plugin, config, model._layout, model.defaults)

    def place(self, prompt: Mapping[str, Any]) -> Outcome:
        try:
            return [placed.positions for placed in place_sequences(self.model, prompt)]
        except PromptError as error:
            return error

    def place_axial(self, inputs: Mapping[str, Any], layer: str | None) -> list[Any] | None:
        """Each token's position, or None if the model refuses the inputs."""
        try:
            ids = self.model.axial_positions(**{"layer": layer, **inputs}).ids
        except (PromptError, ConfigError):
            return None
        return list(ids.T.tolist())

    def settings(self, more_paths: set[str]) -> dict[str, Any]:
        """The values read, by bare key, so that flat and nested configs compare."""
        found = dict(self.log.defaults)
        for path in (*sorted(self.log.read), *sorted(more_paths)):
            value: Any = self.data
            for key in (keys := path.split(".")):
                value = value.get(key) if isinstance(value, dict) else None
            # The specs already show what the rope blocks mean.
            if value is not None and not set(keys) & set(BLOCK_KEYS):
                found.setdefault(keys[-1], value)
        return found


class Comparison(NamedTuple):
    differences: list[Difference]
    prompts: int = 0  # how many both models placed
    conclusive: bool = True  # whether finding no difference means that there is none


def compare_positions(a: Model, b: Model, given: Prompts) -> Comparison:
    if a.num_axes != b.num_axes:
        return Comparison([Difference(_WHERE, "number of axes", a.num_axes, b.num_axes)])
    if a._plugin.has_axial_positions or b._plugin.has_axial_positions:
        return _compare_axial(a, b, given)
    if not (a.supports_mrope or b.supports_mrope):
        return Comparison([])
    one_rule = a._plugin.implementation is b._plugin.implementation
    samples = _samples(a) if one_rule else _samples(a) + _samples(b)
    cases = {name: prompt for sample in samples for name, prompt in _prompts_of(sample).items()}
    prompts = {**given, **cases, "of plain text": {"input_ids": [1, 2, 3]}}
    watched_a, watched_b = _Watched(a), _Watched(b)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RopeWarning)  # A sample may rely on a default.
        outcomes = {name: (watched_a.place(p), watched_b.place(p)) for name, p in prompts.items()}
        paths = {path for sample in samples for path in _paths_read(sample)}

    unlike, refused, placed, with_media = [], [], set(), set()
    for name, (mine, theirs) in outcomes.items():
        if isinstance(mine, list) and isinstance(theirs, list):
            placed.add(name)
            if any(np.ptp(each.ids.numpy(), axis=0).any() for each in mine):
                with_media.add(name)
            unlike += _first_unlike_token(name, mine, theirs)
        elif isinstance(mine, list) or isinstance(theirs, list):
            side, error = ("B", theirs) if isinstance(mine, list) else ("A", mine)
            detail = f"{side} refuses the prompt {name}: {error}"
            refused.append(Difference(_WHERE, "takes the prompt", side == "B", side == "A", detail))
        elif name in given:
            raise PromptError(f"{name} fits neither model. For A: {mine}")

    settings = watched_a.settings(paths), watched_b.settings(paths)
    differences = _explained(list(_unlike_settings(*settings, one_rule)), unlike or refused)
    if one_rule:  # The samples showed which values it reads, even if these configs refuse them.
        conclusive = bool(cases) or same(watched_a.data, watched_b.data)
    else:
        # Samples differ in their token ids and sizes, so only some fit these configs.
        fitting = [s for s in samples if s.cases and placed.issuperset(_prompts_of(s))]
        conclusive = bool(with_media and fitting)
    return Comparison(differences, len(placed), conclusive or not with_media.isdisjoint(given))


def _compare_axial(a: Model, b: Model, given: Prompts) -> Comparison:
    """Each kind of layer places the inputs of both plugins' vectors."""
    axial = a._plugin.has_axial_positions, b._plugin.has_axial_positions
    if not all(axial):
        return Comparison([Difference(_WHERE, "axial", *axial)])
    one_rule = a._plugin.implementation is b._plugin.implementation
    calls = [inputs for sample in _samples(a) + _samples(b) for inputs in sample.calls]
    calls += _USUAL_INPUTS
    watched = _Watched(a), _Watched(b)
    unlike, placed = [], set()
    for name, inputs in {**given, **{json.dumps(each): each for each in calls}}.items():
        for layer in a.specs.keys() & b.specs.keys() or [None]:
            mine, theirs = (each.place_axial(inputs, layer) for each in watched)
            if mine is not None and theirs is not None:
                placed.add(name)
            if mine != theirs:
                unlike.append(_unlike_ids(name, mine, theirs))
    settings = list(
        _unlike_settings(watched[0].settings(set()), watched[1].settings(set()), one_rule)
    )
    is_copy = one_rule and same(watched[0].data, watched[1].data)
    return Comparison(_explained(settings, unlike), len(placed), bool(placed) or is_copy)


def _unlike_ids(name: str, a: list[Any] | None, b: list[Any] | None) -> Difference:
    detail = f"for the inputs {name}"
    if a is None or b is None:
        return Difference(_WHERE, "takes the inputs", a is not None, b is not None, detail)
    if len(a) != len(b):
        return Difference(_WHERE, "tokens", len(a), len(b), detail)
    token = next(index for index in range(len(a)) if a[index] != b[index])
    return Difference(_WHERE, f"token {token}", a[token], b[token], detail)


def _explained(settings: list[Difference], found: list[Difference]) -> list[Difference]:
    """The unlike settings, and one example of what they do."""
    keys = [each.what for each in settings]
    return [*settings, *(example._replace(keys=keys) for example in found[:1])]


def _samples(model: Model) -> list[Sample]:
    """The plugin's samples for all the names that share this model's hooks."""
    from ropecore_tools.kit.subject import Subject, served_alike

    claim = model._plugin.claim
    return served_alike(claim, Subject([claim], whole_plugin=True, vectors=None).samples)


def _prompts_of(sample: Sample) -> Prompts:
    cases = {f"{sample.name}/{case.name}": case.arguments() for case in sample.cases}
    return {**cases, **_untyped(cases)}


def _untyped(prompts: Prompts) -> Prompts:
    """Without token types, the placeholders' ids decide what is media."""
    return {
        f"{name} without token types": {**prompt, "mm_token_type_ids": None}
        for name, prompt in prompts.items()
        if "mm_token_type_ids" in prompt
    }


def _paths_read(sample: Sample) -> set[str]:
    """A config that refuses the sample's prompts would not get as far as reading all of these."""
    watched = _Watched(sample.load())
    for case in sample.cases:
        watched.place(case.arguments())
    return watched.log.read


def _first_unlike_token(name: str, a: list[Positions], b: list[Positions]) -> list[Difference]:
    found = []
    for mine, theirs in zip(a, b, strict=True):
        stop = max(mine._placed, theirs._placed) + _DECODED
        ids_a, ids_b = (each.slice(0, stop).numpy() for each in (mine, theirs))
        for token in (ids_a != ids_b).any(axis=0).nonzero()[0][:1].tolist():
            what = f"token {token}" if token < len(mine) else f"decoded token {token - len(mine)}"
            columns = ids_a[:, token].tolist(), ids_b[:, token].tolist()
            found.append(Difference(_WHERE, what, *columns, f"in the prompt {name}"))
    return found


def _unlike_settings(a: dict[str, Any], b: dict[str, Any], one_rule: bool) -> Iterator[Difference]:
    for key in sorted(a.keys() | b.keys()):
        if key in a and key in b:
            is_unlike = not same(a[key], b[key])
        else:
            # Two rules read different keys, and one rule may know two spellings of a key.
            own, other = (a, b) if key in a else (b, a)
            is_unlike = one_rule and not any(same(own[key], other[k]) for k in other.keys() - own)
        if is_unlike:
            yield Difference(_WHERE, key, a.get(key), b.get(key), keys=[key])
