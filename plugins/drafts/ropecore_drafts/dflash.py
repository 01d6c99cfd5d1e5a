"""DFlash heads, and the DSpark and other heads that are built on their layers."""

from dataclasses import dataclass

from ropecore import Config, Names, RopeLayout, hookimpl, layer_count

from .dense import DenseHead
from .head import Like, as_model, own_section, plain, with_flagged_pairing
from .mtp import deepseek_v4_dspark


@dataclass(frozen=True, eq=False)
class DFlash(DenseHead):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """`no_rope_layers` lists the indices of the layers that have no rotary."""
        text = own_section(config)
        if "dspark_bundle_format" in config:  # The head's keys stand over its target's.
            text = text.with_values(**plain(config.section("dspark_config")))
        if _is_latent(text):
            return as_model(text, "deepseek_v3")
        layout = self.layout(text)
        if not (skipped := text.integers("no_rope_layers", default=None)):
            return layout
        count = layer_count(text) or text.integer("num_hidden_layers")
        return RopeLayout(layout.specs, [None if i in skipped else "default" for i in range(count)])


class DSpark(DFlash):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """vLLM also gives this name to the head in DeepSeek V4's checkpoint."""
        if config.get("model_type") in ("deepseek_v4", "deepseek_mtp"):
            return deepseek_v4_dspark.rope_config(config)
        return super().rope_config(config)


class Laguna(DFlash):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """vLLM also takes a rope block for each layer type."""
        text = own_section(config)
        if any(
            map(text.section("rope_parameters").section, ("full_attention", "sliding_attention"))
        ):
            return with_flagged_pairing(text, as_model(text, "laguna"))
        return super().rope_config(config)


class GigaChat4:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Every layer has latent attention, and none has an indexer."""
        text = own_section(config)
        layers = ["full_attention"] * text.integer("num_hidden_layers", maximum=1024)
        return as_model(text, "gigachat4", layer_types=layers, index_topk=None)


class MiniMax:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Dense layers. vLLM drops a scaling, and SGLang keeps it, as is done here."""
        text = own_section(config)
        count = text.section("dflash_config").integer("num_hidden_layers", default=None)
        if text.get("rotary_dim") is None:  # vLLM's default. SGLang's is the whole head.
            text = text.with_defaults(partial_rotary_factor=0.5)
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
        return as_model(text, "llama")


def _is_latent(text: Config) -> bool:
    """SGLang's switch. It refuses a head whose layers differ in it."""
    options = text.section("dflash_config")
    modes = options.strings("attention_modes", default=None) or ()
    modes = (*modes, options.string("attention_mode", default=""))
    return "mla" in map(str.lower, modes)


dflash = DFlash("qwen3")
dspark = DSpark("qwen3")
laguna = Laguna("laguna")
gemma4 = Like("gemma4_text")
kimi_k3 = Like("deepseek_v3", {"rope_theta": 50_000.0})
gigachat4, minimax, inkling2 = GigaChat4(), MiniMax(), Inkling2()

NAMES = [
    Names(
        dflash,
        "DFlashDraftModel DFlash2DraftModel DFlash2BeamDraftModel DFlash2DominoDraftModel",
        "DFlash2RicursiveDraftModel MiniMaxDFlash2DraftModel DFlashMuseGlimmerAssistantModel",
        "DFlashQwen3XPressModel Qwen3XPressModel DSpineDraftModel LiLiCorrDraftModel",
        "Qwen3DSparkModel Qwen3OmniDSparkModel Lfm2DSparkDraftModel LingDSparkModel",
        verified="run",
    ),
    Names(dspark, "DSparkDraftModel", verified="run"),
    Names(laguna, "DFlashLagunaForCausalLM", verified="run"),
    Names(gemma4, "Gemma4DSparkModel Gemma4MTPModel", verified="run"),
    Names(gigachat4, "GigaChat4DFlash2DraftModel", verified="run"),
    Names(minimax, "DSparkMiniMaxDraftModel", verified="run"),
    Names(kimi_k3, "k3_dspark K3DSparkModel", verified="run"),
    Names(inkling2, "Inkling2DSparkModel Inkling2ForConditionalGenerationMTP", verified="run"),
]
