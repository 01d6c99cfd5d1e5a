"""SDAR, dense and MoE: Qwen3 trained further as a block diffusion model."""

from ropecore import Attention, Names, TextModel

sdar = TextModel(base="required", attention=Attention(norm="rms", eps=None))

NAMES = Names(sdar, "sdar sdar_moe SDARForCausalLM SDARMoeForCausalLM", verified="run")
