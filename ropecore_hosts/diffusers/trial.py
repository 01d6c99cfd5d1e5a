"""Runs a small input through a model twice: to see its tables, and to prove their replacement."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor, nn

from ropecore import AttentionSpec, ConfigError, RopeError, Rotary
from ropecore_hosts.diffusers import attention, packed, pristine, routing
from ropecore_hosts.diffusers.source import Output, PositionSource, Reader, form
from ropecore_hosts.patching import edits

# Casting a model to bfloat16 rounds the tables that it keeps as buffers.
_TABLE_ERROR = 3e-3
_LARGER = (7, 23, 29)


@dataclass
class Run:
    """The stock model's inputs and output, and each module's calls as (args, kwargs, output)."""

    inputs: Mapping[str, Any]
    output: Any = None
    calls: dict[nn.Module, list[Any]] = field(default_factory=lambda: defaultdict(list))

    def note(self, module: nn.Module, *call: Any) -> None:
        self.calls[module].append(call)


def attentions(model: nn.Module) -> list[nn.Module]:
    return [module for module in model.modules() if hasattr(module, "processor")]


def observe(model: nn.Module, candidates: Iterable[Mapping[str, Any]]) -> Run:
    """The first of the candidate inputs that the stock model accepts."""
    leaves = [m for m in model.modules() if not m._modules and not m.state_dict()]
    errors = []
    for inputs in candidates:
        run = Run(inputs)
        hooks = [w for m in (*leaves, *attentions(model)) for w in edits.hooked(m, after=run.note)]
        try:
            run.output = edits.meanwhile(hooks, partial(model, **inputs))
            return run
        except Exception as error:  # The model's own code may raise anything.
            errors.append(error)
    raise ConfigError(
        f"a trial run raised {type(errors[0]).__name__}: {str(errors[0]).rstrip('.')}. If the "
        "model needs other inputs, give those of one small call as trial_inputs."
    ) from errors[0]


def sources(
    model: Any, kind: type, run: Run, reader: Reader, rotary: Rotary
) -> dict[nn.Module, PositionSource]:
    """A stand-in for each module whose outputs are the tables of the plugin's positions."""
    found, fresh = {}, dict(pristine.weightless(kind, model.config).named_modules())
    for path, module in model.named_modules():
        is_leaf = module in run.calls and not hasattr(module, "processor")
        if is_leaf and (parts := _source(module, run.calls[module][0], reader, rotary)):
            new = pristine.Pristine(fresh.get(path, nn.Identity()), kind.__module__.split(".")[0])
            if change := new.change(module):
                raise ConfigError(
                    f"its {path} was changed after the model was built: {change}. For a longer "
                    "video or a larger image, patch the stock model with a rope_scaling."
                )
            found[module] = PositionSource(module, new, *parts)
    if not found:
        raise ConfigError(
            "no module of it turns ids, latents or grids into the cos and sin that its plugin "
            "reads from the config. Either it makes them in another way, or the config or the "
            "module was changed after the model was built."
        )
    return found


def _source(module: nn.Module, call: Any, reader: Reader, rotary: Rotary) -> tuple[Any, ...] | None:
    """The last arguments of the module's `PositionSource`, or None if it makes no such tables."""
    args, kwargs, output = call
    reader = reader._replace(names=routing.parameters(module))
    if len(args) > len(reader.names):
        return None
    arguments = reader.arguments(args, kwargs)
    outputs = _outputs(reader, rotary, arguments, output)
    if not outputs:
        return None
    # A small input hardly turns the slow pairs.
    args = [_larger(value, reader.patch) for value in args]
    kwargs = {name: _larger(value, reader.patch) for name, value in kwargs.items()}
    try:
        output = module(*args, **kwargs)
    except (RuntimeError, IndexError):  # Its tables are shorter than that.
        pass
    else:
        if _outputs(reader, rotary, reader.arguments(args, kwargs), output) != outputs:
            return None
    return reader, form(arguments), outputs, not isinstance(output, Tensor)


def _larger(value: Any, patch: tuple[int, int, int]) -> Any:
    if isinstance(value, Tensor) and value.dim() == 2:
        return value * 8
    if isinstance(value, Tensor):
        sizes = [size * by for size, by in zip(_LARGER, patch, strict=True)]
        return value.new_zeros(1, 1, *sizes[5 - value.dim() :])
    return [[(1, *_LARGER[1:]), (1, 2, 1), (1, 1, 2)]] if isinstance(value, list | tuple) else value


def _outputs(reader: Reader, rotary: Rotary, arguments: Any, output: Any) -> tuple[Output, ...]:
    """What each of a module's outputs is a table of. Empty, unless they all are."""
    try:
        positions = reader.read(arguments)
    except RopeError:
        return ()
    outputs = []
    for table in packed.parts(output):
        if positions is None or not isinstance(table, Tensor):
            return ()
        options = (
            Output(is_text, before, table.dim() - 2 - before)
            for is_text in (False, True)
            for before in range(table.dim() - 1)
        )
        outputs.append(next((o for o in options if _kind(rotary, o.of(*positions), table)), None))
    return () if None in outputs else tuple(filter(None, outputs))


def _kind(rotary: Rotary, positions: Tensor, theirs: Any) -> packed.Kind | None:
    if not isinstance(theirs, Tensor) or theirs.shape[:-1] != positions.shape[:-1]:
        return None
    for kind in packed.KINDS:
        ours = packed.table(rotary, positions.cpu(), kind)
        is_alike = ours.shape == theirs.shape and ours.is_complex() == theirs.is_complex()
        if is_alike and ours.numel() and (ours - theirs.cpu()).abs().max() <= _TABLE_ERROR:
            return kind
    return None


def gates(
    model: nn.Module,
    run: Run,
    stand_ins: Mapping[nn.Module, PositionSource],
    rotary: Rotary,
    step: AttentionSpec | str,
) -> dict[nn.Module, attention.Gate]:
    """A gate for every attention, with a proven site for each that the positions reached."""
    sites: dict[nn.Module, attention.Site] = {}
    seen: set[tuple[packed.Kind, ...]] = set()
    earlier = {module: iter(calls) for module, calls in run.calls.items()}

    # Each attention is tried while the model calls it, when offloaded weights are in place.
    def prove(module: nn.Module, args: Any, kwargs: Any) -> Any:
        stock_args, stock_kwargs, _ = next(earlier[module])
        if (key := attention.find(args, kwargs, rotary.spec.num_axes)) is None:
            return None
        ours = kwargs[key] if isinstance(key, str) else args[key]
        theirs = stock_kwargs[key] if isinstance(key, str) else stock_args[key]
        pairs = list(zip(packed.parts(ours), packed.parts(theirs), strict=True))
        kinds = tuple(filter(None, (_kind(rotary, *pair) for pair in pairs)))
        seen.add(kinds)
        if len(kinds) != len(pairs) or len(seen) > 1:
            raise ConfigError("it changes its cos and sin on their way to the attention.")
        call = routing.Call(module, args, kwargs, key, rotary, step)
        site = routing.prove(call, kinds, sites.values())
        if sites.setdefault(module, site) != site:
            raise ConfigError(f"it calls one {type(module).__name__} in several ways.")
        # With its own tables, the model must end as it did. Else something else uses them too.
        return attention.replaced(args, kwargs, key, theirs)

    hooks = [write for module in attentions(model) for write in edits.hooked(module, prove)]
    output = edits.meanwhile(
        [*hooks, *edits.swapped(model, stand_ins)], lambda: model(**run.inputs)
    )
    if not sites or not routing.is_close(output, run.output):
        raise ConfigError("it uses its cos and sin outside an attention processor.")
    (kinds,) = seen
    return {
        module: attention.Gate(rotary, kinds, sites.get(module)) for module in attentions(model)
    }
