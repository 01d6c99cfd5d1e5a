"""Sarvam, with latent attention."""

from ropecore import Attention, LatentModel, Names

sarvam_mla = LatentModel(
    layers=32,
    max_position=4096,
    pairing=None,
    type_aliases={"deepseek_yarn": "yarn"},
    attention=Attention(v_norm=True, eps_key=None, nope_head_dim=128),
)

NAMES = Names(sarvam_mla, "sarvam_mla SarvamMLAForCausalLM", verified="run")
