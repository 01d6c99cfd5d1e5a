"""MiniMax-M3. The sparse layers' indexer has the spec "indexer"."""

from dataclasses import replace

from ropecore import Attention, Config, Names, RopeLayout, TextModel, Wrapper, with_attention


def _with_indexer(config: Config, layout: RopeLayout) -> RopeLayout:
    """The indexer rotates the same pairs, in a head of its own size."""
    spec, sparse = layout.specs["default"], config.section("sparse_attention_config")
    types = config.strings("layer_types", default=None) or ()
    indexed = {"indexed_attention", "minimax_m3_sparse"}.intersection(types)
    is_sparse = sparse.integers("sparse_attention_freq", default=None)
    if spec is None or not (indexed or any(is_sparse or ())):
        return layout
    size = sparse.integer("sparse_index_dim", default=None, minimum=spec.rotary_dim) or (
        config.integer("index_head_dim", default=128, minimum=spec.rotary_dim)
    )
    layout = replace(layout, specs={**layout.specs, "indexer": spec.replace(head_dim=size)})
    return with_attention(
        config, layout, {"indexer": Attention(norm="rms", weight_offset=1, scale=1)}
    )


def _without_saved_width(text: Config) -> Config:
    """transformers saves a `rotary_dim` of 64 in every config, and reads only the fraction."""
    return text.with_values(rotary_dim=None) if text.get("rotary_dim") == 64 else text


minimax_m3_vl_text = TextModel(
    hidden_size=6144,
    heads=64,
    layers=60,
    max_position=524288,
    head_dim=128,
    base=5e6,
    fraction=1.0,
    prepare=_without_saved_width,
    finish=_with_indexer,
    attention=Attention(
        norm="rms",
        weight_offset=1,
        assumes={"use_qk_norm": True, "qk_norm_type": "per_head", "use_gemma_norm": True},
    ),
)
minimax_m3_vl = Wrapper(language_model="minimax_m3_vl_text", fixed=True)

NAMES = [
    Names(
        minimax_m3_vl_text,
        "minimax_m3_vl_text MiniMaxM3VLForCausalLM MiniMaxM3VLTextModel",
        verified="run",
    ),
    Names(
        minimax_m3_vl,
        "minimax_m3_vl MiniMaxM3SparseForConditionalGeneration MiniMaxM3VLModel",
        verified="run",
    ),
]
