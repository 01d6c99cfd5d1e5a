"""dots3-note, whose sliding layers have a latent head and a base of their own."""

from ropecore import (
    Config,
    Indexer,
    LatentModel,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    layer_count,
    rope_block,
    with_attention,
)

SLIDING, FULL, INDEXED = "sliding_attention", "full_attention", "indexed_attention"
LATENT = LatentModel(layers=46, max_position=524288, whole_head=256, mscale_in_softmax=False)
REFUSAL = (
    "its latent is multiplied by sqrt(hidden_size / kv_lora_rank) after its norm, and its q by "
    "sqrt(hidden_size / q_lora_rank). Fold both into the norms' weights."
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """A flat scaling applies to all layers, and the softmax scale never changes."""
    text = LATENT.text(config)
    specs = dict.fromkeys((SLIDING, FULL, INDEXED), _spec)
    layout = RopeLayout.per_layer(text, _layer_types(text), specs)
    layout = with_attention(text, layout, REFUSAL)
    if not (indexed := layout.specs.get(INDEXED)):
        return layout
    return Indexer(pairing="adjacent").add(text, layout, indexed)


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
    base_key, base = "rope_theta", 80_000_000.0
    if layer_type == SLIDING:
        base_key, base = "swa_rope_theta", 50_000.0
        if "per_layer_config" not in config:
            whole = config.integer("swa_head_dim", default=256)
            unrotated = config.integer("swa_qk_nope_head_dim", default=192)
            config = config.with_defaults(swa_qk_rope_head_dim=whole - unrotated)
            width = config.integer("swa_qk_rope_head_dim", minimum=2)
            config = config.with_values(qk_rope_head_dim=width)
    block = rope_block(config, layer_type, base_keys=[base_key]).with_defaults(rope_theta=base)
    return LATENT.spec(config, block)


NAMES = Names(
    __name__,
    "dots3_note dots3_note_text Dots3NoteForCausalLM Dots3NoteForConditionalGeneration",
    "Dots3NoteModel Dots3NoteTextModel",
    verified="run",
)
