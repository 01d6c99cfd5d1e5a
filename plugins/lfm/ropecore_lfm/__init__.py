"""Liquid's LFM models. Their convolution layers have no rotary."""
