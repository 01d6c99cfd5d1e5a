"""Ultravox. Most of its checkpoints only name their language model."""

from ropecore import Config, Names, RopeLayout, Wrapper, hookimpl

MODEL = Wrapper(language_model="llama")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if config.get("text_model_id") and not config.get("text_config"):
        raise config.error(
            "text_model_id",
            "names the language model, which this config does not describe. Load that model: "
            "Ultravox rotates as it does, and counts audio tokens like text.",
        )
    config.ignore("hidden_size")  # the projector's
    return MODEL.rope_config(config)


NAMES = Names(__name__, "ultravox UltravoxModel", verified="run")
