"""NeoMME, an encoder of text or of one page image."""

import numpy as np

from ropecore import (
    Attention,
    Config,
    LayerPattern,
    Names,
    PositionBuilder,
    Positions,
    Prompt,
    PromptError,
    RopeLayout,
    RotarySpec,
    hookimpl,
    rope_block,
    rotary_spec,
    with_attention,
)
from ropecore import Pairing as Pairing
from ropecore import TextModel as TextModel
from ropecore import layer_count as layer_count

_LAYER_DEFAULTS = {
    "sliding_attention": {"rope_theta": 1e4, "partial_rotary_factor": 1.0},
    "full_attention": {"rope_theta": 1e6, "partial_rotary_factor": 0.25},
}
_PATTERN = LayerPattern(usual="sliding_attention", period=6, at=[-1])
_STEP = Attention(norm="rms", eps_key="norm_eps", weights=None)
_EMBEDDED = "its first and last full-attention layers add an embedding of the tokens to v."
# The document token and one placeholder, as a marker, stand before the patches.
_FIRST_PATCH = 2


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Each layer type has its own base and width. Every sixth layer, and the last, is global."""
    config = config.with_defaults(head_dim=64, num_hidden_layers=17, max_position_embeddings=16384)
    layers = _PATTERN.types(config)
    if config.get("partial_rotary_factor") is not None:
        config.refuse(
            "partial_rotary_factor", "would be ignored: put it in each layer type's block."
        )
        config = config.with_values(partial_rotary_factor=None)
    layout = RopeLayout({name: _spec(config, name) for name in _LAYER_DEFAULTS}, layers)
    full = [index for index, name in enumerate(layers) if name == "full_attention"]
    embedded = full[:1] + full[-1:]
    return with_attention(config, layout, lambda _, i: _EMBEDDED if i in embedded else _STEP)


def _spec(config: Config, layer_type: str) -> RotarySpec:
    """The pairs follow the row and the column in turn."""
    config = config.with_defaults(**_LAYER_DEFAULTS[layer_type])
    block = rope_block(config, layer_type)
    spec = rotary_spec(config, block)
    if spec.rotary_dim % 4:
        raise block.error(
            "partial_rotary_factor",
            f"gives {spec.rotary_dim} rotated channels in {layer_type} layers; two axes share "
            "them, so the number must be a multiple of 4.",
        )
    return spec.replace(axes=(0, 1) * (spec.rotary_dim // 4))


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    """An image's tokens sit at their (row, column). A row token ends each row."""
    builder = PositionBuilder(prompt, axes=2)
    if shape := _image_shape(config, prompt):
        height, width = shape
        columns = np.indices((height, width + 1)).reshape(2, -1) + _FIRST_PATCH
        builder.place("image", _FIRST_PATCH, columns)
    return builder.build()


def _image_shape(config: Config, prompt: Prompt) -> tuple[int, int] | None:
    """The image's rows and patches per row, checked against the tokens."""
    document = config.integer("document_token_id", default=5, minimum=0)
    placeholder = config.integer("image_token_id", default=6, minimum=0)
    grids = prompt.grids("image_grid_hw", item="image", size=2)
    runs = prompt.media({"image": placeholder})
    if not runs:
        return None
    # The processor drops image_grid_hw from its output, but each row is a run of placeholders.
    rows = [(max(run.start, _FIRST_PATCH), run.stop) for run in runs]
    height, width = (
        grids.pop(runs[0].start) if grids.given else (len(rows), rows[0][1] - rows[0][0])
    )
    stop = _FIRST_PATCH + height * (width + 1)
    fits = width > 0 and stop <= len(prompt) and prompt.token_ids[0] == document
    if fits and placeholder not in prompt.token_ids[_FIRST_PATCH:]:
        fits = rows == [(_FIRST_PATCH, stop)]  # An engine has overwritten its span with a hash.
    elif fits:
        fits = rows == [(start, start + width) for start in range(_FIRST_PATCH, stop, width + 1)]
    if not fits:
        name = f"image {grids.taken - 1}" if grids.given else "The image"
        raise PromptError(
            f"{name} needs the document token, {document}, at the start of the sequence, then one "
            f"placeholder, then {height} rows of {width} placeholders and a row token. The "
            f"sequence has {len(prompt)} tokens, with {sum(b - a for _, a, b in runs)} "
            f"placeholders in {len(runs)} runs from token {runs[0].start}. It may hold one image. "
            "Was it truncated after the processor ran?"
        )
    return height, width


NAMES = Names(__name__, "neomme NeoMMEModel NeoMMEForMaskedLM NeoMMEForRetrieval", verified="run")
