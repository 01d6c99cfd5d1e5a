"""The Granite models with sliding windows, which may give each layer a base of its own."""

from typing import Any

from ropecore import (
    Config,
    Names,
    RopeLayout,
    hookimpl,
    layer_count,
    rope_block,
    rotary_spec,
    text_config,
)

from .rule import shape

KEY = "layer_rope_theta"


class Granite:
    def __init__(self, defaults: dict[str, Any]) -> None:
        self.defaults = defaults

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Several bases get a spec each, such as "base_10000". A base of 0 means no rotation."""
        config = text_config(config).with_defaults(**self.defaults)
        block = rope_block(config)
        bases = config.numbers(KEY, default=None, positive=False)
        if not bases:
            return RopeLayout.uniform(
                rotary_spec(config, block, partial=False), layer_count(config)
            )
        if small := [base for base in bases if 0 < base <= 1]:
            raise config.error(KEY, f"holds {small[0]:g}; each entry must be 0, or above 1.")
        # Saved configs always carry an unused base, but never in rope_scaling.
        if "rope_theta" in block and "rope_scaling" in block.path("rope_theta"):
            block.warn("rope_theta", f"was ignored: {KEY} was used.")

        bases = bases[: layer_count(config)]
        used = sorted(set(bases) - {0})
        names = {base: f"base_{base:.16g}" if len(used) > 1 else "default" for base in used}
        specs = {
            name: rotary_spec(config, block.with_values(rope_theta=base), partial=False)
            for base, name in names.items()
        }
        block.ignore("rope_theta")
        layers = [names.get(base) for base in bases]
        return RopeLayout.per_layer(config, layers, specs or {"default": None}, KEY)


granite_swa = Granite(shape(2560, 20, 24, 8192))
granitemoe_swa = Granite(shape(4096, 32, 32, 2048))


NAMES = [
    Names(granite_swa, "granite_swa GraniteSWAForCausalLM GraniteSWAModel", verified="run"),
    Names(
        granitemoe_swa, "granitemoe_swa GraniteMoeSWAForCausalLM GraniteMoeSWAModel", verified="run"
    ),
]
