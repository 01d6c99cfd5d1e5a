"""Qwen1.5, Qwen2 and Qwen2.5, dense and MoE, and Qwen2-Audio."""
