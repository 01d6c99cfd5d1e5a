"""HY-V4. Its indexer rotates the last channels of each head."""

from ropecore import Attention, Indexer, LatentModel, Names

INDEX_STEP = Attention(norm="layer", only="k", bias=True, eps=1e-5)

hy_v4 = LatentModel(
    layers=34,
    max_position=262144,
    indexer=Indexer(pairing="adjacent", rotates_last=True, attention=INDEX_STEP),
    type_aliases={"deepseek_yarn": "yarn"},
    attention=Attention(v_norm=True, eps_key=None, nope_head_dim=192),
)

NAMES = Names(hy_v4, "hy_v4 HYV4Model HYV4ForCausalLM", verified="run")
