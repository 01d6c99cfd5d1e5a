"""Phi-3, Phi-3.5 and Phi-4, whose long-context checkpoints use LongRoPE."""

from ropecore import (
    Config,
    LengthStep,
    Names,
    RopeLayout,
    hookimpl,
    layer_count,
    rope_block,
    rotary_spec,
    text_config,
)

SIZES = {"num_attention_heads": 32, "num_hidden_layers": 32}
ORIGINAL_LENGTH = "original_max_position_embeddings"


class Phi3:
    def __init__(self, max_position: int) -> None:
        self.defaults = {"max_position_embeddings": max_position, ORIGINAL_LENGTH: 4096, **SIZES}

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The first checkpoints call LongRoPE "su" or "yarn"."""
        config = text_config(config).with_defaults(hidden_size=3072, **self.defaults)
        block = rope_block(config, type_aliases={"yarn": "longrope"})
        if block.get("rope_type") == "longrope" and "short_factor" not in block:
            raise block.error(
                "short_factor",
                "is missing. This family reads 'su' and 'yarn' in its config as LongRoPE, which "
                "needs short_factor and long_factor. For YaRN, pass rope_scaling=... to load.",
            )
        return RopeLayout.uniform(rotary_spec(config, block), layer_count(config))


class PhiMoE:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """`short_mscale` and `long_mscale` replace the scale of whichever scaling is used."""
        config = text_config(config).with_defaults(
            hidden_size=4096, max_position_embeddings=131072, rope_theta=1_000_000.0, **SIZES
        )
        block = rope_block(config)
        spec = rotary_spec(config, block, partial=False)
        scaled = block.get("rope_type", "default") not in ("default", "longrope")
        if scaled and "short_mscale" in block:
            trained = block.integer(ORIGINAL_LENGTH)
            long = LengthStep(trained, spec.inv_freq, block.number("long_mscale"))
            spec = spec.replace(scale=block.number("short_mscale"), steps=[long])
        return RopeLayout.uniform(spec, layer_count(config))


class Phi3Small:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The remote code of Phi-3-small has its own name for the base."""
        config = text_config(config).with_defaults(
            hidden_size=4096, max_position_embeddings=8192, rope_theta=1_000_000.0, **SIZES
        )
        if (scale := config.number("rope_position_scale", default=None)) not in (None, 1):
            raise config.error(
                "rope_position_scale",
                f"is {scale:g}; only 1 is supported. Say what is meant in rope_scaling, with a "
                "linear factor.",
            )
        block = rope_block(config, base_keys=["rope_embedding_base", "rope_theta"])
        return RopeLayout.uniform(rotary_spec(config, block, partial=False), layer_count(config))


phi3 = Phi3(4096)
phi4_multimodal = Phi3(131072)
phimoe = PhiMoE()
phi3small = Phi3Small()


NAMES = [
    Names(
        phi3,
        "phi3 Phi3Model Phi3ForCausalLM Phi3ForSequenceClassification Phi3ForTokenClassification",
        verified="run",
    ),
    Names(
        phi3,
        "phi3_v phi4mm Phi3VModel Phi3VForCausalLM Phi4MMModel Phi4MMForCausalLM",
        verified="read",
    ),
    Names(
        phi4_multimodal,
        "phi4_multimodal Phi4MultimodalModel Phi4MultimodalForCausalLM",
        verified="run",
    ),
    Names(
        phimoe,
        "phimoe PhimoeModel PhimoeForCausalLM PhimoeForSequenceClassification PhiMoEForCausalLM",
        verified="run",
    ),
    Names(phi3small, "phi3small Phi3SmallForCausalLM", verified="read"),
]
