"""Patches the vision towers that rotate a grid of patches.

A tower reorders its cos and sin on their way to the attention, as into windows. So its stand-in
hands out the positions themselves, which follow each such step.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ropecore import ConfigError, Model
from ropecore_hosts.transformers import matching, trial
from ropecore_hosts.transformers.layer import Angles, Handle, PatchedRotary, Route, refuse
from ropecore_hosts.transformers.trial import Part, Recorder

# In merged patches: one wider than a window, and one tall. Some towers take single frames only.
_GRIDS = ((2, 5), (3, 1))
# A trial's positions are stretched, so that the slow frequencies show too.
_STRETCH = 37


class _Rows(Handle):
    """Has a row for each token, and follows what a tower does to the rows of its angles."""

    def then(self, step: Callable[[Tensor], Tensor], moves_rows: bool) -> Any:
        raise NotImplementedError

    def reshape(self, *shape: int) -> Any:
        return self.then(lambda x: x.reshape(*shape), True)

    def __getitem__(self, index: Any) -> Any:
        return self.then(lambda x: x[index], True)

    # Earlier releases of transformers make cos and sin in the tower, from doubled angles.
    def cos(self) -> Any:
        return self.then(torch.cos, False)

    def sin(self) -> Any:
        return self.then(torch.sin, False)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        if function is not torch.cat or any(part is not args[0][0] for part in args[0]):
            refuse(function.__name__)
        count = len(args[0])
        return args[0][0].then(lambda x: torch.cat([x] * count, *args[1:], **kwargs or {}), False)


class GridAngles(_Rows, Angles):
    def __init__(self, routes: tuple[Route, ...], rows: Tensor) -> None:
        super().__init__(routes, rows.movedim(-1, 0), None)
        self.rows = rows

    def then(self, step: Callable[[Tensor], Tensor], moves_rows: bool) -> Any:
        return GridAngles(tuple(self.routes), step(self.rows)) if moves_rows else self


class PatchedGridRotary(PatchedRotary):
    """Stands in for a tower's rotary module, whose last argument is `[tokens, axes]` positions."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.hand_out(GridAngles(self.routes, (*args, *kwargs.values())[-1]))


class _GridPart(_Rows, Part):
    is_grid = True

    def then(self, step: Callable[[Tensor], Tensor], moves_rows: bool) -> Self:
        rows = self.positions.movedim(0, -1)
        positions = (step(rows) if moves_rows else rows).movedim(-1, 0)
        return dataclasses.replace(self, positions=positions, values=step(self.values))


class _GridRecorder(Recorder):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        self.was_asked = True
        *others, rows = *args, *kwargs.values()
        stretched = rows * _STRETCH
        others = [torch.zeros(x.shape, device="cpu") for x in others]
        values = self.reference.copy()(*others, stretched.cpu())
        self.parts = None if isinstance(values, Tensor) else len(values)
        parts = tuple(
            _GridPart(self, stretched.movedim(-1, 0), None, x.to(rows.device), None)
            for x in (values if self.parts else [values])
        )
        return parts if self.parts else parts[0]


def towers(root: nn.Module, decoder: nn.Module) -> Iterator[tuple[Any, nn.Module]]:
    """Each model beside the decoder that takes grids, and its rotary module."""
    inside = set(decoder.modules())
    for module in root.modules():
        if isinstance(module, PreTrainedModel) and module not in inside:
            rotaries = list(filter(trial.is_rotary, module.children()))
            if rotaries and "grid_thw" in inspect.signature(type(module).forward).parameters:
                yield from ((module, rotary) for rotary in rotaries[:1])


def check(root: Any, tower: Any, stock: nn.Module, model: Model) -> tuple[trial.Seen, list[Route]]:
    """Run a few patches through `tower`, and find the routes that rotate as it does."""
    config, merge = tower.config, getattr(tower.config, "spatial_merge_size", 2)
    grids = [[1, rows * merge, columns * merge] for rows, columns in _GRIDS]
    wanted = model.axial_positions(grids).ids * _STRETCH

    def forward(tower: Any) -> None:
        weight = next(x for x in tower.parameters() if x.is_floating_point())
        device = trial.input_device(tower, weight)
        # Patches come flat, or in the shape of the convolution that embeds them.
        kernel = next((x.shape[1:] for x in tower.parameters() if x.dim() > 3), None)
        if kernel is None or hasattr(config, "in_channels"):
            frames = getattr(config, "temporal_patch_size", 1)
            kernel = (config.in_channels * frames * config.patch_size**2,)
        pixels = torch.zeros(wanted.shape[1], *kernel, dtype=weight.dtype, device=device)
        tower(pixels, grid_thw=torch.tensor(grids, device="cpu" if pixels.is_meta else device))

    seen = trial.run(tower, {stock: _GridRecorder(stock)}, forward)
    calls, specs = list(seen.recorders[stock].calls.values()), matching.live_specs(root, model)
    if torch.equal(calls[0].part.positions.cpu(), wanted.flip(0)):  # It names the axes backwards.
        wanted, last = wanted.flip(0), model.num_axes - 1
        specs = [(n, spec.replace(axes=[last - axis for axis in spec.axes])) for n, spec in specs]
    if not all(torch.equal(call.part.positions.cpu(), wanted) for call in calls):
        raise ConfigError(f"its positions are not those of the plugin for {model.architecture}.")
    agrees = functools.partial(matching.agrees_at, wanted, wanted.shape[1:], None)
    return seen, matching.match(calls, model.architecture, specs, agrees)
