"""Runs an attention layer with its QK-norm fused into its rotation.

The norm modules are not touched. The attention's own `forward` runs with a stand-in for `self`, in
which they pass their input on, and with angles that apply them. That is decided anew for each call,
and nothing outlives the call, so hooks, adapters and other threads may come at any time.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn

from ropecore import RopeError
from ropecore_hosts.patching.modules import Shown
from ropecore_hosts.patching.norms import SHARDED, Norm, code_name, qk_norm
from ropecore_hosts.patching.stored import Stored
from ropecore_hosts.transformers import diversions
from ropecore_hosts.transformers.diversions import Args, Function, Kwargs, Site
from ropecore_hosts.transformers.layer import Angles, Handle

FUSION = "_ropecore_fusion"
FUSED = "fused"

# The norms of one rotation, q's and then k's, by their names; and whether they come after it.
Step = tuple[tuple[tuple[str, Norm], ...], bool]


class Fusion(Stored):
    """The verified norms of one attention layer.

    `steps` has an entry for each of its rotations. `argument` is the place or keyword of its cos
    and sin. `reasons` says why any other norm of q or k is not fused.
    """

    def __init__(
        self,
        attention: nn.Module,
        argument: int | str,
        steps: tuple[Step | None, ...],
        reasons: dict[str, str],
    ) -> None:
        self.owner = diversions.defining_class(type(attention), "forward")
        self.forward: Function | None = self._present_forward()
        self.argument = argument
        self.steps = steps
        self.reasons = reasons
        self.norms = {name: norm for step in steps if step for name, norm in step[0]}

    def hold(self) -> None:
        # It is never renewed: whatever replaces this `forward` has not been seen to fit.
        diversions.hold(self, [Site(self.owner, "forward", _divert)] if self.norms else [])

    def run(self, attention: nn.Module, stock: Function, args: Args, kwargs: Kwargs) -> Any:
        key = self.argument
        given = kwargs.get(key) if isinstance(key, str) else args[key] if key < len(args) else None
        angles = given[0] if type(given) is tuple else given
        if not isinstance(angles, Angles):
            return stock(attention, *args, **kwargs)
        fused = _FusedAngles(angles, self.steps, attention._modules)
        given = (fused,) * len(given) if type(given) is tuple else fused
        if isinstance(key, str):
            kwargs = {**kwargs, key: given}
        else:
            args = (*args[:key], given, *args[key + 1 :])
        skips = {name: _Skip(attention._modules[name], fused) for name in self.norms}
        output = stock(Shown(attention, skips), *args, **kwargs)
        if fused.owed:
            raise RopeError(
                f"{type(attention).__name__} no longer applies its norms as it did when it was "
                "patched. Unpatch the model and patch it again, or patch with fuse_norms=False."
            )
        return output

    def states(self, attention: nn.Module) -> dict[str, str]:
        """For each norm, whether a call would fuse it now, or why not."""
        obstacle = self.obstacle(attention)
        if "_is_fsdp_managed_module" in vars(attention) and SHARDED in (obstacle or ""):
            obstacle = None  # FSDP gathers the weights for each call.
        forward = vars(attention).get("_old_forward", attention.forward)
        forward = getattr(forward, "__func__", forward)
        if forward is self.forward or diversions.behind(forward) is not self.forward:
            obstacle = obstacle or "the attention's forward has been replaced"
        reasons = self.reasons | dict.fromkeys(self.norms, obstacle or "")
        return {name: f"not fused: {why}" if why else FUSED for name, why in reasons.items()}

    def obstacle(self, attention: nn.Module) -> str | None:
        for name, norm in self.norms.items():
            if obstacle := norm.obstacle(attention._modules.get(name)):
                return f"{name}: {obstacle}"
        return None if self.norms else "it has no norm to fuse"

    def _present_forward(self) -> Function:
        return diversions.behind(vars(self.owner)["forward"])

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"forward": code_name(self.forward)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        forward = self._present_forward()
        self.forward = forward if code_name(forward) == state["forward"] else None
        self.hold()


def _divert(site: Site, stock: Function) -> Function:
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        fusion = self.__dict__.get(FUSION)
        if fusion is None or fusion.forward is not stock or fusion.obstacle(self):
            return stock(self, *args, **kwargs)
        return fusion.run(self, stock, args, kwargs)

    return forward


class _FusedAngles(Handle):
    def __init__(self, angles: Angles, steps: tuple[Step | None, ...], modules: Any) -> None:
        self.angles = angles
        self.steps = steps
        self.modules = modules
        self.turn = 0
        self.owed = 0  # norms that were skipped, less those that were applied

    def rotate(self, function: str, stock: Function, args: Args, kwargs: Kwargs) -> Any:
        route = self.angles.route(function, args, kwargs)
        q, k = route.tensors(args, kwargs)
        step = self.steps[self.turn] if self.turn < len(self.steps) else None
        self.turn += 1
        option = None
        if step is not None and (step[1] or self.owed >= len(step[0])):
            self.owed -= len(step[0])
            pairs: Any = [each for name, norm in step[0] for each in (norm, self.modules[name])]
            option = qk_norm(q, *pairs, after_rotation=step[1])
        return route.rotate(self.angles.positions, q, k, option)


class _Skip:
    """A norm whose work the rotation does."""

    def __init__(self, norm: Any, angles: _FusedAngles) -> None:
        self._norm = norm
        self._angles = angles

    def __call__(self, x: Tensor) -> Tensor:
        self._angles.owed += 1
        return x

    def __getattr__(self, name: str) -> Any:
        return getattr(self._norm, name)
