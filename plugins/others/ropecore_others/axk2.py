"""A.X K2."""

from ropecore import Attention, Indexer, LatentModel, Names

axk2 = LatentModel(
    layers=48,
    max_position=131072,
    rope_head_dim=32,
    indexer=Indexer(pairing="half"),
    type_aliases={"deepseek_yarn": "yarn"},
    attention=Attention(v_norm=True, eps_key=None, nope_head_dim=64),
)

NAMES = Names(
    axk2,
    "axk2 AXK2Model AXK2ForCausalLM AXK2ForSequenceClassification AXK2ForTokenClassification",
    verified="run",
)
