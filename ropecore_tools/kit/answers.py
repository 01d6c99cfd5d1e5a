"""Asks a `Reference` everything that a sample holds, and gives the answers in their stored form."""

import bisect
import copy
import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ropecore.attention import AttentionSpec
from ropecore.errors import ConfigError, show
from ropecore_tools.kit.attention_fit import measure_step, stands_still
from ropecore_tools.kit.attention_probe import AttentionProbe
from ropecore_tools.kit.measure import measured_scale, measured_sums
from ropecore_tools.kit.reference import Axial, Inputs, Layer, LayerStep, Reference
from ropecore_tools.kit.rotation import LONG, SHORT, Rotation
from ropecore_tools.kit.step import Step
from ropecore_tools.kit.variants import Json

# Code that keeps a table of positions cannot reach the first.
_LONGEST = (LONG, 2**11, 2**6)


def answers(reference: Reference, most_inputs: int | None) -> Json:
    """A sample's entries, with each layer's spec in place of its index."""
    if not isinstance(reference, Reference):
        raise ConfigError(f"The reference gave {show(reference)}, not a testing.Reference.")
    known: dict[Layer, Json | None] = {None: None}

    def spec(layer: Layer) -> Json | None:
        if layer not in known:
            known[layer] = _spec(layer, reference.inputs, most_inputs)
        return known[layer]

    layers = reference.layers
    found: Json = {"layers": [*map(spec, layers)] if isinstance(layers, Sequence) else spec(layers)}
    if reference.named:
        found["named"] = {name: spec(layer) for name, layer in reference.named.items()}
    found |= _steps(reference)
    if reference.context_length is not None:
        found["context_length"] = int(reference.context_length)
    if reference.query_scale:
        count = len(layers) if isinstance(layers, Sequence) else 1
        found["query_scales"] = _query_scales(reference.query_scale, count)
    if reference.positions:
        prompts = enumerate(reference.inputs[:most_inputs])
        found["cases"] = [_case(reference.positions, i, prompt) for i, prompt in prompts]
    return found


def plain(value: Any) -> Any:
    """As it would come back from a file, with arrays and tensors as lists."""
    return json.loads(json.dumps(value, default=_as_json))


def _as_json(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else value.tolist()


def _spec(layer: Layer, inputs: Sequence[Inputs], most_inputs: int | None) -> Json:
    if isinstance(layer, Rotation):
        return _numbers(layer)
    if isinstance(layer, Axial):
        if not (inputs := inputs if layer.inputs is None else layer.inputs):
            raise ConfigError("An axial reference needs inputs. See testing.grid_inputs.")
        calls = [_call(layer, plain(each)) for each in inputs[:most_inputs]]
        return {"head_dim": int(layer.head_dim), "calls": calls}
    if not callable(layer) or not isinstance(short := layer(SHORT), Rotation):
        raise ConfigError(
            f"The reference has the layer {show(layer)}; use a Rotation, a function from the "
            "length to one, an Axial or None."
        )
    found = _numbers(short)
    for length in _changing_lengths(layer, short):
        rotation = layer(length)
        longer = {"inv_freq": _rounded(rotation.inv_freq), "scale": _rounded(rotation.scale)}
        found.setdefault("longer", []).append({"length": length, **longer})
    return found


def _steps(reference: Reference) -> Json:
    layers, steps = reference.layers, reference.attention
    step = cache(partial(_step, reference.inputs))
    found: Json = {}
    if isinstance(steps, str) or not isinstance(steps, Sequence):
        many = isinstance(layers, Sequence)
        found["attention"] = [step(steps, each) for each in layers] if many else step(steps, layers)  # type: ignore[union-attr]
    elif steps:
        layers = layers if isinstance(layers, Sequence) else [layers] * len(steps)
        if len(steps) != len(layers):
            raise ConfigError(f"The reference has {len(layers)} layers, but {len(steps)} steps.")
        found["attention"] = [*map(step, steps, layers)]
    if named := reference.named_attention:
        found["named_attention"] = {n: step(named[n], reference.named.get(n)) for n in named}
    return found


def _step(inputs: Sequence[Inputs], given: LayerStep, layer: Layer) -> Json | None:
    step: Step | str | None
    if isinstance(given, AttentionProbe):
        if isinstance(layer, Axial):  # Only its head size and its scale matter here.
            rotate = partial(layer.rotate, **plain((layer.inputs or inputs)[0]))
            layer = measured_scale(rotate, layer.head_dim)
        elif layer is not None and stands_still(given):
            raise ConfigError(
                "The reference gives a layer a rotation, but its attention module does not rotate. "
                "Give that layer None, or call the module with tokens at different positions."
            )
        step = measure_step(given, layer(SHORT) if callable(layer) else layer)
    elif isinstance(given, AttentionSpec):
        step = Step.of(given)
    elif isinstance(given, str | None):
        step = given
    else:
        raise ConfigError(
            f"The reference has the attention {show(given)}; use measured_attention, an "
            "AttentionSpec, None, or the reason why no step expresses it."
        )
    if not isinstance(step, Step):
        return None if step is None else {"inexpressible": step}
    empty = vars(Step())
    return plain({name: value for name, value in vars(step).items() if value != empty[name]})  # type: ignore[no-any-return]


def _changing_lengths(layer: Callable[[int], Rotation], short: Rotation) -> list[int]:
    """The lengths on both sides of the first at which the rotation changes, and two further."""
    for longest in _LONGEST:
        try:
            changes = layer(longest) != short
        except (IndexError, RuntimeError):
            continue
        if not changes:
            break
        lengths = range(SHORT, longest)
        first = SHORT + bisect.bisect(lengths, False, key=lambda n: layer(n) != short)
        return sorted({first - 1, first, min(3 * first, longest), longest} - {SHORT})
    return []


def _numbers(rotation: Rotation) -> Json:
    found = {}
    for field in dataclasses.fields(rotation):
        value = getattr(rotation, field.name)
        if value != field.default and not (field.name == "axes" and not any(value)):
            is_float = "inv_freq" in field.name or isinstance(value, float)
            found[field.name] = _rounded(value) if is_float else value
    return plain(found)  # type: ignore[no-any-return]


def _call(layer: Axial, inputs: Json) -> Json:
    sums = measured_sums(partial(layer.rotate, **copy.deepcopy(inputs)), layer.head_dim)
    rounded = {name: _rounded(getattr(sums, name), 6) for name in ("by_token", "by_channel")}
    return {"inputs": inputs, **sums._asdict(), **rounded}


def _query_scales(query_scale: Callable[[int, list[int]], Any], count: int) -> list[Json]:
    def values(layer: int, *positions: int) -> Any:
        found = query_scale(layer, list(positions))
        return [1.0] * len(positions) if found is None else _rounded(np.ravel(plain(found)))

    groups: dict[tuple[float, ...], list[int]] = {}
    for layer in range(count):
        groups.setdefault(tuple(values(layer, 0, 1000, LONG)), []).append(layer)
    found = []
    for coarse, layers in groups.items():
        if set(coarse) != {1.0}:
            at = partial(values, layers[0])
            first = bisect.bisect(range(LONG), False, key=lambda n: at(n)[0] != coarse[0])
            near = {0, first - 1, first, *range(2 * first - 1, 2 * first + 2), 5 * first + 3}
            positions = sorted(near | {100_003, LONG})
            found.append({"layers": layers, "positions": positions, "values": at(*positions)})
    return found


def _case(positions: Callable[..., Any], index: int, prompt: Inputs) -> Json:
    inputs = plain(prompt)
    name = inputs.pop("name", f"prompt {index}")
    ids, delta, *decoded = plain(positions(**copy.deepcopy(inputs)))
    case = {"name": name, "input_ids": inputs.pop("input_ids"), "inputs": inputs, "positions": ids}
    return case | {"delta": delta} | ({"decode_positions": decoded[0]} if decoded else {})


def _rounded(values: Any, digits: int = 7) -> Any:
    if np.ndim(values):
        return [_rounded(value, digits) for value in values]
    return float(f"{values:.{digits}g}")
