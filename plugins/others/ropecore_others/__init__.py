"""Models that have no relatives here, each in a module of its own."""

REPLACES = [
    "ropecore-layer-types",
    "ropecore-nope",
    "ropecore-table",
    "ropecore-variants",
    "ropecore-wrappers",
]
