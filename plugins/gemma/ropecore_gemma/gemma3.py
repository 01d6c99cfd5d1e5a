"""Gemma 3, Gemma 3n and T5Gemma 2."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ropecore import (
    Attention,
    Config,
    LayerPattern,
    Names,
    RopeLayout,
    RotarySpec,
    TextModel,
    hookimpl,
    layer_count,
    rope_block,
    rotary_spec,
    text_config,
    with_attention,
)

from .gemma2 import by_scalar

SLIDING, FULL = "sliding_attention", "full_attention"
NORMED = Attention(norm="rms", v_norm=True, scale=1)
ONLY_Q = Attention(norm="rms", only="q", scale=1)


def sharing(default: int) -> Callable[[Config, int], Attention]:
    """The last `num_kv_shared_layers` layers have no k or v: they read an earlier layer's."""

    def step(text: Config, layer: int) -> Attention:
        shared = text.integer("num_kv_shared_layers", default=default, minimum=0)
        return NORMED if layer < (layer_count(text) or 0) - shared else ONLY_Q

    return step


def gemma_block(config: Config, layer_type: str) -> Config:
    """Each layer type has its own base, and a flat scaling is for the full-attention layers."""
    if layer_type == FULL:
        return rope_block(config, FULL).with_defaults(rope_theta=1_000_000.0)
    block = rope_block(config, SLIDING, scaled=False, base_keys=["rope_local_base_freq"])
    return block.with_defaults(rope_theta=10_000.0)


@dataclass(frozen=True, eq=False)
class Gemma3:
    sizes: TextModel
    pattern: LayerPattern
    attention: Attention | Callable[[Config, int], Attention]

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The whole head rotates, slowly in full-attention layers and fast in sliding ones."""
        text = self.sizes.text(config)
        layout = RopeLayout.per_layer(text, self.pattern.types(text), {SLIDING: _spec, FULL: _spec})
        return with_attention(text, layout, self.attention)


class T5Gemma2:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The layers are the decoder's. The encoder's specs are named "encoder.<layer type>"."""
        decoder = gemma3.rope_config(text_config(config, "decoder"))
        encoder = gemma3.rope_config(config.section("encoder"))
        named = {f"encoder.{name}": spec for name, spec in encoder.specs.items()}
        steps = dict(decoder.attention)
        steps.update((f"encoder.{name}", step) for name, step in encoder.attention.items())
        return replace(decoder, specs={**decoder.specs, **named}, attention=steps)


def _spec(config: Config, layer_type: str) -> RotarySpec:
    block = gemma_block(config, layer_type)
    spec = rotary_spec(config, block, partial=False)
    info = spec.scaling
    if not (info and info.rope_type == "linear") or "original_max_position_embeddings" in block:
        return spec
    # Here max_position_embeddings already counts the file's own linear factor.
    length = round((info.context_length or 0) / _written_factor(config, layer_type))
    return spec.replace(scaling=replace(info, context_length=length))


def _written_factor(config: Config, layer_type: str) -> float:
    for key in ("rope_scaling", "rope_parameters"):
        block = config.section(key)
        block = block.section(layer_type) or block
        if factor := block.number("factor", default=None):
            return max(factor, 1.0)
    return 1.0


gemma3 = Gemma3(
    TextModel(hidden_size=2304, heads=8, layers=26, max_position=131072, head_dim=256),
    LayerPattern(usual=SLIDING, period=6, period_key="sliding_window_pattern"),
    Attention(norm="rms", weight_offset=1, scale=by_scalar),
)
gemma3n = Gemma3(
    TextModel(hidden_size=2048, heads=8, layers=35, max_position=32768, head_dim=256),
    LayerPattern(usual=SLIDING, period=5),
    sharing(15),
)
t5gemma2 = T5Gemma2()

NAMES = [
    Names(
        gemma3,
        "gemma3 gemma3_text t5gemma2_text t5gemma2_encoder t5gemma2_decoder Gemma3TextModel",
        "Gemma3ForCausalLM Gemma3ForConditionalGeneration Gemma3Model",
        "Gemma3ForSequenceClassification Gemma3TextForSequenceClassification T5Gemma2Encoder",
        verified="run",
    ),
    Names(
        gemma3n,
        "gemma3n gemma3n_text Gemma3nForCausalLM Gemma3nForConditionalGeneration Gemma3nModel",
        "Gemma3nTextModel",
        verified="run",
    ),
    Names(
        t5gemma2,
        "t5gemma2 T5Gemma2ForConditionalGeneration T5Gemma2Model",
        "T5Gemma2ForSequenceClassification T5Gemma2ForTokenClassification",
        verified="run",
    ),
    Names(gemma3, "EmbeddingGemmaModel", verified="run"),
]
