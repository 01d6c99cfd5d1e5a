"""Muse Spark's DSpark head. It has adjacent pairs, where its target's checkpoint has half pairs."""

from ropecore import (
    Attention,
    Config,
    Names,
    QueryScale,
    RopeLayout,
    TextModel,
    head_size,
    hookimpl,
    layer_count,
    with_attention,
)

from .head import PAIRING_FLAGS, own_section

SLIDING, FULL = "sliding_attention", "full_attention"
TUNING = "attn_temperature_tuning"
MODEL = TextModel(
    layers=48,
    max_position=131072,
    head_dim=128,
    base=500_000.0,
    pairing="adjacent",
    pairing_flags=PAIRING_FLAGS,
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Either every layer rotates or none does. Those with no window may scale their queries."""
    text = MODEL.text(own_section(config))
    text.ignore("rope_use_fp32_in_outer_product")  # Angles are exact here.
    rotates = text.flag("use_rope", default=True)
    if mode := text.string("draft_position_mode", default=None):
        rotates = mode == "rope"
    period = text.integer("every_n_layers_nope", default=None)
    if period and rotates:
        raise text.error("every_n_layers_nope", "is given, but this head's layers must be alike.")
    if (block := MODEL.block(text)).string("rope_type", default="default") != "default":
        block.refuse("rope_type", "is a scaling, which vLLM, the only code for this head, drops.")
    spec = MODEL.spec(text) if rotates else None
    layers = _layer_types(text, period)
    scale = _query_scale(text)
    scales: dict[str | None, QueryScale] = {FULL: scale} if scale and FULL in layers else {}
    layout = RopeLayout(dict.fromkeys(layers, spec), layers, query_scales=scales)
    return with_attention(text, layout, _step)


def _step(text: Config, layer: int) -> Attention:
    """The factor on q comes with the norm."""
    if not text.flag("use_qk_norm", default=True):
        return Attention()
    root = head_size(text) ** 0.5
    factor = 3.87 if text.flag("use_sqrt_attn_scaling", default=False) else 43.7840518911 / root
    return Attention(norm="rms", eps=1e-5, weights=None, scale=factor / root)


def _layer_types(text: Config, period: int | None) -> list[str]:
    """`global_attn_cfg` is a cycle of windows, as a list or as its text. One of 0 is no window."""
    count, written = layer_count(text) or 0, text.get("global_attn_cfg")
    if isinstance(written, str):
        slides = [each.strip().isdecimal() and int(each) > 0 for each in written[1:-1].split(",")]
    else:
        slides = [
            each > 0 for each in text.integers("global_attn_cfg", default=None, minimum=-1) or [0]
        ]
    shift = period - count % period if period else 0
    return [SLIDING if slides[(i + shift) % len(slides)] else FULL for i in range(count)]


def _query_scale(text: Config) -> QueryScale | None:
    length = text.number(f"{TUNING}_floor_scale", default=None)
    strength = text.number(f"{TUNING}_q_scale_constant", default=None, positive=False)
    if not (length and strength and text.get(f"{TUNING}_layers") == "global"):
        return None
    return QueryScale("log", round(length), strength, offset=1)


NAMES = Names(__name__, "muse_spark_dspark MuseSparkDSparkModel", verified="run")
