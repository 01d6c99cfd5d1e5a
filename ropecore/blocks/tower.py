"""`VisionTower`: an encoder that rotates its patches by row and column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ropecore.blocks.attention import Attention, with_attention
from ropecore.config.rope_block import DEFAULT_BASE, rope_block
from ropecore.config.view import Config
from ropecore.errors import show
from ropecore.frequencies.axial import axial_spec
from ropecore.hookspecs import hookimpl
from ropecore.layout import RopeLayout
from ropecore.limits import MAX_HEAD_DIM, MAX_LAYERS
from ropecore.positions.axial import AxialBuilder, AxialInputs
from ropecore.positions.result import Positions
from ropecore.spec import Pairing, RotarySpec

_SPELLINGS = {
    "num_attention_heads": ("num_attention_heads", "num_heads"),
    "num_hidden_layers": ("num_hidden_layers", "depth"),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class VisionTower:
    """Both hooks of a tower that gives half of each head to rows, and half to columns.

    The numbers stand in for keys that a config leaves out. For another rule, override a method or
    a hook in a subclass.
    """

    hidden_size: int
    heads: int
    layers: int
    head_dim: int | None = None
    """The default of `head_dim`, or None if the attention divides the hidden size by the heads."""
    base: float = DEFAULT_BASE
    pairing: Pairing = "half"
    spellings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Other keys for a size, by transformers' name for it. `num_heads` and `depth` need none."""
    path: Sequence[str] = ("vision_config",)
    """The sections that lead to the tower's own. A config may start at any of them."""
    model_types: Sequence[str] = ()
    """For a model that takes any tower: the values of its `model_type` that mean this one."""
    attention: Attention | str | None = None
    """The step before attention, or why none expresses it. None leaves it undescribed."""

    merge: int | None = None
    """The default of `spatial_merge_size`, or None if the patches come row by row."""
    window: tuple[int, int] | None = None
    """The defaults of `window_size` and `patch_size`, if the patches are ordered by window."""
    columns_first: bool = False
    """Whether the first axis, and so the first half of the pairs, is the column."""
    start: int = 0
    """The position of the first row and of the first column."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        tower = self.section(config)
        self.order(tower)  # Bad sizes are reported on loading, and not at the first image.
        return self.described(tower, RopeLayout.uniform(self.spec(tower), self.layer_count(tower)))

    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        merge, window = self.order(self.section(config))
        builder = AxialBuilder(inputs, axes=2)
        for grid in inputs.grids():
            _, rows, columns = grid.indices()
            axes = (columns, rows) if self.columns_first else (rows, columns)
            builder.grid(grid, [axis + self.start for axis in axes], merge=merge, window=window)
        return builder.build()

    def described(self, tower: Config, layout: RopeLayout) -> RopeLayout:
        """The layout with this tower's `attention`, for each of its specs that rotates."""
        steps: dict[str | None, Attention | str | None]
        steps = {name: self.attention if spec else None for name, spec in layout.specs.items()}
        return with_attention(tower, layout, steps) if self.attention else layout

    def section(self, config: Config) -> Config:
        """The tower's section of a whole model's config, or a config that is the tower's own."""
        tower = config
        for key in self.path:
            is_own = "patch_size" in tower or "." not in config.architecture
            if key in tower or (key == self.path[-1] and not is_own):
                tower = tower.section(key)
        if self.model_types and tower is not config:
            kind = tower.string("model_type", default=self.model_types[0])
            if kind not in self.model_types:
                raise tower.error(
                    "model_type",
                    f"is {show(kind)}, but {config.architecture} serves only the tower "
                    f"{show(self.model_types[0])}. If that other one rotates, load its section.",
                )
        return tower

    def spec(self, tower: Config) -> RotarySpec:
        size = self.head_size(tower, multiple=4)
        return axial_spec(size, [size // 2] * 2, self.theta(tower), pairing=self.pairing)

    def head_size(self, tower: Config, multiple: int = 1) -> int:
        """The channels of a head, which the rotation needs to be a multiple of `multiple`."""
        key, size = "head_dim", tower.integer("head_dim", default=self.head_dim)
        if size is None or self.head_dim is None:
            key = self._keys("hidden_size")[0]
            hidden = tower.integer(*self._keys("hidden_size"), default=self.hidden_size)
            heads = tower.integer(*self._keys("num_attention_heads"), default=self.heads)
            if size not in (None, hidden // heads):
                raise tower.error(
                    "head_dim",
                    f"is {size}, but this tower divides {key}, {hidden}, among {heads} heads. "
                    "Make them agree.",
                )
            size = hidden // heads
        if size % multiple or not 2 <= size <= MAX_HEAD_DIM:
            needs = f", and a multiple of {multiple}" if multiple > 1 else ""
            raise tower.error(
                key, f"gives heads of {size} channels; they must have 2 to {MAX_HEAD_DIM}{needs}."
            )
        return size

    def theta(self, tower: Config) -> float:
        """The base, in the rope block or beside it. A tower's own code takes no scaling."""
        block = rope_block(tower, base_keys=["rope_theta"])
        if (kind := block.string("rope_type", default=None)) not in (None, "default", "axial"):
            only = 'takes no scaling, except a rope_scaling argument that names its "axes"'
            raise block.error("rope_type", f"is {show(kind)}, but this tower {only}.")
        return block.number("rope_theta", default=self.base)

    def layer_count(self, tower: Config) -> int:
        keys = self._keys("num_hidden_layers")
        return tower.integer(*keys, default=self.layers, maximum=MAX_LAYERS)

    def order(self, tower: Config) -> tuple[int, int | None]:
        """The `merge` and `window` of `AxialBuilder.grid`."""
        merge = 1
        if self.merge is not None:
            merge = tower.integer(*self._keys("spatial_merge_size"), default=self.merge)
        if self.window is None:
            return merge, None
        pixels = tower.integer("window_size", default=self.window[0])
        square = merge * tower.integer("patch_size", default=self.window[1])
        if pixels < square:
            raise tower.error(
                "window_size", f"is {pixels} pixels, less than one merged patch, of {square}."
            )
        return merge, pixels // square

    def _keys(self, name: str) -> Sequence[str]:
        return self.spellings.get(name) or _SPELLINGS.get(name, [name])
