"""Ling 1 and 2, and LLaDA 2, which was converted from Ling 2. Their hybrids are in `deepseek`.

A config gives the rotated width as `rotary_dim` or as `partial_rotary_factor`. If the two disagree,
vLLM takes the first and SGLang the second. The first is used here, with a warning.
"""

from ropecore import Config, Names, RopeLayout, hookimpl, rotary_spec, text_config


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    width = text.integer("rotary_dim", default=None)
    return RopeLayout.uniform(rotary_spec(text, rotary_dim=width))


NAMES = Names(
    __name__,
    "bailing_moe BailingMoEForCausalLM BailingMoeForCausalLM BailingMoeV2ForCausalLM",
    "llada2_moe LLaDA2MoeModelLM",
    verified="run",
)
