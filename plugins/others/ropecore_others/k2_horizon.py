"""K2 Horizon, and the xLLM models that it is one of.

Half pairs span the whole head, and only the first `rope_head_dim / 2` of them rotate. That is the
checkpoint's layout: vLLM may permute the weights as it loads them, to rotate one run of channels.
"""

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    RotarySpec,
    head_size,
    hookimpl,
    rope_block,
    rotary_spec,
    text_config,
    with_attention,
)

XLLM = ("xllm", "XllmForCausalLM")
STEP = Attention(norm="rms", switch=("query_key_norm", False), eps=None, weights="per_head")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    block = rope_block(text)
    block.number("rope_theta")  # Its default is in the checkpoint's own code.
    if config.architecture in XLLM and block.string("rope_type", default="default") != "default":
        block.refuse("rope_type", "is a scaling, which SGLang drops from the xLLM models.")
    return with_attention(text, RopeLayout.uniform(_spec(text)), STEP)


def _spec(text: Config) -> RotarySpec:
    head_dim = head_size(text)
    width = text.integer("rope_head_dim", default=None, minimum=2, maximum=head_dim) or head_dim
    spec = rotary_spec(text, rotary_dim=width)
    if width == head_dim:
        return spec
    if spec.scale != 1 or spec.depends_on_length:
        raise text.error(
            "rope_head_dim",
            f"is {width}, less than the head's {head_dim}, and this scaling would also reach the "
            "unrotated pairs. Rotate the other channels alone, with ropecore.get_rope.",
        )
    inv_freq = [*spec.inv_freq, *[0.0] * ((head_dim - width) // 2)]
    return spec.replace(inv_freq=inv_freq, rotary_dim=0, axes=())


NAMES = Names(__name__, "k2_horizon K2HorizonForCausalLM", *XLLM, verified="run")
