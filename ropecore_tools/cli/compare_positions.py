"""Finds where two models place a prompt's tokens differently.

A position rule is code, so it is judged in two ways: by its answers for the prompts in both
plugins' vectors, and by the config values that it reads, which a short prompt may not bring out.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ropecore.config.log import ReadLog
from ropecore.config.rope_block import BLOCK_KEYS
from ropecore.config.values import same
from ropecore.errors import ConfigError, PromptError, RopeError
from ropecore.model import Model
from ropecore_tools.cli.compare_specs import Difference
from ropecore_tools.cli.prompts import place_sequences
from ropecore_tools.cli.settings import value_at
from ropecore_tools.kit.subject import Subject, served_alike
from ropecore_tools.kit.vectors import TOKEN_TYPES, Sample, logging_to

Prompts = Mapping[str, Mapping[str, Any]]
# Each token's position, by a name for the token.
Outcome = dict[str, list[float]] | RopeError

_WHERE = "positions"
_DECODED = 2
# For a plugin with no vectors. Inputs that both models refuse do not count.
_USUAL_GRIDS = [{"grid_thw": [[1, 12, 24]]}, {"grid_thw": [[1, 4, 6]], "text_length": 3}]


def compare_positions(a: Model, b: Model, given: Prompts) -> tuple[list[Difference], int, bool]:
    """The differences, how many prompts both placed, and whether none means that there is none."""
    is_axial, is_b_axial = a._plugin.has_axial_positions, b._plugin.has_axial_positions
    if a.num_axes != b.num_axes:
        return [Difference(_WHERE, "number of axes", a.num_axes, b.num_axes)], 0, True
    if is_axial != is_b_axial:
        return [Difference(_WHERE, "axial", is_axial, is_b_axial)], 0, True
    one_rule = a._plugin.implementation is b._plugin.implementation
    samples = _samples(a) if one_rule else _samples(a) + _samples(b)
    cases = {name: prompt for sample in samples for name, prompt in _prompts_of(sample).items()}
    usual = _named(_USUAL_GRIDS) if is_axial else {"of plain text": {"input_ids": [1, 2, 3]}}
    layers: list[str | None] = [*sorted(a.specs.keys() & b.specs.keys())] if is_axial else []
    logs = ReadLog(), ReadLog()
    watched = logging_to(logs[0], a), logging_to(logs[1], b)

    noun = "inputs" if is_axial else "prompt"
    unlike, refused, placed, with_media = [], [], set(), set()
    for name, prompt in {**given, **cases, **usual}.items():
        for layer in layers or [None]:
            mine, theirs = (_place(model, prompt, layer) for model in watched)
            if isinstance(mine, dict) and isinstance(theirs, dict):
                placed.add(name)
                with_media |= {name} if any(len(set(at)) > 1 for at in mine.values()) else set()
                unlike += _first_unlike(mine, theirs, f"in the {noun} {name}")
            elif isinstance(mine, dict) or isinstance(theirs, dict):
                side, error = ("B", theirs) if isinstance(mine, dict) else ("A", mine)
                takes = side == "B", side == "A"
                why = f"{side} refuses the {noun} {name}: {error}"
                refused.append(Difference(_WHERE, f"takes the {noun}", *takes, why))
            elif name in given and not is_axial:
                raise PromptError(f"{name} fits neither model. For A: {mine}")

    paths = set() if is_axial else {path for sample in samples for path in _paths_read(sample)}
    read = _settings(a, logs[0], paths), _settings(b, logs[1], paths)
    settings = [*_unlike_settings(*read, one_rule)]
    example = [each._replace(keys=[s.what for s in settings]) for each in (unlike or refused)[:1]]
    if is_axial:
        conclusive = bool(placed)
    elif one_rule:  # The samples showed which values it reads, even if these configs refuse them.
        conclusive = bool(cases)
    else:  # Samples differ in their token ids and sizes, so only some fit these configs.
        fitting = [s for s in samples if s.cases and placed.issuperset(_prompts_of(s))]
        conclusive = bool(with_media and fitting)
    is_copy = one_rule and same(a._config._data, b._config._data)
    return settings + example, len(placed), conclusive or is_copy or bool(with_media & {*given})


def _place(model: Model, prompt: Mapping[str, Any], layer: str | None = None) -> Outcome:
    try:
        if model._plugin.has_axial_positions:
            ids = model.axial_positions(**{"layer": layer, **prompt}).ids
            return {f"token {index}": at for index, at in enumerate(ids.T.tolist())}
        found = {}
        for number, (_, own) in enumerate(place_sequences(model, prompt)):
            where = f" of sequence {number}" if number else ""
            for i, at in enumerate(own.slice(0, own._placed + _DECODED).T.tolist()):
                token = f"token {i}" if i < len(own) else f"decoded token {i - len(own)}"
                found[token + where] = at
        return found
    except (PromptError, ConfigError) as error:
        return error


def _first_unlike(a: dict[str, Any], b: dict[str, Any], detail: str) -> list[Difference]:
    tokens = [token for token in a | b if a.get(token) != b.get(token)]
    return [Difference(_WHERE, token, a.get(token), b.get(token), detail) for token in tokens[:1]]


def _samples(model: Model) -> list[Sample]:
    """The plugin's samples for all the names that share this model's hooks."""
    claim = model._plugin.claim
    return served_alike(claim, Subject([claim], whole_plugin=True, vectors=None).samples)


def _prompts_of(sample: Sample) -> Prompts:
    """Also without token types, since the placeholders' ids then decide what is media."""
    cases = {f"{sample.name}/{case.name}": case.arguments() for case in sample.cases}
    typed = {name: prompt for name, prompt in cases.items() if TOKEN_TYPES in prompt}
    untyped = {f"{name} without token types": typed[name] | {TOKEN_TYPES: None} for name in typed}
    return {**cases, **untyped, **_named(sample.calls)}


def _named(calls: list[Any]) -> Prompts:
    return {json.dumps(inputs): inputs for inputs in calls}


def _paths_read(sample: Sample) -> set[str]:
    """A config that refuses the sample's prompts would not get as far as reading all of these."""
    model = logging_to(log := ReadLog(), sample.load())
    for case in sample.cases:
        _place(model, case.arguments())
    return log.read


def _settings(model: Model, log: ReadLog, more_paths: set[str]) -> dict[str, Any]:
    """The values that its rule read, by bare key, so that flat and nested configs compare."""
    found = dict(log.defaults)
    for path in (*sorted(log.read), *sorted(more_paths)):
        value, keys = value_at(model._config._data, path), path.split(".")
        # The specs already show what the rope blocks mean.
        if value is not None and not set(keys) & set(BLOCK_KEYS):
            found.setdefault(keys[-1], value)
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
