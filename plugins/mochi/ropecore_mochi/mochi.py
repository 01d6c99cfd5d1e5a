"""Mochi, which is refused."""

from ropecore import Names, Refusal

mochi = Refusal(
    reason="its angles are learned. Each head's frequencies are the weight pos_frequencies, so no "
    "config determines them."
)
NAMES = Names(mochi, "MochiTransformer3DModel")
