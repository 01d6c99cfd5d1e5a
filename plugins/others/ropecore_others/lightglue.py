"""LightGlue, whose angles are learned."""

from ropecore import Names, Refusal

learned = Refusal(
    reason="its angles are learned. Each is a linear map of a keypoint's x and y, whose weights "
    "the config does not hold. Keep the model's own positional encoder."
)

NAMES = Names(learned, "lightglue LightGlueForKeypointMatching")
