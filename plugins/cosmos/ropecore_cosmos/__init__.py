"""The Cosmos world models' diffusion transformers."""
