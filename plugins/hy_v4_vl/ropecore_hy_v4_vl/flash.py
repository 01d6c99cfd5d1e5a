"""HY-V4-Flash, whose sparse and sliding layers may each have a base of their own.

One model type serves the text model and the one with vision. Sections, or a `vision_config`, give
it three axes, and HY-V4-VL's positions.
"""

from dataclasses import replace
from functools import partial

from ropecore import (
    Attention,
    Config,
    GridModel,
    LayerPattern,
    Names,
    RopeLayout,
    RotarySpec,
    interleaved_axes,
    rope_block,
    rotary_spec,
    text_config,
    with_attention,
)

SPARSE, SLIDING = "deepseek_sparse_attention", "sliding_attention"
SPARSE_ALIASES = ("sparse", "sparse_attention", "indexed_attention")
GRID_KEYS = {
    "temporal_patch_size": 1,
    "spatial_patch_size": 1,
    "cat_extra_token": 0,
    "use_image_newline_token": True,
}
PATTERN = LayerPattern(usual=SPARSE, aliases=dict.fromkeys(SPARSE_ALIASES, SPARSE))


class Decoder:
    def rope_config(self, config: Config) -> RopeLayout:
        """MLA with adjacent pairs. The sparse layers' indexer turns the end of its heads alike."""
        text = text_config(config).with_defaults(
            num_hidden_layers=34, max_position_embeddings=262144, qk_rope_head_dim=64
        )
        _refuse_other_grids(config.section("vision_config"))
        sections = _sections(text)
        if sections is None and config.get("vision_config") is not None:
            sections = (12, 10, 10)
        build = partial(_spec, sections=sections)
        layout = RopeLayout.per_layer(text, PATTERN.types(text), {SPARSE: build, SLIDING: build})
        layout = with_attention(text, layout, {SPARSE: _step(""), SLIDING: _step("swa_")})
        if (sparse := layout.specs.get(SPARSE)) is None:
            return layout
        head_dim = text.integer("index_head_dim", default=128, minimum=sparse.head_dim)
        indexer = sparse.replace(head_dim=head_dim, offset=head_dim - sparse.head_dim)
        layout = replace(layout, specs={**layout.specs, "indexer": indexer})
        return with_attention(text, layout, {"indexer": "its keys are pooled over several tokens."})


def _refuse_other_grids(vision: Config) -> None:
    for key, usual in GRID_KEYS.items():
        if vision.get(key) not in (None, usual):
            vision.refuse(key, f"changes an image's tokens, and only {usual} is served.")


def _step(prefix: str) -> Attention:
    def scale(text: Config) -> float:
        size = 0
        for key, default in (("qk_rope_head_dim", 64), ("qk_nope_head_dim", 192)):
            size += text.integer(prefix + key, default=text.integer(key, default=default))
        return float(size**-0.5)

    return Attention(v_norm=True, eps=1e-5, scale=scale)


def _sections(text: Config) -> tuple[int, ...] | None:
    """All layers share the sections, whether those stand beside their blocks or in one."""
    outer = text.section("rope_parameters")
    blocks = [outer, *(outer.section(key) for key in (SPARSE, SLIDING, *SPARSE_ALIASES))]
    blocks.append(text.section("rope_scaling"))
    found = {block.integers("mrope_section", default=None) for block in blocks} - {None}
    if len(found) > 1:
        raise text.error("rope_parameters", "has several values of mrope_section; give one.")
    if any(block.flag("mrope_interleaved", default=None) is False for block in blocks):
        raise outer.error("mrope_interleaved", "is false, but this model's axes take turns.")
    return next(iter(found), None)


def _spec(text: Config, layer_type: str, sections: tuple[int, ...] | None) -> RotarySpec:
    width = text.integer("qk_rope_head_dim")
    if layer_type == SLIDING:
        width = text.integer("swa_qk_rope_head_dim", default=width)
    else:
        written = text.section("rope_parameters")
        layer_type = next((name for name in SPARSE_ALIASES if name in written), layer_type)
    block = rope_block(text, layer_type)
    if sections is not None and "mrope_section" not in block:
        block = block.with_values(mrope_section=sections)
    axes = interleaved_axes if "mrope_section" in block else None
    return rotary_spec(text, block, pairing="adjacent", head_dim=width, partial=False, axes=axes)


hy_v4_flash = GridModel(
    text=Decoder(), image_token_id=120120, video_token_id=120124, per_frame=True, extra_columns=1
)
NAMES = Names(
    hy_v4_flash,
    "hy_v4_flash hy_v4_flash_vl hy_v4_flash_text HYV4FlashForCausalLM",
    "HYV4FlashForConditionalGeneration HYV4FlashVLForConditionalGeneration",
    verified="run",
)
