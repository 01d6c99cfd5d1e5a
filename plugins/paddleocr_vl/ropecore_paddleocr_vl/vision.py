"""PaddleOCR-VL's tower: patches come row by row, whatever `spatial_merge_size` says."""

from ropecore import Attention, Names, VisionTower

tower = VisionTower(hidden_size=1152, heads=16, layers=27, attention=Attention())

NAMES = Names(
    tower,
    "paddleocr_vl.vision PaddleOCRVLForConditionalGeneration.vision PaddleOCRVLModel.vision",
    "paddleocr_vl_vision",
    verified="run",
)
