"""Finds the language model in a config, and reads its sizes under their common spellings."""

from ropecore.config.log import ReadLog
from ropecore.config.view import Config
from ropecore.limits import MAX_HEAD_DIM, MAX_LAYERS

TEXT_SECTIONS = ("text_config", "llm_config", "language_config")


def text_config(config: Config, *keys: str) -> Config:
    """The section that describes the language model, or `config` itself when it is flat.

    `keys` are the section's possible names. Rope keys beside the section have no effect on the
    model, and that is where people add YaRN, so those that the section lacks are refused. Where
    they belong to another part of the model, say so first, with `config.ignore`.
    """
    log = config._origin.log or ReadLog()
    log.sections.setdefault(config._prefix, config)
    for key in keys or TEXT_SECTIONS:
        if config._data.get(key) is not None:
            section = config.section(key)
            log.sections.setdefault(section._prefix, section)
            log.nested.setdefault(section._prefix, (config, section))
            return section
    return config


def head_size(config: Config) -> int:
    """`head_dim`, or else the hidden size divided by the number of heads."""
    # Unlike other nulls, this one tells the models' own code to derive the value.
    if "head_dim" not in config or config._data["head_dim"] is not None:
        size = config.integer("head_dim", default=None, minimum=2, maximum=MAX_HEAD_DIM)
        if size is not None:
            return size
    hidden = config.integer("hidden_size", "n_embd", "d_model")
    heads = config.integer("num_attention_heads", "n_head", "n_heads")
    if not 2 <= hidden // heads <= MAX_HEAD_DIM:
        raise config.error(
            "hidden_size",
            f"is {hidden}, which gives {heads} heads of {hidden // heads} channels; a head must "
            f"have 2 to {MAX_HEAD_DIM}.",
        )
    return hidden // heads


def layer_count(config: Config) -> int | None:
    """The number of layers, or None where neither the config nor the family gives it."""
    keys = ("num_hidden_layers", "num_layers", "n_layer", "n_layers")
    return config.integer(*keys, default=None, maximum=MAX_LAYERS)


def max_position(config: Config) -> int | None:
    return config.integer("max_position_embeddings", "n_positions", default=None)
