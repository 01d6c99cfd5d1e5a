"""Decides, from a trial run, which norms the rotation can apply in their modules' stead."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ropecore_hosts.patching.norms import Norm, recognise
from ropecore_hosts.transformers.calls import Recorder
from ropecore_hosts.transformers.dataflow import NormCall, Rotation, Source, Visit
from ropecore_hosts.transformers.fusing import Fusion, Step
from ropecore_hosts.transformers.layer import Route, find_route

Recognise = Callable[[NormCall, int], Norm | str]


class _Link(NamedTuple):
    """A norm beside one of a rotation's tensors."""

    call: NormCall
    passed: Source  # what goes from the one to the other
    places: Tensor | None  # for each rotated value, its flat index in the norm's tensor
    through: str = ""


def plan_fusions(
    visits: Iterable[Visit], routes: Mapping[Recorder, Sequence[Route]]
) -> dict[nn.Module, Fusion]:
    known: dict[tuple[nn.Module, int], Norm | str] = {}

    def recognised(call: NormCall, head_dim: int) -> Norm | str:
        if (key := (call.module, call.output.shape[-1])) not in known:
            known[key] = recognise(call.module, call.output.shape[-2:], head_dim)
        return known[key]

    fusions: dict[nn.Module, Fusion] = {}
    for visit in visits:
        steps, reasons = _steps(visit, routes, recognised)
        fusion = Fusion(visit.module, visit.angles[0] if visit.angles else 0, steps, reasons)
        first = fusions.setdefault(visit.module, fusion)
        fused = [name for step in steps if step for name, _ in step[0]]
        if sum(call.name in fused for call in visit.norms) > len(fused):
            problem = "the attention applies it to other tensors too"
        elif fused and len(visit.angles) > 1:
            problem = "the attention takes more than one set of angles"
        elif (first.argument, first.steps) != (fusion.argument, fusion.steps):
            problem = "the attention does not apply it in the same way on every call"
        else:
            continue
        reasons = first.reasons | reasons | dict.fromkeys([*first.norms, *fused], problem)
        fusions[visit.module] = Fusion(visit.module, 0, (), reasons)
    return {module: fusion for module, fusion in fusions.items() if fusion.norms or fusion.reasons}


def _steps(
    visit: Visit, routes: Mapping[Recorder, Sequence[Route]], recognised: Recognise
) -> tuple[tuple[Step | None, ...], dict[str, str]]:
    steps: list[Step | None] = []
    reasons: dict[str, str] = {}
    for rotation in visit.rotations:
        call, step = rotation.call, None
        own = routes[call.part.recorder]
        route = find_route(own, call.function, call.part.layer_type, call.args, call.kwargs)
        for is_after, links in enumerate((_before(visit, rotation), _after(visit, rotation))):
            if route is None or not any(links):
                continue
            found = _step(visit, rotation, route, links, bool(is_after), recognised)
            if isinstance(found, str) or step:
                why = found if isinstance(found, str) else "another norm precedes the rotation"
                reasons |= {link.call.name: why for link in links if link}
            else:
                step = found
        steps.append(step)
    return tuple(steps), reasons


def _before(visit: Visit, rotation: Rotation) -> list[_Link | None]:
    calls = {call.output: call for call in visit.norms}
    return [
        _Link(calls[flow.source], *flow) if flow and flow.source in calls else None
        for flow in rotation.inputs
    ]


def _after(visit: Visit, rotation: Rotation) -> list[_Link | None]:
    links = {
        flow.source: _Link(
            call, flow.source, flow.places.flatten().argsort().view(flow.source.shape)
        )
        for call in visit.norms
        if (flow := call.input) and flow.places is not None
    }
    return [links.get(output) for output in rotation.outputs]


def _step(
    visit: Visit,
    rotation: Rotation,
    route: Route,
    links: Sequence[_Link | None],
    is_after: bool,
    recognised: Recognise,
) -> Step | str:
    if not all(links):
        return "only one of q and k has a norm"
    if is_after and route.splits_pairs:
        return "the rotation reorders the channels before it"
    tensors = route.tensors(rotation.call.args, rotation.call.kwargs)
    head_dim, heads, norms = route.rotary.head_dim, 1, []
    for link, x in zip(filter(None, links), tensors, strict=False):
        if link.places is None:
            return f"its output goes through {link.through} before the rotation"
        if link.passed.uses > 1:
            return "what passes between it and the rotation is used elsewhere too"
        if link.call.dtype != x.dtype and not visit.is_autocast:
            return "the dtype changes between its input and the rotation"
        if isinstance(norm := recognised(link.call, head_dim), str):
            return norm
        places = link.places.transpose(-3, -2) if route.heads_first else link.places
        heads = places.shape[-2]
        if not _covers_heads(norm, link.call.module, places.reshape(-1, heads, head_dim)):
            return "it covers neither each head nor all of a token's heads"
        norms.append((link.call.name, norm))
    if len(norms) > 1 and (mismatch := norms[0][1].mismatch(norms[1][1], head_dim, heads)):
        return mismatch
    return tuple(norms), is_after


def _covers_heads(norm: Norm, module: nn.Module, places: Tensor) -> bool:
    """Whether statistics and weights fall on `[tokens, heads, head_dim]` as the kernel has them."""
    _, heads, head_dim = places.shape
    weights = [module._parameters[name] for name in (norm.weight, norm.bias) if name]
    for size in (norm.span, *(x.numel() for x in weights if x is not None)):
        if size not in (head_dim, heads * head_dim):
            return False
        groups = places.reshape(-1, size)
        in_order = groups[:, :1] // size * size + torch.arange(size, device="cpu")
        if not torch.equal(groups, in_order):
            return False
    return True
