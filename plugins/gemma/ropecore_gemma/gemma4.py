"""Gemma 4, DiffusionGemma and EmbeddingGemma 2, whose full-attention heads are wider."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ropecore import (
    Attention,
    Config,
    LayerPattern,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    layer_count,
    rotary_spec,
    text_config,
    with_attention,
)

from .gemma3 import FULL, NORMED, SLIDING, gemma_block, sharing

FASTEST_QUARTER = {"rope_type": "proportional", "partial_rotary_factor": 0.25}


@dataclass(frozen=True, eq=False)
class Gemma4:
    layers: int
    max_position: int
    full_block: Mapping[str, object]
    """Stands in for a missing block of the full-attention layers."""
    attention: Attention | Callable[[Config, int], Attention]
    period_key: str | None = None

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """As Gemma 3, but the last layer always has full attention."""
        text = text_config(config).with_defaults(
            head_dim=256, num_hidden_layers=self.layers, max_position_embeddings=self.max_position
        )
        layers = LayerPattern(usual=SLIDING, period=6, period_key=self.period_key).types(text)
        layers = layers[: layer_count(text)]
        if layers[-1] == SLIDING:
            layers[-1] = FULL
            if text.get("layer_types"):
                used = f"the model's code gives the last layer {FULL}. Write that there."
                text.refuse("layer_types", f"ends in {SLIDING}, but {used}")
        layout = RopeLayout.per_layer(text, layers, {SLIDING: self._spec, FULL: self._spec})
        return with_attention(text, layout, self.attention)

    def _spec(self, config: Config, layer_type: str) -> RotarySpec:
        block = gemma_block(config, layer_type)
        head_dim = None
        if layer_type == FULL:
            if not config.section("rope_parameters").section(FULL):
                block = block.with_defaults(**self.full_block)
            # transformers saves the wider heads there, and then reads no global_head_dim.
            if "per_layer_config" not in config:
                head_dim = config.integer("global_head_dim", default=512, minimum=2)
        rope_type = block.string("rope_type", default=None)
        share = block.number("partial_rotary_factor", default=None) or 1
        if share < 1 and rope_type not in (None, "default", "proportional"):
            raise block.error(
                "rope_type",
                f"is {rope_type!r}, which turns every pair, but only {share:g} of the pairs turn "
                f"in {layer_type} layers. Use 'proportional' with a factor.",
            )
        return rotary_spec(config, block, head_dim=head_dim, partial=False)


gemma4 = Gemma4(30, 131072, FASTEST_QUARTER, sharing(0))
diffusion_gemma = Gemma4(30, 131072, FASTEST_QUARTER, NORMED)
gemma4_unified = Gemma4(30, 262144, FASTEST_QUARTER, sharing(0))
embedding_gemma2 = Gemma4(24, 262144, {}, NORMED, "sliding_window_pattern")

NAMES = [
    Names(
        gemma4,
        "gemma4 gemma4_text Gemma4ForCausalLM Gemma4ForConditionalGeneration Gemma4Model",
        "Gemma4TextModel",
        verified="run",
    ),
    Names(gemma4, "Gemma4ForSlotDecision"),
    Names(
        diffusion_gemma,
        "diffusion_gemma diffusion_gemma_text DiffusionGemmaModel DiffusionGemmaDecoderModel",
        "DiffusionGemmaEncoderModel DiffusionGemmaEncoderTextModel DiffusionGemmaForBlockDiffusion",
        verified="run",
    ),
    Names(
        gemma4_unified,
        "gemma4_unified gemma4_unified_text Gemma4UnifiedForCausalLM",
        "Gemma4UnifiedForConditionalGeneration Gemma4UnifiedModel Gemma4UnifiedTextModel",
        verified="run",
    ),
    Names(
        embedding_gemma2,
        "embedding_gemma2 embedding_gemma2_text EmbeddingGemma2Model EmbeddingGemma2TextModel",
        verified="run",
    ),
]
