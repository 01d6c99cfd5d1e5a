"""`AxialInputs`: the grids and lengths that the `axial_input_positions` hook sees."""


class AxialInputs:
    """What the caller passed to `Model.axial_positions`."""
