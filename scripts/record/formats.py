"""Records the vectors of the config formats: params.json, speculators and the original GTE's.

The frequencies come from transformers where it has the scaling. What each key means was read from
Meta's code, and from vLLM's adapters for the others.
"""

from pathlib import Path

import numpy as np
from transformers import AutoConfig, LlamaConfig
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from ropecore import AttentionSpec
from ropecore.testing import Reference, Rotation, record, write_vectors

PLUGINS = Path(__file__).parents[2] / "plugins"
ORIGINAL = "original_max_position_embeddings"
SIZES = {"dim": 64, "n_heads": 4, "n_layers": 4, "multiple_of": 8, "norm_eps": 1e-4}
YARN = {"factor": 6, ORIGINAL: 64, "beta": 4, "alpha": 0.25, "apply_scale": True}
QUERIES = {"beta": 0.2, ORIGINAL: 32}


def frequencies(width, block):
    if block.get("rope_type", "default") == "default":
        return block["rope_theta"] ** (-np.arange(0, width, 2) / width), 1.0
    config = LlamaConfig(head_dim=width, rope_parameters=block)
    return ROPE_INIT_FUNCTIONS[block["rope_type"]](config)


def params_block(params):
    block = {"rope_theta": params.get("rope_theta", 1e4)}
    if yarn := params.get("yarn"):
        block |= {"rope_type": "yarn", "factor": yarn["factor"], ORIGINAL: yarn[ORIGINAL]}
        block |= {"beta_fast": yarn.get("beta", 32), "beta_slow": yarn.get("alpha", 1)}
        if params.get("qk_rope_head_dim") or not yarn.get("apply_scale", True):
            block["attention_factor"] = 1.0
    elif params.get("use_scaled_rope"):
        factor, high = (16, 1) if params.get("nope_layer_interval") else (8, 4)
        factor = params.get("rope_scaling_factor", params.get("rope_scale_factor", factor))
        block |= {"rope_type": "llama3", "factor": factor, ORIGINAL: 8192, "low_freq_factor": 1}
        block["high_freq_factor"] = params.get("rope_high_freq_factor", high)
    return block


def params_reference(params):
    if params.keys() & {"rope_scaling", "rope_parameters", "partial_rotary_factor"}:
        raise KeyError("This format has no such key.")
    latent, yarn = params.get("qk_rope_head_dim"), params.get("yarn") or {}
    width = latent or params.get("head_dim") or params["dim"] // params["n_heads"]
    inv_freq, scale = frequencies(width, params_block(params))
    in_softmax = latent and yarn and yarn.get("apply_scale", True)
    softmax = (1 + 0.1 * np.log(yarn["factor"])) ** 2 if in_softmax else 1.0
    rotation = Rotation(width, inv_freq, pairing="adjacent", scale=scale, softmax_factor=softmax)

    cycle = params.get("nope", "rope").split(",")
    if period := params.get("nope_layer_interval"):
        cycle = ["rope"] * (period - 1) + ["nope"]
    layers = [None if kind == "nope" else rotation for kind in np.resize(cycle, params["n_layers"])]

    def query_scale(layer, positions):
        positions = np.asarray(positions)
        if scaling := params.get("llama_4_scaling"):
            return 1 + scaling["beta"] * np.log(1 + positions // scaling[ORIGINAL])
        if params.get("attn_temperature_tuning") and layers[layer] is None:
            steps = (positions + 1) // params.get("floor_scale", 8192)
            return 1 + params.get("attn_scale", 0.1) * np.log(1 + steps)
        return None

    named = {}
    if dsa := params.get("dsa"):
        head = dsa.get("head_dim") or dsa["index_head_dim"]
        named["indexer"] = Rotation(head, inv_freq, pairing="adjacent", scale=scale)
    longest = params.get("max_position_embeddings") or params.get("max_seq_len")
    return Reference(
        layers,
        named=named,
        attention=[params_step(params, width, softmax, layer) for layer in layers],
        query_scale=query_scale,
        context_length=None if yarn else longest,
    )


def params_step(params, width, softmax, layer):
    if params.get("qk_rope_head_dim"):
        scale = softmax / np.sqrt(width + params["qk_nope_head_dim"])
        return AttentionSpec(head_dim=width, softmax_scale=scale, v_norm_eps=params["norm_eps"])
    norm = {}
    if params.get("use_qk_norm") and layer:
        norm = {"norm": "rms", "eps": params["norm_eps"], "after_rotation": True}
    return AttentionSpec(head_dim=width, softmax_scale=width**-0.5, **norm)


def speculator_reference(config):
    inner = {"model_type": "llama"} | config["transformer_layer_config"]
    text = AutoConfig.for_model(**inner)
    block = text.rope_parameters
    width = block.pop("rope_dim", None) or int(
        text.head_dim * block.get("partial_rotary_factor", 1)
    )
    inv_freq, scale = frequencies(width, block | {"partial_rotary_factor": 1})
    is_half = inner.get("is_neox_style", inner.get("rope_is_neox_style", True))
    sections = block.get("mrope_section", [width // 2])
    axes = np.repeat(np.arange(len(sections)), sections)
    if len(sections) > 1 and block.get("mrope_interleaved", block.get("interleaved")):
        axes = [pair % 3 if pair < 3 * sections[pair % 3] else 0 for pair in range(width // 2)]
    pairing = "half" if is_half else "adjacent"
    layer = Rotation(text.head_dim, inv_freq, pairing=pairing, scale=scale, axes=axes)
    layers = [layer] * text.num_hidden_layers
    kind, norm = config.get("speculators_model_type", "eagle"), {}
    is_qwen3 = (kind, inner["model_type"]) == ("eagle3", "qwen3") and inner.get("qk_norm", True)
    if kind == "dflash" or is_qwen3:
        shapes = dict.fromkeys(("q_weight", "k_weight"), (text.head_dim,))
        norm = {"norm": "rms", "eps": text.rms_norm_eps, "shapes": shapes}
        options = inner.get("dflash_config", {}).get("zero_centered_gamma", {})
        if kind == "dflash" and inner.get("use_gemma_norm", options.get("block_norms")):
            norm["weight_offset"] = 1
    step = AttentionSpec(head_dim=text.head_dim, softmax_scale=text.head_dim**-0.5, **norm)
    return Reference(layers, attention=step, context_length=text.max_position_embeddings)


def gte_reference(config):
    if config.keys() & {"head_dim", "rope_parameters", "partial_rotary_factor"}:
        raise KeyError("The original code reads no such key.")
    width = config.get("hidden_size", 768) // config.get("num_attention_heads", 12)
    base, exponents = config.get("rope_theta", 1e4), -np.arange(0, width, 2) / width
    inv_freq = base**exponents
    if scaling := config.get("rope_scaling"):
        factor, mixed = {"ntk": scaling["factor"]}[scaling["type"]], scaling.get("mixed_b")
        if mixed is None:
            inv_freq = (base * factor) ** exponents / factor ** (2 / width)
        else:
            rate = np.log(factor) / (width / 2) ** mixed
            inv_freq = inv_freq / np.exp(rate * np.arange(1, width // 2 + 1) ** mixed)
    rotates = config.get("position_embedding_type", "rope") == "rope"
    layers = [Rotation(width, inv_freq) if rotates else None] * config.get("num_hidden_layers", 12)
    step = AttentionSpec(head_dim=width, softmax_scale=width**-0.5)
    longest = config.get("max_position_embeddings", 2048)
    return Reference(layers, attention=step, context_length=longest)


def save(folder, name, recording):
    write_vectors(PLUGINS / folder / f"ropecore_{folder}" / "vectors" / f"{name}.json", recording)
    print(name, *recording.left_out, sep="\n  ")


def main():
    mistral = SIZES | {"rope_theta": 300.0, "yarn": YARN, "llama_4_scaling": QUERIES}
    meta = SIZES | {"rope_theta": 5e5, "use_scaled_rope": True}
    llama4 = meta | {"nope_layer_interval": 2, "attn_temperature_tuning": True}
    latent = {"qk_rope_head_dim": 8, "qk_nope_head_dim": 12}
    configs = {
        "plain": SIZES | {"max_seq_len": 96},
        "both lengths": SIZES | {"max_seq_len": 96, "max_position_embeddings": 128},
        "llama 3.1": meta | {"dim": 4096, "n_heads": 256},
        "a written factor": meta | {"rope_scaling_factor": 32, "rope_high_freq_factor": 2},
        "llama 4": llama4,
        "llama 4, written": llama4 | {"floor_scale": 16, "attn_scale": 0.3, "use_qk_norm": True},
        "yarn's defaults": mistral | {"yarn": {"factor": 4, ORIGINAL: 4096}},
        "latent": mistral | latent | {"nope": "rope,nope", "dsa": {"head_dim": 12}},
    }
    oracle = "Meta's code and vLLM 0.36's adapter, read; transformers' scalings"
    params = record("llama_params", mistral, params_reference, oracle=oracle, configs=configs)
    save("llama", "params", params)

    inner = {
        "hidden_size": 64,
        "num_attention_heads": 4,
        "num_hidden_layers": 2,
        "rope_theta": 300.0,
    }
    example = {"speculators_model_type": "eagle3", "transformer_layer_config": inner}
    adjacent = {"model_type": "qwen3", "head_dim": 24, "is_neox_style": False}
    sections = {"rope_scaling": {"rope_type": "default", "mrope_section": [1, 3, 4]}}
    configs = {
        name: example | {"transformer_layer_config": inner | changes}
        for name, changes in {"adjacent": adjacent, "sections": sections}.items()
    }
    configs["dflash"] = configs["adjacent"] | {"speculators_model_type": "dflash"}
    oracle = "vLLM 0.36's speculators adapter, read; transformers' configs and scalings"
    speculator = record(
        "speculators",
        example,
        speculator_reference,
        oracle=oracle,
        configs=configs,
        unproven={
            "positions": "A draft head places no media.",
            "attention_value_scale": "Another value is refused.",
        },
    )
    save("drafts", "speculators", speculator)

    example = inner | {"max_position_embeddings": 512, "rope_scaling": {"type": "ntk", "factor": 8}}
    configs = {
        "mixed": example | {"rope_scaling": {"type": "ntk", "factor": 4, "mixed_b": 0.625}},
        "absolute": inner | {"position_embedding_type": "absolute"},
    }
    oracle = "vLLM 0.36's ntk_scaling_rope.py, read"
    save(
        "others",
        "gte_original",
        record("new", example, gte_reference, oracle=oracle, configs=configs),
    )


if __name__ == "__main__":
    main()
