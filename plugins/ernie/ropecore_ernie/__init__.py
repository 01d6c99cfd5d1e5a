"""ERNIE's text models, and ERNIE-Image. ERNIE-4.5-VL has a plugin of its own."""
