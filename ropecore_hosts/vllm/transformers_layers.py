"""Reaches the models on vLLM's transformers back end, which have none of vLLM's rotary layers.

There, one module makes cos and sin, and each layer hands them to its file's `apply_rotary_pos_emb`.
We leave both as they are, and tag that cos with its positions. A cos that the model has sliced,
cast or replaced has no tag, so its rotation stays the model's own.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ropecore_hosts.engines.trial import NotReproducedError, Proof, Subject, prove
from ropecore_hosts.vllm.marks import Rotation, key_for

_APPLY = "apply_rotary_pos_emb"


def take_over(
    decoder: torch.nn.Module, settings: Any, head_sizes: set[int], marks: bool
) -> Iterator[str | None]:
    """For each rotation of the model, None or why it was left alone."""
    for module in decoder.modules():
        if (kinds := getattr(module, "rope_type", None)) is None:
            continue
        names = vars(sys.modules[type(module).__module__])
        apply: Any = names.get(_APPLY)
        apply = apply.args[0] if isinstance(apply, partial) and apply.func is _apply else apply
        proved = {}
        for layer_type, kind in kinds.items() if isinstance(kinds, dict) else [(None, kinds)]:
            try:
                # vLLM renames these two where it can fix their frequencies.
                if "dynamic" in kind or kind == "longrope":
                    raise NotReproducedError("its frequencies follow the batch")
                proof = _prove(module, apply, layer_type, settings, head_sizes)
            except NotReproducedError as reason:
                yield str(reason)
            else:
                proved[layer_type] = proof, key_for(proof.rotary) if marks else None, apply
                yield None
        if proved:
            module.register_forward_hook(partial(_tag, proved), with_kwargs=True)
            names[_APPLY] = partial(_apply, apply)


def _prove(
    module: Any, apply: Any, layer_type: str | None, settings: Any, head_sizes: set[int]
) -> Proof:
    prefix, extra = ("", ()) if layer_type is None else (f"{layer_type}_", (layer_type,))
    inv_freq = getattr(module, f"{prefix}inv_freq", None)
    if apply is None or not isinstance(inv_freq, Tensor) or list(module.parameters()):
        raise NotReproducedError(f"it does not rotate by fixed frequencies and {_APPLY}")

    def forward(positions: Tensor, q: Tensor, k: Any, size: int) -> Any:
        cos, sin = module(q, positions.unsqueeze(-2), *extra)
        heads = (x.reshape(len(x), -1, size) for x in (q, k))
        q_out, k_out = _own(apply, cos, sin, positions, *heads)
        return q_out.reshape(q.shape), k_out.reshape(k.shape)

    reason = NotReproducedError("it has no attention layer")
    for size in sorted(head_sizes):
        subject = Subject(
            forward=partial(forward, size=size),
            head_dim=size,
            inv_freq=inv_freq.tolist(),
            scale=getattr(module, f"{prefix}attention_scaling", 1.0),
            axes=settings.mrope_num_dims if settings.uses_mrope else 1,
            length=settings.max_model_len,
            dtype=settings.dtype,
            device=inv_freq.device,
        )
        try:
            return prove(subject)
        except NotReproducedError as error:
            reason = error
    raise reason


def _tag(proved: dict[str | None, Any], module: Any, args: Any, kwargs: Any, output: Any) -> None:
    given = dict(zip(("x", "position_ids", "layer_type"), args, strict=False)) | kwargs
    positions, found = given.get("position_ids"), proved.get(given.get("layer_type"))
    if found is not None and positions is not None and positions.shape[-2] == 1:
        cos, sin = output
        cos.ropecore = (*found, positions.squeeze(-2), sin)


def _apply(apply: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    tag = getattr(args[2], "ropecore", None) if len(args) == 4 and not kwargs else None
    if tag is None:
        return apply(*args, **kwargs)
    (q, k, cos, sin), (proof, key, proved_apply, positions, tagged_sin) = args, tag
    if not (proved_apply is apply and tagged_sin is sin and q.ndim == 4 and q.shape[0] == 1):
        return apply(*args)
    rotation = Rotation(proof, key, partial(_own, apply, cos, sin))
    q, k = rotation(positions, _by_token(q), _by_token(k))
    return _by_head(q), _by_head(k)


def _own(apply: Any, cos: Tensor, sin: Tensor, positions: Tensor, q: Tensor, k: Tensor) -> Any:
    q, k = apply(_by_head(q), _by_head(k), cos, sin)
    return _by_token(q), _by_token(k)


def _by_head(x: Tensor) -> Tensor:
    return x.unsqueeze(0).transpose(1, 2)


def _by_token(x: Tensor) -> Tensor:
    return x.transpose(1, 2).squeeze(0)
