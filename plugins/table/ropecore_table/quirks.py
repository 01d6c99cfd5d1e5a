"""The few rows that read a key in their own way, or can switch rotary off."""

from ropecore import Config, head_size, layer_count

BLOCKS = ("rope_parameters", "rope_scaling")


def unscaled(config: Config) -> Config:
    """The model's code reads no rope block. Only the argument of `load` scales it."""
    plain = {"default", config.number("rope_theta"), None}
    for name in BLOCKS:
        block = config.section(name)
        for key, value in block.items():
            if not (isinstance(value, str | int | float | None) and value in plain):
                block.warn(key, "was ignored: this model's code reads no rope block.")
    return config.with_values(rope_parameters=None, rope_scaling=None)


def fixed_base(config: Config) -> Config:
    """GPT-J and CodeGen have their base written into their code."""
    for key in ("rope_theta", "rotary_emb_base"):
        config = _overruled(config, key, 10_000.0)
    return unscaled(config)


def bamba(config: Config) -> Config:
    """Only the rope block can change the rotated share of the head."""
    return _overruled(config, "partial_rotary_factor", 0.5)


def dbrx(config: Config) -> Config:
    """The checkpoints keep their base in `attn_config`."""
    attention = config.section("attn_config")
    if (base := attention.number("rope_theta", default=None)) is None:
        return config
    for part in (*map(config.section, reversed(BLOCKS)), config):
        if part.get("rope_theta") is not None:
            if (used := part.number("rope_theta")) != base:
                attention.warn(
                    "rope_theta",
                    f"is {base:g}, but {part.path('rope_theta')} is {used:g}, which was used. "
                    "transformers adds that default when it saves: remove it to use this base.",
                )
            return config
    return config.with_values(rope_theta=base)


def hrm(config: Config) -> Config:
    """Two stacks run in cycles, and each pass through a layer counts, as in the KV cache."""
    if config.get("num_layers_per_stack") is not None:
        return config
    cycles = config.integer("H_cycles", default=2) * (config.integer("L_cycles", default=3) + 1)
    return config.with_values(num_hidden_layers=cycles * (layer_count(config) or 1))


def minimax_m2(config: Config) -> Config:
    """`rotary_dim` gives the width unless `partial_rotary_factor` does."""
    keys = (config, *map(config.section, BLOCKS))
    width = config.integer("rotary_dim", default=None, maximum=head_size(config))
    if width is None or any(part.get("partial_rotary_factor") is not None for part in keys):
        return config
    return config.with_values(partial_rotary_factor=width / head_size(config))


def zamba2(config: Config) -> Config:
    """The attention sees the hidden state and the embedding side by side."""
    if config.flag("use_long_context", default=False):
        config = config.with_values(max_position_embeddings=16384)
    return config.with_values(hidden_size=2 * config.integer("hidden_size"))


def without_alibi(config: Config) -> bool:
    return not config.flag("alibi", default=False)


def esm_rotates(config: Config) -> bool:
    return _position_type(config, "rotary", "absolute", "relative_key", "relative_key_query")


def granite_rotates(config: Config) -> bool:
    return _position_type(config, "rope", "nope")


def uses_mem_rope(config: Config) -> bool:
    return config.flag("use_mem_rope", default=False)


def base_is_not_null(config: Config) -> bool:
    """Here a null base is not an absent one: it switches rotary off."""
    for part in (config.section("rope_scaling"), config.section("rope_parameters"), config):
        if "rope_theta" in part:
            return part["rope_theta"] is not None
    return True


def _position_type(config: Config, rotary: str, *others: str) -> bool:
    written = config.string("position_embedding_type", default=others[0])
    if written not in (rotary, *others):
        config.warn("position_embedding_type", f"is not {rotary!r}, so no layer rotates.")
    return written == rotary


def _overruled(config: Config, key: str, value: float) -> Config:
    if (written := config.number(key, default=None)) not in (None, value):
        config.warn(key, f"is {written:g}, and was ignored: this model's code uses {value:g}.")
    return config.with_values(**{key: None})
