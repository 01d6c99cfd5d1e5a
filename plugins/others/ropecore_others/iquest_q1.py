"""IQuest Q1, and its draft head. Sliding layers have a base of their own, and the same scaling."""

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    RotarySpec,
    TextModel,
    hookimpl,
    layer_count,
    rope_block,
    rotary_spec,
    with_attention,
)

SLIDING, FULL = "sliding_attention", "full_attention"
SIZES = TextModel(
    hidden_size=3072, heads=48, layers=88, max_position=524288, head_dim=128, base=1e6
)
STEP = Attention(norm="rms", scale_key="softmax_scale")


class Q1:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """`no_rope_layers` lists the indices of the layers that have no rotary."""
        text = SIZES.text(config)
        skipped = text.integers("no_rope_layers", default=None) or ()
        layers = [None if i in skipped else name for i, name in enumerate(_layer_types(text))]
        specs = {name: _spec(text, name) for name in (FULL, SLIDING)}
        layout = RopeLayout.per_layer(text, layers, specs, "num_hybrid_layers_block")
        return with_attention(text, layout, STEP)


class DraftHead:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """One layer, which slides unless its window is null or 0. Its keys beat the target's."""
        slides = bool(config.get("sliding_window", True))
        target = config.section("target_config")
        inherited = {key: target[key] for key in _INHERITED if key in target}
        block = {key: dict(value) for key, value in inherited.items() if isinstance(value, Config)}
        text = config.with_values(
            **{k: v for k, v in (inherited | block).items() if k not in config}
        )
        config.ignore("model_type", "target_config", "no_rope_layers")
        specs = {name: _spec(SIZES.text(text), name) for name in (FULL, SLIDING)}
        return with_attention(text, RopeLayout.uniform(specs[SLIDING if slides else FULL], 1), STEP)


_INHERITED = (
    "head_dim",
    "rotary_dim",
    "max_position_embeddings",
    "partial_rotary_factor",
    "rope_theta",
    "rope_parameters",
    "rope_scaling",
    "rms_norm_eps",
    "softmax_scale",
)


def _layer_types(text: Config) -> list[str]:
    """The model reads no `layer_types`: it has first layers, repeats of a block, and last ones."""
    count = layer_count(text) or 0
    if not all(text.flag(key, default=True) for key in ("use_hybrid_layers", "use_sliding_window")):
        return [FULL] * count
    repeats = text.integer("num_hybrid_layers_block", default=21, minimum=0, maximum=count)
    types = [
        *text.strings("first_layers_types", default=(FULL,)),
        *text.strings("hybrid_layers_types_block", default=(FULL, *[SLIDING] * 3)) * repeats,
        *text.strings("last_layers_types", default=(FULL,) * 3),
    ]
    if len(types) != count:
        raise text.error("num_hybrid_layers_block", f"gives {len(types)} layers, not {count}.")
    return types if text.get("sliding_window", True) is not None else [FULL] * count


def _spec(text: Config, layer_type: str) -> RotarySpec:
    """A null `rotary_dim`, unlike an absent one, leaves the width to `partial_rotary_factor`."""
    block = rope_block(text)
    if layer_type == SLIDING:
        block = block.with_values(rope_theta=text.number("swa_rope_theta", default=10_000.0))
    is_null = text.get("rotary_dim", True) is None
    return rotary_spec(
        text, block, rotary_dim=None if is_null else text.integer("rotary_dim", default=32)
    )


iquest_q1, iquest_q1_mtp = Q1(), DraftHead()

NAMES = [
    Names(iquest_q1, "iquest_q1 IQuestQ1ForCausalLM", verified="run"),
    Names(iquest_q1_mtp, "iquest_q1_mtp IQuestQ1MTP", verified="run"),
]
