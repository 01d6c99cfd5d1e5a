"""MiniCPM with one position axis. See minicpmv for V 4.7."""
