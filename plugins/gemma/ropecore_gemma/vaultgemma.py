"""VaultGemma."""

from ropecore import Attention, Names, TextModel

from .gemma2 import by_scalar

vaultgemma = TextModel(
    hidden_size=2304,
    heads=8,
    layers=26,
    max_position=8192,
    head_dim=256,
    attention=Attention(scale=by_scalar),
)

NAMES = Names(vaultgemma, "vaultgemma VaultGemmaForCausalLM VaultGemmaModel", verified="run")
