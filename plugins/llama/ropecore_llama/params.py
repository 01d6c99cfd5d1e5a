"""Meta's and Mistral's `params.json`.

Its weights pair adjacent channels. Converters permute them for transformers, so a `config.json`
of the same model pairs halves.
"""

import re
from dataclasses import replace
from typing import Any

from ropecore import (
    Attention,
    AttentionSpec,
    Config,
    Names,
    QueryScale,
    RopeLayout,
    RotarySpec,
    hookimpl,
    layer_count,
    registry,
    rope_block,
    rotary_spec,
    with_attention,
)

ORIGINAL_LENGTH = "original_max_position_embeddings"
OTHER_RUNTIMES = {
    "DeepSeek's inference code": "inter_dim moe_inter_dim n_dense_layers n_activated_experts "
    "original_seq_len beta_fast beta_slow mscale compress_ratios index_head_dim",
    "ExecuTorch": "use_hf_rope high_freq_factor layer_types model_architecture attention_qkv_bias "
    "qk_norm_before_rope post_attention_norm rms_norm_add_unit_offset embedding_scale_factor",
}
UNDESCRIBED = re.compile(
    "(^|_)(q|k|qk|v)_(layer)?norm|ssmax|attention_multiplier|softmax_scale|query_pre_|clip_qkv"
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if config.flag("lerope", default=False):
        raise config.error(
            "lerope", "is true: the frequencies are learned, and are in the weights."
        )
    _refuse_other_runtimes(config)
    spec = _spec(config)
    layers = _layers(config)
    specs = {"default": spec}
    if config.section("dsa"):
        specs["indexer"] = _indexer(config.section("dsa"), spec)
    layout = RopeLayout(specs, layers, query_scales=_query_scales(config, layers))
    layout = with_attention(config, layout, lambda _, index: _step(config, spec, layers[index]))
    return with_attention(config, layout, {"indexer": "params.json does not give its norm."})


def _refuse_other_runtimes(config: Config) -> None:
    """Their files have the same sizes, but their code has other pairings and default scalings."""
    for runtime, keys in OTHER_RUNTIMES.items():
        for key in filter(config.get, keys.split()):
            remedy = "which does not say all of its rotation. Load the model's config.json"
            config.refuse(key, f"marks a file of {runtime}, {remedy}.")
    for key in ("architectures", "_class_name", "model_type"):
        names = config.get(key) or ()
        for name in names if isinstance(names, tuple) else [names]:
            if name != "transformer" and not registry.supports(str(name)):
                problem = "Its sizes have the keys of a params.json, but it may pair other channels"
                config.refuse(key, f"names {name!r:.80}, which no plugin knows. {problem}.")


def _step(config: Config, spec: RotarySpec, layer: str | None) -> AttentionSpec | str:
    """Llama 4 normalises after the rotation, with no weights, and only in layers that rotate."""
    is_llama4 = config.get("nope_layer_interval") or config.get("moe_args")
    for key in filter(UNDESCRIBED.search, config):
        if config.get(key) and not (is_llama4 and key == "use_qk_norm"):
            return f"{key} changes it in a way that this format does not settle."
    step = Attention(eps=None, eps_key="norm_eps")
    if config.get("qk_rope_head_dim"):
        step = replace(step, v_norm=True, nope_head_dim=config.integer("qk_nope_head_dim"))
    elif layer is not None and config.flag("use_qk_norm", default=False):
        step = replace(step, norm="rms", weights=None, after_rotation=True)
    return step.spec(config, spec)


def _spec(config: Config) -> RotarySpec:
    latent = config.integer("qk_rope_head_dim", default=None, minimum=0)
    head_dim = latent or config.integer("head_dim", default=None)
    if config.get("max_position_embeddings") is None:
        length = config.integer("max_seq_len", default=None)
        config = config.with_values(max_position_embeddings=length)
    if scaling := _yarn(config, bool(latent)) or _scaled_rope(config):
        if config.get("rope_parameters"):
            raise config.error("rope_parameters", "stands beside this format's own scaling.")
        config = config.with_values(rope_parameters=scaling)

    block = rope_block(config)
    # Llama 2 and the first Mistral 7B have no base in their files. Later code defaults to others.
    is_early = config.get("multiple_of") or config.get("sliding_window")
    if "rope_theta" not in block and not is_early and (latent or config.get("hidden_dim")):
        raise config.error("rope_theta", "is missing, and this model's code has no one default.")
    if block.get("rope_type") == "llama3" and "factor" not in block:
        raise config.error(
            "use_scaled_rope",
            "is true, but the file does not give the factor. For Llama 3.2 1B and 3B, Meta's code "
            "has 8 and its config.json has 32. Add rope_scaling_factor, or pass "
            "rope_scaling={'factor': ...} to load.",
        )
    return rotary_spec(
        config,
        block,
        pairing="adjacent",
        head_dim=head_dim or config.integer("dim") // config.integer("n_heads"),
        partial=False,
        mscale_in_softmax=bool(latent),
    )


def _yarn(config: Config, is_latent: bool) -> dict[str, Any] | None:
    """Mistral's block. Latent attention puts the magnitude into the softmax scale."""
    if not (yarn := config.section("yarn")):
        return None
    block = {
        "rope_type": "yarn",
        "factor": yarn.number("factor"),
        ORIGINAL_LENGTH: yarn.integer(ORIGINAL_LENGTH),
        "beta_fast": yarn.number("beta", default=32.0),
        "beta_slow": yarn.number("alpha", default=1.0),
    }
    if not yarn.flag("apply_scale", default=True):
        return block | {"attention_factor": 1.0}
    return block | ({"mscale": 1.0, "mscale_all_dim": 1.0} if is_latent else {})


def _scaled_rope(config: Config) -> dict[str, Any] | None:
    """Meta's flag, whose numbers are in the code of each generation and not in the file."""
    if not config.flag("use_scaled_rope", default=False):
        return None
    is_llama4 = bool(config.get("nope_layer_interval") or config.get("moe_args"))
    factor = 16.0 if is_llama4 else 8.0 if config.integer("dim") >= 4096 else None
    return {
        "rope_type": "llama3",
        "factor": config.number("rope_scaling_factor", "rope_scale_factor", default=factor),
        "low_freq_factor": 1.0,
        "high_freq_factor": config.number(
            "rope_high_freq_factor", default=1.0 if is_llama4 else 4.0
        ),
        ORIGINAL_LENGTH: 8192,
    }


def _layers(config: Config) -> list[str | None]:
    """Meta gives the period of the layers with no rotary, and Mistral a cycle."""
    count = layer_count(config) or 1
    if period := config.integer("nope_layer_interval", default=None):
        return ["default" if (index + 1) % period else None for index in range(count)]
    cycle = [name.strip() for name in (config.string("nope", default=None) or "rope").split(",")]
    if set(cycle) - {"rope", "nope"}:
        raise config.error("nope", "must list 'rope' and 'nope', between commas.")
    return ["default" if cycle[index % len(cycle)] == "rope" else None for index in range(count)]


def _indexer(dsa: Config, attention: RotarySpec) -> RotarySpec:
    dsa.ignore("match_nope", "indexer_match_nope")  # Whether it follows the layers with no rotary.
    head_dim = dsa.integer("head_dim", "index_head_dim", minimum=attention.rotary_dim)
    return replace(attention, head_dim=head_dim, softmax_factor=1.0)


def _query_scales(config: Config, layers: list[str | None]) -> dict[str | None, QueryScale]:
    if scaling := config.section("llama_4_scaling"):
        beta = scaling.number("beta", positive=False)
        scale = QueryScale("steps", scaling.integer(ORIGINAL_LENGTH), beta)
        return dict.fromkeys(layers, scale) if beta else {}
    if None in layers and config.flag("attn_temperature_tuning", default=False):
        length = config.integer("floor_scale", default=8192)
        strength = config.number("attn_scale", default=0.1, positive=False)
        return {None: QueryScale("steps", length, strength, offset=1)}
    return {}


NAMES = [
    Names(__name__, "llama_params mistral_params"),
    # Some files have a model_type, such as "transformer". norm_eps tells those from DistilBERT's.
    Names(
        __name__, "n_heads-n_layers-dim n_heads-n_layers-dim-norm_eps-model_type", group="format"
    ),
]
