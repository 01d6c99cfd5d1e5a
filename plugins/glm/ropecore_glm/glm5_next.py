"""GLM-5 Next, in which no layer rotates: linear attention alone tells the tokens' order."""

from ropecore import (
    Attention,
    AttentionSpec,
    Config,
    LayerPattern,
    Names,
    RopeLayout,
    hookimpl,
    text_config,
    with_attention,
)

INDEXED, LINEAR = "indexed_attention", "linear_attention"
ALIASES = dict.fromkeys(("full_attention", "deepseek_sparse_attention"), INDEXED)
PATTERN = LayerPattern(usual=LINEAR, special=INDEXED, period=4, aliases=ALIASES)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config).with_defaults(num_hidden_layers=45)
    if text.integer("qk_rope_head_dim", default=0, minimum=0):
        raise text.error("qk_rope_head_dim", "must be 0: this model's attention has no rotary.")
    # Released configs keep these from GLM-5, and nothing reads them.
    text.ignore("rope_theta", "rope_parameters", "rope_scaling", "partial_rotary_factor")
    text.ignore("rope_interleave", "indexer_rope_interleave", "mla_use_nope", "mla_nope")
    layout = RopeLayout.per_layer(text, PATTERN.types(text), {INDEXED: None, LINEAR: None})
    return with_attention(text, layout, _step)


def _step(text: Config, layer: int) -> AttentionSpec:
    """Latent attention, whose heads have no rotated part."""
    size = text.integer("qk_nope_head_dim", default=256)
    return Attention(v_norm=True, eps=1e-5).spec(text.with_values(head_dim=size), None)


NAMES = Names(__name__, "glm5_next_text Glm5NextForCausalLM")
