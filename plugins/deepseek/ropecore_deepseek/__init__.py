"""DeepSeek V1 to V4, DeepSeek-VL, DeepSeek-OCR and Janus."""
