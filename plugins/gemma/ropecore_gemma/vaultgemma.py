"""VaultGemma."""

from ropecore import Names, TextModel

vaultgemma = TextModel(hidden_size=2304, heads=8, layers=26, max_position=8192, head_dim=256)

NAMES = Names(vaultgemma, "vaultgemma VaultGemmaForCausalLM VaultGemmaModel", verified="run")
