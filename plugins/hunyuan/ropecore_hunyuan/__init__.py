"""Hunyuan's text models, with HY-V3 and HY-V4, and HunyuanDiT."""
