"""OmniGen."""
