"""Granite with sliding windows, which may give each layer a base of its own."""

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    TextModel,
    hookimpl,
    layer_count,
    with_attention,
)

KEY = "layer_rope_theta"
STEP = Attention(scale=1.0, scale_key="attention_multiplier")


class BasePerLayer(TextModel):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Several bases get a spec each, such as "base_10000". A base of 0 means no rotary."""
        text = self.text(config)
        return with_attention(text, self._by_base(text), STEP)

    def _by_base(self, text: Config) -> RopeLayout:
        block = self.block(text)
        bases = text.numbers(KEY, default=None, positive=False)
        if not bases:
            return RopeLayout.uniform(self.spec(text, block), layer_count(text))
        if small := [base for base in bases if 0 < base <= 1]:
            raise text.error(KEY, f"holds {small[0]:g}; each entry must be 0, or above 1.")
        # Saved configs always carry an unused base, but never in rope_scaling.
        if "rope_theta" in block and "rope_scaling" in block.path("rope_theta"):
            block.refuse(
                "rope_theta", f"would be ignored: {KEY} would be used. Set the bases there."
            )

        bases = bases[: layer_count(text)]
        used = sorted(set(bases) - {0})
        names = {base: f"base_{base:.16g}" if len(used) > 1 else "default" for base in used}
        specs = {
            name: self.spec(text, block.with_values(rope_theta=base))
            for base, name in names.items()
        }
        block.ignore("rope_theta")
        layers = [names.get(base) for base in bases]
        return RopeLayout.per_layer(text, layers, specs or {"default": None}, KEY)


granite_swa = BasePerLayer(hidden_size=2560, heads=20, layers=24, max_position=8192)
granitemoe_swa = BasePerLayer(hidden_size=4096, heads=32, layers=32, max_position=2048)

NAMES = [
    Names(granite_swa, "granite_swa GraniteSWAForCausalLM GraniteSWAModel", verified="run"),
    Names(
        granitemoe_swa, "granitemoe_swa GraniteMoeSWAForCausalLM GraniteMoeSWAModel", verified="run"
    ),
]
