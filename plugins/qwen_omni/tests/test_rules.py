import pytest

import ropecore
from ropecore import ConfigError, MediaItem, PromptError

VISION, VISION_END, SOUND, SOUND_END, V, A = 151652, 151653, 151647, 151648, 151656, 151646
TEXT = {"head_dim": 16, "rope_scaling": {"mrope_section": [4, 2, 2]}}
# Two frames of one token, 2.5 positions apart, and three tokens of sound.
WITH_SOUND = [VISION, SOUND, V, A, A, A, V, SOUND_END, VISION_END]
VIDEO = {"video_grid_thw": [[2, 2, 2]], "video_second_per_grid": [0.25]}
FRAMES = {"qwen2_5_omni": 12, "qwen3_omni_moe": 24}
TIMES = {
    "qwen2_5_omni": [0, 0, 1, 1, 2, 3, 3, 4, 4],
    "qwen3_omni_moe": [0, 1, 2, 2, 3, 4, 4.5, 5.5, 6.5],
}

both = pytest.mark.parametrize("family", FRAMES)


def load(family, architecture=None, **sections):
    thinker = {"text_config": TEXT, "position_id_per_seconds": 10}
    config = {"model_type": family, "thinker_config": thinker, **sections}
    return ropecore.load(config, architecture=architecture)


@both
@pytest.mark.parametrize(
    "names",
    ["", "audio_seqlens", "feature_attention_mask", "audio_feature_lengths feature_attention_mask"],
)
def test_any_form_of_the_audio_length(family, names):
    mask = [[1] * FRAMES[family] + [0] * 9]
    lengths = {name: mask if "mask" in name else [FRAMES[family]] for name in names.split()}
    assert load(family).positions(WITH_SOUND, **VIDEO, **lengths).ids[0].tolist() == TIMES[family]


@both
def test_spans_as_vllm_gives_them(family):
    video = {"video_grid_thw": [2, 2, 2], "second_per_grid_ts": 0.25, "use_audio_in_video": True}
    audio = {"audio_feature_lengths": FRAMES[family]}
    items = [MediaItem("video", 1, 7, video), MediaItem("audio", 1, 7, audio)]
    ids, delta = load(family).get_mrope_input_positions(WITH_SOUND, items)
    assert ids[0].tolist() == TIMES[family]
    assert delta == TIMES[family][-1] + 1 - len(WITH_SOUND)


@both
def test_a_silent_video_after_one_with_sound_is_a_grid(family):
    videos = {"video_grid_thw": [[2, 2, 2], [1, 2, 4]], "video_second_per_grid": [0.25, 1]}
    ids = load(family).positions([*WITH_SOUND, VISION, V, V], **videos, use_audio_in_video=True).ids
    assert (ids[:, -2:] - TIMES[family][-1] - 2).tolist() == [[0, 0], [0, 0], [0, 1]]


@both
@pytest.mark.parametrize("heard", ["01", "10", "0", "00100", "101"])
def test_an_audio_length_of_zero_is_a_silent_video(family, heard):
    rows = [WITH_SOUND if mark == "1" else [VISION, V, V, VISION_END] for mark in heard]
    videos = {key: value * len(rows) for key, value in VIDEO.items()}
    lengths = [FRAMES[family] * int(mark) for mark in heard]
    masks = [[1] * length + [0] * (30 - length) for length in lengths]
    tokens, model = [token for row in rows for token in row], load(family)
    numbers = [number for number, row in enumerate(rows, 1) for _ in row]
    for audio in ({"audio_seqlens": lengths}, {"feature_attention_mask": masks}):
        for mask in (None, [numbers]):
            got, _ = model.batch_positions([tokens], mask, **videos, **audio)
            assert got.tolist() == model.batch_positions([tokens], mask, **videos)[0].tolist()


@both
def test_clips_that_touch(family):
    positions = load(family).positions([A] * 6, audio_seqlens=[FRAMES[family]] * 2)
    assert positions.segments == [("audio", 0, 3), ("audio", 3, 6)]


@both
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"video_second_per_grid": None}, "video, starting at token 2, .* video_second_per_grid"),
        ({"video_second_per_grid": [1e30]}, "video 0 .* out of range"),
        ({"audio_seqlens": [900]}, r"audio 0 needs \d+ placeholder tokens .* has 3"),
        ({"audio_seqlens": []}, "audio 0, starting at token 3, needs an entry"),
        ({"video_grid_thw": [[3, 2, 2]]}, "video 0 needs 3 placeholder tokens"),
        (
            {"video_grid_thw": [[1, 2, 2]] * 2, "video_second_per_grid": [1, 1]},
            "video 0 needs 1 placeholder tokens, but the prompt has 2",
        ),
    ],
)
def test_faults_name_the_item(family, change, message):
    with pytest.raises(PromptError, match=message):
        load(family).positions(WITH_SOUND, **VIDEO | change)


@pytest.mark.parametrize("ids", [WITH_SOUND[1:], WITH_SOUND[:-2], [VISION, SOUND, V, V]])
def test_qwen2_5_needs_the_markers_that_share_positions(ids):
    with pytest.raises(PromptError, match=r"video 0, .* marker"):
        load("qwen2_5_omni").positions(ids, **VIDEO)


@pytest.mark.parametrize("types", [[0, 3, 2, 3, 3, 3, 2, 0, 0], [0, 0, 2, 3, 3, 3, 2, 1, 0]])
def test_qwen2_5_refuses_a_marker_that_is_typed_as_media(types):
    images = [[1, 2, 2]] * types.count(1)
    with pytest.raises(PromptError, match="no room for the audio marker"):
        load("qwen2_5_omni").positions(
            WITH_SOUND, **VIDEO, image_grid_thw=images, mm_token_type_ids=types
        )


@pytest.mark.parametrize(
    ("architecture", "head_dim", "axes"),
    [
        ("Qwen2_5OmniThinkerForConditionalGeneration", 16, 3),
        ("Qwen2_5OmniTalkerForConditionalGeneration", 128, 3),
        ("Qwen3OmniMoeTalkerForConditionalGeneration", 32, 3),
        ("Qwen3OmniMoeTalkerCodePredictorModel", 8, 1),
    ],
)
def test_the_architecture_picks_the_stage(architecture, head_dim, axes):
    talker = {"spatial_merge_size": 1}
    if "Qwen3" in architecture:
        talker["text_config"] = {"head_dim": 32, "rope_scaling": {"mrope_section": [6, 5, 5]}}
        talker["code_predictor_config"] = {"head_dim": 8}
    model = load("", architecture, talker_config=talker)
    assert (model.rotary().spec.head_dim, model.num_axes) == (head_dim, axes)
    assert ropecore.registry.supports_mrope(architecture) == (axes == 3)


def test_a_checkpoint_without_a_talker_has_none():
    with pytest.raises(ConfigError, match="talker_config is missing"):
        load("qwen3_omni_moe", "Qwen3OmniMoeTalkerForConditionalGeneration")


@pytest.mark.parametrize("family", ["qwen2_5_omni", "qwen3_omni_moe"])
def test_a_span_with_no_timing_is_refused(family):
    video = MediaItem("video", 1, 2, {"video_grid_thw": [2, 2, 2]})
    with pytest.raises(ropecore.PromptError, match="video_second_per_grid, which was not given"):
        load(family).get_mrope_input_positions([VISION, V, V], [video])
