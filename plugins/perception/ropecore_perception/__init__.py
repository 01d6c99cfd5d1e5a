"""Meta's Perception Encoder and Perception LM."""
