"""HY-V4. Its indexer rotates the last channels of each head."""

from ropecore import Names

from .latent import Indexer, Latent

hy_v4 = Latent(layers=34, max_position=262144, indexer=Indexer("adjacent", rotates_last=True))

NAMES = Names(hy_v4, "hy_v4 HYV4Model HYV4ForCausalLM", verified="run")
