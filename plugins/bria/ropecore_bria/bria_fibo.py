"""Bria FIBO: as Bria, with FIBO Edit's reference k on plane k."""

from ropecore import AxialInputs, Names, Positions, hookimpl

from .bria import rope_config, text_then_images

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "BriaFiboTransformer2DModel", verified="run")


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    return text_then_images(inputs, at_most=None)
