"""Image and video generators that belong to no lineage."""
