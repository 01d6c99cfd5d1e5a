"""SDAR, dense and MoE: Qwen3 trained further as a block diffusion model."""

from ropecore import Names, TextModel

sdar = TextModel()

NAMES = Names(sdar, "sdar sdar_moe SDARForCausalLM SDARMoeForCausalLM", verified="run")
