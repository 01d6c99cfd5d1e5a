"""Which layers rotate, in the models that mix attention with other blocks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ropecore import Config, RopeLayout, RotarySpec, layer_count

from .family import every_layer

FULL, LINEAR = "full_attention", "linear_attention"
OLD_NAMES = {"attention": FULL, "mamba": LINEAR}


@dataclass(frozen=True)
class Hybrid:
    """The config lists each layer's type, or else `attends` picks the layers with attention."""

    attends: Callable[[Config, int], Sequence[int]]
    keys: Sequence[str] = ("layer_types",)
    attention: str = FULL
    other: str = LINEAR

    def __call__(self, config: Config, spec: RotarySpec | None) -> RopeLayout:
        specs: Mapping[str, RotarySpec | None] = {self.attention: spec, self.other: None}
        if key := next((key for key in self.keys if config.get(key) is not None), None):
            layers = [OLD_NAMES.get(name, name) for name in config.strings(*self.keys)]
            return RopeLayout.per_layer(config, layers, specs, key)
        count = layer_count(config) or 1
        chosen = set(self.attends(config, count))
        return RopeLayout(
            specs, [self.attention if i in chosen else self.other for i in range(count)]
        )


def _qwen3_next(config: Config, count: int) -> range:
    interval = config.integer("full_attention_interval", default=4)
    return range(interval - 1, count, interval)


def _recurrent_gemma(config: Config, count: int) -> list[int]:
    cycle = config.strings("block_types", default=("recurrent", "recurrent", "attention"))
    if not cycle or set(cycle) - {"recurrent", "attention"}:
        raise config.error("block_types", "must be a list of 'recurrent' and 'attention'.")
    return [i for i in range(count) if cycle[i % len(cycle)] == "attention"]


def _mllama(config: Config, count: int) -> list[int]:
    crossing = set(config.integers("cross_attention_layers", default=tuple(range(3, 40, 5))))
    return [i for i in range(count) if i not in crossing]


def _lfm2(config: Config, count: int) -> Sequence[int]:
    listed = config.integers("full_attn_idxs", default=None)
    return range(count) if listed is None else listed


BLOCK_TYPE_KEYS = ("layers_block_type", "layer_types")

bamba = Hybrid(lambda config, _: config.integers("attn_layer_indices", default=()), keys=())
granite = Hybrid(lambda *_: (), BLOCK_TYPE_KEYS)
lfm2 = Hybrid(_lfm2, other="conv")
minimax = Hybrid(lambda _, count: range(0, count, 2))
mllama = Hybrid(_mllama, keys=(), other="cross_attention")
olmo = Hybrid(lambda _, count: range(3, count, 4) or [count - 1])
qwen3_next = Hybrid(_qwen3_next)
recurrent_gemma = Hybrid(_recurrent_gemma, keys=(), attention="sliding_attention")
zamba2 = Hybrid(lambda *_: [*range(6, 43, 6), 47, 51], BLOCK_TYPE_KEYS, attention="hybrid")


def minimax_m3(config: Config, spec: RotarySpec | None) -> RopeLayout:
    """The indexer of the sparse layers turns the same pairs, in a head of its own size."""
    layout = every_layer(config, spec)
    sparse = config.section("sparse_attention_config")
    types = config.strings("layer_types", default=None) or ()
    indexed = {"indexed_attention", "minimax_m3_sparse"}.intersection(types)
    is_sparse = sparse.integers("sparse_attention_freq", default=None)
    if spec is None or not (indexed or any(is_sparse or ())):
        return layout
    size = sparse.integer("sparse_index_dim", default=None, minimum=spec.rotary_dim) or (
        config.integer("index_head_dim", default=128, minimum=spec.rotary_dim)
    )
    return RopeLayout({**layout.specs, "indexer": spec.replace(head_dim=size)}, layout.layers)
