"""Phi-3, Phi-3.5 and Phi-4, whose long-context checkpoints use LongRoPE."""

from dataclasses import replace

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    TextModel,
    hookimpl,
    layer_count,
    with_attention,
)


class Phi3(TextModel):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The first checkpoints call LongRoPE "su" or "yarn"."""
        text = self.text(config).with_defaults(original_max_position_embeddings=4096)
        block = self.block(text)
        if block.get("rope_type") == "longrope" and "short_factor" not in block:
            raise block.error(
                "short_factor",
                "is missing. This family reads 'su' and 'yarn' in its config as LongRoPE, which "
                "needs short_factor and long_factor. For YaRN, pass rope_scaling=... to load.",
            )
        return with_attention(
            text, RopeLayout.uniform(self.spec(text, block), layer_count(text)), Attention()
        )


phi3 = Phi3(
    hidden_size=3072,
    heads=32,
    layers=32,
    max_position=4096,
    fraction=1.0,
    type_aliases={"yarn": "longrope"},
)
phi4_multimodal = replace(phi3, max_position=131072)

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
    Names(phi3, "TorchNativePhi3ForCausalLM", verified="run"),
]
