"""Exact rotary position embeddings for any model, from its config.

Names load on first use, so that a registry query imports neither torch nor numpy.
"""

import importlib
from typing import TYPE_CHECKING

# Not lazy: a fork while another thread's first query imports it would hang the child's import.
from ropecore import registry

if TYPE_CHECKING:
    from ropecore import kernels
    from ropecore.blocks.grid import GridModel
    from ropecore.blocks.layers import LayerPattern, LayerRope
    from ropecore.blocks.names import Names
    from ropecore.blocks.refusal import Refusal
    from ropecore.blocks.text import TextModel
    from ropecore.blocks.tower import VisionTower
    from ropecore.blocks.wrapper import Wrapper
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
    from ropecore.frequencies.axial import axial_spec
    from ropecore.frequencies.factory import rotary_spec
    from ropecore.hookspecs import hookimpl
    from ropecore.kernels.options import KVWrite, QKNorm
    from ropecore.layout import RopeLayout
    from ropecore.loading import get_rope, load, nested_layout
    from ropecore.model import Model
    from ropecore.positions.axial import AxialBuilder, AxialInputs
    from ropecore.positions.builder import PositionBuilder
    from ropecore.positions.grids import GridRule, grid_blocks, grid_positions
    from ropecore.positions.prompt import Prompt, Segment
    from ropecore.positions.result import Positions
    from ropecore.positions.step import step_positions
    from ropecore.protocols import MediaItem, SupportsMRoPE
    from ropecore.query_scale import QueryScale
    from ropecore.rotary import Rotary
    from ropecore.spec import LengthStep, Pairing, RotarySpec

__version__ = "0.2.0"

__all__ = [
    "AxialBuilder",
    "AxialInputs",
    "Config",
    "ConfigError",
    "GridModel",
    "GridRule",
    "KVWrite",
    "LayerPattern",
    "LayerRope",
    "LengthStep",
    "MediaItem",
    "Model",
    "Names",
    "Pairing",
    "PluginError",
    "PositionBuilder",
    "Positions",
    "Prompt",
    "PromptError",
    "QKNorm",
    "QueryScale",
    "Refusal",
    "RopeError",
    "RopeLayout",
    "RopeWarning",
    "Rotary",
    "RotarySpec",
    "Segment",
    "SupportsMRoPE",
    "TensorError",
    "TextModel",
    "UnknownArchitectureError",
    "VisionTower",
    "Wrapper",
    "axial_spec",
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
    "step_positions",
    "text_config",
]

_NAMES_BY_MODULE = {
    "blocks.grid": "GridModel",
    "blocks.layers": "LayerPattern LayerRope",
    "blocks.names": "Names",
    "blocks.refusal": "Refusal",
    "blocks.text": "TextModel",
    "blocks.tower": "VisionTower",
    "blocks.wrapper": "Wrapper",
    "config.rope_block": "rope_block",
    "config.shape": "head_size layer_count text_config",
    "config.view": "Config",
    "errors": "ConfigError PluginError PromptError RopeError RopeWarning TensorError "
    "UnknownArchitectureError",
    "frequencies.axes": "chunked_axes interleaved_axes",
    "frequencies.axial": "axial_spec",
    "frequencies.factory": "rotary_spec",
    "hookspecs": "hookimpl",
    "kernels.options": "KVWrite QKNorm",
    "layout": "RopeLayout",
    "loading": "get_rope load nested_layout",
    "model": "Model",
    "positions.axial": "AxialBuilder AxialInputs",
    "positions.builder": "PositionBuilder",
    "positions.grids": "GridRule grid_blocks grid_positions",
    "positions.prompt": "Prompt Segment",
    "positions.result": "Positions",
    "positions.step": "step_positions",
    "protocols": "MediaItem SupportsMRoPE",
    "query_scale": "QueryScale",
    "rotary": "Rotary",
    "spec": "LengthStep Pairing RotarySpec",
}

if not TYPE_CHECKING:  # Type checkers then report a misspelled name.

    def __getattr__(name: str) -> object:
        if name == "kernels":
            return importlib.import_module("ropecore.kernels")
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                globals()[name] = getattr(importlib.import_module(f"ropecore.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'ropecore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
