"""The hooks that a model family implements."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from ropecore.config.view import Config
    from ropecore.layout import RopeLayout
    from ropecore.positions.axial import AxialInputs
    from ropecore.positions.prompt import Prompt
    from ropecore.positions.result import Positions

hookspec = pluggy.HookspecMarker("ropecore")
hookimpl = pluggy.HookimplMarker("ropecore")


@hookspec(firstresult=True)
def rope_config(config: Config) -> RopeLayout | None:
    """Return the model's rotary specs, and which layer uses which.

    Every plugin implements this. Raise `ConfigError` for a config that cannot be served.
    """


@hookspec(firstresult=True)
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions | None:
    """Return the positions of one unpadded sequence.

    Plugins in the `ropecore.mrope` entry-point group implement this. Raise `PromptError` when
    the tokens and the processor outputs disagree.
    """


@hookspec(firstresult=True)
def axial_input_positions(config: Config, inputs: AxialInputs, layer: str) -> Positions | None:
    """Return the position of every token that a vision or diffusion attention sees, in its order.

    Plugins in the `ropecore.axial` entry-point group implement this. `layer` is the name of the
    layer's spec. Raise `PromptError` for inputs that do not fit.
    """
