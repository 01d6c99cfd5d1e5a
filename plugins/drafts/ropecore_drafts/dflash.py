"""DFlash heads, and the DSpark and other heads that are built on their layers."""

from dataclasses import dataclass, replace
from typing import Any

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    TextModel,
    hookimpl,
    layer_count,
    rope_block,
    with_attention,
)

from .dense import DenseHead, as_in_dflash
from .head import PAIRING_FLAGS, Like, as_model, own_section, plain, with_flagged_pairing
from .mtp import FULL, SLIDING, counted_by, deepseek_v4, deepseek_v41_dspark

DEEPSEEK_V4 = replace(deepseek_v4, count=counted_by("n_mtp_layers", default=3))
COHERE = TextModel(
    base="required", pairing="adjacent", pairing_flags=PAIRING_FLAGS, attention=Attention()
)
BLOCKS = ("rope_parameters", "rope_scaling")


@dataclass(frozen=True, eq=False)
class DFlash(DenseHead):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        text = own_section(config)
        if "dspark_bundle_format" in config:
            text = text.with_values(**_over_target(text, plain(config.section("dspark_config"))))
        if _is_latent(text):
            return as_model(text, "deepseek_v3")
        return self.layout(text)


class DFlash2(DFlash):
    def layout(self, text: Config) -> RopeLayout:
        """In vLLM, `no_rope_layers` lists the indices of the layers that have no rotary."""
        layout = super().layout(text)
        if not (skipped := text.integers("no_rope_layers", default=None)):
            return layout
        layers = [None if i in skipped else name for i, name in enumerate(layout.layers or ())]
        step = layout.attention["default"]
        layout = RopeLayout.per_layer(text, layers, layout.specs, "no_rope_layers")
        return with_attention(text, layout, step)


class DSpark(DFlash):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """vLLM also gives this name to the head in DeepSeek V4's checkpoint."""
        if config.get("model_type") in ("deepseek_v4", "deepseek_mtp"):
            return DEEPSEEK_V4.rope_config(config)
        if config.get("model_type") == "deepseek_v41":
            return deepseek_v41_dspark.rope_config(config)
        return super().rope_config(config)


class Laguna(DFlash):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Sliding layers take `swa_rope_parameters`, or their own block, or else the others'."""
        text = own_section(config)
        # SGLang's config class adds these, and its head reads neither.
        text.ignore("swa_rope_theta", "swa_partial_rotary_factor")
        written, sliding = text.section("rope_parameters"), text.section("swa_rope_parameters")
        is_keyed = written.section(FULL) or written.section(SLIDING)
        if not (is_keyed or sliding):
            return super().rope_config(config)
        full = plain(written.section(FULL) if is_keyed else rope_block(text))
        blocks = {FULL: full, SLIDING: plain(sliding or written.section(SLIDING)) or full}
        text.ignore("swa_rope_parameters", "rope_parameters")
        if not is_keyed:  # These are now in the first block.
            text = text.with_values(rope_scaling=None, rope_theta=None)
        return with_flagged_pairing(text, as_model(text, "laguna", rope_parameters=blocks))


class GigaChat4:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Every layer has latent attention, and none has an indexer."""
        text = own_section(config)
        layers = ["full_attention"] * text.integer("num_hidden_layers", maximum=1024)
        return as_model(text, "gigachat4", layer_types=layers, index_topk=None)


class Cohere:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """vLLM takes only adjacent pairs over the whole head, with no scaling."""
        config.ignore("model_type")
        block = COHERE.block(config)
        for section, key, only in (
            (config, "rope_style", "interleave"),
            (block, "rope_type", "default"),
        ):
            if section.string(key, default=only) != only:
                section.refuse(key, f"must be {only!r}, as in vLLM.")
        return COHERE.rope_config(config)


class KimiK3(Like):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        if config.flag("mla_use_nope", default=False):
            raise config.error("mla_use_nope", "is true, as in the target, but this head rotates.")
        if not config.flag("rope_interleave", default=True):
            config.refuse("rope_interleave", "is false, but this head always has adjacent pairs.")
        if any(map(config.get, BLOCKS)):  # The default base belongs to the default block.
            rope_block(config).number("rope_theta")
        return super().rope_config(config)


class Gemma4Mtp(Like):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """It has no k or v of its own, and attends to its target's."""
        step = Attention(norm="rms", only="q", scale=1)
        return with_attention(own_section(config), super().rope_config(config), step)


class MiniMax:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Dense layers. vLLM drops a scaling, and SGLang keeps it, as is done here."""
        text = own_section(config)
        count = text.section("dflash_config").integer("num_hidden_layers", default=None)
        dense = {"sparse_attention_config": None, "layer_types": None}
        return as_model(text, "minimax_m3", num_hidden_layers=count or layer_count(text), **dense)


class Inkling2:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The head rotates, though its target does not. It is described by `mtp_config`."""
        config.ignore("model_type", "text_config")
        text = config.section("mtp_config") or config
        text.number("rope_theta")  # Neither engine has a default for these.
        text.integer("head_dim")
        return with_attention(text, as_model(text, "llama"), as_in_dflash)


def _over_target(target: Config, own: dict[str, Any]) -> dict[str, Any]:
    """A bundled head's keys. Its base, and its block in either spelling, replace the target's."""
    blocks = {key: plain(target.section(key)) for key in BLOCKS}
    bases = [block.pop("rope_theta", None) for block in blocks.values()]
    values = {"rope_theta": bases[1] or bases[0] or plain(target.get("rope_theta"))}
    if own.keys() & set(BLOCKS):
        blocks = {key: {} for key in BLOCKS}
    if any(isinstance(own.get(key), dict) and "rope_theta" in own[key] for key in BLOCKS):
        values = {"rope_theta": None}
    return values | {key: block or None for key, block in blocks.items()} | own


def _is_latent(text: Config) -> bool:
    """SGLang's switch. It refuses a head whose layers differ in it."""
    options = text.section("dflash_config")
    modes = options.strings("attention_modes", default=None) or ()
    modes = (*modes, options.string("attention_mode", default=""))
    return "mla" in map(str.lower, modes)


dflash = DFlash("qwen3", as_in_dflash)
dflash2 = DFlash2("qwen3", as_in_dflash)
dspark = DSpark("qwen3", as_in_dflash)
laguna = Laguna("laguna", as_in_dflash)
gemma4 = Like("gemma4_text")
gemma4_mtp = Gemma4Mtp("gemma4_text")
kimi_k3 = KimiK3("deepseek_v3", {"rope_theta": 50_000.0})
cohere, gigachat4, minimax, inkling2 = Cohere(), GigaChat4(), MiniMax(), Inkling2()

NAMES = [
    Names(
        dflash,
        "DFlashDraftModel DFlash2BeamDraftModel DFlash2DominoDraftModel",
        "MiniMaxDFlash2DraftModel DFlashMuseGlimmerAssistantModel",
        "DFlashQwen3XPressModel Qwen3XPressModel DSpineDraftModel LiLiCorrDraftModel",
        "Qwen3DSparkModel Qwen3OmniDSparkModel Lfm2DSparkDraftModel LingDSparkModel",
        verified="run",
    ),
    Names(dflash2, "DFlash2DraftModel DFlash2RicursiveDraftModel", verified="run"),
    Names(dspark, "DSparkDraftModel", verified="run"),
    Names(cohere, "cohere_dspark CohereDSparkModel", verified="run"),
    Names(laguna, "DFlashLagunaForCausalLM", verified="run"),
    Names(gemma4, "Gemma4DSparkModel", verified="run"),
    Names(gemma4_mtp, "Gemma4MTPModel", verified="run"),
    Names(gigachat4, "GigaChat4DFlash2DraftModel", verified="run"),
    Names(minimax, "DSparkMiniMaxDraftModel", verified="run"),
    Names(kimi_k3, "k3_dspark K3DSparkModel", verified="run"),
    Names(inkling2, "Inkling2ForConditionalGenerationMTP", verified="run"),
    Names(inkling2, "Inkling2DSparkModel"),
]
