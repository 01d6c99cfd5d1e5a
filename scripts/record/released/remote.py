"""Models that transformers lacks, or that its driver cannot run."""

import dataclasses
import math
from collections.abc import Iterator

import language
import numpy as np
import torch
from job import ORACLE, Job, Json
from support import attention_cases

from ropecore import AttentionSpec
from ropecore.testing import Reference, Rotation, from_transformers, measured, measured_attention
from ropecore_tools.kit.transformers_model import give_weights, parsed_config

NOT_RUN = "The model's own code comes with its checkpoints, and was not run."
NO_DEFAULT = "Its default stands only in the code that comes with the checkpoints."
SIZE_KEYS = ("hidden_size", "num_attention_heads", "num_hidden_layers", "max_position_embeddings")


def ladder(base: float, width: int) -> np.ndarray:
    return base ** -(np.arange(0, width, 2) / width)


def plain_step(size: int) -> AttentionSpec:
    return AttentionSpec(head_dim=size, softmax_scale=size**-0.5)


def as_llama(config: Json, base_key: str = "rope_theta") -> Reference:
    """The engines run these as a Llama whose heads always divide the hidden size."""
    sizes = {key: config[key] for key in SIZE_KEYS}
    sizes["num_key_value_heads"] = sizes["num_attention_heads"]
    scaling = {"rope_scaling": config["rope_scaling"]} if "rope_scaling" in config else {}
    return from_transformers(
        {"model_type": "llama", "rope_theta": config[base_key]} | sizes | scaling
    )


def phi3small(config: Json) -> Reference:
    """Under muP, the softmax scale falls with the head size, and not with its root."""
    found = as_llama(config, base_key="rope_embedding_base")
    if not config["mup_use_scaling"]:
        return found
    size = config["hidden_size"] // config["num_attention_heads"]
    step = AttentionSpec(head_dim=size, softmax_scale=config["mup_attn_multiplier"] / size)
    return dataclasses.replace(found, attention=step)


def kimi_k2(config: Json) -> Reference:
    return language.reference(config | {"model_type": "deepseek_v3"})


def glm5_next(config: Json) -> Reference:
    """No layer rotates, so the driver finds none. Its attention is built and called directly."""
    from transformers.models.glm5_next import modeling_glm5_next as code

    parsed = parsed_config(config)
    parsed.indexer_types = ["shared"] * parsed.num_hidden_layers
    parsed._attn_implementation = "eager"
    with torch.device("meta"):
        attention = code.Glm5NextTextAttention(parsed, 0)
    give_weights(attention)
    probe = measured_attention(
        attention,
        torch.zeros(1, 2, parsed.hidden_size),
        attention_mask=torch.zeros(1, 1, 2, 2),
        prev_topk_indices=torch.arange(2).expand(1, 2, 2),
    )
    steps = [None if name == "linear_attention" else probe for name in parsed.layer_types]
    return Reference([None] * len(steps), attention=steps)


def chatglm(config: Json) -> Reference:
    """As in vLLM 0.35's chatglm.py and its config class, but for ChatGLM2's use of the ratio."""
    if config.keys() & {"rope_scaling", "rope_theta", "partial_rotary_factor", "head_dim"}:
        raise KeyError("Its code reads no such key.")
    size, ratio = config["kv_channels"], config.get("rope_ratio", 1.0)
    inv_freq = ladder(10_000 * ratio, size // 2)
    if "chatglm2" in config.get("_name_or_path", ""):
        inv_freq = ladder(10_000, size // 2) / ratio
    layer = Rotation(size, inv_freq, pairing="adjacent" if config["original_rope"] else "half")
    layers = [layer] * config.get("num_layers", 28)
    return Reference(
        layers, attention=plain_step(size), context_length=config.get("seq_length", 2048)
    )


def glm4v_9b(config: Json) -> Reference:
    """Its code numbers a prompt with one token for each image, and repeats that token's number."""
    begin, end = config.get("boi_token_id", 151339), config.get("eoi_token_id", 151340)
    prompts = {
        "two images": [5, (6,), 7, 151329, (3,), 8],
        "adjacent": [(2,), (4,)],
        "text": [5, 6],
    }
    repeats = {}
    for parts in prompts.values():
        short = [t for p in parts for t in ([begin, p, end] if isinstance(p, tuple) else [p])]
        counts = [t[0] if isinstance(t, tuple) else 1 for t in short]
        ids = np.repeat([151329 if isinstance(t, tuple) else t for t in short], counts)
        repeats[tuple(ids.tolist())] = counts

    def positions(input_ids: list[int]) -> tuple[np.ndarray, int]:
        counts = repeats[tuple(input_ids)]
        return np.repeat(np.arange(len(counts)), counts)[None], len(counts) - len(input_ids)

    inputs = [{"name": n, "input_ids": list(ids)} for n, ids in zip(prompts, repeats, strict=True)]
    return dataclasses.replace(chatglm(config), inputs=inputs, positions=positions)


def qwen(config: Json) -> Reference:
    """Dynamic NTK in steps, and log-n attention, as the Qwen report describes them."""
    if config.keys() & {"rope_scaling", "head_dim", "partial_rotary_factor"}:
        raise KeyError("Its code reads no such key.")
    size, trained = config["kv_channels"], config["seq_length"]
    width, base = int(size * config["rotary_pct"]), config["rotary_emb_base"]
    is_dynamic, is_logn = config["use_dynamic_ntk"], config["use_logn_attn"]

    def layer(length: int) -> Rotation:
        alpha = max(2 ** math.ceil(math.log2(length / trained) + 1) - 1, 1) if is_dynamic else 1
        return Rotation(size, ladder(base * alpha ** (width / (width - 2)), width))

    def query_scale(_: int, positions: list[int]) -> list[float] | None:
        return [max(math.log(n + 1, trained), 1) for n in positions] if is_logn else None

    return Reference(
        [layer] * config["num_hidden_layers"],
        attention=plain_step(size),
        context_length=config["max_position_embeddings"],
        query_scale=query_scale,
    )


def nomic_bert(config: Json) -> Reference:
    """transformers ignores the keys of the original code, whose meaning is written out here."""
    found = from_transformers(config)
    if not any(key.startswith("rotary_") for key in config):
        return found
    plain = found.layers[0](2)
    width = int(plain.head_dim * config.get("rotary_emb_fraction", 1))
    base, factor = config["rope_theta"], config.get("rotary_scaling_factor")
    trained = config.get("max_trained_positions", 2048)
    pairing = "adjacent" if config.get("rotary_emb_interleaved") else "half"

    def layer(length: int) -> Rotation:
        alpha = factor * length / trained - factor + 1 if factor and length > trained else 1
        stretched = ladder(base * alpha ** (width / (width - 2)), width)
        return Rotation(plain.head_dim, stretched, pairing=pairing)

    return Reference([layer] * len(found.layers), attention=plain_step(plain.head_dim))


def roformer(config: Json) -> Reference:
    """It takes no position ids, so its table and its rotary function are called directly."""
    from transformers.models.roformer import modeling_roformer as code

    if config.keys() & {"rope_theta", "rope_scaling", "rope_parameters"}:
        raise KeyError("Its code reads no such key.")
    parsed = parsed_config(config)
    size, longest = parsed.hidden_size // parsed.num_attention_heads, parsed.max_position_embeddings
    table = code.RoFormerSinusoidalPositionalEmbedding(longest, size).create_weight()

    def rotate(q: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        apply = code.RoFormerSelfAttention.apply_rotary_position_embeddings
        return apply(table[positions, None], q, q)[0]

    step = measured_attention(
        code.RoFormerSelfAttention(parsed).eval(),
        torch.zeros(1, 2, parsed.hidden_size),
        sinusoidal_pos=table[None, None, :2],
    )
    layers = [measured(rotate, size)] * parsed.num_hidden_layers
    return Reference(layers, attention=step, context_length=longest)


def jobs() -> Iterator[Job]:
    def unproven(*keys: str) -> dict[str, str]:
        return {"its own code": NOT_RUN} | dict.fromkeys(keys, NO_DEFAULT)

    sizes = attention_cases.SIZES | attention_cases.COMMON
    like_llama = {
        "oracle": f"{ORACLE}'s llama",
        "unproven": unproven(*SIZE_KEYS, "rope_theta"),
    }
    internlm2 = {"model_type": "internlm2", **sizes}
    yield Job("internlm2", internlm2.copy, as_llama, **like_llama)
    chat = {"model_type": "internvl_chat", "llm_config": internlm2}
    yield Job(
        "internvl_chat", chat.copy, lambda config: as_llama(config["llm_config"]), **like_llama
    )
    small = {"model_type": "phi3small", **sizes, "rope_embedding_base": 700.0}
    del small["rope_theta"]
    small |= {"mup_use_scaling": True, "mup_attn_multiplier": 1.5}
    yield Job("phi3small", small.copy, phi3small, **like_llama)

    yield Job(
        "kimi_k2",
        lambda: attention_cases.small("deepseek_v3") | {"model_type": "kimi_k2"},
        kimi_k2,
        oracle=f"{ORACLE}'s deepseek_v3",
    )
    unrotated = {"model_type": "glm5_next_text", "num_hidden_layers": 5}
    unrotated |= {"qk_nope_head_dim": 24, "rms_norm_eps": 0.03}
    options: Json = {"scalings": (), "unproven": {"everything": "No layer rotates."}}
    yield Job("glm5_next_text", unrotated.copy, glm5_next, **options)
    yield Job(
        "glm5_next",
        lambda: {"model_type": "glm5_next", "text_config": unrotated},
        lambda config: glm5_next(config.get("text_config", {}) | {"model_type": "glm5_next_text"}),
        **options,
    )

    nomic = {"model_type": "nomic_bert", **sizes}
    original = {
        "rotary_emb_fraction": 0.5,
        "rotary_emb_interleaved": True,
        "rotary_scaling_factor": 3,
    }
    reason = "transformers ignores this key. The original code's formula was written from reading."
    configs = {"original keys": nomic | original}
    yield Job("nomic_bert", nomic.copy, nomic_bert, configs, dict.fromkeys(original, reason))
    fixed = {"model_type": "roformer", **sizes}
    del fixed["rope_theta"]
    reason = "The model's code has no key for it."
    yield Job("roformer", fixed.copy, roformer, unproven={"rope_theta": reason, "scaling": reason})

    written = "the model's formula, written from reading"
    glm = {"model_type": "chatglm", "kv_channels": 16, "num_layers": 3, "seq_length": 256}
    glm |= {"rope_ratio": 5.0, "original_rope": True}
    yield Job(
        "chatglm",
        glm.copy,
        chatglm,
        {"ChatGLM2": glm | {"_name_or_path": "chatglm2-6b-32k", "rope_ratio": 4.0}},
        unproven("hidden_size", "num_attention_heads", "head_dim", "original_rope"),
        oracle=written,
    )
    with_images = glm | {"boi_token_id": 900, "eoi_token_id": 901}
    keys = ("hidden_size", "num_attention_heads", "head_dim", "original_rope")
    gaps = unproven(*keys) | {"prompts": "Its images have no grids."}
    gaps["scaling"] = "It is ChatGLM's, whose vectors hold it."
    yield Job("GLM4VForCausalLM", with_images.copy, glm4v_9b, unproven=gaps, oracle=written)
    first = {"model_type": "qwen", "kv_channels": 16, "rotary_pct": 0.5, "rotary_emb_base": 700.0}
    first |= {"seq_length": 64, "use_dynamic_ntk": True, "use_logn_attn": True}
    first |= {"num_hidden_layers": 3, "max_position_embeddings": 256}
    keys = ("kv_channels", "rope_theta", "use_dynamic_ntk", "use_logn_attn", *SIZE_KEYS[2:])
    yield Job("qwen", first.copy, qwen, unproven=unproven(*keys), oracle=written)
