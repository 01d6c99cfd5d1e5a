"""Finds a stage's section, whether the config is the whole model's or the stage's own."""

from ropecore import Config, text_config


def thinker_section(config: Config) -> Config:
    return config.section("thinker_config") or config


def talker_section(config: Config) -> Config:
    if "thinker_config" in config and not config.section("talker_config"):
        raise config.error("talker_config", "is missing: this checkpoint has only a thinker.")
    return config.section("talker_config") or config


def thinker_text(config: Config) -> Config:
    return text_config(text_config(config, "thinker_config"))


def talker_text(config: Config, *keys: str) -> Config:
    talker_section(config)  # Refuses a model that has none.
    return text_config(text_config(config, "talker_config"), *keys)
