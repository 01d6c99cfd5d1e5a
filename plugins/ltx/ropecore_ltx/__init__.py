"""LTX-Video and LTX-2. Angles differ by head, so a spec's `head_dim` is the whole row of heads."""
