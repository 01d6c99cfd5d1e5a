"""The models with one rope block for each layer type, and the defaults of each."""

from collections.abc import Callable

from ropecore import Config, Names, layer_count

from .rule import FULL, SLIDING, Family, Kind, by_type, shape


def _full_every(period: int, key: str | None = None) -> Callable[[Config, int, int], str]:
    def pattern(config: Config, i: int, count: int) -> str:
        length = config.integer(key, default=period) if key else period
        return SLIDING if (i + 1) % length else FULL

    return pattern


def _without_mlp_blocks(config: Config) -> Config:
    """Dory's files count each attention and each feed-forward block as a layer."""
    blocks = config.strings("layer_types", default=None) or ()
    if "mlp" not in blocks:
        return config
    count = max((layer_count(config) or 0) // 2, 1)
    return config.with_values(layer_types=blocks[::2], num_hidden_layers=count)


def _mimo_remote_code(config: Config) -> Config:
    slides = config.integers("hybrid_layer_pattern", default=None, maximum=1)
    if slides and config.get("layer_types") is None:
        config = config.with_values(layer_types=[SLIDING if flag else FULL for flag in slides])
    head_dim = config.integer("head_dim", default=None)
    if (sliding := config.integer("swa_head_dim", default=None)) not in (None, head_dim):
        raise config.error("swa_head_dim", f"is {sliding}; it must equal head_dim, {head_dim}.")
    return config


def _modernbert_bases(config: Config) -> Config:
    """A null local base, unlike an absent one, means the global base."""
    if config.get("rope_theta") is not None:
        config.warn("rope_theta", "was ignored: set global_rope_theta and local_rope_theta.")
    if config.get("local_rope_theta", True) is not None:
        return config
    return config.with_values(local_rope_theta=config.number("global_rope_theta", default=160_000))


def _olmo3_one_base(config: Config) -> Config:
    """Both layer types have the same base, even if it stands in a flat block."""
    base = config.section("rope_parameters").number("rope_theta", default=None)
    return config.with_values(rope_theta=base) if base and "rope_theta" not in config else config


def _ultrabert_lists(config: Config) -> Config:
    types = config.strings("layer_types", default=None)
    if not types and (windows := config.get("attention_windows")):
        if not isinstance(windows, tuple):
            raise config.error(
                "attention_windows", "must be a list, with one entry for each layer."
            )
        types = tuple(SLIDING if window else FULL for window in windows)
        config = config.with_values(layer_types=types)
    if not isinstance(config.get("rope_theta"), tuple):
        return config
    count = layer_count(config) or 0
    types = types or tuple(ultrabert.pattern(config, i, count) for i in range(count))
    bases = by_type(config, "rope_theta", types[:count])
    return config.with_values(rope_theta=bases.get(FULL), sliding_rope_theta=bases.get(SLIDING))


beam = Family(
    shape(5120, 48, 52, 8192, head_dim=128),
    {SLIDING: Kind(10_000, scaled=True), FULL: Kind(10_000, only_if_written=True)},
    lambda config, i, count: FULL if i % 6 == 5 or i == count - 1 else SLIDING,
    null_is_nope=True,
)
dory = Family(
    shape(2560, 16, 36, 8192, head_dim=256, rope_theta=10_000),
    {SLIDING: Kind(10_000), FULL: Kind(10_000_000, scaled=True)},
    _full_every(4),
    translate=_without_mlp_blocks,
)
ergo = Family(
    shape(8192, 64, 64, 524288),
    {SLIDING: Kind(1_000_000, scaled=True), FULL: Kind(1_000_000, only_if_written=True)},
    _full_every(4, "global_attention_every_n_layers"),
    pairing="adjacent",
    null_is_nope=True,
)
laguna = Family(
    shape(2048, 48, 40, 131072, head_dim=128),
    {SLIDING: Kind(10_000, base_key=None), FULL: Kind(500_000, fraction=0.5, scaled=True)},
    lambda config, i, count: FULL,
    partial=True,
)
lfm3 = Family(
    shape(2048, 16, 24, 128000, head_dim=128, rope_theta=1_000_000),
    {
        SLIDING: Kind(10_000),
        FULL: Kind(1_000_000, fraction=0.5, rope_type="proportional", scaled=True),
        "conv": None,
    },
    lambda config, i, count: (SLIDING if i else "conv", "conv", FULL, "conv")[i % 4],
)
mellum = Family(
    shape(2304, 32, 28, 131072, head_dim=128),
    {SLIDING: Kind(10_000, base_key=None), FULL: Kind(500_000, scaled=True)},
    lambda config, i, count: FULL,
)
mimo_v2_flash = Family(
    shape(4096, 64, 48, 131072, head_dim=192, partial_rotary_factor=0.334),
    {SLIDING: Kind(10_000, base_key="swa_rope_theta"), FULL: Kind(5_000_000, scaled=True)},
    lambda config, i, count: FULL if i == 0 or i % 6 == 5 else SLIDING,
    partial=True,
    translate=_mimo_remote_code,
)
modernbert = Family(
    shape(768, 12, 22, 8192),
    {
        SLIDING: Kind(10_000, scaled=True, base_key="local_rope_theta"),
        FULL: Kind(160_000, scaled=True, base_key="global_rope_theta"),
    },
    lambda config, i, count: (
        SLIDING if i % config.integer("global_attn_every_n_layers", default=3) else FULL
    ),
    translate=_modernbert_bases,
)
olmo3 = Family(
    shape(4096, 32, 32, 2048),
    {SLIDING: Kind(500_000), FULL: Kind(500_000, scaled=True)},
    _full_every(4),
    translate=_olmo3_one_base,
)
ultrabert: Family = Family(
    shape(4096, 32, 32, 32768, rope_theta=10_000),
    {SLIDING: Kind(10_000, base_key="sliding_rope_theta"), FULL: Kind(2_560_000, scaled=True)},
    _full_every(3),
    translate=_ultrabert_lists,
)
zaya = Family(
    shape(2048, 8, 40, 131072, head_dim=128),
    {
        "hybrid_sliding": Kind(10_000, fraction=0.5, base_key=None),
        "hybrid": Kind(5_000_000, fraction=0.5, scaled=True),
    },
    lambda config, i, count: "hybrid",
    partial=True,
)


NAMES = [
    Names(beam, "beam BeamForCausalLM BeamForTokenClassification BeamModel", verified="run"),
    Names(dory, "dory DoryModel DoryForCausalLM", verified="run"),
    Names(ergo, "ergo ErgoModel ErgoForCausalLM", verified="run"),
    Names(laguna, "laguna LagunaForCausalLM LagunaModel", verified="run"),
    Names(lfm3, "lfm3 Lfm3ForCausalLM Lfm3Model", verified="run"),
    Names(mellum, "mellum MellumForCausalLM MellumModel", verified="run"),
    Names(mimo_v2_flash, "mimo_v2_flash MiMoV2FlashForCausalLM MiMoV2FlashModel", verified="run"),
    Names(
        olmo3, "olmo3 Olmo3ForCausalLM Olmo3ForSequenceClassification Olmo3Model", verified="run"
    ),
    Names(
        ultrabert,
        "ultrabert UltrabertModel UltrabertForMaskedLM UltrabertForSequenceClassification",
        "UltrabertForTokenClassification UltrabertForQuestionAnswering",
        verified="run",
    ),
    Names(zaya, "zaya ZayaModel ZayaForCausalLM", verified="run"),
    Names(
        modernbert,
        "modernbert modernbert-decoder ModernBertModel ModernBertForMaskedLM",
        "ModernBertForSequenceClassification ModernBertForTokenClassification",
        "ModernBertForQuestionAnswering ModernBertForMultipleChoice ModernBertDecoderModel",
        "ModernBertDecoderForCausalLM ModernBertDecoderForSequenceClassification",
        verified="run",
    ),
]
