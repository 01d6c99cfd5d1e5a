"""Mistral, Mixtral, Ministral, Pixtral and Voxtral."""
