"""LongCat's image and audio generators."""
