"""DeepSeek V3.2. Its indexer has half pairs, though its attention has adjacent ones."""

from ropecore import Names

from .latent import Indexer, Latent

deepseek_v32 = Latent(layers=61, max_position=163840, indexer=Indexer("half"))

NAMES = Names(deepseek_v32, "deepseek_v32 DeepseekV32Model DeepseekV32ForCausalLM", verified="run")
