"""LongCat-Flash. Layer indices count attentions, two in each block."""

from ropecore import Names

from .latent import TwoAttentionsPerBlock

longcat_flash = TwoAttentionsPerBlock(
    layers=28, max_position=131072, defaults={"rope_theta": 10_000_000.0}
)

NAMES = [
    Names(longcat_flash, "longcat_flash LongcatFlashModel LongcatFlashForCausalLM", verified="run"),
    Names(longcat_flash, "LongcatFlashNgramForCausalLM", verified="run"),
]
