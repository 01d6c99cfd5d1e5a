"""GPT-NeoX, and the Pythia models."""
