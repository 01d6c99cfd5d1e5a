"""Mistral, Mixtral, Ministral and Voxtral. Mistral 4 has latent attention: see deepseek."""

REPLACES = ["ropecore-table", "ropecore-wrappers"]
