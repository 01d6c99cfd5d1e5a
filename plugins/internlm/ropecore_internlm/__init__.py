"""InternLM and InternVL."""
