"""The rule that the rows of the table share: one rope block for each layer type."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ropecore import (
    Config,
    RopeLayout,
    RotarySpec,
    hookimpl,
    layer_count,
    rope_block,
    rotary_spec,
    text_config,
)

SLIDING, FULL = "sliding_attention", "full_attention"


@dataclass(frozen=True)
class Kind:
    """A layer type that rotates, and what stands in for its block."""

    base: float
    fraction: float | None = None
    rope_type: str | None = None
    scaled: bool = False
    """Whether a block that is not keyed by layer type applies to it."""
    base_key: str | None = "rope_theta"
    """The key outside the blocks that holds its base."""
    only_if_written: bool = False
    """Whether it has no rotation unless the config has a block for it."""


@dataclass(frozen=True, eq=False)
class Family:
    defaults: Mapping[str, Any]
    """With a `rope_theta`, if a written block without a base does not get its kind's."""
    kinds: Mapping[str, Kind | None]
    pattern: Callable[[Config, int, int], str]
    """The type of layer i of n, where the config lists none."""
    pairing: Literal["half", "adjacent"] = "half"
    partial: bool = False
    null_is_nope: bool = False
    """Whether a null block means no rotation, and not the default one."""
    translate: Callable[[Config], Config] | None = None
    """Rewrites the keys of released checkpoints in today's spelling."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        config = text_config(config).with_defaults(
            **{k: v for k, v in self.defaults.items() if k != "rope_theta"}
        )
        if self.translate:
            config = self.translate(config)
        count = layer_count(config) or 0
        layers = config.strings("layer_types", default=None) or [
            self.pattern(config, i, count) for i in range(count)
        ]
        # Left beside the keyed blocks by some tools, and read by no model.
        if any(config.section("rope_parameters").section(name) for name in self.kinds):
            config.section("rope_parameters").ignore(
                "rope_type", "original_max_position_embeddings"
            )
        return RopeLayout.per_layer(config, layers, dict.fromkeys(self.kinds, self._spec))

    def _spec(self, config: Config, name: str) -> RotarySpec | None:
        kind, blocks = self.kinds[name], config.section("rope_parameters")
        written = bool(blocks.section(name))
        if kind is None or (kind.only_if_written and not written):
            return None
        if self.null_is_nope and name in blocks and blocks[name] is None:
            return None
        base_keys = [kind.base_key] if kind.base_key else []
        block = rope_block(config, name, scaled=kind.scaled, base_keys=base_keys)
        if written:
            block = block.with_defaults(rope_theta=self.defaults.get("rope_theta", kind.base))
        else:
            block = block.with_defaults(
                rope_theta=kind.base, partial_rotary_factor=kind.fraction, rope_type=kind.rope_type
            )
        if kind.rope_type == "proportional":
            _keep_still_pairs(block, name)
        return rotary_spec(config, block, pairing=self.pairing, partial=self.partial)


def _keep_still_pairs(block: Config, name: str) -> None:
    """Another scaling would set in motion the pairs that were trained standing still."""
    scaling = block.string("rope_type", default=None)
    if scaling in (None, "default", "proportional"):
        return
    if (block.number("partial_rotary_factor", default=None) or 1) < 1:
        raise block.error(
            "rope_type",
            f"is {scaling!r}, but some pairs stand still in {name} layers. Use 'proportional' "
            "with a factor.",
        )


def shape(hidden: int, heads: int, layers: int, length: int, **more: Any) -> dict[str, Any]:
    keys = ("hidden_size", "num_attention_heads", "num_hidden_layers", "max_position_embeddings")
    return dict(zip(keys, (hidden, heads, layers, length), strict=True)) | more


def by_type(config: Config, key: str, types: Sequence[str]) -> dict[str, float]:
    """Each layer type's value, from a list with one entry for each layer."""
    values = config.numbers(key)
    if len(values) < len(types):
        raise config.error(
            key, f"has {len(values)} entries; it needs one for each of the {len(types)} layers."
        )
    found: dict[str, float] = {}
    for index, (name, value) in enumerate(zip(types, values, strict=False)):
        if found.setdefault(name, value) != value:
            raise config.error(
                key,
                f"is {value:g} for layer {index}, but {found[name]:g} for an earlier layer of its "
                "type. Layers of one type must agree.",
            )
    return found
