"""What the engines cannot prove about the plugins for their models, and why."""

_NOT_BUILT = "No case builds this head. It was written from the source of the engines."
ONLY_READ = {
    **dict.fromkeys(
        (
            *("DSparkV41DraftModel", "Dots3NoteMTPModel", "MiniMaxM3MTP"),
            *("MistralLarge4DSparkModel", "HYV4MTPModel", "HYV4DFlyModel"),
        ),
        _NOT_BUILT,
    ),
    "Glm5NextMTPModel": "No layer rotates.",
}

POSITIONS = "The engines give a head its target's positions, and it has no code for them."
_DEFAULT = "The engine needs this key, has a default of its own, or was not asked without it."
_REASONS = {
    "is_neox_style rope_is_neox_style rope_dim": "The engine's class ignores it for this model.",
    "max_position_embeddings max_position_embedding model_max_length": (
        "It sets only the context length, which is recorded where the engine's config states it."
    ),
    "num_hidden_layers": "The engine needs it to agree with the lists of each layer's values.",
    "num_nextn_predict_layers mtp_num_hidden_layers": "The engine builds only one layer.",
    "scaling": "The engine drops a scaling here, refuses it, or is known to differ under one.",
    "position_embedding_type enabled proxy_dim sparse_index_dim": "The engine takes one value.",
    "layer_types": "The engine builds the head with only one type of layer.",
    "attention": "Most of the step is in a GPU kernel. The rest was read from the engine's source.",
    "block_norms use_gemma_norm qk_norm": "Only another engine or class reads it.",
    "head_dim": "The engine derives it, and the other engine's samples of this model hold it.",
    "lightning_use_rope rms_norm_eps": (
        "No recorded sample shows it. `make test-engine-models` varies it."
    ),
    "partial_rotary_factor": "This engine reads rotary_dim, and the other needs a GPU.",
    "attention_value_scale rope_interleave": "Another value is refused.",
    "use_rope": "With no rotary layer, the engine's attention is not found.",
    "query_scale": "The engine applies it inside a GPU kernel.",
}
REASONS = {key: reason for keys, reason in _REASONS.items() for key in keys.split()}


def reason_for(architecture, gap):
    """A gap that has no reason here needs a case, or a plugin that agrees with its samples."""
    if gap.what.endswith(("_token_id", "_patch_token", "_merge_size", "_grid_thw")):
        return POSITIONS
    if "the default of" in gap.problem:
        return _DEFAULT
    if gap.what not in REASONS:
        raise LookupError(f"{architecture}: {gap.problem}")
    return REASONS[gap.what]
