"""CLVP, which is refused."""

from ropecore import Names, Refusal

clvp = Refusal(
    reason="CLVP's encoders rotate their values too, and a rotary layer takes only queries and "
    "keys. Pass all three through ropecore.get_rope(head_dim=..., rotary_dim="
    "max(projection_dim // (2 * num_attention_heads), 32))."
)

NAMES = Names(clvp, "clvp clvp_encoder ClvpEncoder ClvpModel ClvpModelForConditionalGeneration")
