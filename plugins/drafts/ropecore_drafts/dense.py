"""Heads with Llama's or Qwen3's layers, which may serve any target, with one axis or three."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ropecore import (
    Attention,
    Config,
    PositionBuilder,
    Positions,
    Prompt,
    PromptError,
    RopeLayout,
    TextModel,
    hookimpl,
    layer_count,
    with_attention,
)

from .head import PAIRING_FLAGS, own_section

LAYER = TextModel(fraction=1.0, axes="config", pairing_flags=PAIRING_FLAGS)
# The engines fill in a head's config with the class of its model type.
_LLAMA = replace(LAYER, hidden_size=4096, heads=32, layers=32, max_position=2048, base=10_000.0)
BY_MODEL_TYPE = {
    "llama": _LLAMA,
    "qwen2": replace(_LLAMA, max_position=32768, fraction=None),
    "qwen3": replace(_LLAMA, max_position=32768, head_dim=128),
    "laguna": replace(LAYER, max_position=131072, head_dim=128),
    "muse_glimmer_assistant": replace(
        LAYER, layers=5, max_position=131072, head_dim=128, base=500_000.0
    ),
}
EPS = dict.fromkeys(BY_MODEL_TYPE, 1e-6) | {"muse_glimmer_assistant": 1e-5}
MEDIA = ("image", "video", "audio")


@dataclass(frozen=True, eq=False)
class DenseHead:
    model_type: str
    """That of a config which has none."""
    attention: Callable[[Config, int], Attention | str]
    """The head's class decides it, whatever the model type."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        return self.layout(own_section(config))

    @hookimpl
    def mrope_input_positions(self, config: Config, prompt: Prompt) -> Positions:
        """Text has the same position on each axis. Media is placed by the target alone."""
        is_marked = prompt.typed and prompt.media(dict.fromkeys(MEDIA, -1))
        if is_marked or any(prompt.option(f"{name}_grid_thw") is not None for name in MEDIA):
            raise PromptError(
                "This prompt has media, and a draft head's config does not say how to place it. "
                "Give the head the positions of its target model."
            )
        return PositionBuilder(prompt).build()

    def layout(self, text: Config) -> RopeLayout:
        model_type = text.string("model_type", default=None)
        if model_type in (None, "eagle"):
            model_type = text.section("model").string("model_type", default=self.model_type)
        model = BY_MODEL_TYPE.get(model_type or "", LAYER)
        text = model.text(text)
        block = model.block(text)
        if model.base is None:
            block.number("rope_theta")  # Its default is in a class that is not known here.
        if width := block.integer("rope_dim", default=None):
            model, text = replace(model, rotary_dim=width), text.with_values(rotary_dim=None)
            block = block.with_values(partial_rotary_factor=None)  # Both engines prefer rope_dim.
        layout = RopeLayout.uniform(model.spec(text, block), layer_count(text))
        if model_type in EPS:
            text = text.with_defaults(rms_norm_eps=EPS[model_type])
        return with_attention(text, layout, self.attention)


def without_norm(text: Config, layer: int) -> Attention:
    return Attention()


def with_norm(text: Config, layer: int) -> Attention:
    return Attention(norm="rms", switch=("qk_norm", True), eps=None)


def as_in_dflash(text: Config, layer: int) -> Attention | str:
    key, options = "attention_value_scale", text.section("dflash_config")
    if any(each.number(key, default=None) not in (None, 1) for each in (options, text)):
        return f"it multiplies v by {key}. Fold that into v_proj's weights, and set the key to 1."
    is_centred = options.section("zero_centered_gamma").flag("block_norms", default=False)
    is_centred = text.flag("use_gemma_norm", default=is_centred)
    return Attention(norm="rms", eps=None, weight_offset=int(is_centred))
