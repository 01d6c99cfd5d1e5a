"""Phi-3.5-MoE."""

from ropecore import (
    Attention,
    Config,
    LengthStep,
    Names,
    RopeLayout,
    TextModel,
    hookimpl,
    layer_count,
    with_attention,
)


class PhiMoE(TextModel):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """`short_mscale` and `long_mscale` replace the scale of whichever scaling is used."""
        text = self.text(config)
        block = self.block(text)
        spec = self.spec(text, block)
        scaled = block.get("rope_type", "default") not in ("default", "longrope")
        if scaled and "short_mscale" in block:
            trained = block.integer("original_max_position_embeddings")
            long = LengthStep(trained, spec.inv_freq, block.number("long_mscale"))
            spec = spec.replace(scale=block.number("short_mscale"), steps=[long])
        return with_attention(text, RopeLayout.uniform(spec, layer_count(text)), Attention())


phimoe = PhiMoE(hidden_size=4096, heads=32, layers=32, max_position=131072, base=1_000_000.0)

NAMES = Names(
    phimoe,
    "phimoe PhimoeModel PhimoeForCausalLM PhimoeForSequenceClassification PhiMoEForCausalLM",
    verified="run",
)
