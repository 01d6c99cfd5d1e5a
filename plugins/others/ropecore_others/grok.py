"""Grok 1 and 2, as SGLang serves them. Their scaling's keys stand at the top of the config."""

import math

from ropecore import (
    Attention,
    Config,
    Names,
    QueryScale,
    RopeLayout,
    RotarySpec,
    head_size,
    hookimpl,
    layer_count,
    rope_block,
    rotary_spec,
    text_config,
    with_attention,
)

LENGTH = "original_max_position_embeddings"
METHODS = ("original", "yarn", "yarn_linear", "yarn_log", "theta_scale")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    is_half = text.flag("rope_rotate_half_dims", default=False)
    spec = _spec(text, width=head_size(text) // (2 if is_half else 1))
    scales: dict[str | None, QueryScale] = {}
    # The length is -1 where queries are not scaled.
    if text.get("attn_temperature_len") not in (None, 0, -1):
        length = text.integer("attn_temperature_len", minimum=2)
        scales["default"] = QueryScale("log", length, 1 / math.log(length))
    layers = RopeLayout.uniform(spec, layer_count(text)).layers
    layout = RopeLayout({"default": spec}, layers, query_scales=scales)
    return with_attention(text, layout, Attention())


def _spec(text: Config, width: int) -> RotarySpec:
    block = rope_block(text)
    block.number("rope_theta")  # Its default is in the checkpoint's own code.
    plain = rotary_spec(text, block, rotary_dim=width)
    method = text.string("rope_type", default=None) or "original"
    if method not in METHODS:
        raise text.error("rope_type", f"must be one of {', '.join(METHODS)}.")
    # No method scales cos and sin, so nothing reads attn_factor.
    text.ignore("attn_factor")
    is_scaled = block.string("rope_type", default="default") != "default"
    if method == "original":
        if is_scaled:
            block.refuse("rope_type", "is a scaling that SGLang drops. Use Grok's own keys.")
        text.ignore("scaling_factor", "extrapolation_factor", "beta_fast", "beta_slow")
        return plain
    if is_scaled:
        raise text.error("rope_type", f"is {method!r}, but the rope block has a scaling too.")

    factor, trained = text.number("scaling_factor"), text.integer(LENGTH, minimum=7)
    if method == "theta_scale":
        text.ignore("extrapolation_factor", "beta_fast", "beta_slow")
        power = math.log(trained * factor / math.tau) / math.log(trained / math.tau)
        return plain.replace(inv_freq=[f**power for f in plain.inv_freq])
    kept = _kept_shares(text, block, plain)
    if method == "yarn_log":
        slowed = [f / factor ** (1 - share) for f, share in zip(plain.inv_freq, kept, strict=True)]
    else:
        slowed = [f * (s + (1 - s) / factor) for f, s in zip(plain.inv_freq, kept, strict=True)]
    return plain.replace(inv_freq=slowed)


def _kept_shares(text: Config, block: Config, plain: RotarySpec) -> list[float]:
    """YaRN's ramp, read off a YaRN that slows by 2: 1 for a pair that keeps its frequency."""
    betas = {key: text.number(key, default=None) for key in ("beta_fast", "beta_slow")}
    yarn = block.with_values(rope_type="yarn", factor=2.0, **betas)
    halved = rotary_spec(text, yarn, rotary_dim=plain.rotary_dim).inv_freq
    weight = text.number("extrapolation_factor", default=1.0, positive=False)
    return [weight * (2 * slow / f - 1) for slow, f in zip(halved, plain.inv_freq, strict=True)]


NAMES = Names(__name__, "Grok1ForCausalLM Grok1ModelForCausalLM", verified="run")
