"""A made-up diffusion transformer, which uses most of `AxialBuilder`."""

import ropecore
from ropecore import AxialBuilder, RopeLayout


class Generator:
    """Text that counts on the first axis, then grids. Its "late" layers add two queries."""

    @ropecore.hookimpl
    def rope_config(self, config):
        spec = ropecore.axial_spec(12, [4, 4, 4], 100, pairing="adjacent")
        text = ropecore.axial_spec(12, [12], 100, pairing="adjacent")
        specs = {"early": spec, "same": spec.replace(scale=2), "late": spec, "text": text}
        return RopeLayout(specs, config.get("layers", ["early"]))

    @ropecore.hookimpl
    def axial_input_positions(self, config, inputs, layer):
        builder = AxialBuilder(inputs, 1 if layer == "text" else 3)
        if layer == "text":
            builder.run("text", inputs.integer("text_length"), step=1)
            return builder.build()
        builder.run("query", 2 if layer == "late" else 0)
        builder.run("text", inputs.integer("text_length"), start=(1, 0, 0), step=(1, 0, 0))
        first, fps = inputs.integer("start_frame", 0), inputs.number("fps", None)
        for grid in inputs.grids():
            t, h, w = grid.indices()
            time = t + first if fps is None else (t + first) / fps
            merge, window = config.get("merge", 1), config.get("window")
            builder.grid(grid, (time, h - grid.rows // 2, w), merge=merge, window=window)
        builder.pad_to(inputs.integer("padded_length", None), at=-1)
        return builder.build()
