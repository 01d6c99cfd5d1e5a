"""LFM2, dense and MoE."""

from collections.abc import Sequence

from ropecore import Attention, Config, LayerPattern, Names, TextModel

STEP = Attention(norm="rms", eps=1e-5, eps_key="norm_eps")


def _attention_layers(config: Config, count: int) -> Sequence[int]:
    listed = config.integers("full_attn_idxs", default=None)
    return range(count) if listed is None else listed


TYPES = {"full_attention": True, "conv": False}
PATTERN = LayerPattern(usual="conv", at=_attention_layers, aliases={"attention": "full_attention"})

lfm2 = TextModel(
    hidden_size=2560,
    heads=32,
    layers=32,
    max_position=128000,
    base=1e6,
    layer_types=TYPES,
    pattern=PATTERN,
    attention=STEP,
)
lfm2_moe = TextModel(
    hidden_size=2048,
    heads=32,
    layers=32,
    max_position=128000,
    base=1e6,
    layer_types=TYPES,
    pattern=PATTERN,
    attention=STEP,
)

NAMES = [
    Names(lfm2, "lfm2 Lfm2ForCausalLM Lfm2Model", verified="run"),
    Names(lfm2_moe, "lfm2_moe Lfm2MoeForCausalLM Lfm2MoeModel", verified="run"),
    Names(lfm2, "ColBERTLfm2Model Lfm2BidirectionalModel", verified="run"),
]
