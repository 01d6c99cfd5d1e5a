"""LLaVA-OneVision 1.5's tower, whose class tokens have learned angles."""

from ropecore import Names, Refusal

learned = Refusal(
    reason="the angles of its class token are learned, in the weight class_pos_emb, so no config "
    "determines them. Its patches rotate as ropecore.axial_spec(head_dim, [head_dim // 2] "
    "* 2, base, pairing='half') does."
)

NAMES = Names(
    learned,
    "llava_onevision1_5.vision LlavaOnevision15ForConditionalGeneration.vision",
    "LlavaOnevision15Model.vision llava_onevision1_5_vision",
)
