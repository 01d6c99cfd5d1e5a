"""Finds the rotary layers in an engine's model, and runs them."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch

from .step import is_kernel, measure_step

_ATTRIBUTES = ("rotary_emb", "indexer_rope_emb", "index_rotary_emb", "sparse_indexer_rotary_emb")


@dataclass(frozen=True)
class Seen:
    """One rotation in the engine's model."""

    head_dim: int
    num_axes: int
    softmax_factor: float
    rotate: Callable
    """`rotate(positions [axes, T], q [T, head_dim])`"""
    whole_head: int | None = None
    """The size of the head from which the engine slices those `head_dim` channels, if it does."""
    as_loaded: Callable | None = None
    """`rotate` for the engine's own order of the channels, where it permutes the weights."""


@dataclass(frozen=True)
class Observed:
    layers: list[Seen | None]
    indexer: Seen | None
    config: dict
    """The config as the engine has rewritten it."""
    query_scales: list[Callable]
    """For each layer, from positions to factors. Empty unless the case has `query_scale`."""
    steps: list
    """For each layer: an `AttentionSpec`, None, or why its step cannot be expressed."""
    classes: list[type]
    """Those of the model, of its layers and of their attentions."""
    config_class: type


def observe(case):
    model, config = importlib.import_module(f"support.engines.in_{case.engine}").build(case)
    if config.architectures[0] != case.architecture:
        raise LookupError(f"The engine chose {config.architectures[0]} for this config.")
    attentions, indexer, scales = [], None, []
    blocks = _blocks(model.get_submodule(case.within))
    for block in blocks:
        found = []
        for path, attention, rope in _rotaries(block):
            if "index" in path:
                indexer = indexer or (None if rope is None else _indexer(attention, rope))
                continue
            if case.query_scale:
                scales.append(partial(case.query_scale, attention, config))
            rotates = rope is not None and (case.rotates is None or case.rotates(attention))
            found.append((attention, _attention(case, attention, rope) if rotates else None))
        attentions += found or [(_without_rotary(block), None)]
    steps = [measure_step(*each) if each[0] is not None else None for each in attentions]
    parts = [model, *blocks, *(each for each, _ in attentions if each is not None)]
    return Observed(
        [seen for _, seen in attentions],
        indexer,
        config.to_dict(),
        scales,
        steps,
        [*dict.fromkeys(map(type, parts))],
        type(config.get_text_config()),
    )


def _without_rotary(block):
    return next((each for each in block.modules() if any(map(is_kernel, each.children()))), None)


def _rotaries(module):
    """Each rotary layer's path and owner. An owner's wrappers and kernels hold it too."""
    owners = []
    for path, owner in module.named_modules(remove_duplicate=False):
        held = {} if is_kernel(owner) else vars(owner) | owner._modules
        if "freqs_cis" in owner._buffers:
            held.setdefault("rotary_emb", owner.freqs_cis)
        if "index" in path or not any(path.startswith(f"{outer}.") for outer in owners):
            for name in filter(held.__contains__, _ATTRIBUTES):
                # A model that holds the layer for its attentions is not itself an attention.
                if "layers" in held:
                    continue
                owners.append(path)
                yield f"{path}.{name}", owner, held[name]


def _blocks(model):
    """The decoder layers: the members of the outermost list that holds a rotary layer."""
    paths = [path.split(".") for path, _, _ in _rotaries(model)]
    if not paths:
        raise LookupError(f"{type(model).__name__} has no attention with a rotary_emb.")
    depth = next((i for i, part in enumerate(paths[0]) if part.isdecimal()), None)
    if depth is None:
        return [model]
    blocks = model.get_submodule(".".join(paths[0][:depth])).children()
    return [each for each in blocks if "MLPDecoderLayer" not in type(each).__name__]  # half a layer


def _attention(case, attention, rope):
    factor = 1.0
    if whole_head := getattr(attention, "qk_head_dim", None):
        factor = (getattr(attention, "scaling", None) or attention.scale) * whole_head**0.5
    if (table := getattr(attention, "freqs_cis", None)) is not None:
        return replace(_seen_in_table(table), whole_head=attention.head_dim)
    if case.rotate:
        seen = Seen(attention.head_dim, 1, factor, lambda at, q: case.rotate(attention, at[0], q))
        return replace(seen, as_loaded=_seen(rope, factor).rotate) if case.permutes else seen
    return _seen(rope, factor)


def _indexer(owner, rope):
    """A layer that rotates all of its channels may be given a slice of the indexer's head."""
    seen, indexer = _seen(rope, 1.0), getattr(owner, "indexer", owner)
    if rope.rotary_dim < rope.head_size:
        return seen
    return replace(seen, whole_head=getattr(indexer, "head_dim", None))


def _seen_in_table(table):
    """SGLang's DeepSeek V4 builds a rotary layer, but its kernels use this complex table."""

    def rotate(positions, q):
        pairs = torch.view_as_complex(q.unflatten(-1, (-1, 2)).contiguous())
        return torch.view_as_real(pairs * table[positions[0]]).flatten(-2)

    return Seen(2 * table.shape[1], 1, 1.0, rotate)


def _seen(rope, softmax_factor):
    axes = len(getattr(rope, "mrope_section", None) or [0])

    if getattr(rope, "dtype", None) == torch.bfloat16:  # Too coarse to tell frequencies apart.
        rope.cos_sin_cache = rope._compute_cos_sin_cache()
    plain = getattr(rope, "forward_native", rope.forward)

    def rotate(positions, q):
        q = q[:, None] if "Deepseek" in type(rope).__name__ else q  # These want an axis of heads.
        out, _ = plain(positions if axes > 1 else positions[0], q.clone(), q.clone())
        return out.reshape(len(q), -1).to(torch.float32)

    return Seen(rope.head_size, axes, softmax_factor, rotate)
