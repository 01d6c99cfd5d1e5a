"""Multi-head latent attention (MLA), which keeps the rotated channels in a head of their own."""

from dataclasses import dataclass, field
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

Pairing = Literal["half", "adjacent"]


@dataclass(frozen=True)
class Indexer:
    """Sparse attention picks its tokens with heads of which one end rotates."""

    pairing: Pairing
    rotates_last: bool = False

    def spec(self, config: Config, attention: RotarySpec) -> RotarySpec:
        width = attention.rotary_dim
        head_dim = config.integer("index_head_dim", default=128)
        if head_dim < width:
            raise config.error(
                "index_head_dim", f"is {head_dim}; it must hold the {width} rotated channels."
            )
        return attention.replace(
            head_dim=head_dim,
            offset=head_dim - width if self.rotates_last else 0,
            pairing=fixed_pairing(config, "indexer_rope_interleave", self.pairing),
            softmax_factor=1.0,
        )


@dataclass(frozen=True, eq=False)
class Latent:
    layers: int
    max_position: int
    rope_head_dim: int = 64
    pairing: Pairing | None = "adjacent"
    """None where `rope_interleave` decides."""
    indexer: Indexer | None = None
    defaults: dict[str, Any] = field(default_factory=dict)
    unrelated_keys: tuple[str, ...] = ()
    """Keys of the rope block that have no bearing on the rotation."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """YaRN's magnitude goes into the softmax scale, and so reaches every channel."""
        config = text_config(config).with_defaults(
            max_position_embeddings=self.max_position,
            qk_rope_head_dim=self.rope_head_dim,
            **self.defaults,
        )
        specs = {"default": self.attention(config)}
        if self.indexer:
            specs["indexer"] = self.indexer.spec(config, specs["default"])
        return RopeLayout(specs, ["default"] * self.attention_count(config))

    def attention(self, config: Config) -> RotarySpec:
        if self.pairing:
            pairing = fixed_pairing(config, "rope_interleave", self.pairing)
        else:
            # A null is false here, as the models' code only tests the value.
            interleave = config.flag("rope_interleave", default="rope_interleave" not in config)
            pairing = "adjacent" if interleave else "half"
        block = rope_block(config, type_aliases={"deepseek_yarn": "yarn"})
        return rotary_spec(
            config,
            block.with_values(**dict.fromkeys(self.unrelated_keys)),
            pairing=pairing,
            head_dim=rope_head_dim(config, "qk_rope_head_dim"),
            partial=False,
            mscale_in_softmax=True,
        )

    def attention_count(self, config: Config) -> int:
        return layer_count(config.with_defaults(num_hidden_layers=self.layers)) or 0


class TwoAttentionsPerBlock(Latent):
    def attention_count(self, config: Config) -> int:
        """`num_layers` counts blocks, and `num_hidden_layers` their attentions."""
        if config.get("num_hidden_layers") is not None:
            return super().attention_count(config.with_values(num_layers=None))
        return 2 * super().attention_count(config)


def rope_head_dim(config: Config, key: str) -> int:
    width = config.integer(key, minimum=2)
    if width % 2:
        raise config.error(key, f"is {width}; it must be even.")
    return width


def fixed_pairing(config: Config, key: str, pairing: Pairing) -> Pairing:
    """`pairing`, with a warning if the flag `key` asks for the other one."""
    if (interleave := config.flag(key, default=None)) == (pairing == "half"):
        used = f"this model's pairing is always {pairing!r}"
        config.warn(key, f"is {str(interleave).lower()}, and was ignored: {used}.")
    return pairing
