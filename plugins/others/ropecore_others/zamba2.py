"""Zamba 2. Its hybrid layers rotate, and only if `use_mem_rope` is true."""

from ropecore import Attention, Config, LayerPattern, Names, TextModel, head_size


def _wide_attention(config: Config) -> Config:
    """The attention sees the hidden state and the embedding side by side."""
    config.ignore("kv_channels")  # transformers saves it, but no attention reads it.
    if config.flag("use_long_context", default=False):
        config = config.with_values(max_position_embeddings=16384)
    return config.with_values(hidden_size=2 * config.integer("hidden_size"))


zamba2 = TextModel(
    hidden_size=2560,
    heads=32,
    layers=54,
    max_position=4096,
    spellings={"head_dim": "attention_head_dim"},
    layer_types={"hybrid": True, "linear_attention": False},
    pattern=LayerPattern(
        usual="linear_attention",
        special="hybrid",
        at=[*range(6, 43, 6), 47, 51],
        keys=("layers_block_type", "layer_types"),
        aliases={"mamba": "linear_attention"},
    ),
    prepare=_wide_attention,
    rotates=lambda config: config.flag("use_mem_rope", default=False),
    attention=Attention(scale=lambda text: (head_size(text) / 2) ** -0.5),
)

NAMES = Names(
    zamba2, "zamba2 Zamba2ForCausalLM Zamba2ForSequenceClassification Zamba2Model", verified="run"
)
