"""The generated configs on which an engine's answer is not the plugins' contract, and why."""

import re
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

from support.engines.disputes import dispute

import ropecore
from ropecore_tools.kit.recorder import sample_of
from ropecore_tools.kit.trials import Trial
from ropecore_tools.kit.variants import leaves

# The keys of the step before attention.
STEP_KEYS = (
    "^(rms_|layer_)?norm_eps$|qk_norm|query_key_norm|use_(rms|gemma_)norm|attention_layer_norm"
    "|query_pre_attn|^num_key_value_heads"
)
# For a key that is left out, these have other defaults than transformers or the other engine.
OWN_DEFAULTS = (
    "MistralLarge3|EagleDeepSeekMTP|DeepseekV4|DeepseekV3For.*NextN|DeepseekV32MTP|GlmMoeDsa"
    "|ExaoneMo.*MTP|HYV4|Long[cC]at.*(MTP|NextN)|BailingMoeV25MTP|Step5|GlmOcr|Qwen3_5|Qwen4Exp"
    "|MiniMaxM3Sparse|NemotronLabsDiffusion|InternS2|MiMoMTP"
)


def steps_of(case, observed):
    """The engine's steps, unless more happens in kernels that cannot be seen on a CPU."""
    return () if dispute(case, case.config, case.config, "attention: ") else observed.steps


def loads(architecture, config):
    with suppress(ropecore.ConfigError):
        return bool(ropecore.load(config, architecture=architecture))
    return False


def without_refused(recording):
    """The kit waives a plugin's refusals. Such a sample stays only to show an ignored key."""

    def is_kept(entry):
        sample = sample_of(SimpleNamespace(**entry), entry)
        return loads(sample.architecture, sample.config) or Trial.run(sample, sample.config).passes

    return replace(recording, samples=[*filter(is_kept, recording.samples)])


def _differs_within_a_type(types, values):
    return isinstance(values, list) and len(set(zip(types, values, strict=False))) > len(set(types))


def is_disputed(case, example, config):
    keys = {path[-1]: value for path, value in leaves(config)}
    before = {path[-1]: value for path, value in leaves(example)}
    added = keys.keys() - before.keys()
    scaling = (config.get("text_config") or config).get("rope_parameters") or {}
    counts = (keys.get(key, 1) for key in ("num_nextn_predict_layers", "mtp_num_hidden_layers"))
    per_layer = keys.get("rope_theta"), keys.get("partial_rotary_factors")
    disputes = [
        (OWN_DEFAULTS, before.keys() - keys.keys(), "Its default is this engine's own."),
        ("^sglang.*(MTP|NextN)", max(counts) > 1, "SGLang builds one layer, and repeats it."),
        ("^vllm", keys.get("max_position_embeddings", 64) < 64, "vLLM may raise this length."),
        ("^vllm", added & {"is_neox_style", "rope_is_neox_style"}, "vLLM ignores the flag here."),
        ("Eagle$|Eagle-", added & {"is_neox_style", "rope_dim"}, "SGLang ignores these here."),
        ("Qwen2ForCausalLMEagle", "rope_is_neox_style" in added, "SGLang ignores the flag here."),
        (
            "",
            "kv_lora_rank" in keys and "'linear'" in str(config),
            "The engines take any scaling of latent attention for YaRN.",
        ),
        (
            "MistralLarge3",
            "mscale" in added
            or keys.get("mscale_all_dim", 1) != 1
            or keys.get("attention_factor", 1) != 1,
            "No params.json gives this, and vLLM only tests attention_factor for 1.",
        ),
        ("K3DSpark|ColBERTJina", "factor" in added, "Its config loses the base beside a scaling."),
        ("^vllm-BailingMoeV2_?5", "factor" in keys, "vLLM leaves the softmax scale alone."),
        ("Qwen4Exp|Qwen3_5", scaling.get("rope_type") == "linear", "It then drops the sections."),
        ("", "block_norms" in added, "Only SGLang's heads with hyper-connections read it."),
        ("^vllm", "use_gemma_norm" in added, "Only SGLang reads it."),
        ("^sglang-MiMo", "qk_norm" in added, "Only vLLM reads it."),
        ("Exaone4_5", keys.get("sliding_window", 1) is None, "vLLM goes by the layers' types."),
        ("Qwen|InternS2", keys.get("mrope_interleaved") is False, "The plugin refuses it."),
        ("GlmMoeDsa", keys.get("indexer_rope_interleave") is False, "The plugin refuses it."),
        ("Step3Text", "head_dim" in added, "Its projection of v then starts inside a head."),
        ("Gemma4", "partial_rotary_factor" in added, "The target's plugin decides this."),
        ("Glm4MoeLite", "head_dim" in added, "Its config class takes this for qk_rope_head_dim."),
        (
            "^vllm-K2Horizon",
            keys.get("rope_head_dim") not in (None, keys.get("head_dim")),
            "vLLM permutes the weights as it loads them.",
        ),
        (
            "Step3p5",
            any(_differs_within_a_type(keys.get("layer_types", ()), each) for each in per_layer),
            "vLLM gives the head the values of the target's layers of its type.",
        ),
    ]
    found = (why for name, holds, why in disputes if holds and re.search(name, case.name))
    return next(found, None) or dispute(case, example, config)
