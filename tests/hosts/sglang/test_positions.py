"""The prompts of the plugins' vectors, as SGLang's own code splits them into items."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import ropecore
from ropecore_hosts.engines.positions import Placer
from ropecore_hosts.sglang import positions

SAMPLES = {
    sample["name"]: sample
    for path in Path(__file__).parents[3].glob("plugins/*/*/vectors/*.json")
    for sample in json.loads(path.read_text()).get("samples", ())
    if sample.get("cases")
}
OUTPUTS = {
    "image": ["image_grid_thw"],
    "video": ["video_grid_thw", "second_per_grid_ts", "video_second_per_grid"],
    "audio": ["audio_seqlens"],
}


def place(config, tokens, inputs, own_positions=None):
    """The request after our hook. Its items' placeholders have become hashes, as in a scheduler."""
    from sglang.srt.managers.mm_utils import get_new_expanded_mm_items
    from sglang.srt.managers.req_types import Modality, MultimodalDataItem, MultimodalInputs

    stage, tokens, items = config.get("thinker_config", config), np.array(tokens), []
    ids = {
        name: stage.get(f"{name}_token_id", stage.get(f"{name}_token_index")) for name in OUTPUTS
    }
    for name, keys in OUTPUTS.items():
        data = {key: torch.tensor(inputs[key]) for key in keys if key in inputs}
        if not len(own := np.flatnonzero(tokens == ids[name])):
            continue
        runs = np.split(own, np.flatnonzero(np.diff(own) > 1) + 1)
        item = MultimodalDataItem(modality=Modality[name.upper()], model_specific_data=data)
        item.offsets = [(int(run[0]), int(run[-1])) for run in runs]
        if name != "audio":
            item.feature = torch.zeros(data[keys[0]].prod(-1).sum(), 1)
        items.append(item)
        tokens[own] = 10**9
    media = MultimodalInputs(mm_items=get_new_expanded_mm_items(items), im_token_id=ids["image"])
    media.video_token_id, media.audio_token_id = ids["video"], ids["audio"]
    media.mrope_positions, errors = own_positions, []
    request = SimpleNamespace(
        origin_input_ids=tokens.tolist(),
        multimodal_inputs=media,
        set_finish_with_abort=errors.append,
    )
    placer = Placer(ropecore.load(config), "SGLang")
    positions.place(SimpleNamespace(ropecore_placer=placer), request)
    return media, errors


@pytest.mark.parametrize("name", ["qwen2_vl", "qwen2_5_vl", "qwen2_5_omni", "qwen3_vl", "qwen3_5"])
def test_a_family(name):
    for case in SAMPLES[name]["cases"]:
        if case["inputs"].get("use_audio_in_video"):  # SGLang never interleaves them.
            continue
        media, errors = place(SAMPLES[name]["config"], case["input_ids"], case["inputs"])
        assert not errors and media.mrope_positions.tolist() == case["positions"], case["name"]
        assert case["delta"] in (None, media.mrope_position_delta.item()), case["name"]


def test_an_image_between_two_videos_that_share_an_item():
    config = SAMPLES["qwen2_5_vl"]["config"]
    image, video = config["image_token_id"], config["video_token_id"]
    tokens = [5, video, video, 5, image, 5, video, video, video, 5]
    inputs = {"image_grid_thw": [[1, 2, 2]], "video_grid_thw": [[2, 2, 2], [3, 2, 2]]}
    inputs["second_per_grid_ts"] = [1.0, 2.0]
    media, errors = place(config, tokens, inputs)
    assert len(media.mm_items) == 2 and not errors
    assert torch.equal(media.mrope_positions, ropecore.load(config).positions(tokens, **inputs).ids)


def test_timing_that_only_sglangs_processor_saw_is_not_guessed():
    config, own = SAMPLES["qwen2_5_vl"]["config"], torch.zeros(3, 2)
    prompt = config, [config["video_token_id"]] * 2, {"video_grid_thw": [[2, 2, 2]]}
    media, errors = place(*prompt, own)
    assert media.mrope_positions is own and not errors
    assert "second_per_grid_ts" in place(*prompt)[1][0]


def test_the_start_takes_sglangs_own_config_class_and_counts_its_axes():
    from sglang.srt.configs.qwen3_5 import Qwen3_5Config

    rope = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25}
    rope |= {"mrope_section": [11, 11, 10], "mrope_interleaved": True}
    config = Qwen3_5Config(
        text_config={"rope_parameters": rope}, architectures=["Qwen3_5ForConditionalGeneration"]
    )
    settings = SimpleNamespace(hf_config=config, is_multimodal=True, model_is_mrope=True)
    scheduler = SimpleNamespace(model_config=settings)
    positions.start(scheduler)
    assert scheduler.ropecore_placer.model.num_axes == 3
    settings.model_is_mrope = False
    with pytest.raises(ropecore.ConfigError, match="SGLang makes room for 1"):
        positions.start(scheduler)
