"""ModernBERT, UltraBERT, and the vision models that are built on them."""
