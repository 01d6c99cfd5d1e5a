"""Xing 4.0. The engines add an indexer if the config sizes one."""

from ropecore import Attention, Indexer, LatentModel, Names

xing4_0 = LatentModel(
    layers=40,
    max_position=262144,
    pairing=None,
    assumes_mscale=True,
    only_yarn=True,
    type_aliases={"deepseek_yarn": "yarn"},
    indexer=Indexer(pairing=None, switch="index_topk"),
    attention=Attention(v_norm=True, nope_head_dim=128),
)

NAMES = Names(xing4_0, "xing4_0 Xing4_0ForCausalLM", verified="run")
