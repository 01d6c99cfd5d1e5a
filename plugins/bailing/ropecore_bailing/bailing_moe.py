"""Ling 1 and 2, and LLaDA 2, which was converted from Ling 2.

A config gives the rotated width as `rotary_dim` or as `partial_rotary_factor`. If the two disagree,
vLLM takes the first and SGLang the second. With a warning, Ling follows vLLM here, and LLaDA 2
follows SGLang, which alone serves it.
"""

from ropecore import Config, Names, RopeLayout, hookimpl, rope_block, rotary_spec, text_config

LLADA = ("llada2_moe", "LLaDA2MoeModelLM")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    width, block = text.integer("rotary_dim", default=None), rope_block(text)
    if config.architecture not in LLADA or "partial_rotary_factor" not in block:
        return RopeLayout.uniform(rotary_spec(text, block, rotary_dim=width))
    spec = rotary_spec(text, block)
    if width not in (None, spec.rotary_dim):
        used = f"by partial_rotary_factor, {spec.rotary_dim} channels rotate"
        text.refuse("rotary_dim", f"is {width}, and would be ignored: {used}.")
    return RopeLayout.uniform(spec)


NAMES = Names(
    __name__,
    "bailing_moe BailingMoEForCausalLM BailingMoeForCausalLM BailingMoeV2ForCausalLM",
    *LLADA,
    verified="run",
)
