"""Ling 3.0 VL. Its language model mixes latent attention with linear attention."""

from ropecore import (
    Config,
    Names,
    Positions,
    Prompt,
    RopeLayout,
    Wrapper,
    hookimpl,
    rope_block,
    text_config,
)

from .rule import SECTIONS, centred_positions, with_axes

NAMES = Names(__name__, "bailing_moe_v3_vl BailingMoeV3VLForConditionalGeneration", verified="run")
LANGUAGE_MODEL = Wrapper(
    language_model="BailingMoeV3ForCausalLM",
    fixed=True,
    defaults={
        "num_hidden_layers": 20,
        "layer_group_size": 5,
        "max_position_embeddings": 32768,
        "rope_theta": 6e5,
    },
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    block = rope_block(text)
    if config.get(SECTIONS) is None and SECTIONS not in block:
        sections = text.integers(SECTIONS, default=None)
        if sections is None:
            sections = (12, 10, 10)
            defaults = "vLLM's default is [12, 10, 10], and SGLang's is [8, 12, 12]"
            config.refuse(SECTIONS, f"is missing. Add it: {defaults}.")
        block = block.with_values(mrope_section=sections)
    return with_axes(LANGUAGE_MODEL.rope_config(config), config, block)


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    image = _token_id(config, "image", 157157)
    return centred_positions(config, prompt, image, _token_id(config, "video", 156909))


def _token_id(config: Config, modality: str, default: int) -> int:
    older = text_config(config).integer(f"{modality}_patch_token", default=default, minimum=0)
    return config.integer(f"{modality}_token_id", default=older, minimum=0)
