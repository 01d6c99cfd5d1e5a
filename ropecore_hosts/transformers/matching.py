"""Finds, for each call that a model makes, the spec that rotates as the model's own code does."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import product, takewhile
from typing import Any

import torch
from torch import Tensor
from transformers.conversion_mapping import get_model_conversion_mapping

from ropecore import ConfigError, Model, Rotary, RotarySpec, TensorError
from ropecore_hosts.transformers.layer import Route, find_route, split_pairs, unsqueeze_dim
from ropecore_hosts.transformers.trial import Call, Part, Reference

# transformers computes angles in float32, so its error grows with the angle.
_ERROR = 1e-4
_ERROR_PER_RADIAN = 1e-5
_PEAKS = (11, 100_000)
_ROWS, _HEADS, _TOKENS = 2, 3, 8


def live_specs(root: Any, model: Model) -> list[tuple[str, RotarySpec]]:
    """A plugin describes the weights as stored. transformers permutes some as it loads them."""
    specs = list(model.specs.items())
    steps = (x for c in get_model_conversion_mapping(root) for x in getattr(c, "operations", ()))
    if any("PermuteForRope" in type(step).__name__ for step in steps):
        specs += [(name, spec.replace(pairing="half")) for name, spec in specs]
    return specs


def match(
    calls: Iterable[Call],
    architecture: str,
    specs: list[tuple[str, RotarySpec]],
    agrees: Callable[[Route, Call], bool],
) -> list[Route]:
    """A route for every call, which `agrees` has checked. Without one, the model is refused."""
    routes: list[Route] = []
    for call in calls:
        layer_type = call.part.layer_type
        # A route that an earlier call took would take this one too, so it has to be right for it.
        taken = find_route(routes, call.function, layer_type, call.args, call.kwargs)
        options = [taken] if taken else _options(call, specs)
        route = next((r for r in options if _fits(r, call) and agrees(r, call)), None)
        if route is None:
            layers = f" in its {layer_type} layers" if layer_type else ""
            raise ConfigError(
                f"what {call.function.partition(':')[2]} computes{layers} is not the rotation that "
                f"the plugin for {architecture} reads from the config. Was the config, or "
                "the rotary module, changed after the model was built?"
            )
        if not taken:
            routes.append(route)
    return routes


def agrees_at_any_position(reference: Reference, route: Route, call: Call) -> bool:
    """For a language model, whose rotary module can be asked for the positions of our choice."""
    if route.tensors(call.args, call.kwargs)[0].dim() != 4:
        return False
    spec, generator = route.rotary.spec, torch.Generator().manual_seed(0)
    for peak in _peaks(spec):
        positions = _positions(peak, spec.num_axes, generator)
        values = reference(positions, call.part.layer_type)
        if not agrees_at(positions, (_ROWS, _TOKENS), values, route, call):
            return False
    return True


def agrees_at(
    positions: Tensor, tokens: tuple[int, ...], values: Any, route: Route, call: Call
) -> bool:
    """Compare on random q and k, given what the rotary module makes of `positions`."""
    generator = torch.Generator().manual_seed(0)
    tensors = route.tensors(call.args, call.kwargs)
    device = torch.device("cpu") if tensors[0].is_meta else tensors[0].device
    shape = (*tokens[:-1], _HEADS, tokens[-1]) if route.heads_first else (*tokens, _HEADS)
    shape = (1, *shape) if route.adds_batch else shape
    q, k = (
        None if x is None else _uniform((*shape, route.rotary.head_dim), generator).to(device)
        for x in tensors
    )
    inputs = {key: x for key, x in zip(call.arguments, (q, k), strict=False) if x is not None}
    try:
        theirs = call.result(values, inputs)
    except RuntimeError:  # The function takes heads and tokens in the other order.
        return False
    tolerance = _tolerance(route, positions.reshape(-1, *tokens))
    return q is not None and _is_close(route.rotate(positions, q, k), theirs, tolerance)


def _options(call: Call, specs: list[tuple[str, RotarySpec]]) -> Iterator[Route]:
    arguments, layer_type = call.arguments, call.part.layer_type
    inputs = tuple(takewhile(lambda key: not isinstance(arguments[key], Part), arguments))
    tensors = {key for key, value in arguments.items() if isinstance(value, Tensor)}
    if len(inputs) not in (1, 2) or inputs[0] not in tensors or tensors - set(inputs):
        return
    width = arguments[inputs[0]].shape[-1]
    site = call.function, layer_type, unsqueeze_dim(call.args, call.kwargs), inputs
    adds_batch = call.part.is_grid and arguments[inputs[0]].dim() == 4
    for _, spec in sorted(specs, key=lambda named: named[0] != layer_type):
        if spec.rotary_dim > width:
            continue
        if spec.head_dim != width:  # The attention has cut the head before the call.
            spec = spec.replace(head_dim=width, offset=0)
        for splits_pairs, heads_first in product((False, True), (True, False)):
            yield Route(*site, Rotary(spec), heads_first, splits_pairs, adds_batch)


def _fits(route: Route, call: Call) -> bool:
    """Whether the route accepts the tensors that the model really passed."""
    q, k = route.tensors(call.args, call.kwargs)
    try:
        route.rotate(call.part.positions, q, k)
    except TensorError:
        return False
    return bool(q.dim() > 2)


def _peaks(spec: RotarySpec) -> list[int]:
    """Largest positions to try: on both sides of each length at which the frequencies change."""
    lengths = [step.above for step in spec.steps]
    if spec.dynamic_ntk:
        lengths.append(spec.dynamic_ntk.trained_length)
    return [*_PEAKS, *(peak for length in lengths for peak in (max(length - 1, 1), length))]


def _positions(peak: int, axes: int, generator: torch.Generator) -> Tensor:
    """Positions of every magnitude up to `peak`, in another order on each axis."""
    spread = torch.logspace(0, math.log10(peak), _TOKENS, device="cpu").round().long()
    spread[-1] = peak
    # The rows are equal, because some libraries' functions read only the first one's angles.
    positions = spread[_uniform((axes, 1, _TOKENS), generator).argsort()].repeat(1, _ROWS, 1)
    return positions if axes > 1 else positions[0]


def _uniform(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    return torch.rand(shape, generator=generator, dtype=torch.float32, device="cpu") * 2 - 1


def _tolerance(route: Route, positions: Tensor) -> Tensor:
    """For each token and channel. A slow pair gets a tight bound even at a far position."""
    spec = route.rotary.spec.at_length(positions.max().item() + 1)
    pairs = torch.tensor([spec.inv_freq, spec.second_inv_freq or spec.inv_freq], device="cpu").abs()
    blocks = pairs.shape[1] if spec.pairing == "adjacent" else spec.blocks
    rotated = pairs.view(2, blocks, -1).transpose(0, 1).flatten()
    speeds = torch.zeros(spec.head_dim, device="cpu")
    speeds[spec.offset : spec.offset + spec.rotary_dim] = rotated
    if route.splits_pairs:
        speeds = split_pairs(speeds)
    angles = positions.amax(0).unsqueeze(-1) * speeds
    bound = (_ERROR + _ERROR_PER_RADIAN * angles) * max(spec.scale, 1.0)
    return bound.unsqueeze(-3 if route.heads_first else -2)


def _is_close(ours: Any, theirs: Any, tolerance: Tensor) -> bool:
    if isinstance(ours, tuple):
        same_form = isinstance(theirs, tuple) and len(theirs) == len(ours)
        return same_form and all(map(_is_close, ours, theirs, [tolerance] * len(ours)))
    if ours is None:
        return theirs is None
    same_form = isinstance(theirs, Tensor) and theirs.shape == ours.shape
    return same_form and bool(((ours - theirs).abs().cpu() <= tolerance).all())
