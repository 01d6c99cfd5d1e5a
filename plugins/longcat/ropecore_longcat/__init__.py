"""LongCat-Flash, and LongCat's image and audio generators."""
