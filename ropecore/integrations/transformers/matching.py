"""Finds, for each call that a model makes, the spec that rotates as the model's own code does."""

import math
from collections.abc import Iterable, Iterator
from itertools import product, takewhile
from typing import Any

import torch
from torch import Tensor

from ropecore.errors import ConfigError, TensorError
from ropecore.integrations.transformers.layer import Route, split_pairs
from ropecore.integrations.transformers.reference import Reference
from ropecore.integrations.transformers.trial import Call, Part
from ropecore.model import Model
from ropecore.rotary import Rotary
from ropecore.spec import RotarySpec, channels

# transformers computes angles in float32, so its error grows with the angle.
_ERROR = 1e-4
_ERROR_PER_RADIAN = 1e-5
_PEAKS = (11, 100_000)
_ROWS, _HEADS, _TOKENS = 2, 3, 8


def match(calls: Iterable[Call], reference: Reference, model: Model) -> list[Route]:
    """A route for every call, checked on random inputs. Without one, the model is refused."""
    routes: list[Route] = []
    for call in calls:
        # A route that an earlier call took would take this one too, so it has to be right for it.
        taken = [r for r in routes if r.serves(call.function, call.layer_type, call.arguments)]
        options = [route for route in taken or _options(call, model) if _fits(route, call)]
        route = next((route for route in options if _agrees(route, call, reference)), None)
        if route is None:
            layers = f" in its {call.layer_type} layers" if call.layer_type else ""
            raise ConfigError(
                f"what {call.function.partition(':')[2]} computes{layers} is not the rotation that "
                f"the plugin for {model.architecture} reads from the config. Was the config, or "
                "the rotary module, changed after the model was built?"
            )
        if not taken:
            routes.append(route)
    return routes


def _options(call: Call, model: Model) -> Iterator[Route]:
    inputs = tuple(takewhile(lambda n: not isinstance(call.arguments[n], Part), call.arguments))
    tensors = {name for name, value in call.arguments.items() if isinstance(value, Tensor)}
    if len(inputs) not in (1, 2) or inputs[0] not in tensors or tensors - set(inputs):
        return
    width = call.arguments[inputs[0]].shape[-1]
    site = call.function, call.layer_type, call.arguments.get("unsqueeze_dim"), inputs
    for name in sorted(model.specs, key=lambda name: name != call.layer_type):
        spec = model.specs[name]
        if spec.rotary_dim > width:
            continue
        if spec.head_dim != width:  # The attention has cut the head before the call.
            spec = spec.replace(head_dim=width, offset=0)
        for splits_pairs, heads_first in product((False, True), (True, False)):
            yield Route(*site, Rotary(spec), heads_first, splits_pairs)


def _fits(route: Route, call: Call) -> bool:
    """Whether the route accepts the tensors that the model really passed."""
    if call.arguments[route.inputs[0]].dim() != 4:
        return False
    try:
        route.rotate(call.positions, call.arguments)
    except TensorError:
        return False
    return True


def _agrees(route: Route, call: Call, reference: Reference) -> bool:
    spec = route.rotary.spec
    generator = torch.Generator().manual_seed(0)
    device = call.arguments[route.inputs[0]].device
    device = torch.device("cpu") if device.type == "meta" else device
    shape = (_HEADS, _TOKENS) if route.heads_first else (_TOKENS, _HEADS)
    for peak in _peaks(spec):
        positions = _positions(peak, spec.num_axes, generator)
        inputs = {
            name: _uniform((_ROWS, *shape, spec.head_dim), generator).to(device)
            for name in route.inputs
            if call.arguments[name] is not None
        }
        values = reference(positions, call.layer_type)
        try:
            theirs = call.with_values(values, **inputs)
        except RuntimeError:  # The function takes heads and tokens in the other order.
            return False
        ours = route.rotate(positions, call.arguments | inputs)
        if not _is_close(ours, theirs, _tolerance(route, positions)):
            return False
    return True


def _peaks(spec: RotarySpec) -> list[int]:
    """Largest positions to try: on both sides of each length at which the frequencies change."""
    lengths = [step.above for step in spec.steps]
    if spec.dynamic_ntk:
        lengths.append(spec.dynamic_ntk.trained_length)
    return [*_PEAKS, *(peak for length in lengths for peak in (max(length - 1, 1), length))]


def _positions(peak: int, axes: int, generator: torch.Generator) -> Tensor:
    """Positions of every magnitude up to `peak`, in another order on each axis and row."""
    spread = torch.logspace(0, math.log10(peak), _TOKENS, device="cpu").round().long()
    spread[-1] = peak
    positions = spread[_uniform((axes, _ROWS, _TOKENS), generator).argsort()]
    return positions if axes > 1 else positions[0]


def _uniform(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    return torch.rand(shape, generator=generator, dtype=torch.float32, device="cpu") * 2 - 1


def _tolerance(route: Route, positions: Tensor) -> Tensor:
    """For each token and channel. A slow pair gets a tight bound even at a far position."""
    spec = route.rotary.spec.at_length(positions.max().item() + 1)
    speeds = torch.zeros(spec.head_dim, device="cpu")
    first, second = channels(spec)
    speeds[first] = speeds[second] = torch.tensor(spec.inv_freq, device="cpu").abs()
    if route.splits_pairs:
        speeds = split_pairs(speeds)
    angles = positions.reshape(-1, _ROWS, _TOKENS, 1).amax(0) * speeds
    bound = (_ERROR + _ERROR_PER_RADIAN * angles) * max(spec.scale, 1.0)
    return bound.unsqueeze(1 if route.heads_first else 2)


def _is_close(ours: Any, theirs: Any, tolerance: Tensor) -> bool:
    if isinstance(ours, tuple):
        same_form = isinstance(theirs, tuple) and len(theirs) == len(ours)
        return same_form and all(map(_is_close, ours, theirs, [tolerance] * len(ours)))
    if ours is None:
        return theirs is None
    same_form = isinstance(theirs, Tensor) and theirs.shape == ours.shape
    return same_form and bool(((ours - theirs).abs().cpu() <= tolerance).all())
