"""A.X K2."""

from ropecore import Names

from .latent import Indexer, Latent

axk2 = Latent(layers=48, max_position=131072, rope_head_dim=32, indexer=Indexer("half"))

NAMES = Names(
    axk2,
    "axk2 AXK2Model AXK2ForCausalLM AXK2ForSequenceClassification AXK2ForTokenClassification",
    verified="run",
)
