"""dots3-note, whose sliding layers have a latent head and a base of their own."""

from ropecore import (
    Config,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    layer_count,
    rope_block,
    rotary_spec,
    text_config,
)

from .latent import Indexer, fixed_pairing, rope_head_dim, without_fraction

SLIDING, FULL, INDEXED = "sliding_attention", "full_attention", "indexed_attention"


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """A flat scaling applies to all layers, and the softmax scale never changes."""
    text = text_config(config).with_defaults(
        num_hidden_layers=46, max_position_embeddings=524288, qk_rope_head_dim=64
    )
    specs = dict.fromkeys((SLIDING, FULL, INDEXED), _spec)
    layout = RopeLayout.per_layer(text, _layer_types(text), specs)
    if not (indexed := layout.specs.get(INDEXED)):
        return layout
    indexer = Indexer("adjacent").spec(text, indexed)
    return RopeLayout({**layout.specs, "indexer": indexer}, layout.layers)


def _layer_types(config: Config) -> list[str]:
    """Released configs say `use_dsa`. Those that transformers saved name the indexed layers."""
    indexed = config.flag("use_dsa", default=None if "per_layer_config" in config else True)
    wide = FULL if indexed is False else INDEXED
    if written := config.strings("layer_types", default=None):
        renamed = {"deepseek_sparse_attention": wide}
        if indexed is not None:
            renamed |= {FULL: wide, INDEXED: wide}
        return [renamed.get(name, name) for name in written]
    slides = config.flag("use_sliding_window", default=True)
    count = layer_count(config) or 0
    return [SLIDING if slides and i > 1 and i % 4 != 1 else wide for i in range(count)]


def _spec(config: Config, layer_type: str) -> RotarySpec:
    base_key, base, width_key = "rope_theta", 80_000_000.0, "qk_rope_head_dim"
    if layer_type == SLIDING:
        base_key, base = "swa_rope_theta", 50_000.0
        if "per_layer_config" not in config:
            whole = config.integer("swa_head_dim", default=256)
            unrotated = config.integer("swa_qk_nope_head_dim", default=192)
            width_key = "swa_qk_rope_head_dim"
            config = config.with_defaults(swa_qk_rope_head_dim=whole - unrotated)
    block = rope_block(config, layer_type, base_keys=[base_key]).with_defaults(rope_theta=base)
    width = rope_head_dim(config, width_key)
    return rotary_spec(
        config,
        without_fraction(config, block, width, whole_head=256),
        pairing=fixed_pairing(config, "rope_interleave", "adjacent"),
        head_dim=width,
    )


NAMES = Names(
    __name__,
    "dots3_note dots3_note_text Dots3NoteForCausalLM Dots3NoteForConditionalGeneration",
    "Dots3NoteModel Dots3NoteTextModel",
    verified="run",
)
