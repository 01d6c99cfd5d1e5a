"""MiniCPM with one position axis. See minicpmv for V 4.7, and deepseek for MiniCPM3."""

REPLACES = ["ropecore-table", "ropecore-wrappers"]
