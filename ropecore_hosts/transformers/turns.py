"""Continues an M-RoPE conversation from its own cache.

transformers keeps one position offset on the model, that of the last prompt. Here each cache
remembers the position that follows each of its tokens. The record is a plain tuple, so it goes with
copies of the cache, and holds when the cache is cropped. It follows the methods that move rows.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache, GenerationMixin

from ropecore import Model, PromptError, RopeWarning, RotarySpec
from ropecore_hosts.patching.stored import Stored
from ropecore_hosts.transformers import diversions
from ropecore_hosts.transformers.diversions import Args, Function, Kwargs, Site
from ropecore_hosts.transformers.positions import GRIDS, PIXELS, TYPES, has_any, refuse_wrong
from ropecore_hosts.transformers.saving import SETTINGS

TURNS = "_ropecore_turns"

_RECORD = "_ropecore_next_positions"  # (the first token that it covers, [rows, tokens])
_MARKS = "_ropecore_row_marks"  # a sample of the keys, which shows rows that moved unseen
_REPEATED = "_ropecore_repeated"  # how many cached tokens the next call will bring again
_LEARNED = "_ropecore_is_learned"  # PEFT made the cache from a prefix's weights
_PREPARE = "_prepare_position_ids_for_generation"
_REPEAT = "batch_repeat_interleave"
_MOVES_ROWS = ("reorder_cache", "batch_select_indices", _REPEAT)
_NOT_FOR_PLUGINS = {"input_ids", "attention_mask", "position_ids", "cache_position", TYPES}
_REMEDY = (
    "Pass position_ids for the new tokens: the last columns of ropecore.load(model.config)"
    ".batch_positions(whole_conversation, attention_mask, image_grid_thw=all_grids, "
    "text_row=True)[0]. For generate, pass all of its columns."
)


class Turns(Stored):
    """The hooks of one module that computes M-RoPE positions, and of its decoder."""

    def __init__(self, root: nn.Module, host: nn.Module, model: Model) -> None:
        self.model = model
        self.parameters = tuple(inspect.signature(type(host).forward).parameters)[1:]
        kind = type(root)
        owner = diversions.defining_class(kind, _PREPARE) if hasattr(kind, _PREPARE) else None
        self.generator = None if owner is GenerationMixin else owner

    def hold(self) -> None:
        sites = [Site(Cache, name, _move_rows) for name in _MOVES_ROWS]
        sites += [Site(self.generator, _PREPARE, _divert)] if self.generator else []
        diversions.hold(self, sites)

    def before_host(self, host: Any, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs] | None:
        given = dict(zip(self.parameters, args, strict=False)) | kwargs
        cache = cache_in(given.values())
        if given.get("position_ids") is not None:
            # Compiled code pays for this with a graph break, where the tower makes one anyway.
            is_free = any(given.get(name) is not None for name in PIXELS)
            if not torch.compiler.is_exporting() and (is_free or not torch.compiler.is_compiling()):
                refuse_wrong(host, given, self.model.num_axes, cache is not None)
            return None
        if (positions := self._for_forward(host, given, cache)) is None:
            return None
        if "position_ids" in self.parameters[: len(args)]:
            return (), given | {"position_ids": positions}
        return args, kwargs | {"position_ids": positions}

    def after_host(self, *_: object) -> None:
        """Pickles of format 2 hold this as a hook."""

    def _for_forward(self, host: Any, given: Kwargs, cache: Any) -> Tensor | None:
        is_unknown = cache is not None and cache.is_compileable and torch.compiler.is_compiling()
        if is_unknown and host.rope_deltas is None:
            return None  # Its length is a tensor, and this model has never placed an image.
        tokens = _tokens(given)
        if cache is None or not (past := int(cache.get_seq_length())):
            return _first_turn(host, given, tokens)
        start = _next_position(cache, past, len(tokens))
        if start is None and (host.training or hasattr(cache, _LEARNED)):
            return None  # A learned prefix, and no conversation.
        return self._continued(_known(start), given, tokens)

    def after_decoder(self, decoder: Any, args: Args, kwargs: Kwargs, output: Any) -> None:
        if (cache := cache_in(_values(output))) is None:
            return
        tokens = args[0] if args else _tokens(kwargs)
        rows, count = tokens.shape[:2]
        if cache.is_compileable and count == 1:
            return  # This step may be captured in a graph, and is text.
        if cache.is_compileable and torch.compiler.is_compiling():
            setattr(cache, _RECORD, None)
            return
        past = int(cache.get_seq_length()) - count
        if (positions := kwargs.get("position_ids")) is None:
            positions = torch.arange(past, past + count, device=tokens.device)
        if positions.dim() == 3:
            positions = positions[-self.model.num_axes :].amax(0)
        following = positions.expand(rows, count) + 1
        first, table = getattr(cache, _RECORD, None) or (past, following)
        if not (0 < past - first <= table.shape[1] and len(table) == rows):
            first, table = past, torch.zeros_like(following[:, :0])
        table = torch.cat(
            (table[:, : past - first].to(tokens.device), following.to(tokens.device)), 1
        )
        if count > 1 and (kept := _kept(kwargs, count)) is not None:
            # A pad takes the entry of the last real token.
            kept = nn.functional.pad(kept.to(table.device), (past - first, 0), value=True)
            columns = torch.arange(table.shape[1], device=table.device)
            table = table.gather(1, (kept * columns).cummax(1).values)
        setattr(cache, _RECORD, (first, table))
        setattr(cache, _MARKS, _marks(cache))

    def for_generation(self, given: Kwargs, tokens: Tensor, cache: Cache, past: int) -> Tensor:
        """`[axes, rows, new tokens]`. `tokens` are the whole conversation, or only its new part."""
        is_whole = given["attention_mask"].shape[1] == tokens.shape[1]
        start = _next_position(cache, past, len(tokens))
        try:
            return self._continued(_known(start), given, tokens[:, past:] if is_whole else tokens)
        except PromptError as error:
            if not is_whole or tokens.dim() != 2 or (start is not None and has_any(given, PIXELS)):
                raise
            try:  # The grids may be those of the whole conversation.
                whole: Tensor = self._placed(given, tokens)
                return whole[..., past:]
            except PromptError:
                raise error from None

    def _continued(self, start: Tensor, given: Kwargs, tokens: Tensor) -> Tensor:
        count = tokens.shape[1]
        if _has_media(given, count):
            steps: Tensor = self._placed(given, tokens)
        elif (kept := _kept(given, count)) is not None:
            steps = (kept.cumsum(-1) - 1).clamp(min=0).to(tokens.device)
        else:
            steps = torch.arange(count, device=tokens.device)
        return (steps + start.to(tokens.device)).expand(self.model.num_axes, -1, -1)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _placed(self, given: Kwargs, tokens: Tensor) -> Tensor:
        if tokens.dim() != 2:
            raise PromptError(f"New images cannot be placed without input_ids. {_REMEDY}")
        count, types = tokens.shape[1], given.get(TYPES)
        outputs: Kwargs = {
            name: value
            for name, value in given.items()
            if isinstance(value, Tensor | list | bool) and name not in _NOT_FOR_PLUGINS
        }
        outputs[TYPES] = None if types is None else types[:, -count:]
        try:
            ids, _ = self.model.batch_positions(tokens, _kept(given, count), **outputs)
        except PromptError as error:
            raise PromptError(
                f"The {count} tokens after the cache could not be placed. Pass the pixels and "
                f"grids of the new images only. {error} {_REMEDY}"
            ) from None
        return ids.to(tokens.device, torch.float32 if ids.is_floating_point() else None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.hold()


def check_cached_length(decoder: nn.Module, args: Args, kwargs: Kwargs) -> None:
    """A hook for frequencies that follow the length. The model's own code is as stale as this."""
    cache = cache_in(kwargs.values())
    if cache is None or torch.compiler.is_compiling():
        return
    tokens = args[0] if args else _tokens(kwargs)
    if cache.is_compileable and not tokens.is_cpu:
        return  # Reading its length would wait for the device.
    past = int(cache.get_seq_length())
    specs = [r.rotary.spec for child in decoder.children() for r in getattr(child, "routes", ())]
    if past and any(_changes_between(spec, past, past + tokens.shape[1]) for spec in specs):
        warnings.warn(
            "This model's frequencies follow the sequence's length, and have changed since the "
            "earlier tokens were rotated, so cached keys no longer match new queries, as in the "
            "stock model. To keep them in step, patch with fixed_length set to the longest length.",
            RopeWarning,
            stacklevel=1,
        )


def _changes_between(spec: RotarySpec, cached: int, length: int) -> bool:
    if spec.dynamic_ntk and length > spec.dynamic_ntk.trained_length:
        return True
    crosses = any(cached <= step.above < length for step in spec.steps)
    return crosses and spec.at_length(cached) != spec.at_length(length)


def cache_in(values: Iterable[object]) -> Any:
    """By its type, because its keyword differs by release."""
    for value in values:
        if isinstance(value, Cache):
            return value
    return None


def _first_turn(host: Any, given: Kwargs, tokens: Tensor) -> Tensor | None:
    """The positions of images that the model's own code would not ask `get_rope_index` for."""
    if not has_any(given, PIXELS + GRIDS):
        return None
    if tokens.dim() != 2:
        raise PromptError(f"Images cannot be placed without input_ids. {_REMEDY}")
    has_types = given.get(TYPES) is not None or TYPES not in host.get_rope_index.parameters
    if has_types and any(given.get(name) is not None for name in GRIDS):
        return None
    known = {"input_ids": tokens, "attention_mask": _kept(given, tokens.shape[1])}
    placed: tuple[Tensor, Tensor] = host.get_rope_index(**given | known)
    host.rope_deltas = placed[1]
    return placed[0]


def _divert(site: Site, stock: Function) -> Function:
    def prepare(self: nn.Module, inputs_tensor: Tensor, model_kwargs: Kwargs) -> Any:
        host = next((m for m in (self, *self.children()) if TURNS in vars(m)), None)
        if host is None:
            return stock(self, inputs_tensor, model_kwargs)
        cache, ids = cache_in(model_kwargs.values()), model_kwargs.get("input_ids")
        tokens = ids if ids is not None and ids.shape[1] else inputs_tensor
        if cache is None or not (past := int(cache.get_seq_length())):
            if cache is not None:
                setattr(cache, _RECORD, None)  # A static cache may have been reset.
            positions = stock(self, inputs_tensor, model_kwargs)
            return _with_axes(positions, _first_turn(host, model_kwargs, tokens), 0)
        if (mask := model_kwargs.get("attention_mask")) is None:
            mask = torch.ones(len(tokens), past + tokens.shape[1], device=tokens.device).long()
        given = model_kwargs | {"attention_mask": mask}
        new = vars(host)[TURNS].for_generation(given, tokens, cache, past)
        # Plain text shows which rows this model takes. Those of cached tokens are not read.
        positions = stock(self, torch.zeros_like(mask, dtype=torch.long), {"attention_mask": mask})
        return _with_axes(positions, new, past)

    return prepare


def _with_axes(positions: Tensor, new: Tensor | None, start: int) -> Tensor:
    if new is not None:
        positions = positions.to(new.dtype, memory_format=torch.contiguous_format, copy=True)
        positions[-len(new) :, :, start:] = new
    return positions


def _assisted_decoding(site: Site, stock: Function) -> Function:
    """Its first step brings the whole conversation again, though the cache holds the start."""

    def decode(self: nn.Module, input_ids: Tensor, *args: Any, **kwargs: Any) -> Any:
        cache, positions = cache_in(kwargs.values()), kwargs.get("position_ids")
        is_whole = positions is not None and positions.shape[-1] == input_ids.shape[1]
        if cache is None or not is_whole or not any(SETTINGS in vars(m) for m in self.modules()):
            return stock(self, input_ids, *args, **kwargs)
        setattr(cache, _REPEATED, int(cache.get_seq_length()))
        try:
            return stock(self, input_ids, *args, **kwargs)
        finally:
            vars(cache).pop(_REPEATED, None)

    return decode


def _skip_repeated(site: Site, stock: Function) -> Function:
    def prepare(self: nn.Module, input_ids: Tensor, *args: Any, **kwargs: Any) -> Any:
        cache = cache_in(kwargs.values())
        repeated = 0 if cache is None else vars(cache).pop(_REPEATED, 0)
        if repeated and not args and kwargs.get("next_sequence_length") is None:
            kwargs["next_sequence_length"] = input_ids.shape[1] - repeated
        return stock(self, input_ids, *args, **kwargs)

    return prepare


def _mark_prefix(site: Site, stock: Function) -> Function:
    def get_prompt(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if isinstance(prompt := stock(self, *args, **kwargs), Cache):
            setattr(prompt, _LEARNED, True)
        return prompt

    return get_prompt


def _move_rows(site: Site, stock: Function) -> Function:
    def move(self: Cache, *args: Any, **kwargs: Any) -> Any:
        result = stock(self, *args, **kwargs)
        if record := getattr(self, _RECORD, None):
            first, table = record
            rows = torch.as_tensor((*args, *kwargs.values())[0], device=table.device)
            table = table.repeat_interleave(rows, 0) if site.name == _REPEAT else table[rows]
            setattr(self, _RECORD, (first, table))
            setattr(self, _MARKS, _marks(self))
        return result

    return move


def _marks(cache: Any) -> Tensor | None:
    """`[rows, tokens]`: one channel of the keys, from a layer that keeps all of them."""
    for layer in () if torch.compiler.is_compiling() else cache.layers:
        keys = getattr(layer, "keys", None)
        if isinstance(keys, Tensor) and keys.dim() == 4 and not layer.is_sliding:
            return keys[:, 0, : int(layer.get_seq_length()), 0].detach().clone()
    return None


def _next_position(cache: Any, past: int, rows: int) -> Tensor | None:
    """`[rows, 1]`, for the token after the cache's `past` tokens, if that is known."""
    if (record := getattr(cache, _RECORD, None)) is None:
        return None
    if len(record[1]) > 1 and (was := getattr(cache, _MARKS, None)) is not None:
        now = _marks(cache)
        if now is not None and not torch.equal(now[:, : was.shape[1]], was[:, :past].to(now)):
            return None
    first, table = record
    unrecorded = max(past - first - table.shape[1], 0)
    if past <= first or (unrecorded and not cache.is_compileable):
        return None
    start: Tensor = table[:, past - first - unrecorded - 1, None] + unrecorded
    if len(start) == rows:
        return start
    # For beams, the cache is repeated already, and the prompts are not yet.
    groups = start.reshape(1 if len(start) % rows else rows, -1)
    return groups[:, :1].expand(rows, 1) if bool((groups == groups[:, :1]).all()) else None


def _known(start: Tensor | None) -> Tensor:
    if start is None:
        raise PromptError(
            "The position that follows this cache is unknown: images move it, and no patched model "
            f"filled these rows of the cache, or they were changed layer by layer. {_REMEDY}"
        )
    return start


def _has_media(given: Kwargs, count: int) -> bool:
    types = given.get(TYPES)
    if types is not None and not torch.compiler.is_compiling():
        return has_any(given, PIXELS) or bool(types[:, -count:].any())
    return has_any(given, PIXELS + GRIDS)


def _kept(given: Kwargs, count: int) -> Tensor | None:
    mask = given.get("attention_mask")
    return mask[:, -count:] != 0 if isinstance(mask, Tensor) and mask.dim() == 2 else None


def _tokens(given: Kwargs) -> Tensor:
    tokens: Tensor = (
        given["inputs_embeds"] if given.get("input_ids") is None else given["input_ids"]
    )
    return tokens


def _values(output: Any) -> Iterable[object]:
    return output.values() if isinstance(output, dict) else output


SITES = (
    Site(GenerationMixin, "_assisted_decoding", _assisted_decoding),
    Site(GenerationMixin, "prepare_inputs_for_generation", _skip_repeated),
    Site("peft.peft_model:PeftModel", "get_prompt", _mark_prefix),
)
