"""ERNIE's text models. ERNIE-4.5-VL has a plugin of its own."""
