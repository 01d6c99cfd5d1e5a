"""Qwen3, dense and MoE, Qwen3-Next and Qwen3-ASR."""
