"""Step 5. As Step 3.5, with an indexer in its full-attention layers.

The engines' defaults differ, so the head size and the bases have none, and a scaling needs
`yarn_only_types`.
"""

from dataclasses import replace

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    rope_block,
    rotary_spec,
    text_config,
    with_attention,
)

from . import step3p5
from .step3p5 import FULL, SLIDING

STEP = Attention(norm="rms", eps=1e-5, weight_offset=1)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config).with_defaults(num_hidden_layers=92, max_position_embeddings=2**20)
    head_dim = text.integer("head_dim")
    block = text.section("rope_parameters")
    is_listed = isinstance(block.get("rope_theta"), tuple)
    if text.get("rope_theta") is None and not is_listed:
        raise text.error("rope_theta", "is missing, and has no default. Add it beside the block.")
    if block.section(FULL) or block.section(SLIDING):
        text.refuse("rope_parameters", "is keyed by layer type, which vLLM ignores. Use lists.")
    if is_listed:
        # transformers copies the list of bases into the block.
        rest = {key: value for key, value in block.items() if key != "rope_theta"}
        text = text.with_values(rope_theta=list(block.numbers("rope_theta")), rope_parameters=rest)
    other = text.section("attention_other_setting")
    if other.integer("head_dim", default=None) not in (None, head_dim):
        raise other.error("head_dim", f"must equal head_dim, {head_dim}, as it does for SGLang.")
    is_scaled = text.section("rope_scaling").get("factor") or block.get("factor")
    if is_scaled and not text.get("yarn_only_types"):
        differ = "vLLM then scales every layer, and SGLang those with full attention"
        text.refuse("yarn_only_types", f"is missing. Add it: {differ}.")
    layout = with_attention(text, step3p5.rope_config(text), STEP)
    sparse, full = text.section("sparse_config"), layout.specs.get(FULL)
    is_enabled = sparse.flag("enabled", default=bool(sparse))
    if full is None or not is_enabled:
        return layout
    layout = replace(layout, specs={**layout.specs, "indexer": _indexer(text, sparse, full)})
    return with_attention(text, layout, {"indexer": "q has an RMS norm, and k a LayerNorm."})


def _indexer(text: Config, sparse: Config, full: RotarySpec) -> RotarySpec:
    """It has the base of its layer, fewer pairs, and the scaling whichever layers that is for."""
    sparse.ignore("sparse_indexer_use_rope")  # vLLM refuses any value but true.
    text = text.with_values(rope_theta=full.scaling and full.scaling.base)
    return rotary_spec(
        text,
        rope_block(text, FULL).with_values(partial_rotary_factor=None),
        head_dim=sparse.integer("proxy_dim", default=256),
        rotary_dim=sparse.integer("sparse_indexer_rope_dim", default=32),
    )


NAMES = Names(__name__, "step5 Step5ForCausalLM", verified="run")
