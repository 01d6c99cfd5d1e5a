"""FramePack, which is refused."""

from ropecore import Names, Refusal

framepack = Refusal(
    reason="it averages cos and sin over its 2x and 4x histories, which shortens each pair by "
    "another amount, and it cannot run without them. No position and no spec does that."
)
NAMES = Names(framepack, "HunyuanVideoFramepackTransformer3DModel")
