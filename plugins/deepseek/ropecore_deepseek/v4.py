"""DeepSeek V4, which rotates the last channels of one wide head."""

from collections.abc import Sequence

from ropecore import (
    Config,
    Indexer,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    layer_count,
    rope_block,
    rotary_spec,
    text_config,
    with_attention,
)

MAIN, COMPRESS = "main", "compress"
REFUSAL = "its rotated k is also its v, so the output is rotated back, and most layers pool keys."
SPEC_OF_LAYER_TYPE = {
    "sliding_attention": MAIN,
    "compressed_sparse_attention": COMPRESS,
    "heavily_compressed_attention": COMPRESS,
}


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Layers that compress their keys have a larger base, and only they are scaled."""
    config = text_config(config).with_defaults(
        head_dim=512, num_hidden_layers=43, max_position_embeddings=2**20
    )
    width = config.integer("qk_rope_head_dim", default=None)
    fraction = width / config.integer("head_dim") if width else 1 / 8
    config = config.with_defaults(partial_rotary_factor=fraction)

    main = _spec(config, rope_block(config, MAIN, scaled=False))
    compress = _spec(config, _compress_block(config))
    indexer = Indexer(pairing="adjacent", rotates_last=True).spec(config, compress)
    specs = {MAIN: main, COMPRESS: compress, "indexer": indexer}
    key, layers = _layers(config)
    layout = RopeLayout.per_layer(config, layers, specs, key)
    return with_attention(config, layout, dict.fromkeys(specs, REFUSAL))


def _spec(config: Config, block: Config) -> RotarySpec:
    spec = rotary_spec(config, block, pairing="adjacent")
    return spec.replace(offset=spec.head_dim - spec.rotary_dim)


def _compress_block(config: Config) -> Config:
    keyed = config.section("rope_parameters").section(COMPRESS)
    block = rope_block(config, COMPRESS, base_keys=[])
    base = config.number("compress_rope_theta", default=160_000.0)
    # In a flat block, a rope_theta is the sliding layers' base, repeated there by some tools.
    if not keyed and (written := block.number("rope_theta", default=None)):
        if written not in (base, config.number("rope_theta", default=10_000.0)):
            used = f"compress_rope_theta, {base:g}, would be used. Set that key instead."
            block.refuse("rope_theta", f"would be ignored: {used}")
        block = block.with_values(rope_theta=base)
    if keyed.get("rope_type", keyed.get("type")) != "yarn":
        block = block.with_defaults(attention_factor=1.0)  # The released code has no magnitude.
    return block.with_defaults(rope_theta=base)


def _layers(config: Config) -> tuple[str, Sequence[str]]:
    """The key that tells the layers apart, and each one's spec."""
    if types := config.strings("layer_types", default=None):
        if unknown := set(types) - SPEC_OF_LAYER_TYPE.keys():
            known = ", ".join(SPEC_OF_LAYER_TYPE)
            raise config.error("layer_types", f"holds {min(unknown)[:80]!r}; use {known}.")
        return "layer_types", [SPEC_OF_LAYER_TYPE[name] for name in types]
    ratios = config.integers("compress_ratios", default=None) or [1] * (layer_count(config) or 0)
    return "compress_ratios", [COMPRESS if ratio else MAIN for ratio in ratios]


NAMES = [
    Names(__name__, "deepseek_v4 DeepseekV4Model DeepseekV4ForCausalLM", verified="run"),
    Names(__name__, "DeepseekV4ForConditionalGeneration", verified="run"),
]
