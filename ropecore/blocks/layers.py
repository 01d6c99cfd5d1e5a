"""Models whose layers differ: which type each layer has, and a type's own rope block."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ropecore.config.rope_block import rope_block
from ropecore.config.shape import layer_count
from ropecore.config.view import Config

NOPE_KEY = "no_rope_layers"


@dataclass(frozen=True, eq=False, kw_only=True)
class LayerPattern:
    """Each layer's type: as the config lists them, or else `usual` with some `special` layers."""

    usual: str | Sequence[str]
    """One type, or a cycle of types."""
    special: str = "full_attention"
    period: int | None = None
    """One layer in this many is special."""
    period_key: str | None = None
    """The config's key that overrides `period`."""
    phase: int = -1
    """The special layer's index within each period."""
    at: Sequence[int] | Callable[[Config, int], Iterable[int]] = ()
    """More special layers: indices (-1 is the last), or `at(config, layer_count)`."""
    keys: Sequence[str] = ("layer_types",)
    """The spellings of the config's list of types. Empty if the model reads no such list."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other names that the list may have for a type."""

    def types(self, config: Config) -> list[str]:
        """The type of each layer. A written list may be longer or shorter than the model."""
        if self.keys and (written := config.strings(*self.keys, default=None)):
            config.ignore(*filter(None, [self.period_key]))  # transformers saves both.
            return [self.aliases.get(name, name) for name in written]
        return self.default_types(config, self._count(config))

    def default_types(self, config: Config, count: int) -> list[str]:
        """The types of `count` layers, whatever the config lists."""
        if callable(self.at):
            special = set(self.at(config, count))
        else:
            special = {index if index >= 0 else count + index for index in self.at}
        period = self.period
        if self.period_key:
            period = config.integer(self.period_key, default=period)
        if period:
            special.update(range(self.phase % period, count, period))
        cycle = [self.usual] if isinstance(self.usual, str) else self.usual
        return [self.special if i in special else cycle[i % len(cycle)] for i in range(count)]

    def by_type(self, config: Config, key: str) -> dict[str, float]:
        """Each layer type's value, from the config's list of a number for each layer."""
        types, values = self.types(config)[: layer_count(config)], config.numbers(key)
        if len(values) < len(types):
            raise config.error(
                key, f"has {len(values)} entries; it needs one for each of the {len(types)} layers."
            )
        found: dict[str, float] = {}
        for index, (name, value) in enumerate(zip(types, values, strict=False)):
            if found.setdefault(name, value) != value:
                raise config.error(
                    key,
                    f"is {value:g} for layer {index}, but {found[name]:g} for an earlier layer of "
                    "its type. Layers of one type must agree.",
                )
        return found

    @staticmethod
    def _count(config: Config) -> int:
        if count := layer_count(config):
            return count
        raise config.error("num_hidden_layers", "is missing, and this model's layers differ.")


def nope_layers(config: Config, interval: int) -> list[str | None]:
    """Each layer's spec name. Despite its name, the list holds 1 for a layer that does rotate."""
    rotates = config.integers(NOPE_KEY, default=None, maximum=1)
    config.ignore("no_rope_layer_interval")  # transformers saves it beside the list, which wins.
    if not rotates:
        interval = config.integer("no_rope_layer_interval", default=interval)
        rotates = tuple((i + 1) % interval for i in range(layer_count(config) or 0))
    return ["default" if flag else None for flag in rotates]


@dataclass(frozen=True, kw_only=True)
class LayerRope:
    """A layer type that has its own block in `rope_parameters`, and what stands in for it."""

    base: float
    fraction: float | None = None
    rope_type: str | None = None
    scaled: bool = False
    """Whether a block that is not keyed by layer type applies to this type."""
    base_key: str | None = "rope_theta"
    """The key outside the blocks that holds this type's base."""
    nope_if_null: bool = False
    """Whether a null block means no rotary, and not the default block."""
    nope_if_absent: bool = False
    """Whether the type has no rotary unless the config has a block for it."""


def layer_block(config: Config, name: str, own: LayerRope, base: float | None) -> Config | None:
    """The rope block of one layer type. `base` stands in where a written block has none."""
    blocks = config.section("rope_parameters")
    written = bool(blocks.section(name))
    if own.nope_if_absent and not written:
        return None
    if own.nope_if_null and name in blocks and blocks[name] is None:
        return None
    base_keys = [own.base_key] if own.base_key else []
    block = rope_block(config, name, scaled=own.scaled, base_keys=base_keys)
    if written:
        block = block.with_defaults(rope_theta=base or own.base)
    else:
        block = block.with_defaults(
            rope_theta=own.base, partial_rotary_factor=own.fraction, rope_type=own.rope_type
        )
    if own.rope_type == "proportional":
        _keep_unrotated_pairs(block, name)
    return block


def _keep_unrotated_pairs(block: Config, name: str) -> None:
    """Any other scaling would rotate the pairs that were trained unrotated."""
    scaling = block.string("rope_type", default=None)
    if scaling in (None, "default", "proportional"):
        return
    if (block.number("partial_rotary_factor", default=None) or 1) < 1:
        raise block.error(
            "rope_type",
            f"is {scaling!r}, which rotates every pair, but some pairs are unrotated in {name} "
            "layers. Use 'proportional' with a factor.",
        )
