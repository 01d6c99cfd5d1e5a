"""DeepSeek V3.2. Its indexer has half pairs, though its attention has adjacent ones."""

from dataclasses import replace

from ropecore import Indexer, Names

from .latent import LATENT

deepseek_v32 = replace(LATENT, max_position=163840, indexer=Indexer(pairing="half"))

NAMES = Names(deepseek_v32, "deepseek_v32 DeepseekV32Model DeepseekV32ForCausalLM", verified="run")
