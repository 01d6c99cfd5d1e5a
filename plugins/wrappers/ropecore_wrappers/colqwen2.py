"""ColQwen2 is refused, because its config does not settle its positions."""

from ropecore import Config, Names, RopeLayout, hookimpl


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """ColQwen2 wraps a Qwen2-VL, but transformers numbers its image tokens like text."""
    raise config.error(
        "vlm_config",
        "is a model with M-RoPE, but transformers gives ColQwen2's images positions on one axis, "
        "so the config does not say which the weights expect. Load that section for M-RoPE.",
    )


NAMES = Names(__name__, "colqwen2 ColQwen2ForRetrieval", group="unsupported")
