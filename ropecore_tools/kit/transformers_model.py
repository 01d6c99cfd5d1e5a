"""Builds transformers' own language model for a config, with real rotary tables and no weights."""

import copy
import importlib
import importlib.util
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ropecore.errors import ConfigError

_MAKES_TABLES = re.compile("Rotary|sinusoidal")


class NoReference(RuntimeError):
    """transformers cannot be driven to rotate for this config. The message says why."""


class Weightless(TorchFunctionMode):
    """Makes projections cost nothing: only the shapes of their results matter here."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.linear:
            return torch.zeros(*args[0].shape[:-1], args[1].shape[0])
        if func is torch.Tensor.matmul and args[1].stride() == (0, 0):
            return torch.zeros(*args[0].shape[:-1], args[1].shape[1])
        if func is functional.embedding:
            return torch.zeros(*args[0].shape, args[1].shape[1])
        return func(*args, **(kwargs or {}))


def language_config(config: Mapping[str, Any]) -> Any:
    """The config as transformers reads it, or that of the language model inside it."""
    parsed = parsed_config(config)
    while parsed.sub_configs and (inner := parsed.get_text_config(decoder=True)) is not parsed:
        if type(inner) is type(parsed):
            break
        parsed = inner
    parsed._attn_implementation = "eager"
    # Some models search their whole vocabulary for the embeddings that they are handed.
    pads = [value or 0 for name, value in vars(parsed).items() if name.endswith("pad_token_id")]
    if getattr(parsed, "vocab_size", None) and max(pads, default=0) < 16:
        parsed.vocab_size = 16
    return parsed


def parsed_config(config: Mapping[str, Any]) -> Any:
    try:
        from transformers import CONFIG_MAPPING

        from ropecore_hosts.transformers.files import parsed

        if (model_type := config.get("model_type")) not in CONFIG_MAPPING:
            raise NoReference(f"the installed transformers has no model type {model_type!r}")
        return parsed(config)
    except (ImportError, ConfigError) as error:
        raise NoReference(str(error)) from error


def candidate_models(config: Any) -> Iterator[nn.Module]:
    """The models that can be built from `config`, likeliest first, with weights on no device."""
    source, config_class = modeling_module(config)
    failures = []
    for model_class in _model_classes(source, config_class):
        try:
            with ExitStack() as stack:
                for name, maker in list(vars(source).items()):
                    if _MAKES_TABLES.search(name) and callable(maker):
                        owner, key = (
                            (maker, "__init__") if inspect.isclass(maker) else (source, name)
                        )
                        on_cpu = _on_cpu(getattr(owner, key))
                        stack.enter_context(mock.patch.object(owner, key, on_cpu))
                stack.enter_context(torch.device("meta"))
                model = model_class(copy.deepcopy(config))
        except Exception as error:
            failures.append(f"{model_class.__name__} cannot be built: {error!r}")
            continue
        _restore_constants(model)
        failures.append(f"no layer of {model_class.__name__} calls a rotary function")
        yield model
    raise NoReference(failures[0] if failures else f"no model takes a {type(config).__name__}")


def give_weights(module: nn.Module, *, but: nn.Module | None = None) -> None:
    """Replace weights on no device by CPU tensors that take no memory."""
    if module is but:
        return
    for tensors in (module._parameters, module._buffers):
        for name, tensor in tensors.items():
            if tensor is not None and tensor.is_meta:
                zero = torch.zeros((), dtype=tensor.dtype)
                tensors[name] = zero.expand(tensor.shape)  # type: ignore[assignment]
    module.training = False
    for child in module.children():
        give_weights(child, but=but)


def modeling_module(config: Any) -> tuple[ModuleType, type]:
    """The source of the config's models, and the config class that they declare."""
    name = type(config).__module__.replace(".configuration_", ".modeling_")
    try:
        if importlib.util.find_spec(name) is None:  # A config for another family's models.
            from transformers import MODEL_MAPPING

            model = MODEL_MAPPING[type(config)]
            return importlib.import_module(model.__module__), model.config_class
        return importlib.import_module(name), type(config)
    except Exception as error:
        raise NoReference(f"{name} cannot be imported: {error}") from error


def _model_classes(source: ModuleType, config_class: type) -> list[Any]:
    """Whole models that declare this config class, or else the module's stacks of layers."""
    models = [
        value
        for name, value in vars(source).items()
        if inspect.isclass(value)
        and issubclass(value, nn.Module)
        and value.__module__ == source.__name__
        and re.search("(?<!PreTrained)Model$|(Encoder|Decoder|Transformer|Patcher)$|For[A-Z]", name)
    ]

    def declares(model: Any) -> bool:
        parameter = inspect.signature(model.__init__).parameters.get("config")
        declared = (getattr(parameter, "annotation", None), getattr(model, "config_class", None))
        return config_class in declared

    # Some stacks of layers declare their parent's config, and are given a section of it.
    stacks = [model for model in models if model.__name__.endswith(("Encoder", "Decoder"))]
    chosen = list(filter(declares, models)) or stacks
    return sorted(chosen, key=lambda model: ("For" in model.__name__, "Encoder" in model.__name__))


def _restore_constants(model: Any) -> None:
    """An attention may keep a scale of the config in a buffer, which no checkpoint holds."""
    for part in model.modules():
        for name in part._non_persistent_buffers_set if "Attention" in type(part).__name__ else ():
            if (buffer := part._buffers[name]) is not None and buffer.is_meta and not buffer.ndim:
                part._buffers[name] = torch.zeros(())
                model._init_weights(part)


def _on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with torch.device("cpu"):
            return function(*args, **kwargs)

    return call
