"""MOSS-VL, which sees its images through cross-attention.

The prompt has one token for each frame, with the same position on all three axes. `grid_thw`
holds the images and videos together, in the prompt's order.

The cross-attention's keys have positions of their own. Load `part="cross_attention"`, and call
`axial_positions(grid_thw, input_ids=...)`, with rows and columns counted after the merge.
"""
