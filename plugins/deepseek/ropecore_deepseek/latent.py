"""Multi-head latent attention (MLA), which keeps the rotated channels in a head of their own."""

from dataclasses import dataclass, field
from typing import Any

from ropecore import (
    Config,
    Pairing,
    QueryScale,
    RopeLayout,
    RotarySpec,
    TextModel,
    hookimpl,
    layer_count,
    rope_block,
    rotary_spec,
    text_config,
)

_ALIASES = {"deepseek_yarn": "yarn"}
_ORDINARY = TextModel(hidden_size=4096, heads=32)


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
    whole_head: int | None = None
    """The default size of the head of which `partial_rotary_factor` is a share, if there is one."""
    query_scale_key: str | None = None
    """The key of the rope block that holds the strength of a query scale, if one may."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """YaRN's magnitude goes into the softmax scale, and so reaches every channel."""
        config = text_config(config).with_defaults(
            max_position_embeddings=self.max_position,
            qk_rope_head_dim=self.rope_head_dim,
            **self.defaults,
        )
        if not _is_latent(config):
            return _ORDINARY.rope_config(config.with_defaults(num_hidden_layers=self.layers))
        specs = {"default": self.attention(config)}
        if self.indexer:
            specs["indexer"] = self.indexer.spec(config, specs["default"])
        scale = self.query_scale(config)
        layers = ["default"] * self.attention_count(config)
        return RopeLayout(specs, layers, query_scales={"default": scale} if scale else {})

    def query_scale(self, config: Config) -> QueryScale | None:
        """The engines read `llama_4_scaling` for all these models. Mistral Large 3 has it."""
        length = "original_max_position_embeddings"
        section, key = config.section("llama_4_scaling"), "beta"
        if not section:
            if not self.query_scale_key:
                return None
            longest = config.integer("max_position_embeddings")
            section = rope_block(config, type_aliases=_ALIASES).with_defaults(**{length: longest})
            key = self.query_scale_key
        beta = section.number(key, default=None, positive=False)
        scale = QueryScale("steps", section.integer(length), beta or 0)
        return scale if beta else None

    def attention(self, config: Config) -> RotarySpec:
        if self.pairing:
            pairing = fixed_pairing(config, "rope_interleave", self.pairing)
        else:
            # A null is false here, as the models' code only tests the value.
            interleave = config.flag("rope_interleave", default="rope_interleave" not in config)
            pairing = "adjacent" if interleave else "half"
        block = rope_block(config, type_aliases=_ALIASES)
        width = rope_head_dim(config, "qk_rope_head_dim")
        if self.whole_head:
            block = without_fraction(config, block, width, self.whole_head)
        return rotary_spec(
            config,
            block.with_values(**dict.fromkeys(self.unrelated_keys)),
            pairing=pairing,
            head_dim=width,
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


def _is_latent(config: Config) -> bool:
    """Small models have ordinary attention, and say so in either of two ways."""
    sizes = _written(config, "qk_rope_head_dim", "qk_nope_head_dim")
    return config.flag("use_mla", default=None) is not False and sizes != [0, 0]


def rope_head_dim(config: Config, key: str) -> int:
    width = config.integer(key, minimum=2)
    if width % 2:
        raise config.error(key, f"is {width}; it must be even.")
    return width


def without_fraction(config: Config, block: Config, width: int, whole_head: int) -> Config:
    """Drop a `partial_rotary_factor`, with a warning unless it only restates `width`.

    Tools that save it disagree on the head that it is a share of, so any will do.
    """
    if fraction := block.number("partial_rotary_factor", default=None):
        heads = [whole_head, width]
        heads += _written(config, "head_dim", "linear_head_dim", "swa_head_dim")
        heads += [width + n for n in _written(config, "qk_nope_head_dim", "swa_qk_nope_head_dim")]
        if all(abs(head * fraction - width) >= 1 for head in heads):
            used = f"the {width} channels of qk_rope_head_dim rotate"
            block.refuse("partial_rotary_factor", f"is {fraction:g}, and would be ignored: {used}.")
    return block.with_values(partial_rotary_factor=None)


def _written(config: Config, *keys: str) -> list[int]:
    return [config.integer(key, minimum=0) for key in keys if config.get(key) is not None]


def fixed_pairing(config: Config, key: str, pairing: Pairing) -> Pairing:
    """`pairing`, with a warning if the flag `key` asks for the other one."""
    if (interleave := config.flag(key, default=None)) == (pairing == "half"):
        used = f"this model's pairing is always {pairing!r}"
        config.refuse(key, f"is {str(interleave).lower()}, and would be ignored: {used}.")
    return pairing
