"""Finds the language model in a config, and reads its sizes under their common spellings."""

from ropecore.config.rope_block import BLOCK_KEYS, ROPE_KEYS, written_block
from ropecore.config.values import same
from ropecore.config.view import Config
from ropecore.errors import show
from ropecore.limits import MAX_HEAD_DIM, MAX_LAYERS

TEXT_SECTIONS = ("text_config", "llm_config", "language_config")


def text_config(config: Config, *keys: str) -> Config:
    """The section that describes the language model, or `config` itself when it is flat.

    `keys` are the section's possible names. Rope keys beside the section have no effect on the
    model, and that is where people add YaRN, so those that the section lacks warn. Where they
    belong to another part of the model, say so first, with `config.ignore`.
    """
    if log := config._origin.log:
        log.sections.setdefault(config._prefix, config)
    for key in keys or TEXT_SECTIONS:
        if config._data.get(key) is not None:
            section = config.section(key)
            _warn_of_outer_keys(config, section, config.path(key))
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


def _warn_of_outer_keys(outer: Config, inner: Config, inner_path: str) -> None:
    inside = _rope_values(inner)
    log = outer._origin.log
    spoken_for = [key for key in (*ROPE_KEYS, *BLOCK_KEYS) if log and outer.path(key) in log.read]
    for key, (value, path) in _rope_values(outer.with_values(**dict.fromkeys(spoken_for))).items():
        if not same(value, inside.get(key, ("default" if key == "rope_type" else None,))[0]):
            Config({}, outer._origin).warn(
                path,
                f"is {show(value)}, but the model reads its rope keys from {inner_path}, which "
                "was used. Move it there.",
            )


def _rope_values(config: Config) -> dict[str, tuple[object, str]]:
    found = {key: (config._data.get(key), config.path(key)) for key in ROPE_KEYS}
    for name in BLOCK_KEYS:
        found |= written_block(config.section(name), {})
    return {key: entry for key, entry in found.items() if entry[0] is not None}
