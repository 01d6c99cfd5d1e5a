"""MLCD, whose class token has learned angles."""

from ropecore import Names, Refusal

learned = Refusal(
    reason="the angles of its class token are learned, in the weight class_pos_emb, so no config "
    "determines them. Its patches rotate as ropecore.axial_spec(head_dim, [head_dim // 2] "
    "* 2, base, pairing='half') does."
)

NAMES = Names(learned, "mlcd mlcd_vision_model MLCDVisionModel")
