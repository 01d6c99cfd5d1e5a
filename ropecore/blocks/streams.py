"""`with_streams`: for attention in which text and image each have their own norms."""

from dataclasses import replace

from ropecore.blocks.attention import Step, with_attention
from ropecore.config.view import Config
from ropecore.layout import RopeLayout

_TWO_NORMS = (
    "its joint blocks normalise the text's tokens and the image's with different weights, so no "
    'one QKNorm serves a layer. attention("stream") describes the step of either kind of token.'
)


def with_streams(config: Config, layout: RopeLayout, step: Step) -> RopeLayout:
    """Refuse the step of a whole layer, and give that of one stream under the name "stream"."""
    specs = dict.fromkeys(("default", "stream"), layout.specs["default"])
    steps: dict[str | None, Step] = {"default": _TWO_NORMS, "stream": step}
    return with_attention(config, replace(layout, specs=specs), steps)
