"""Exact rotary position embeddings for any model, from its config.

Names load on first use, so that a registry query imports neither torch nor numpy.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ropecore import kernels, registry
    from ropecore.config.rope_block import rope_block
    from ropecore.config.shape import head_size, layer_count, text_config
    from ropecore.config.view import Config
    from ropecore.errors import (
        ConfigError,
        PluginError,
        PromptError,
        RopeError,
        RopeWarning,
        TensorError,
        UnknownArchitectureError,
    )
    from ropecore.frequencies.axes import chunked_axes, interleaved_axes
    from ropecore.frequencies.factory import rotary_spec
    from ropecore.hookspecs import hookimpl
    from ropecore.layout import RopeLayout
    from ropecore.loading import get_rope, load, nested_layout
    from ropecore.model import Model
    from ropecore.positions.builder import PositionBuilder
    from ropecore.positions.grids import GridRule, grid_blocks, grid_positions
    from ropecore.positions.prompt import Prompt, Segment
    from ropecore.positions.result import Positions
    from ropecore.protocols import MediaItem, SupportsMRoPE
    from ropecore.rotary import Rotary
    from ropecore.spec import LengthStep, RotarySpec

__version__ = "0.1.0"

__all__ = [
    "Config",
    "ConfigError",
    "GridRule",
    "LengthStep",
    "MediaItem",
    "Model",
    "PluginError",
    "PositionBuilder",
    "Positions",
    "Prompt",
    "PromptError",
    "RopeError",
    "RopeLayout",
    "RopeWarning",
    "Rotary",
    "RotarySpec",
    "Segment",
    "SupportsMRoPE",
    "TensorError",
    "UnknownArchitectureError",
    "chunked_axes",
    "get_rope",
    "grid_blocks",
    "grid_positions",
    "head_size",
    "hookimpl",
    "interleaved_axes",
    "kernels",
    "layer_count",
    "load",
    "nested_layout",
    "registry",
    "rope_block",
    "rotary_spec",
    "text_config",
]

# Where the names live, lightest module first: a name is taken from the first one that has it.
_MODULES = (
    "errors",
    "protocols",
    "frequencies.axes",
    "spec",
    "layout",
    "config.view",
    "config.rope_block",
    "config.shape",
    "frequencies.factory",
    "hookspecs",
    "positions.prompt",
    "positions.result",
    "positions.builder",
    "positions.grids",
    "model",
    "loading",
    "rotary",
)

if not TYPE_CHECKING:  # Type checkers then report a misspelled name.

    def __getattr__(name: str) -> object:
        if name in ("kernels", "registry"):
            return importlib.import_module(f"ropecore.{name}")
        if name in __all__:
            for module in _MODULES:
                if value := vars(importlib.import_module(f"ropecore.{module}")).get(name):
                    globals()[name] = value
                    return value
        raise AttributeError(f"module 'ropecore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
