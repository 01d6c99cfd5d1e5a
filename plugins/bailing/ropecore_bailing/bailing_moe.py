"""Ling 1 and 2, and LLaDA 2, which was converted from Ling 2.

A config gives the rotated width as `rotary_dim` or as `partial_rotary_factor`. They must agree,
since vLLM prefers the first and SGLang the second.
"""

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    hookimpl,
    rope_block,
    rotary_spec,
    text_config,
    with_attention,
)

LLADA = ("llada2_moe", "LLaDA2MoeModelLM")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    width, block = text.integer("rotary_dim", default=None), rope_block(text)
    block.number("rope_theta")  # Its default is in the checkpoint's own code.
    spec = rotary_spec(text, block, rotary_dim=None if "partial_rotary_factor" in block else width)
    if width not in (None, spec.rotary_dim):
        other = f"partial_rotary_factor gives {spec.rotary_dim}"
        text.refuse("rotary_dim", f"is {width}, but {other}. Make them agree.")
    return with_attention(text, RopeLayout.uniform(spec), _step)


def _step(text: Config, layer: int) -> Attention | str:
    if not text.flag("use_qk_norm", default=text.architecture in LLADA):
        return Attention()
    if text.architecture in LLADA or text.flag("use_rmsnorm", default=False):
        return Attention(norm="rms", eps=None)
    return (
        "without use_rmsnorm, its QK-norm is a LayerNorm in vLLM and an RMS norm in SGLang. Set "
        "use_rmsnorm to true if the checkpoint has no query_layernorm.bias."
    )


NAMES = Names(
    __name__,
    "bailing_moe BailingMoEForCausalLM BailingMoeForCausalLM BailingMoeV2ForCausalLM",
    *LLADA,
    verified="run",
)
