"""Granite: dense, MoE and hybrid, with sliding windows, speech or vision."""
