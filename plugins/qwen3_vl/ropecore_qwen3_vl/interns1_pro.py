"""Intern-S1-Pro: Qwen3-VL's positions where its config has sections, and otherwise one axis.

A config with FoPE is refused.
"""

from dataclasses import replace

from ropecore import Attention, Config, Names, TextModel, rope_block

from . import qwen3_vl

FOPE_KEYS = ("fope_init_factor", "fope_sep_head", "num_inv_freq")


def _without_fope(text: Config) -> Config:
    block = rope_block(text)
    written = [key for key in FOPE_KEYS if block.get(key) is not None]
    if block.flag("use_fope", default=False) or written:
        raise block.error(
            written[0] if written else "use_fope",
            "selects FoPE, which is not supported: its cos and sin are learned mixtures of "
            "frequencies, whose weights the config does not hold. Keep the engine's own layer.",
        )
    return text


interns1_pro = replace(
    qwen3_vl,
    text=TextModel(
        base="required",
        axes="config",
        prepare=_without_fope,
        attention=Attention(norm="rms", eps=None),
    ),
)

NAMES = Names(interns1_pro, "InternS1ProForConditionalGeneration", verified="run")
