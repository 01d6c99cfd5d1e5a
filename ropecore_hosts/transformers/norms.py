"""Verifies, for each attention layer, the QK-norm that its plugin describes.

Each norm module has to compute that norm. Then a copy of the layer has to give the same output and
gradients with its norms fused as with them called, which shows that nothing stands in between.
"""

import copy
import re
from collections.abc import Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache

from ropecore import ConfigError, Model, TensorError
from ropecore_hosts.patching.norms import Norm, verified
from ropecore_hosts.transformers import diversions, layer
from ropecore_hosts.transformers.fusing import Fusion, Step
from ropecore_hosts.transformers.layer import Angles, Route
from ropecore_hosts.transformers.trial import Part, Recorder, Visit
from ropecore_hosts.transformers.weightless import Weightless, with_attention

Routes = Mapping[Recorder, Sequence[Route]]

# What transformers calls the norms of q and of k. One module may serve both.
_NAMES = [re.compile(rf"({side}|qk)_(layer_?)?norm") for side in ("q|query", "k|key")]
_DIFFERS = "the attention does more with it than pass it to or from the rotation"


def fusion(attention: Any, visit: Visit, model: Model, routes: Routes) -> Fusion | None:
    """What to fuse in `attention` and why not the rest, or None if it calls no norm of q or k."""
    called = [name for name, child in attention._modules.items() if visit.children.get(child)]
    names = [name for pattern in _NAMES for name in filter(pattern.fullmatch, called)]
    names = [name for name in names if type(attention._modules[name]) is not nn.Identity]
    if not names:
        return None
    try:
        arguments: dict[Any, Any] = {**dict(enumerate(visit.args)), **visit.kwargs}
        argument = next((key for key, x in arguments.items() if _part(x)), 0)
        found = Fusion(attention, argument, _steps(attention, visit, model, names), {})
        sites = layer.sites(call.function for call in visit.rotations)
        if diversions.during(sites, lambda: _agrees(attention, visit, found, routes)):
            return found
        why = _DIFFERS
    except ConfigError as error:
        why = str(error)
    except TensorError:  # It rotates a slice of what was normalised.
        why = _DIFFERS
    except Exception as error:  # The attention's own code may raise anything.
        why = f"trying it raised {type(error).__name__}: {error}"
    return Fusion(attention, 0, (), dict.fromkeys(names, why))


def _steps(attention: Any, visit: Visit, model: Model, names: list[str]) -> tuple[Step, ...]:
    """Deal the norms out to the attention's rotations, each of which takes one tensor or two."""
    counts = [sum(isinstance(x, Tensor) for x in c.arguments.values()) for c in visit.rotations]
    if sum(counts) != len(names):
        raise ConfigError("only one of q and k has a norm")
    step = model.attention(getattr(attention, "layer_idx", None))
    if step is None or step.norm is None:
        raise ConfigError("its plugin describes no such norm")
    norms: list[tuple[str, Norm]] = []
    for name in names:
        module = attention._modules[name]
        if isinstance(norm := verified(module, visit.children[module][0].shape[-2:], step), str):
            raise ConfigError(f"{name}: {norm}")
        norms.append((name, norm))
    return tuple((tuple(norms.pop(0) for _ in range(n)), step.after_rotation) for n in counts)


@torch.inference_mode(False)
@torch.enable_grad()
def _agrees(attention: Any, visit: Visit, fusion: Fusion, routes: Routes) -> bool:
    maker = Weightless(next(iter(visit.children.values()))[0].device)
    twin = maker.twin(attention)  # It is in training mode, where a dropout in between shows.
    if hasattr(twin, "config"):
        twin.config = with_attention(twin.config, "eager")
    leaves = [x.requires_grad_() for name in fusion.norms for x in twin._modules[name].parameters()]

    def made_up(value: Any) -> Any:
        if isinstance(value, Part):
            positions = (maker.random(value.positions.shape) * 20).long()
            return Angles(routes[value.recorder], positions, value.layer_type)
        if isinstance(value, Tensor):
            if (x := maker.like(value)).is_floating_point():
                leaves.append(x.requires_grad_())
            return x
        if isinstance(value, tuple):
            return (made_up(value[0]),) * len(value) if _part(value) else (*map(made_up, value),)
        if isinstance(value, MutableMapping):
            value = copy.copy(value)
            value.update({key: made_up(x) for key, x in value.items()})
        return None if isinstance(value, Cache) else value

    args, kwargs = made_up(visit.args), made_up(visit.kwargs)
    kwargs |= {name: None for name in kwargs if name == "attention_mask"}  # Made for other kernels.
    forward, results = diversions.behind(type(twin).forward), []
    devices = [maker.device] if maker.device.type == "cuda" else []
    for run in (
        partial(forward, twin, *args, **kwargs),
        partial(fusion.run, twin, forward, args, kwargs),
    ):
        # Both runs draw the same dropout.
        with torch.autocast(maker.device.type, enabled=False), torch.random.fork_rng(devices):
            output = run()
        output = output[0] if isinstance(output, tuple) else output
        slopes = torch.autograd.grad(output.sin().sum(), leaves, materialize_grads=True)
        results.append(torch.cat([x.flatten() for x in (output, *slopes)]).detach())
    return bool((results[0] - results[1]).norm() <= 1e-3 * results[0].norm())


def _part(value: object) -> bool:
    return isinstance(value[0] if isinstance(value, tuple) and value else value, Part)
