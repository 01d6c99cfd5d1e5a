"""Ling's and Ming's vision-language models, whose images are centred on their time.

Rows and columns count from the middle of the image, so positions can be negative.
"""
