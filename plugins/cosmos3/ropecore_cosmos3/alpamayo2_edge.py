"""Alpamayo 2 Edge, which keeps a Cosmos3 Edge in `vlm_config`. Its action expert is not served."""

from ropecore import Config, Names, Positions, Prompt, RopeLayout, hookimpl

from . import edge


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("expert_config")
    nested = config.section("vlm_config")
    if nested.get("text_config") is None:
        return edge.rope_config(config)
    config.ignore("text_config")  # a copy, which vLLM's config class saves and never reads back
    return edge.rope_config(nested)


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    """A token id at the top wins over that in `vlm_config`, but a `vision_config` does not."""
    nested = config.section("vlm_config")
    holder = config if nested.get("vision_config") is None else nested
    ids = {
        key: (nested if config.get(key) is None else config).integer(key, default=None, minimum=0)
        for key in ("image_token_id", "video_token_id")
    }
    return edge.mrope_input_positions(holder.with_values(**ids), prompt)


NAMES = Names(__name__, "alpamayo2_edge Alpamayo2Edge", verified="run")
