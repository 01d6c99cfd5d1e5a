"""Latent attention as the engines build it, for the models that only they serve."""

import math
from dataclasses import replace

from ropecore import Config, RopeLayout, RotarySpec, rope_block

from .latent import Indexer, Latent


class ServedLatent(Latent):
    def attention(self, config: Config) -> RotarySpec:
        """A missing `mscale` is 1, as in DeepSeek's own code but not in transformers."""
        spec, block = super().attention(config), self.block(config)
        if "mscale" in block or "attention_factor" in block:
            return spec
        return spec.replace(scale=spec.scale / math.sqrt(spec.softmax_factor))

    def with_sizes(self, config: Config) -> Config:
        return config.with_defaults(
            num_hidden_layers=self.layers,
            max_position_embeddings=self.max_position,
            qk_rope_head_dim=self.rope_head_dim,
        )

    @staticmethod
    def block(config: Config) -> Config:
        return rope_block(config, type_aliases={"deepseek_yarn": "yarn"})


def with_indexer(config: Config, layout: RopeLayout, attention: RotarySpec) -> RopeLayout:
    """The engines add DeepSeek V3.2's indexer to any of these models whose config sizes one."""
    if config.integer("index_topk", default=None) is None:
        return layout
    interleaves = config.flag("indexer_rope_interleave", default=False)
    indexer = Indexer("adjacent" if interleaves else "half").spec(config, attention)
    return replace(layout, specs={**layout.specs, "indexer": indexer})
