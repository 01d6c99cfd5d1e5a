"""ChatGLM2, ChatGLM3 and the first GLM-4 checkpoints, whose configs come with remote code."""

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    head_size,
    hookimpl,
    layer_count,
    rotary_spec,
    text_config,
    with_attention,
)

BASE = 10_000.0
CHATGLM2_32K_RATIO = 16


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if config.get("vision_config"):
        config.refuse(
            "vision_config",
            "marks GLM-4V-9B, whose images do not count as text does. Load it with "
            'architecture="GLM4VForCausalLM".',
        )
    return layout(config)


def layout(config: Config) -> RopeLayout:
    """The first half of each head rotates, and `rope_ratio` multiplies the base."""
    config = text_config(config)
    if "position_encoding_2d" in config:
        raise config.error(
            "position_encoding_2d",
            "marks the first ChatGLM-6B, whose positions follow its mask token. It is not "
            "supported; ChatGLM2 and later are.",
        )
    head_dim = config.integer("kv_channels", default=None) or head_size(
        config.with_defaults(hidden_size=4096, num_attention_heads=32)
    )
    ratio = config.number("rope_ratio", default=1.0)
    length = config.integer("seq_length", default=2048)
    if ratio != 1 and _ratio_divides_positions(config, ratio):
        if config.get("rope_parameters"):
            config.refuse(
                "rope_parameters",
                "would be ignored: rope_ratio is a linear factor here. Remove one.",
            )
        block = {"rope_type": "linear", "factor": ratio}
        trained = max(round(min(length / ratio, 2**53)), 1)
        config = config.with_values(rope_parameters=block, max_position_embeddings=trained)
    else:
        if config.number("rope_theta", default=None) not in (None, BASE * ratio):
            config.refuse(
                "rope_theta", f"would be ignored: the base is {BASE:g} times rope_ratio. Set that."
            )
        config = config.with_values(rope_theta=BASE * ratio, max_position_embeddings=length)
    spec = rotary_spec(
        config,
        pairing="adjacent" if config.flag("original_rope", default=True) else "half",
        head_dim=head_dim,
        rotary_dim=head_dim // 2,
    )
    layers = layer_count(config.with_defaults(num_layers=28))
    return with_attention(config, RopeLayout.uniform(spec, layers), Attention())


def _ratio_divides_positions(config: Config, ratio: float) -> bool:
    """ChatGLM2 interpolates positions with the same key, and only its name tells it apart."""
    name = config.string("_name_or_path", default="").lower()
    if "chatglm2" in name:
        return True
    if ratio == CHATGLM2_32K_RATIO and "chatglm3" not in name and "glm-4" not in name:
        config.refuse(
            "rope_ratio",
            "is 16, which ChatGLM3 takes to multiply the base, and ChatGLM2-6B-32K to divide "
            "positions. Say which this is: put 'chatglm3' or 'chatglm2' in _name_or_path.",
        )
    return False


NAMES = Names(
    __name__,
    "chatglm ChatGLMModel ChatGLMForConditionalGeneration ChatGLMForSequenceClassification",
    verified="read",
)
