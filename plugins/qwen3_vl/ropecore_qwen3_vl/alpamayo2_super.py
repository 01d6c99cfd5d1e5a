"""Alpamayo 2 Super, which keeps a Qwen3-VL in `vlm_config`. Its action expert is not served."""

from ropecore import Config, Names, Positions, Prompt, RopeLayout, hookimpl

from . import qwen3_vl


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("expert_config")
    nested = config.section("vlm_config")
    if nested.get("text_config") is None:
        return qwen3_vl.rope_config(config)
    config.ignore("text_config")  # a copy, which vLLM's config class saves and never reads back
    return qwen3_vl.rope_config(nested)


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    """A token id at the top wins over that in `vlm_config`, but a `vision_config` does not."""
    nested = config.section("vlm_config")
    holder = config if nested.get("vision_config") is None else nested
    ids = {
        key: (nested if config.get(key) is None else config).integer(key, default=None, minimum=0)
        for key in ("image_token_id", "video_token_id")
    }
    return qwen3_vl.mrope_input_positions(holder.with_values(**ids), prompt)


NAMES = Names(__name__, "alpamayo2_super Alpamayo2Super", verified="run")
