"""The branches on which a plugin does not follow an engine, and why. docs/models.md lists them."""

import re

# Each has the cases, the edit of their config, what differs, and the reason.
_OWN = "The model's own code is transformers', and this engine's differs from it."
_STATED = "The config states it, and this engine drops it."
_NO_AXES = "Under these scalings, the engines drop the axes."
_LATENT = "DeepseekV(3Bidi|4ForCond)|Kimi(VL|K25)|DeepseekVL|DotsVLM|LongcatFlashNgram"
_DISPUTES = [
    (
        "Ernie5_5_MoeForCausalLM(DSpark)?$|DeepseekV4|DSparkV41|Long[cC]atFlash.*(NextN|MTP)",
        "",
        "attention: ",
        "The step goes on inside a GPU kernel, or in the loader of the weights.",
    ),
    (
        "^sglang.*(MTP|NextN)",
        "(num_nextn_predict|mtp_num_hidden)_layers=[2-9]",
        "other layers",
        "SGLang builds one layer, and repeats it.",
    ),
    (_LATENT, "rope_type=(linear|llama3)", "off", "The engines take any scaling for YaRN."),
    (_LATENT, "rms_norm_eps=", "v_norm_eps", "The model's own code has 1e-6 written in."),
    ("", "rope_type=(linear|llama3).*mrope_section:", "sizes", _NO_AXES),
    ("Isaac|HYV4FlashVL", "rope_type=(linear|llama3)", "sizes", _NO_AXES),
    (
        "^vllm-K2Horizon",
        "head_dim=",
        "off",
        "vLLM permutes the weights as it loads them.",
    ),
    (
        "^sglang.*(Bailing|GigaChat|Nanbeige|SDAR|MossVL)|Step.*MTP",
        "rope_parameters.rope_theta=",
        "off",
        "The engine's class reads only a base that stands outside the block.",
    ),
    ("sglang-LlamaForCausalLMEagle3", "factor=.*mrope_section:", "off", _STATED),
    ("sglang-MiniMaxM3Sparse|DSparkMiniMax", "rotary_dim=None", "off", _STATED),
    ("vllm-BailingMoeV2_?5", "partial_rotary_factor=None", "off", _STATED),
    ("vllm-BailingMoeV2_?5", "mscale_all_dim=", "softmax_factor", _STATED),
    ("PanguProMoE", "rope_theta=", "off", "vLLM drops the base that the config states."),
    ("sglang-(EmbeddingGemma|QuantMixtral|HYV3)", "factor=", "off", _OWN),
    ("QuantMixtral|ColBERT(Lfm2|Modern)|Lfm2Bidi|Glm4MoeLite|YiVL", "head_dim=", "sizes", _OWN),
    ("sglang-ExaoneMoE", "rope_theta=", "off", _OWN),
    ("GlmMoeDsa|DeepseekV32MTP", "indexer_rope_interleave=None", "indexer", _OWN),
    ("Step3p5MTP", "query_pre_attn_scalar=", "scale is", _OWN),
    ("sglang-GlmOcr", "partial_rotary_factor=None", "off", _OWN),
    ("sglang-LongcatFlash", "qk_rope_head_dim=None", "sizes", _OWN),
    ("^vllm-(Deep[sS]eek|Glm4MoeLite)", "rope_interleave=", "off", _OWN),
    ("^vllm", r"\.qk_norm=False", "norm is rms", _OWN),
    ("HYV3", r"\.qk_norm=", "norm is rms", _OWN),
    ("ColUltraVBert", "factor=|rope_theta=|hidden_size=None", "off|sizes", _OWN),
    (
        "^vllm-(DeepseekVL|DeepseekOCR|UnlimitedOCR)",
        "num_hidden_layers=None",
        "other layers",
        "The model's own config class has 30, as SGLang's has. vLLM borrows DeepSeek V2's.",
    ),
    ("GLM4V", "hidden_size=|kv_channels=|heads=", "sizes", "Its own code reads kv_channels."),
    ("MiDashengLM|GLM4V", "factor=|rope_theta=", "off", _STATED),
    (
        "Gemma4|Lfm3",
        "(theta|base_freq|rotary_factor)=",
        "off",
        "The config states it, beside default blocks.",
    ),
]


def dispute(case, before, after, found=None):
    """Why the plugin may differ on the config `after`, as `found` says or in any way, or None."""
    old, new = dict(_flat(before)), dict(_flat(after))
    edit = [f"{key}={new.get(key)}" for key in sorted(old | new) if old.get(key) != new.get(key)]
    text = " ".join([*edit, *(f"{key}:" for key in new)])  # A colon: the config has this key.
    for names, edited, differs, reason in _DISPUTES:
        # One that holds for every edit concerns only the step.
        is_meant = re.search(differs, found) if found else edited
        if is_meant and re.search(names, case.name) and re.search(edited, text):
            return reason


def _flat(config, prefix=""):
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}.{key}")
        else:
            yield f"{prefix}.{key}", value
