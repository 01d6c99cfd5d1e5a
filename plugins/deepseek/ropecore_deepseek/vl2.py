"""DeepSeek-VL2 and DeepSeek-OCR, as they were released.

All call their language model a `deepseek_v2`, but the small ones have no latent attention, and
pair halves.
"""

from ropecore import Attention, Config, Names, RopeLayout, TextModel, hookimpl, text_config

from .v2 import deepseek_v2

LAYERS = 30
PLAIN = TextModel(
    hidden_size=4096,
    heads=32,
    layers=LAYERS,
    max_position=2048,
    head_dim="derived",
    attention=Attention(),
)
LATENT_SIZES = ("qk_rope_head_dim", "qk_nope_head_dim")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config, "language_config", "text_config")
    config.ignore(*LATENT_SIZES)  # DeepSeek-OCR repeats its language model's keys at the top.
    no_latent = all(text.integer(key, default=None, minimum=0) == 0 for key in LATENT_SIZES)
    if not text.flag("use_mla", default=True) or no_latent:
        text.ignore(*LATENT_SIZES)
        return PLAIN.rope_config(text)
    return deepseek_v2.rope_config(text.with_defaults(num_hidden_layers=LAYERS))


NAMES = [
    Names(
        __name__, "deepseek_vl_v2 DeepseekVLV2ForCausalLM DeepseekVL2ForCausalLM", verified="run"
    ),
    Names(__name__, "deepseek-ocr DeepseekOCRForCausalLM DeepseekOCR2ForCausalLM", verified="run"),
]
