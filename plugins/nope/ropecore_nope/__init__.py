"""Models that rotate in their sliding-window layers, and give the others no positions (NoPE)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ropecore import Config, Names, RopeLayout, hookimpl, layer_count, rotary_spec, text_config

SLIDING, FULL = "sliding_attention", "full_attention"
INDEXED, LINEAR = "indexed_attention", "linear_attention"

Pattern = Callable[[Config, int], Sequence[str]]
"""The layer types for a number of layers, where the config lists none."""


@dataclass(frozen=True, eq=False)
class SlidingOnly:
    defaults: dict[str, Any]
    pattern: Pattern
    pairing: Literal["half", "adjacent"] = "half"
    other_types: Sequence[str] = (FULL,)
    without_window: Sequence[str] = (SLIDING,)
    """The layer types that rotate when `sliding_window` is null."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        config = text_config(config).with_defaults(**self.defaults)
        spec = rotary_spec(config, pairing=self.pairing, partial=False)
        rotating = (SLIDING,) if has_window(config) else self.without_window
        specs = {name: spec if name in rotating else None for name in (SLIDING, *self.other_types)}
        layers = config.strings("layer_types", default=None)
        return RopeLayout.per_layer(
            config, layers or self.pattern(config, layer_count(config) or 0), specs
        )


def has_window(config: Config) -> bool:
    """An absent `sliding_window` is the family's default. Only a null turns it off."""
    return config.get("sliding_window", True) is not None


def sizes(hidden: int, heads: int, layers: int, length: int, **more: Any) -> dict[str, Any]:
    return {
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "num_hidden_layers": layers,
        "max_position_embeddings": length,
        **more,
    }


def every(period: int, key: str | None = None, last: str = FULL) -> Pattern:
    """Each period slides but for its last layer. `key` overrides its length."""

    def pattern(config: Config, count: int) -> list[str]:
        length = config.integer(key, default=period) if key else period
        return [SLIDING if (i + 1) % length else last for i in range(count)]

    return pattern


def _exaone(config: Config, count: int) -> Sequence[str]:
    """The pattern is a period's length, or its letters, such as "LLLG": local and global."""
    if not has_window(config):
        return [FULL] * count
    letters = config.get("sliding_window_pattern")
    if isinstance(letters, str) and letters and set(letters) <= {"L", "G"}:
        return [SLIDING if letters[i % len(letters)] == "L" else FULL for i in range(count)]
    return every(4, "sliding_window_pattern")(config, count)


def _flint(config: Config, count: int) -> list[str]:
    return [FULL if i in (0, count - 1) or i % 4 == 1 else SLIDING for i in range(count)]


def _lara(config: Config, count: int) -> list[str]:
    return [(LINEAR, SLIDING, LINEAR, FULL, SLIDING)[i % 5] for i in range(count)]


_KOLIBRI = sizes(2560, 48, 50, 262144, head_dim=128)

afmoe = SlidingOnly(
    sizes(2048, 16, 32, 16384, head_dim=128), every(4, "global_attn_every_n_layers")
)
cohere2 = SlidingOnly(
    sizes(8192, 64, 40, 8192), every(4, "sliding_window_pattern"), "adjacent", without_window=()
)
exaone4 = exaone_moe = SlidingOnly(
    sizes(4096, 32, 32, 2048), _exaone, without_window=(SLIDING, FULL)
)
flint = SlidingOnly(sizes(2048, 32, 49, 262144, head_dim=128), _flint, without_window=())
kolibri1 = SlidingOnly(_KOLIBRI, every(5), without_window=(SLIDING, FULL))
kolibri1_1 = SlidingOnly(_KOLIBRI, every(5, last=INDEXED), other_types=(INDEXED,))
lara_mini = SlidingOnly(
    sizes(1024, 16, 34, 131072, head_dim=128), _lara, other_types=(FULL, LINEAR)
)


NAMES = [
    Names(afmoe, "afmoe AfmoeForCausalLM AfmoeModel", verified="run"),
    Names(cohere2, "cohere2 Cohere2ForCausalLM Cohere2Model", verified="run"),
    Names(
        exaone4,
        "exaone4 Exaone4Model Exaone4ForCausalLM Exaone4ForSequenceClassification",
        "Exaone4ForTokenClassification Exaone4ForQuestionAnswering",
        verified="run",
    ),
    Names(exaone_moe, "exaone_moe ExaoneMoeModel ExaoneMoeForCausalLM", verified="run"),
    Names(flint, "flint FlintForCausalLM FlintModel", verified="run"),
    Names(kolibri1, "kolibri1 Kolibri1ForCausalLM Kolibri1Model", verified="run"),
    Names(kolibri1_1, "kolibri1_1 Kolibri1_1ForCausalLM Kolibri1_1Model", verified="run"),
    Names(lara_mini, "lara_mini LaraMiniForCausalLM LaraMiniModel", verified="run"),
]
