"""DeciLM and Llama-Nemotron, from whose layers a search has removed some attentions."""

from dataclasses import replace

from ropecore import Attention, Config, Names, RopeLayout, TextModel, hookimpl, with_attention

KEY = "block_configs"
HALF = TextModel(
    base="required",
    attention=Attention(),
    fraction=1.0,
    pairing_flags={"rope_is_neox_style": "half"},
)
ADJACENT = replace(HALF, pairing="adjacent")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """vLLM takes the pairing from `position_embedding_type`, and SGLang from its own flag."""
    kind = config.string("position_embedding_type", default=None)
    layout = (ADJACENT if kind in ("mistral_yarn", "rope_llama4") else HALF).rope_config(config)
    if not (blocks := config.get(KEY)):
        return layout
    if not (isinstance(blocks, tuple) and all(isinstance(block, Config) for block in blocks)):
        raise config.error(KEY, "must be a list, with an object for each layer.")
    layers = ["default" if _attends(block.section("attention")) else None for block in blocks]
    layout = RopeLayout.per_layer(config, layers, layout.specs, KEY)
    return with_attention(config, layout, {"default": Attention(), None: None})


def _attends(attention: Config) -> bool:
    """The engines know only `no_op`, and cannot load a linear layer's weights in its place."""
    return not any(attention.flag(key, default=None) for key in ("no_op", "replace_with_linear"))


NAMES = Names(__name__, "nemotron-nas DeciLMForCausalLM", verified="run")
