"""Draft heads for speculative decoding: EAGLE, DFlash, DSpark and multi-token prediction (MTP).

A head's layers are its own, counted from 0. The MTP heads of models with M-RoPE are in their
targets' distributions, and have their targets' positions.
"""
