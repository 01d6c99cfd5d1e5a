"""Hunyuan's text models. HY-V4 has latent attention: see deepseek."""

REPLACES = ["ropecore-table", "ropecore-variants"]
