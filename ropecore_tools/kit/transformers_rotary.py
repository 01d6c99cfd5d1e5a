"""The rotation that the installed transformers applies, found by running its model code.

Nothing here is taken from ropecore. The model is run without weights, and with its layers skipped,
to see what each is handed. A layer's attention is then stopped where it calls its rotary function,
and that call is repeated on our input.
"""

import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, NoReturn
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional

from ropecore_tools.kit.attention_probe import AttentionProbe
from ropecore_tools.kit.transformers_model import (
    NoReference,
    Weightless,
    candidate_models,
    give_weights,
    language_config,
)

_APPLY = re.compile("^apply_rotary(?!.*vision)")
_ATTEND = re.compile("ALL_ATTENTION_FUNCTIONS")
_TABLE = re.compile("cos|sin|freq")
_HEAD_SIZES: tuple[str, ...] = ("qk_rope_head_dim", "head_dim", "head_size", "attention_head_size")


class _Reached(BaseException):
    """Stops a model at a call, and carries that call out. Not an error, so nothing catches it."""


def _stop(*args: Any, **kwargs: Any) -> NoReturn:
    raise _Reached(args, kwargs)


def _stop_at_queries(tokens: int, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Compressed keys may be rotated first. They are fewer than the tokens."""
    if not args or tokens in args[0].shape[:-1]:
        _stop(function, *args, **kwargs)
    return function(*args, **kwargs)


class Driver:
    """One model, for several rotations. As in transformers, dynamic scaling remembers calls."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = language_config(config)
        self.model, self.layers = next(
            (model, stacks[-1])
            for model in candidate_models(self.config)
            if (stacks := _layer_stacks(model))
        )
        give_weights(self.model, but=self.layers)
        self._last_pass: tuple[Tensor, dict[int, dict[str, Any]], object] | None = None

    @property
    def has_indexer(self) -> bool:
        return any(_is_indexer(part) and _called(part) for part in self.layers.modules())

    @property
    def may_have_indexer(self) -> bool:
        return any(name.endswith("Indexer") for name in vars(sys.modules[self.model.__module__]))

    def head_dim(self, layer: int | str) -> int | None:
        """The head size that the layer's attention states, if it has one."""
        found = next(iter(self._attentions(layer)), None)
        return found and _head_size(found[1])

    def forget_lengths(self, layer: int | str, axes: int) -> None:
        """Dynamic scaling keeps its longest call's frequencies, until a short call comes."""
        if "dynamic" in str(getattr(self.config, "rope_parameters", None)):
            index, attention = self._attentions(layer)[0]
            self._rotary_call(index, attention, torch.zeros(axes, 2, dtype=torch.long))

    def softmax_factor(self, layer: int | str) -> float:
        """Latent attention folds YaRN's magnitude into its softmax scale."""
        attention: Any = self._attentions(layer)[0][1]
        size = getattr(attention, "qk_head_dim", None)
        return float(attention.scaling * size**0.5) if size else 1.0

    def rotate(self, layer: int | str, positions: Tensor, x: Tensor) -> Tensor | None:
        """`x [T, ..., head_dim]` at `positions [axes, T]`, or None for a layer with no rotary.

        `layer` is an index, or "indexer".
        """
        for index, attention in self._attentions(layer):
            # Position 0 shows where channels move. A length that no other dimension has shows
            # which dimension holds the tokens.
            for extra in range(1, 6):
                padded = torch.cat([positions, positions.new_zeros(len(positions), extra)], dim=1)
                if (call := self._rotary_call(index, attention, padded)) is None:
                    break
                if list(call.args[0].shape[:-1]).count(padded.shape[1]) == 1:
                    size = _head_size(attention) or x.shape[-1]
                    if size != x.shape[-1] or call.args[0].shape[-1] > size:
                        raise NoReference(f"transformers has heads of {size}, not {x.shape[-1]}")
                    try:
                        heads = x.float().reshape(len(x), -1, size)
                        return _repeat(call, padded.shape[1], heads).view(x.shape)
                    except RuntimeError as error:
                        raise NoReference(f"transformers fails to rotate: {error}") from error
        return None

    def probe(self, layer: int | str, axes: int) -> AttentionProbe | None:
        """The layer's softmax attention, or its indexer, at the first two positions."""
        found = self._attentions(layer)
        if isinstance(layer, int):
            parts = [p for p in self.layers[layer].modules() if _called(p, _ATTEND)]
            found = [(layer, part) for part in parts] or found
        if not found:
            return None
        index, attention = found[0]
        ids = torch.arange(2).expand(axes, 1, 2) if axes > 1 else torch.arange(2)[None]
        give_weights(attention)
        with torch.no_grad(), Weightless():
            known = {"position_ids": ids} | self._layer_inputs(index, ids)
        every = torch.arange(2).expand(1, 2, 2)  # An indexer that selects every token.
        names = _parameters(type(attention).forward)
        known |= {name: every for name in names if name.endswith("indices")}
        known |= {} if layer == "indexer" else {"attention_mask": torch.zeros(1, 1, 2, 2)}
        arguments = _arguments(attention, 2, known)

        def call() -> None:
            with ExitStack() as stack:
                for part in filter(_is_indexer, attention.children()):
                    is_pair = "tuple" in str(inspect.signature(part.forward).return_annotation)
                    selects = mock.Mock(return_value=(every, None) if is_pair else every)
                    stack.enter_context(mock.patch.object(part, "forward", selects))
                attention(**arguments)

        return AttentionProbe(attention, call, is_indexer=layer == "indexer")

    def _attentions(self, layer: int | str) -> list[tuple[int, nn.Module]]:
        found = []
        for index in [layer] if isinstance(layer, int) else range(len(self.layers)):
            parts = [part for part in self.layers[index].modules() if _called(part)]
            parts = [p for p in parts if _is_indexer(p) == (layer == "indexer")]
            found += [(index, part) for part in parts[:1]]
        return found

    def _rotary_call(
        self, index: int, attention: nn.Module, positions: Tensor
    ) -> "partial[Any] | None":
        """The call that the attention makes to its rotary function, or None if it makes none."""
        ids = positions if len(positions) == 1 else positions[:, None]
        source = sys.modules[type(attention).__module__]
        give_weights(attention)
        try:
            with torch.no_grad(), Weightless(), ExitStack() as stack:
                known = {"position_ids": ids} | self._layer_inputs(index, ids)
                for name in _called(attention):
                    spy = partial(_stop_at_queries, ids.shape[-1], getattr(source, name))
                    stack.enter_context(mock.patch.object(source, name, spy))
                # An indexer with no rotary of its own takes queries that are already final.
                for part in attention.children():
                    if _is_indexer(part) and not _called(part):
                        stack.enter_context(
                            mock.patch.object(part, "forward", partial(_stop, None))
                        )
                attention(**_arguments(attention, ids.shape[-1], known))
        except _Reached as reached:
            (function, *args), kwargs = reached.args
            if function is None:
                return None
            function = getattr(function, "forward", function)  # Hub kernels wrap it in a module.
            bound = inspect.signature(function).bind(*args, **kwargs)
            return partial(function, *bound.args, **bound.kwargs)
        except NoReference:
            raise
        except Exception as error:
            raise NoReference(f"{type(attention).__name__} cannot be run: {error!r}") from error
        return None

    def _layer_inputs(self, index: int, ids: Tensor) -> dict[str, Any]:
        """The position arguments that the model hands to a layer."""
        hidden = torch.zeros(1, ids.shape[-1], getattr(self.config, "hidden_size", 1))
        if self._last_pass is None or not torch.equal(self._last_pass[0], ids):
            self._last_pass = (ids, *self._model_pass(hidden, ids))
        _, by_layer, failure = self._last_pass
        if index in by_layer:
            return by_layer[index]
        tables = [part for part in self.model.modules() if "Rotary" in type(part).__name__]
        if "position_embeddings" not in inspect.signature(self.layers[index].forward).parameters:
            return {}  # The attention has its own table.
        if len(tables) != 1:
            raise NoReference(f"{type(self.model).__name__} cannot be run: {failure!r}")
        by_type = "layer_type" in inspect.signature(tables[0].forward).parameters
        kind = {"layer_type": self.config.layer_types[index]} if by_type else {}
        return {"position_embeddings": tables[0](hidden, ids, **kind)}

    def _model_pass(self, hidden: Tensor, ids: Tensor) -> tuple[dict[int, dict[str, Any]], object]:
        """What each layer that was reached is handed, and why the others were not reached."""
        if "position_ids" not in inspect.signature(self.model.forward).parameters:
            return {}, "it takes no position_ids"
        found: dict[int, dict[str, Any]] = {}
        failure: object = "it skips that layer"

        def skip(index: int, result: object, /, *args: Any, **kwargs: Any) -> object:
            names = _parameters(type(self.layers[index]).forward)[1:]
            given = dict(zip(names, args, strict=False)) | kwargs
            found.setdefault(index, {k: v for k, v in given.items() if "position" in k})
            return _stop() if len(found) == len(self.layers) else result

        # Skipped layers must return what the model unpacks, and models differ in that.
        for result in (hidden, (hidden, None), (hidden, None, None)):
            try:
                for index, layer in enumerate(self.layers):
                    vars(layer)["forward"] = partial(skip, index, result)
                self.model(inputs_embeds=hidden, position_ids=ids, use_cache=False)
            except _Reached:
                break
            except Exception as error:
                failure = error
            finally:
                for layer in self.layers:
                    vars(layer).pop("forward", None)
        used = found.get(0, {}).get("position_ids")
        if used is not None and used.shape == ids.shape and not torch.equal(used, ids):
            return {}, "it replaces position_ids"
        return found, failure


@cache
def _parameters(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _called(module: Any, pattern: re.Pattern[str] = _APPLY) -> tuple[str, ...]:
    """The functions of its own source file that a module's methods call, by default to rotate."""
    return _names_in_class(module.__class__, pattern)


@cache
def _names_in_class(module_class: Any, pattern: re.Pattern[str]) -> tuple[str, ...]:
    source = sys.modules[module_class.__module__]
    methods = (inspect.unwrap(m) for m in vars(module_class).values() if inspect.isfunction(m))
    names = {name for method in methods for name in method.__code__.co_names}
    return tuple(name for name in names if pattern.match(name) and hasattr(source, name))


def _layer_stacks(model: nn.Module) -> list[nn.ModuleList]:
    """The outermost lists of layers that rotate. A model's own come last."""
    nested, own = [], []
    for child in model.children():
        if not isinstance(child, nn.ModuleList):
            nested += _layer_stacks(child)
        elif any(_called(part) for part in child.modules()):
            own.append(child)
    return nested + own[:1]


def _is_indexer(module: nn.Module) -> bool:
    return "Indexer" in type(module).__name__


def _head_size(attention: nn.Module) -> int | None:
    names = _HEAD_SIZES
    if _is_indexer(attention):
        names = ("index_head_dim", *names[1:])
    return next(filter(None, (getattr(attention, name, None) for name in names)), None)


def _arguments(attention: nn.Module, tokens: int, known: Mapping[str, Any]) -> dict[str, Any]:
    first, *rest = inspect.signature(attention.forward).parameters.values()
    projection = next(part for part in attention.modules() if isinstance(part, nn.Linear))
    hidden = torch.zeros(1, tokens, projection.in_features)
    arguments: dict[str, Any] = {first.name: hidden}
    for parameter in rest:
        if parameter.name in known:
            arguments[parameter.name] = known[parameter.name]
        elif "mask" in parameter.name and parameter.annotation is Tensor and _is_indexer(attention):
            arguments[parameter.name] = torch.arange(tokens + 1)[None]  # Running counts of tokens.
        elif parameter.name == "shared_kv_states":  # Keys that an earlier layer would have left.
            heads = torch.zeros(1, 1, tokens, _head_size(attention) or 1)
            arguments[parameter.name] = defaultdict(partial(tuple, [heads, heads]))
        elif parameter.name.startswith(("cross", "context")):  # Other tokens, or earlier ones.
            arguments[parameter.name] = hidden if "cross" in parameter.name else hidden[:, :0]
        elif parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD:
            is_state = parameter.annotation is Tensor and "mask" not in parameter.name
            arguments[parameter.name] = hidden if is_state else None
    return arguments


def _repeat(call: "partial[Any]", tokens: int, x: Tensor) -> Tensor:
    """Make the call again on `x [T, heads, head_dim]`, or on the part that the attention passed."""
    *sizes, width = call.args[0].shape
    start = call.args[0].storage_offset() % x.shape[-1] if width < x.shape[-1] else 0
    shape = [size if size == tokens else 1 for size in sizes]
    inputs = next(i for i, name in enumerate(_parameters(call.func)) if _TABLE.match(name))

    def apply(head: Tensor) -> Tensor:
        query = head.expand(tokens, width).contiguous().view(*shape, width)
        result = call.func(*[query] * inputs, *call.args[inputs:], **call.keywords)
        first: Tensor = result[0] if isinstance(result, tuple) else result
        return first.reshape(tokens, width)

    # The last token is at position 0, so there each output channel is a multiple of its source.
    origins = (apply(torch.arange(float(width)))[-1] / apply(torch.ones(width))[-1]).round().long()
    padded = functional.pad(x[..., start : start + width], (0, 0, 0, 0, 0, tokens - len(x)))
    rotated = x.clone()
    rotated[..., start + origins] = torch.stack([*map(apply, padded.unbind(1))], 1)[: len(x)]
    return rotated
