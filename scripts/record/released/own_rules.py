"""M-RoPE models with position rules of their own. Each needs prompts as its processor writes."""

import dataclasses
import itertools
from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import transformers
from job import Job, Json
from support import special_prompts

from ropecore.testing import Reference, from_transformers
from ropecore_tools.kit.transformers_model import parsed_config
from ropecore_tools.kit.transformers_positions import reference_positions, rope_index

TEXT = {
    "hidden_size": 32,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "num_hidden_layers": 5,
    "max_position_embeddings": 256,
    "rms_norm_eps": 0.03,
    "rope_parameters": {"rope_type": "default", "rope_theta": 700.0, "mrope_section": [4, 3, 1]},
}
# The ids that `special_prompts` writes, by the config key that names each.
OMNI_IDS = {
    "image_token_id": 151655,
    "video_token_id": 151656,
    "audio_token_id": 151646,
    "audio_start_token_id": 151647,
    "audio_end_token_id": 151648,
    "vision_start_token_id": 151652,
}
MINICPMV_IDS = {k: v for k, v in special_prompts.CONFIGS["minicpmv4_7"].items() if "_id" in k}
GLM_IMAGE_IDS = {
    "image_token_id": 167855,
    "image_start_token_id": 16384,
    "image_end_token_id": 16385,
}


_BLOCKS = {
    "sliding_attention": {"rope_type": "default", "rope_theta": 300.0},
    "full_attention": {"rope_type": "linear", "factor": 3.0, "rope_theta": 700.0},
}
MORE: dict[str, Json] = {
    "neomme": {
        "configs": {
            "scaled": {"model_type": "neomme", "head_dim": 32, "rope_parameters": _BLOCKS},
            "narrow heads": {
                "model_type": "neomme",
                "hidden_size": 1024,
                "num_attention_heads": 16,
                "head_dim": 32,
            },
        },
        "unproven": {"prompts": "Its processor writes one image alone, and never text after it."},
    }
}


def other_ids(ids: dict[str, int]) -> dict[str, int]:
    return dict(zip(ids, itertools.count(900)))


def prompt(name: str, draft: Any, ids: dict[str, int], parsed: Any, **changes: Any) -> Json:
    """A draft with the ids that the config has."""
    own = {token: getattr(parsed, key) for key, token in ids.items()}
    input_ids = [own.get(token, token) for token in draft.ids]
    return {"name": name, "input_ids": input_ids, **draft.inputs(), **changes}


def with_prompts(config: Json, prompts: list[Json], **options: Any) -> Reference:
    def positions(input_ids: list[int], **inputs: Any) -> Any:
        return reference_positions(config, input_ids, special_prompts.forwarded(inputs))

    found = from_transformers(config, image=0, **options)
    return dataclasses.replace(found, inputs=prompts, positions=positions)


def omni(version: float, config: Json, audio: Any = None) -> Reference:
    parsed = parsed_config(config)
    stage = getattr(parsed, "thinker_config", parsed)
    merge = getattr(stage, "vision_config", stage).spatial_merge_size
    window = 2 * getattr(audio or getattr(stage, "audio_config", None), "n_window", 50)

    def heard(length: int) -> int:
        if version == 2.5:
            return ((length - 1) // 2 - 1) // 2 + 1
        return length // window * 13 + len(range(0, length % window, 8))

    def add_grid(
        draft: Any, modality: str, frames: int, rows: int, columns: int, **data: Any
    ) -> None:
        data[f"{modality}_grid_thw"] = [[frames, rows * merge, columns * merge]]
        draft.add(1, 151652)
        draft.block(modality, OMNI_IDS[f"{modality}_token_id"], frames * rows * columns, **data)
        draft.add(151653, 1)

    silent, sound = special_prompts.Draft(None), special_prompts.Draft(None)
    add_grid(silent, "image", 1, 2, 3)
    silent.add(151647)
    silent.block("audio", 151646, heard(130), audio_seqlens=[130])
    silent.add(151648)
    add_grid(silent, "video", 3, 3, 2, video_second_per_grid=[0.3])
    add_grid(silent, "video", 2, 1, 2, video_second_per_grid=[1.25])
    prompts = [prompt("silent", silent, OMNI_IDS, stage, use_audio_in_video=False)]
    # The turns that sound and frames take are written for the released rate.
    if stage.position_id_per_seconds == (25 if version == 2.5 else 13):
        sound.add(1, 151652, 151647)
        for name in special_prompts._turns(version, 3, 4, 1.0, heard(220)):
            sound.add(OMNI_IDS[f"{name}_token_id"], modality=name)
        sound.add(151648, 151653, 1)
        grid = [[3, 2 * merge, 2 * merge]]
        outputs = {"video_grid_thw": grid, "video_second_per_grid": [1.0], "audio_seqlens": [220]}
        prompts.append(prompt("sound", sound, OMNI_IDS, stage, **outputs, use_audio_in_video=True))
    return with_prompts(config, prompts)


def omni_example(model_type: str, as_index: bool = True) -> Json:
    stage = other_ids(OMNI_IDS) | {"position_id_per_seconds": 13 if "qwen3" in model_type else 25}
    if "qwen2_5" in model_type and as_index:
        stage = {
            key.replace("_id", "_index") if key in list(OMNI_IDS)[:3] else key: value
            for key, value in stage.items()
        }
    if model_type == "qwen2_5_omni_talker":
        return {"model_type": model_type, **stage, **TEXT, "spatial_merge_size": 3}
    if model_type == "qwen3_omni_moe_talker":
        text = TEXT | {"shared_expert_intermediate_size": 8}
        return {"model_type": model_type, **stage, "text_config": text, "spatial_merge_size": 3}
    stage |= {"vision_config": {"depth": 1, "spatial_merge_size": 3}}
    stage |= {"audio_config": {"encoder_layers": 1, "n_window": 40}, "text_config": TEXT}
    return {"model_type": model_type, "thinker_config": stage}


def qwen3_talker(config: Json) -> Reference:
    """transformers has its config class, but not under a model type."""
    source = transformers.models.qwen3_omni_moe.configuration_qwen3_omni_moe
    name = config["model_type"]
    transformers.CONFIG_MAPPING.register(name, source.Qwen3OmniMoeTalkerConfig, exist_ok=True)
    # In the whole model, the talker is handed the thinker's audio settings.
    audio = SimpleNamespace(n_window=config.get("audio_config", {}).get("n_window", 50))
    rope_index(config).__self__.config.audio_config = audio
    return omni(3, config, audio)


def drafted(family: str, ids: dict[str, int], config: Json, seed: int) -> list[Json]:
    drafts = special_prompts.drafts(family, seed, 4)
    parsed = parsed_config(config)
    return [prompt(f"{n + 1} items", drafts[n], ids, parsed) for n in (2, 1, 0)]


def minicpmv(config: Json) -> Reference:
    prompts = drafted("minicpmv4_7", MINICPMV_IDS, config, seed=3)
    if parsed_config(config).downsample_mode == "4x":
        for each in prompts:
            for key in each.keys() & {"target_sizes", "target_sizes_videos"}:
                each[key] = (np.array(each[key]) // 2).tolist()
    return with_prompts(config, prompts)


def glm_image(config: Json) -> Reference:
    def positions(input_ids: list[int], **inputs: Any) -> Any:
        ids, _ = reference_positions(config, input_ids, inputs)
        return ids, None, rope_index(config).__self__._cached_decode_position_ids[0][:, :-1]

    found = with_prompts(config, drafted("glm_image", GLM_IMAGE_IDS, config, seed=1))
    return dataclasses.replace(found, positions=positions)


def hunyuan_vl(config: Json) -> Reference:
    return from_transformers(config, video=None, extra_columns=1, start=[2], end=[3])


def neomme(config: Json) -> Reference:
    """Its processor makes the positions, and not its model: this rule is written from reading."""
    parsed = parsed_config(config)

    def page(rows: int, columns: int) -> Json:
        row = [*[parsed.image_token_id] * columns, 8]
        ids = [parsed.document_token_id, parsed.image_token_id, *row * rows]
        return {"name": f"{rows}x{columns}", "input_ids": ids, "image_grid_hw": [[rows, columns]]}

    def positions(input_ids: list[int], image_grid_hw: list[list[int]]) -> Any:
        ((rows, columns),) = image_grid_hw
        cells = [(2 + row, 2 + column) for row in range(rows) for column in range(columns + 1)]
        return np.array([(0, 0), (1, 1), *cells]).T, None

    found = from_transformers(config, axes=2)
    return dataclasses.replace(found, inputs=[page(2, 3), page(4, 1)], positions=positions)


def jobs() -> Iterator[Job]:
    for name in ("qwen2_5_omni", "qwen2_5_omni_talker", "qwen3_omni_moe"):
        configs = {"other spellings": omni_example(name, as_index=False)} if "2_5" in name else {}
        reference = partial(omni, 2.5 if "2_5" in name else 3)
        yield Job(name, partial(omni_example, name), reference, configs)
    name = "qwen3_omni_moe_talker"
    unproven = {"spatial_merge_size": "transformers' talker has no default for it."}
    yield Job(name, partial(omni_example, name), qwen3_talker, unproven=unproven)

    whole_head = TEXT | {"model_type": "qwen3_5_text", "partial_rotary_factor": 1.0}
    four_axes = TEXT | {"rope_parameters": {"rope_theta": 700.0, "mrope_section": [3, 1, 2, 2]}}
    pages = {"head_dim": 32, "num_hidden_layers": 8, "max_position_embeddings": 256}
    pages["norm_eps"] = 0.03
    examples = {
        "minicpmv4_7": other_ids(MINICPMV_IDS) | {"text_config": whole_head},
        "glm_image": other_ids(GLM_IMAGE_IDS) | {"text_config": TEXT},
        "hunyuan_vl": {
            "image_token_id": 900,
            "vision_config": {"spatial_merge_size": 3},
            "text_config": four_axes,
        },
        "neomme": pages | {"document_token_id": 900, "image_token_id": 901},
    }
    for (name, example), reference in zip(
        examples.items(), (minicpmv, glm_image, hunyuan_vl, neomme), strict=True
    ):
        yield Job(name, partial(dict, example, model_type=name), reference, **MORE.get(name, {}))
