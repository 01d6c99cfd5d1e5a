"""MiniMax H3. Text, audio and video share one clock, and every frame has the same area."""
