"""Record the vectors of the multimodal models that only vLLM and SGLang serve, from their code.

Run it once for each engine, in the environment of scripts/test_engine_models.sh:

    ROPECORE_TEST_ENGINE=vllm PYTHONPATH=tests python scripts/record/multimodal.py [MODULE ...]
"""

import copy
import random
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from engine_disputes import STEP_KEYS, steps_of
from support.engines import ENGINE
from support.engines import multimodal_cases as cases
from support.engines.disputes import dispute
from support.engines.prompts import (
    TEXT,
    engine_positions,
    moss_positions,
    page_positions,
    random_parts,
    style_of,
)
from support.engines.wrappers import observe_model

from ropecore.testing import (
    Axial,
    Reference,
    from_transformers,
    measured,
    record,
    write_vectors,
)

PLUGINS = Path(__file__).resolve().parents[2] / "plugins"
ORACLES = {"vllm": "vLLM 0.36, run", "sglang": "SGLang 1.0.1, run"}
# The keys that a sample holds. The engines get the others from the case.
RECORDED = re.compile(
    "model_type|architectures|rope|rotary|(?<!v_)head_dim$|^(hidden_size|dim|version|use_mla)$"
    "|num_attention_heads|^n_heads|num_(hidden_)?layers|n_layers|max_(position|context)|seq_length"
    "|kv_channels|^layer_(types|group_size)|layer_pattern|compress_ratios|merge_size|pixel_shuffle"
    "|(image|video|placeholder)_(token_id|patch_token)"
    f"|{STEP_KEYS}"
)
PARTS = {
    "mixed": [2, (1, 2, 3), 1, (3, 3, 2), 2, (1, 7, 4), 1],
    "large first": [1, (1, 6, 5), 1, (2, 1, 2), (2, 2, 3), 2],
    "image last": [3, (1, 2, 4)],
    "text": [4],
}
RANDOM_SEEDS = (2, 4, 8)
# For each plugin module, the cases of its hooks, and then any further cases of the same hooks.
MODULES = {
    "bailing_vl/bailing_mm": [
        [
            "sglang-BailingMMNativeForConditionalGeneration",
            "sglang-BailingMMNativeForConditionalGeneration-whole videos",
        ]
    ],
    "bailing_vl/bailing_moe_v3_vl": ["vllm-BailingMoeV3VLForConditionalGeneration"],
    "cosmos3/alpamayo2_edge": ["vllm-Alpamayo2Edge"],
    "dots/dots_vlm": ["sglang-DotsVLMForCausalLM"],
    "deepseek/multi_modality": ["sglang-MultiModalityCausalLM"],
    "deepseek/v41": ["vllm-DeepseekV41ForCausalLM"],
    "deepseek/vl2": [["sglang-DeepseekVL2ForCausalLM", "sglang-DeepseekVL2ForCausalLM-tiny"]],
    "hy_v4_vl/flash": ["vllm-HYV4FlashVLForConditionalGeneration"],
    "hy_v4_vl/flash_by_layer": ["sglang-HYV4FlashForConditionalGeneration"],
    "internlm/interns1": ["vllm-InternS1ForConditionalGeneration"],
    "isaac/isaac": [
        ["vllm-IsaacForConditionalGeneration", "vllm-IsaacForConditionalGeneration-interleaved"]
    ],
    "kimi/kimi_audio": ["vllm-MoonshotKimiaForCausalLM"],
    "kimi/kimi_vl": ["vllm-KimiVLForConditionalGeneration"],
    "lfm/lfm3_audio": ["vllm-Lfm3AudioForConditionalGeneration"],
    "llava/llava_onevision2": ["vllm-LlavaOnevision2ForConditionalGeneration"],
    "llava/original": [f"sglang-Llava{name}ForCausalLM" for name in ("Llama", "Mistral", "Qwen")],
    "mimo/mimo_v2_asr": ["sglang-MiMoV2ASRForCausalLM"],
    "mimo/mimo_v2_omni": ["vllm-MiMoV2OmniForCausalLM"],
    "minicpm/minicpmv": [
        [f"vllm-MiniCPMV-{version}" for version in (2.6, 2.5, 4.0, 4.5)],
        ["vllm-MiniCPMO-2.6", "vllm-MiniCPMO-4.5"],
    ],
    "mistral/adapted": [
        ["vllm-PixtralForConditionalGeneration", "vllm-PixtralForConditionalGeneration-large"]
    ],
    "moss_vl/moss_vl": ["sglang-MossVLForConditionalGeneration"],
    "nemotron/nemotron_vl": ["vllm-Llama_Nemotron_Nano_VL"],
    "olmo/molmo": ["vllm-MolmoForCausalLM"],
    "others/bagel": ["vllm-BagelForConditionalGeneration"],
    "dots/dots_ocr": ["vllm-DotsOCRForCausalLM"],
    "others/eagle2_5_vl": ["vllm-Eagle2_5_VLForConditionalGeneration"],
    "others/fireredasr2": ["vllm-FireRedASR2ForConditionalGeneration"],
    "others/funasr": ["vllm-FunASRForConditionalGeneration"],
    "others/funaudiochat": ["vllm-FunAudioChatForConditionalGeneration"],
    "others/jet_vlm": ["sglang-JetVLMForConditionalGeneration"],
    "others/kanana_v": ["vllm-KananaVForConditionalGeneration"],
    "others/locateanything": ["sglang-LocateAnythingForConditionalGeneration"],
    "others/midashenglm": ["vllm-MiDashengLMModel"],
    "bailing/ming_v3_asr": ["vllm-MingV3ASRForConditionalGeneration"],
    "others/moondream3": ["vllm-Moondream3ForCausalLM"],
    "others/moss_audio": ["vllm-MossAudioModel"],
    "others/nvila": ["sglang-NVILAForConditionalGeneration"],
    "others/openvla": ["vllm-OpenVLAForActionPrediction"],
    "others/points_v15": ["sglang-POINTSV15ChatModel"],
    "others/sarashina2_vision": ["sglang-Sarashina2VisionForCausalLM"],
    "others/ultravox": ["vllm-UltravoxModel"],
    "ovis/ovis": ["vllm-Ovis"],
    "qwen2_vl/opencua": [
        ["vllm-OpenCUAForConditionalGeneration-sections", "vllm-OpenCUAForConditionalGeneration"]
    ],
    "qwen3_vl/alpamayo2_super": ["vllm-Alpamayo2Super"],
    "qwen3_vl/interns1_pro": ["vllm-InternS1ProForConditionalGeneration"],
    "step/step3_vl": ["vllm-Step3VLForConditionalGeneration"],
    "step/step5_vl": ["vllm-Step5ForConditionalGeneration"],
    "step/step_vl": ["vllm-StepVLForConditionalGeneration"],
}
INTERLEAVED = dict.fromkeys(
    ("mrope_section", "mrope_interleaved"),
    "The model always has interleaved sections, and the engine only if the config says so.",
)
REMOTE = "The config class is remote code, so the engine has no default."
SIZES = dict.fromkeys(
    (
        "hidden_size",
        "num_attention_heads",
        "head_dim",
        "num_hidden_layers",
        "max_position_embeddings",
    ),
    REMOTE,
)
# Keys that every sample has as in the example, as the engine is no authority on them.
KEPT = {
    "bailing_vl/bailing_moe_v3_vl": dict.fromkeys(
        ("image_token_id", "video_token_id"),
        "The defaults are SGLang's. vLLM's are Qwen's ids, which its hook never reads.",
    ),
    "hy_v4_vl/flash_by_layer": INTERLEAVED
    | dict.fromkeys(
        ("num_hidden_layers", "max_position_embeddings"),
        "The defaults are vLLM's. SGLang has others.",
    ),
    "mimo/mimo_v2_asr": SIZES,
    "moss_vl/moss_vl": INTERLEAVED,
    "moss_vl/cross_attention": INTERLEAVED,
    "others/midashenglm": {"rope_theta": "vLLM drops the written base, and takes 1e6."},
    "cosmos3/alpamayo2_edge": INTERLEAVED,
    "qwen3_vl/alpamayo2_super": INTERLEAVED,
    "qwen3_vl/interns1_pro": SIZES | {"rope_theta": REMOTE},
    "kimi/kimi_vl": {"use_mla": "The plugin refuses false, which only the engines read."},
    "step/step3_vl": {"head_dim": "The projection of v would start inside a head."},
    "step/step5_vl": {
        "sparse_indexer_rope_dim": "The engine builds no model without an indexer.",
        "max_position_embeddings": "The engines have different defaults.",
    },
}
IN_V4 = (
    "The engine's kernels fix the sizes, and it has no defaults. DeepSeek V4's vectors hold them."
)
NO_SCALING = {"scaling": "The engine builds this model's rotary layer without its rope block."}
UNPROVEN = {
    "deepseek/v41": dict.fromkeys(
        (
            *SIZES,
            "qk_rope_head_dim",
            "index_head_dim",
            "partial_rotary_factor",
            "rope_theta",
            "compress_rope_theta",
        ),
        IN_V4,
    ),
    "hy_v4_vl/flash": {"index_head_dim": "The engines take only 128."},
    "llava/original": SIZES,
    "moss_vl/moss_vl": {
        "spatial_merge_size": REMOTE,
        "prompts": "A frame has one token. Its rows and columns are in cross_attention.json.",
    },
    "qwen2_vl/opencua": {"spatial_merge_size": REMOTE},
    "qwen3_vl/alpamayo2_super": {"head_dim": "It is Qwen3-VL's, whose vectors hold it."},
    "mimo/mimo_v2_omni": NO_SCALING | {"max_position_embeddings": REMOTE},
    "minicpm/minicpmv": SIZES | {"rope_theta": REMOTE},
    "mistral/adapted": dict.fromkeys(SIZES, "The engine always copies it from params.json."),
    "olmo/molmo": {"num_key_value_heads": REMOTE},
    "cosmos3/alpamayo2_edge": dict.fromkeys(
        ("head_dim", "scaling"), "It is Cosmos3 Edge's, whose vectors hold it."
    ),
    "others/moondream3": {"attention": "Its learned scales show only where its forward runs."},
    "dots/dots_ocr": dict.fromkeys(SIZES, "They are Qwen2's, whose vectors hold them."),
    "others/bagel": {
        "prompts": "Its images have no grids.",
        "its own code": "The rule for images was written from reading it. vLLM counts the tokens.",
    },
    "others/fireredasr2": SIZES,
    "others/midashenglm": NO_SCALING,
    "others/ultravox": {"max_position_embeddings": "It is Llama's, whose vectors hold it."},
    "phi3/phi4_siglip": {"scaling": "Phi-3 takes only LongRoPE, which its own vectors hold."},
    "unlimited_ocr/pages": {
        "prompts": "Its images have no grids.",
        "attention": "Only a GPU builds it. That it has no norm was read from both engines.",
        "image_token_id": "The default is SGLang's. vLLM has none.",
    },
}


def split(config):
    """The keys that a sample holds, and the others."""
    recorded, others = {}, {}
    for key, value in config.items():
        if isinstance(value, dict) and "rope" not in key:
            inner, others[key] = split(value)
            is_tower = "vision" in key or "audio" in key
            if is_tower:
                own = {k: v for k, v in inner.items() if "merge" in k or "shuffle" in k}
                inner, others[key] = own, {k: v for k, v in value.items() if k not in own}
            if inner:
                recorded[key] = inner
        elif value is not None and value != cases.YARN:
            (recorded if RECORDED.search(key) else others)[key] = value
        elif value is None and "rope" not in key:
            others[key] = None
    return recorded, others


def merged(below, above):
    both = {
        key: merged(below[key], above[key])
        for key in below.keys() & above.keys()
        if isinstance(below[key], dict)
    }
    return below | above | both


def as_layer(seen):
    def rotate(q, positions):
        if positions.max() >= 2048:  # A Triton kernel would read past its table.
            raise IndexError
        positions = positions.reshape(seen.num_axes, -1)
        return torch.stack([seen.rotate(positions, head.contiguous()) for head in q.unbind(1)], 1)

    return measured(rotate, seen.head_dim, axes=seen.num_axes, softmax_factor=seen.softmax_factor)


def as_layers(layers):
    """Layers that agree on one token become one object, which is measured once."""
    known = {}

    def layer(seen):
        at, q = torch.tensor([[29], [17], [11]]), torch.linspace(1, 2, seen.head_dim)[None]
        out = seen.rotate(at[: seen.num_axes], q)
        return known.setdefault((seen.softmax_factor, *out[0].tolist()), as_layer(seen))

    return [seen and layer(seen) for seen in layers]


def prompts(style):
    drawn = {f"random {seed}": random_parts(random.Random(seed)) for seed in RANDOM_SEEDS}
    return {name: style.prompt(parts) for name, parts in (PARTS | drawn).items()}


def values(config, key):
    return [
        found
        for section in config.values()
        if isinstance(section, dict)
        for found in values(section, key)
    ] + ([config[key]] if key in config else [])


def built(module, case, config):
    """The case that gives the engine this sample."""
    # The engines' factories apply a fraction to any model, whether or not its own code does.
    for key in ("partial_rotary_factor", *KEPT.get(module, ())):
        if values(config, key) != values(split(case.config)[0], key):
            raise ValueError(f"The engine is no authority on {key}.")
    if reason := dispute(case, split(case.config)[0], config):
        raise ValueError(reason)
    if module.startswith("moss_vl") and "model_type" not in config.get("text_config", {}):
        raise ValueError("Only its remote code makes a config of an unnamed section.")
    return replace(case, config=merged(split(case.config)[1], config))


def reference(module, case, config):
    case = built(module, case, config)
    model, observed = observe_model(case)
    found = Reference(
        as_layers(observed.layers),
        named={"indexer": as_layer(observed.indexer)} if observed.indexer else {},
        attention=steps_of(case, observed),
        context_length=trained_length(observed.config),
    )
    if module == "others/bagel":
        return with_bagel_prompts(found)
    if max(seen.num_axes for seen in observed.layers if seen) == 1 or module.endswith("by_layer"):
        return found
    by_name = prompts(style_of(case, model))
    by_tokens = {tuple(prompt.ids): prompt for prompt in by_name.values()}
    return replace(
        found,
        inputs=[{"name": name, "input_ids": p.ids, **p.outputs()} for name, p in by_name.items()],
        positions=lambda input_ids, **_: engine_positions(case, model, by_tokens[tuple(input_ids)]),
    )


def with_bagel_prompts(found):
    """vLLM counts the tokens. These positions were written from reading BAGEL's own code."""
    drawn = {"two images": [0, 6, 0, 0, 3, 0], "adjacent": [2, 4], "text": [0, 0]}  # 0 is text
    sizes, inputs = {}, []
    for name, patches in drawn.items():
        parts = [[151652, *[151655] * n, 151653] if n else [TEXT] for n in patches]
        inputs.append({"name": name, "input_ids": [token for part in parts for token in part]})
        sizes[tuple(inputs[-1]["input_ids"])] = [len(part) for part in parts]

    def positions(input_ids):
        counts = torch.tensor(sizes[tuple(input_ids)])
        return torch.repeat_interleave(counts)[None], len(counts) - len(input_ids)

    return replace(found, inputs=inputs, positions=positions)


def trained_length(config):
    """The language model's maximum position, unless a scaling extends it."""
    for key in ("text_config", "llm_config", "language_config"):
        if isinstance(config.get(key), dict) and "mm_hidden_size" not in config:  # LLaVA is flat.
            return trained_length(config[key])
    is_scaled = "'factor'" in repr([config.get("rope_parameters"), config.get("rope_scaling")])
    length = config.get("max_position_embeddings", config.get("max_position_embedding"))
    return None if is_scaled else length


def record_cases(module, names):
    by_name = {case.name: case for case in cases.CASES}
    first, *others = (by_name[name] for name in ([names] if isinstance(names, str) else names))
    return record(
        first.architecture,
        split(first.config)[0],
        partial(reference, module, first),
        oracle=ORACLES[ENGINE],
        configs={case.variant or "plain": split(case.config)[0] for case in others},
        scalings=("yarn", "llama3"),
        unproven=KEPT.get(module, {}) | UNPROVEN.get(module, {}),
    )


def record_cross_attention():
    module = "moss_vl/cross_attention"
    (case,) = (case for case in cases.CASES if case.architecture.startswith("MossVL"))

    def keys_reference(config):
        model, observed = observe_model(built(module, case, config))
        seen, style = observed.layers[1], style_of(case, model)
        calls = {}
        for prompt in prompts(style).values():
            if grids := prompt.outputs().get("grid_thw"):
                sizes = [[t, h // style.merge, w // style.merge] for t, h, w in grids]
                calls[tuple(prompt.ids)] = prompt, {"grid_thw": sizes, "input_ids": prompt.ids}

        def rotate(q, grid_thw, input_ids):
            at = moss_positions(model.config, calls[tuple(input_ids)][0])[2]
            return torch.stack([seen.rotate(at, head.repeat(at.shape[1], 1)) for head in q[0]], 1)

        inputs = [call for _, call in calls.values()]
        return Reference(Axial(rotate, seen.head_dim), attention=observed.steps[1], inputs=inputs)

    name = f"{case.architecture}.cross_attention"
    return record(
        name,
        split(case.config)[0],
        keys_reference,
        oracle=ORACLES[ENGINE],
        unproven=KEPT[module] | UNPROVEN.get(module, {}),
    )


def record_pages():
    from vllm.model_executor.layers.dash_attention import page_rope
    from vllm.transformers_utils.configs.unlimited_ocr import UnlimitedOCRConfig

    def pages_reference(config):
        section, text = config["sparse_attention_config"], config["language_config"]
        image, page = section["image_token_id"], section["page_token_id"]
        unfolded = section | {"sparse_rope_page_mod": 0}  # The positions hold the remainder.

        def layer(head_dim, main):
            return measured(lambda q, at: page_rope(q, *at, unfolded, main=main), head_dim, axes=2)

        def positions(input_ids):
            longer = page_positions(section, [*input_ids, TEXT, TEXT, TEXT])
            return page_positions(section, input_ids), None, longer[:, len(input_ids) :]

        two = [TEXT, page, image, image, image, page, image, image, TEXT, TEXT]
        tokens = {
            "a response": [*two, *[page, TEXT, TEXT] * 3],
            "four pages": [*[page, image, image] * 4, TEXT],
            "two pages": two,
            "image last": [page, image, image],
        }
        attention = layer(text["hidden_size"] // text["num_attention_heads"], main=True)
        return Reference(
            [attention] * text["num_hidden_layers"],
            named={"indexer": layer(section["sparse_index_dim"], main=False)},
            context_length=UnlimitedOCRConfig(**copy.deepcopy(config)).max_position_embeddings,
            inputs=[{"name": name, "input_ids": ids} for name, ids in tokens.items()],
            positions=positions,
        )

    sizes = {"hidden_size": 128, "num_attention_heads": 4, "num_hidden_layers": 2}
    example = {"language_config": sizes, "sparse_attention_config": cases.PAGES}
    oracle = "vLLM 0.36's page_rope and prompt_page_positions, run"
    return record(
        "UnlimitedOCRV2ForCausalLM",
        example,
        pages_reference,
        oracle=oracle,
        scalings=(),
        unproven=UNPROVEN.get("unlimited_ocr/pages"),
    )


def record_from_transformers(architecture, model_type, key, example):
    """For a model whose language model the engine does not build a rotary layer for."""
    oracle = f"transformers' {model_type}, run. That the model holds one is read from vLLM 0.36."

    def inner_reference(config):
        return from_transformers((config[key] if key else config) | {"model_type": model_type})

    return record(
        architecture, example, inner_reference, oracle=oracle, unproven=UNPROVEN["phi3/phi4_siglip"]
    )


def recordings():
    """Each plugin module of this engine, and a function that records its vectors."""
    for module, groups in MODULES.items():
        if f"'{ENGINE}-" in repr(groups):
            yield module, lambda m=module, g=groups: [record_cases(m, names) for names in g]
    if ENGINE == "sglang":
        yield "moss_vl/cross_attention", lambda: [record_cross_attention()]
    else:
        yield "unlimited_ocr/pages", lambda: [record_pages()]
        phi = {
            "hidden_size": 96,
            "num_attention_heads": 4,
            "num_hidden_layers": 3,
            "rope_theta": 7e3,
            "partial_rotary_factor": 0.75,
            "max_position_embeddings": 512,
        }
        yield (
            "phi3/phi4_siglip",
            lambda: [record_from_transformers("Phi4ForCausalLMV", "phi3", None, phi)],
        )


def main(wanted):
    for module, run in recordings():
        if not wanted or module in wanted:
            folder, name = module.split("/")
            path = PLUGINS / folder / f"ropecore_{folder}" / "vectors" / f"{name}.json"
            write_vectors(path, *run())
            print("recorded", module, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
