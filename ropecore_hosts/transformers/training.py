"""Refuses to train a model whose saved form would reload with another rotation.

PEFT saves no config beside an adapter, and loads the base that the adapter names. No config key
holds `fixed_length`. Nothing of ours runs when such a model is loaded, so the first backward pass
is the last chance to say so with no training lost.
"""

import weakref
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ropecore import ConfigError, differences, load
from ropecore_hosts.patching.stored import Stored
from ropecore_hosts.transformers import files
from ropecore_hosts.transformers.diversions import Args, Kwargs
from ropecore_hosts.transformers.saving import SETTINGS

HOOK_KEY = "ropecore.training"

_FIXED = (
    "ropecore will not train this model with fixed_length: no config holds it, so the saved model "
    "would rotate differently. Patch without it to train, and with it to generate."
)
_ADAPTER = (
    "ropecore will not train an adapter on this model: PEFT would load it onto {}, which rotates "
    "differently. Save the scaled base model first, with patch(base, rope_scaling)"
    ".save_pretrained(folder). Then load that folder, patch it, and add the adapter. An adapter "
    "that you load must name that folder as its base_model_name_or_path, with no subfolder."
)


class Guard(Stored):
    """A hook on the decoder, which runs however a wrapper calls the model."""

    def __init__(self, root: nn.Module, is_scaled: bool, is_fixed: bool) -> None:
        # A cycle would keep a deleted model's weights in memory.
        self.root: weakref.ref[Any] = weakref.ref(root)
        self.is_scaled = is_scaled
        self.is_fixed = is_fixed
        self.sound_bases: set[tuple[str, str | None]] = set()

    def __call__(self, decoder: nn.Module, args: Args, kwargs: Kwargs, output: Any) -> None:
        if not torch.is_grad_enabled():
            return
        # A forward pass alone trains nothing, so where it can, the error waits for the backward.
        if not (problem := _problem(self, output[0].requires_grad)):
            return
        if torch.compiler.is_compiling():
            if problem == _FIXED and not decoder.training:
                return
            raise ConfigError(f"{problem} To run it without training, use torch.no_grad().")
        if not output[0].requires_grad:  # What trains lies behind the decoder.
            output[0].requires_grad_()

        def refuse(gradient: Tensor) -> None:
            raise ConfigError(problem)

        for hidden in (output[0], *(getattr(output, "hidden_states", None) or ())):
            if hidden.requires_grad:
                hidden.register_hook(refuse)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"root": self.root(), "sound_bases": set()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.root = weakref.ref(self if state["root"] is None else state["root"])


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _problem(guard: Guard, has_gradient: bool) -> str:
    root: Any = guard.root()
    if SETTINGS not in getattr(root, "__dict__", ()):
        return ""
    # Prompt tuning leaves no mark on the model, but for freezing all of it.
    is_frozen = not any(x.requires_grad for x in root.parameters())
    if is_frozen and not (root.training and has_gradient):
        return ""
    if guard.is_fixed:
        return _FIXED
    if not is_frozen and not any(hasattr(type(m), "adapter_layer_names") for m in root.modules()):
        return ""
    config, read = root.config, partial(load, ignore=vars(root)[SETTINGS]["ignore"])
    trained = {part for n, x in root.named_parameters() if x.requires_grad for part in n.split(".")}
    named = {
        (str(each.base_model_name_or_path or config.name_or_path), each.revision)
        for name, each in vars(root).get("peft_config", {}).items()
        if name in trained  # Its inference_mode stays on when its weights are unfrozen.
    }
    for name, revision in (named or {(config.name_or_path, None)}) - guard.sound_bases:
        base = files.loaded_by_name(name, revision, type(config), read)
        # A base whose file cannot be found is taken to be the model before its patch.
        if guard.is_scaled if base is None else differences(base, read(config)):
            return _ADAPTER.format(repr(name) if name else "the base model")
        guard.sound_bases.add((name, revision))
    return ""
