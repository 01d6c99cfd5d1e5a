"""The module that stands in for the one that makes a model's tables, and gives positions."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ropecore import ConfigError, Model, RopeError, load
from ropecore_hosts.diffusers import packed
from ropecore_hosts.diffusers.pristine import Pristine, has_other_forward, is_hooked
from ropecore_hosts.patching.edits import Write
from ropecore_hosts.patching.modules import StandIn
from ropecore_hosts.patching.stored import Stored


class Output(NamedTuple):
    """One table of the stock module: whose tokens it has, and the 1s around them in its shape."""

    is_text: bool
    before: int
    after: int

    def of(self, media: Tensor, text: Tensor) -> Tensor:
        rows = text if self.is_text else media
        return rows.view(*[1] * self.before, rows.shape[0], *[1] * self.after, rows.shape[1])


class Reader(NamedTuple):
    """Reads a call of the stock module, which is given ids, latents, or grids and a text length."""

    config: str  # as JSON, the form in which an operator can take it
    axes: int
    patch: tuple[int, int, int]
    names: tuple[str, ...]  # the stock module's parameters
    needs_text: bool  # whether the plugin asks for text_length

    def arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        named = {self.names[index]: value for index, value in enumerate(args)} | dict(kwargs)
        return {name: value for name, value in named.items() if value is not None}

    def read(self, arguments: Mapping[str, Any]) -> tuple[Tensor, Tensor] | None:
        """Packed positions of the media and of the text, or None for a call of another form."""
        device, fps = arguments.get("device"), arguments.get("fps")
        values = [arguments[name] for name in arguments if name not in ("device", "fps")]
        text = None
        if len(values) == 1 and isinstance(x := values[0], Tensor):
            is_learned = x.requires_grad and torch.is_grad_enabled()  # The kernel has no gradient.
            if x.dim() == 2 and x.shape[1] == self.axes and fps is None and not is_learned:
                ids = packed.pack(x)
                return ids, ids[:0]
            if x.dim() not in (4, 5):
                return None
            sizes = x.shape[2:] if x.dim() == 5 else (self.patch[0], *x.shape[2:])
            grids = [[sizes[axis] // self.patch[axis] for axis in range(3)]]
            device = x.device
        elif len(values) == 2:
            shapes, text = values if isinstance(values[0], list | tuple) else values[::-1]
            if not (isinstance(text, int | torch.SymInt) and (grids := _grids(shapes))):
                return None
        else:
            return None
        if isinstance(fps, Tensor):
            return None
        text = 0 if text is None and self.needs_text else text
        flat = [size for grid in grids for size in grid]
        ids = packed.pack(grid_positions(self.config, self.axes, flat, text, fps)).to(device)
        count = sum([math.prod(grid) for grid in grids])
        return ids[:count], ids[count:]


def _grids(shapes: Any) -> list[list[int]]:
    """One sample's grids, from a list for the batch. Empty if its samples differ."""
    if isinstance(shapes, list):
        if not shapes or any(sample != shapes[0] for sample in shapes):
            return []
        shapes = shapes[0]
    grids = shapes if isinstance(shapes, list) else [shapes]
    if not all(isinstance(grid, list | tuple) and len(grid) == 3 for grid in grids):
        return []
    is_plain = all(isinstance(size, int | torch.SymInt) for grid in grids for size in grid)
    return [list(grid) for grid in grids] if is_plain else []


def reloaded(config: str, rope_scaling: Mapping[str, Any] | None = None) -> Model:
    """`patch` has accepted this config under the caller's waivers, so all its keys are waived."""
    data = json.loads(config)
    try:
        return load(data, rope_scaling=rope_scaling, ignore=data.keys() - {"rope_scaling"})
    except ConfigError as error:  # Its last line would list those waivers.
        raise ConfigError(str(error).partition("\nTo load it as it is")[0]) from None


_loaded = lru_cache(maxsize=16)(reloaded)


# An operator, so that torch.compile need not trace a plugin, and sizes may stay symbolic.
@torch.library.custom_op("ropecore::grid_positions", mutates_args=())
def grid_positions(
    config: str, axes: int, grids: Sequence[int], text_length: int | None, fps: float | None
) -> Tensor:
    """`[tokens, axes]` on the CPU: the grids' tokens, and then the text's."""
    grid_thw = [grids[start : start + 3] for start in range(0, len(grids), 3)]
    positions = _loaded(config).axial_positions(grid_thw, text_length=text_length, fps=fps)
    segments = sorted(positions.segments, key=lambda segment: segment.modality == "text")
    ids = torch.cat([positions.ids[:, each.start : each.stop].T for each in segments]).float()
    if len(ids) != sum(map(math.prod, grid_thw)) + (text_length or 0):
        raise RopeError("The model adds tokens of its own, which a patch cannot place.")
    return ids


@grid_positions.register_fake
def _(
    config: str, axes: int, grids: Sequence[int], text_length: int | None, fps: float | None
) -> Tensor:
    count = sum(math.prod(grids[start : start + 3]) for start in range(0, len(grids), 3))
    count += 0 if text_length is None else text_length
    return torch.empty(count, axes, dtype=torch.float32, device="cpu")


def form(arguments: Mapping[str, Any]) -> dict[str, int]:
    """What must be as in the trial, for a call to be read as it was there."""
    return {
        name: value.dim() if isinstance(value, Tensor) else -1
        for name, value in arguments.items()
        if name not in ("device", "fps")
    }


class PositionSource(StandIn):
    """Gives packed positions where the stock module gave tables.

    The stock module answers a call of a form that the trial did not see, and every call once
    someone has changed it. `is_tuple` says whether it returned its tables in a tuple.
    """

    _is_scaled = False
    _is_displaced = False

    def __init__(
        self,
        stock: nn.Module,
        pristine: Pristine,
        reader: Reader,
        proven: dict[str, int],
        outputs: Sequence[Output],
        is_tuple: bool,
    ) -> None:
        super().__init__(stock)
        vars(self).update(_reader=reader, _proven=proven, _outputs=outputs, _is_tuple=is_tuple)
        self._pristine = pristine

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        arguments, why = self._reader.arguments(args, kwargs), self.obstacle()
        found = None if why or form(arguments) != self._proven else self._reader.read(arguments)
        if found is None:
            self.refuse_if_scaled(why or "it was called in a way that the trial did not see")
            return self.stock(*args, **kwargs)
        outputs = tuple(output.of(*found) for output in self._outputs)
        return outputs if self._is_tuple else outputs[0]

    def obstacle(self) -> str | None:
        """Why the stock module has to make its tables after all, or None."""
        for name in (*self._pristine.settings, *self._pristine.tables):
            if name in self.__dict__:  # It was written past `__setattr__`.
                setattr(self.stock, name, self.__dict__.pop(name))
        return self.interception() or self._pristine.change(self.stock)

    def interception(self) -> str | None:
        """How other code has come between this module and the model, or None."""
        if self._is_displaced:
            return "it has been wrapped or replaced"
        is_own = type(self).forward is _FORWARD and not is_hooked(self)
        return None if is_own else "it has hooks, or another forward"

    def refuse_if_scaled(self, why: str) -> None:
        if self._is_scaled:
            raise RopeError(
                f"The rope_scaling of this patched model cannot reach its rope module: {why}. "
                "Undo that, or remove the scaling with rescale(model, None)."
            )

    def handing_back(self) -> Iterator[Write]:
        """Move the forward hooks that were put on this module to the stock one."""
        if has_other_forward(self):
            raise ConfigError(
                "The forward of the patched rope module has been wrapped, and unpatch would lose "
                "that. Take the wrapper off, unpatch, and put it on again."
            )
        for table, hooks in vars(self).items():
            if table.startswith("_forward"):
                yield from ((vars(self.stock)[table], *hook) for hook in hooks.items())

    def upgraded(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        if version < 3:
            stock = state["_modules"]["stock"]
            state["_pristine"] = Pristine(stock, type(stock).__module__.split(".")[0])
        return state

    def __getattr__(self, name: str) -> Any:
        # Of the private names, only methods: a library's hook must stay its own module's.
        if name == "stock" or (name[0] == "_" and not self._is_method(name)):
            return super().__getattr__(name)
        return getattr(self.stock, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name in ("stock", "training") or hasattr(nn.Module, name)
        if not is_own and (name[0] != "_" or self._is_method(name)):
            setattr(self.stock, name, value)
        else:
            super().__setattr__(name, value)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        self.stock.register_buffer(name, tensor, persistent)

    def _is_method(self, name: str) -> bool:
        stock = self.__dict__.get("_modules", {}).get("stock")
        return not name.startswith("__") and hasattr(type(stock), name)


_FORWARD = PositionSource.forward


class Places(Stored):
    """A parent's pre-hook. Packed positions must not reach a wrapper that takes them for tables."""

    def __init__(self, sources: Mapping[str, PositionSource]) -> None:
        self.sources = sources

    def __call__(self, parent: nn.Module, args: Any, kwargs: Any) -> None:
        self.look(parent)
        for source in self.sources.values():
            if why := source.interception():  # That code may never call the source.
                source.refuse_if_scaled(why)

    def look(self, parent: nn.Module) -> None:
        for name, source in self.sources.items():
            if source._is_displaced != (parent._modules.get(name) is not source):
                source._is_displaced = not source._is_displaced
