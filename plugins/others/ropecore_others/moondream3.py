"""Moondream 3. Its learned scale for queries and values is no part of the rotation."""

from ropecore import Config, Names, RopeLayout, TextModel, hookimpl

MODEL = TextModel(
    hidden_size=2048,
    heads=32,
    layers=24,
    max_position=4096,
    head_dim="derived",
    base=1.5e6,
    rotary_dim=32,
    reads_block=False,
    attention="it multiplies q and v by learned scales, which follow the token and its position.",
    spellings={
        "hidden_size": "dim",
        "num_attention_heads": "n_heads",
        "num_hidden_layers": "n_layers",
        "max_position_embeddings": "max_context",
    },
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """The language model stands in `config.text`."""
    if config.string("model_type", default="moondream3") != "moondream3":
        raise config.error(
            "model_type",
            "is not 'moondream3'. Earlier Moondreams share its architecture name, but their "
            "configs do not describe their rotation. Build it with ropecore.get_rope.",
        )
    # vLLM's config class saves copies of the sizes here, and reads none of them back.
    config.ignore("text_config", "hidden_size", "num_attention_heads", "num_hidden_layers")
    text = config.section("config").section("text")
    if text.integer("rotary_dim", default=None) not in (None, MODEL.rotary_dim):
        text.refuse(
            "rotary_dim",
            f"must be {MODEL.rotary_dim}, as in this model's code.",
        )
    return MODEL.rope_config(text.with_values(rotary_dim=None))


NAMES = Names(__name__, "moondream3 Moondream3ForCausalLM HfMoondream", verified="run")
