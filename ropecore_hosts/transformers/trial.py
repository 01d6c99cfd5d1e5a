"""Runs a few tokens through a model, to see how it really applies its rotation.

Whatever stops the run, the model and the process are left as they were.
"""

from __future__ import annotations

import copy
import functools
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn
from transformers import Cache

from ropecore.errors import ConfigError
from ropecore_hosts.transformers import dispatchers, diversions, edits
from ropecore_hosts.transformers.calls import Recorder
from ropecore_hosts.transformers.dataflow import Tracer, Visit

_TOKENS = 5


class Seen(NamedTuple):
    recorders: dict[nn.Module, Recorder]  # each rotary module that was used, and its calls
    visits: list[Visit]  # each call of a module that rotated
    keys: set[str]  # those of the config's rope block that other modules read as they ran


def observe(decoder: Any) -> Seen:
    """The rotary modules that text passes through, and what became of their outputs.

    Those of a vision tower see no text, so they are not among them.
    """
    recorders = {part: Recorder(part) for part in decoder.modules() if is_rotary(part)}
    if not recorders:
        raise ConfigError(f"{type(decoder).__name__} has no rotary embedding module.")
    keys: set[str] = set()
    config = copy.copy(decoder.config)
    if isinstance(block := vars(config).get("rope_parameters"), dict):
        vars(config)["rope_parameters"] = _Watched(block, keys)
    readers = [
        (vars(part), "config", config)
        for part in decoder.modules()
        if part not in recorders and vars(part).get("config") is decoder.config
    ]
    seen = edits.meanwhile(readers, lambda: run(decoder, recorders, _prefill_and_decode))
    return seen._replace(keys=keys)


def run(
    model: nn.Module, recorders: Mapping[nn.Module, Recorder], forward: Callable[[Any], object]
) -> Seen:
    tracer = Tracer()
    modules = [module for module in model.modules() if module not in recorders]
    writes = [*edits.swapped(model, recorders), *_unsharded(modules)]
    writes += [(vars(module), "training", False) for module in modules]  # Dropout draws numbers.
    writes += [(vars(recorder), "run", tracer.rotation) for recorder in recorders.values()]

    def traced() -> None:
        hooks = [w for module in modules for w in edits.hooked(module, tracer.enter, tracer.leave)]
        diversions.hold(tracer, dispatchers.sites(functions))
        edits.meanwhile(hooks, lambda: _eagerly(tracer, lambda: forward(model)))

    functions = dispatchers.functions_near(model)
    edits.always(lambda: edits.meanwhile(writes, traced), lambda: diversions.release(tracer))

    used = {stock: recorder for stock, recorder in recorders.items() if recorder.was_asked}
    if not any(recorder.calls for recorder in used.values()):
        raise ConfigError("it rotated nothing in a trial run, so a patch would have no effect.")
    for stock in used:
        if names := list(stock.state_dict()):
            raise ConfigError(
                f"its {type(stock).__name__} holds {names[0]} as a weight, so a checkpoint and "
                "not the config decides its rotation."
            )
    return Seen(used, tracer.visits, set())


def is_rotary(module: nn.Module) -> bool:
    names = (*module._buffers, *module._parameters)
    return any(name.endswith("inv_freq") for name in names)


def input_device(model: nn.Module, weight: torch.Tensor) -> torch.device:
    if weight.is_meta and any(hasattr(part, "_hf_hook") for part in model.modules()):
        return torch.device("cpu")  # The weights are offloaded, and hooks will fetch them.
    return weight.device


class _Watched(dict[str, Any]):
    """A rope block that notes which keys are looked up."""

    def __init__(self, block: Mapping[str, Any], read: set[str]) -> None:
        super().__init__(
            {key: _Watched(x, read) if isinstance(x, dict) else x for key, x in block.items()}
        )
        self.read = read

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(key)
        return super().get(key, default)


def _unsharded(modules: list[nn.Module]) -> Iterator[edits.Write]:
    """Take FSDP out of the run, and put zeros in place of its shards.

    FSDP takes the first module that runs for its root, and does not recover from a forward pass
    that fails. This way it notices nothing, and no rank waits for another.
    """
    if not any("_is_fsdp_managed_module" in vars(module) for module in modules):
        return
    from torch.distributed.tensor import DTensor

    zeros = functools.cache(torch.zeros)
    for module in modules:
        for table in ("_forward_pre_hooks", "_forward_hooks"):
            yield vars(module), table, OrderedDict()
        yield vars(module), "forward", edits.ABSENT
        for name, x in module._parameters.items():
            if isinstance(x, DTensor):
                device = "meta" if x.is_meta else x.device_mesh.device_type
                yield module._parameters, name, zeros(x.shape, dtype=x.dtype, device=device)


def _eagerly(tracer: Tracer, work: Callable[[], object]) -> None:
    """The compiler's stance is the process's own, so the caller holds the lock."""
    modes = torch.overrides._get_current_function_mode_stack
    # Making a stance sets it. The usual one is made first, so that no interrupt loses the old one.
    had_grad, stance = torch.is_grad_enabled(), torch.compiler.set_stance("default")

    def run() -> None:
        torch.compiler.set_stance("force_eager")
        torch.set_grad_enabled(False)
        tracer.__enter__()
        work()

    def restore() -> None:
        if tracer in modes():
            tracer.__exit__(None, None, None)
        torch.set_grad_enabled(had_grad)
        stance.__exit__(None, None, None)

    edits.always(run, restore)


def _prefill_and_decode(decoder: Any) -> None:
    device = input_device(decoder, decoder.get_input_embeddings().weight)
    tokens = torch.ones(1, _TOKENS, dtype=torch.long, device=device)
    output = decoder(input_ids=tokens, use_cache=True, return_dict=True)
    # The cache goes back in under the name that it came out with, which differs by release.
    if cache := {name: value for name, value in output.items() if isinstance(value, Cache)}:
        decoder(input_ids=tokens[:, :1], use_cache=True, **cache)
