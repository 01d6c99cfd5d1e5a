"""What vision towers refuse: learned angles, configs that no model could have, and bad inputs."""

import pytest

import ropecore
from ropecore import ConfigError, PromptError


def tower(model_type, /, **keys):
    return ropecore.load({"model_type": model_type, "vision_config": keys}, part="vision")


@pytest.mark.parametrize(
    ("model_type", "part"),
    [("mlcd_vision_model", None), ("lightglue", None), ("llava_onevision1_5", "vision")],
)
def test_learned_angles_are_refused(model_type, part):
    with pytest.raises(ConfigError, match="learned"):
        ropecore.load({"model_type": model_type}, part=part)


def test_a_tower_loads_although_its_language_model_is_refused():
    config = {"model_type": "mistral_large4"}
    with pytest.raises(ConfigError, match="learned"):
        ropecore.load(config)
    assert ropecore.load(config, part="vision").specs["default"].head_dim == 128


@pytest.mark.parametrize(
    ("model_type", "keys", "message"),
    [
        ("qwen3_vl", {"hidden_size": 36, "num_heads": 2}, "heads of 18 channels.*multiple of 4"),
        ("qwen3_vl", {"head_dim": 64}, "head_dim is 64, but .* 1152, among 16 heads"),
        ("qwen3_vl", {"rope_scaling": {"type": "linear", "factor": 2}}, "takes no scaling"),
        ("qwen3_vl", {"spatial_merge_size": 0}, "spatial_merge_size is 0"),
        ("qwen2_5_vl", {"window_size": 20}, "less than one merged patch, of 28"),
        ("llava", {}, "'clip_vision_model', but .* serves only the tower 'pixtral'"),
        ("mistral3", {"model_type": "siglip_vision_model"}, "serves only the tower 'pixtral'"),
        ("lfm3_vl", {"layer_types": ["conv"]}, "needs one for each of the 14 layers"),
    ],
)
def test_a_config_that_the_tower_cannot_have_is_refused_on_loading(model_type, keys, message):
    with pytest.raises(ConfigError, match=message):
        tower(model_type, **keys)


def test_a_whole_model_with_its_towers_model_type_is_not_taken_for_the_tower():
    config = {"model_type": "pixtral", "text_config": {"model_type": "mistral"}}
    with pytest.raises(ConfigError, match="shows a whole model"):
        ropecore.load(config)
    whole = ropecore.load(config | {"architectures": ["PixtralForConditionalGeneration"]})
    assert whole.num_axes == 1


@pytest.mark.parametrize("side", [3000, 2**31])
def test_a_window_that_would_exhaust_memory_is_refused(side):
    model = tower("sam3", backbone_config={"window_size": side})
    with pytest.raises(PromptError, match="the limit is"):
        model.axial_positions([[1, 72, 72]], layer="window")


def test_a_model_with_an_optional_tower_may_have_none():
    with pytest.raises(ConfigError, match="has no vision tower"):
        ropecore.load({"model_type": "gemma4", "vision_config": None}, part="vision")


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("qwen2_vl.vision", {"grid_thw": [[1, 4, 5]]}, "merge size, 2"),
        ("qwen2_vl.vision", {"grid_thw": [[1, 4, 4]], "text_length": 3}, "no use for"),
        ("qwen2_5_vl.vision", {"grid_thw": [[1, 2**20, 2**20]]}, "the limit is"),
        ("glm4v.vision", {}, "needs the input grid_thw"),
        ("video_llama_3.vision", {"grid_thw": [[1, 2, 2]]}, "needs the input merge_sizes"),
        ("video_llama_3.vision", {"grid_thw": [[1, 2, 2]], "merge_sizes": [1, 2]}, "one whole"),
        ("llama4.vision", {"grid_thw": [[1, 24, 24]]}, "32 x 32"),
        ("pixtral", {"grid_thw": [[2, 4, 4]]}, "takes images"),
        ("dinov3_vit", {"grid_thw": [[1, 4, 4]] * 2}, "at most 1"),
        ("gemma4_vision", {"grid_thw": [[1, 3, 3]], "padded_length": 8}, "Cannot pad to 8"),
        ("sam3.vision", {"grid_thw": [[1, 24, 24]], "layer": "global"}, "72 x 72"),
        ("sam2_video", {"grid_thw": [[1, 32, 128]]}, "64 rows and 64 columns"),
        ("edgetam_video", {"grid_thw": [[2, 64, 64]]}, 'layer="memory"'),
        ("vjepa2", {"grid_thw": [[1, 2, 2]], "indices": [0, 1]}, "no use for"),
        ("vjepa2", {"indices": [-1]}, "indices is"),
        ("pe_video.vision", {}, "needs the input text_length"),
    ],
)
def test_inputs_that_do_not_fit_are_a_prompt_error(name, inputs, message):
    model = ropecore.load({}, architecture=name)
    with pytest.raises(PromptError, match=message):
        model.axial_positions(**inputs)


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "qwen3_vl", "hidden_size": 64, "num_heads": 2, "depth": 3, "patch_size": 16},
        {"model_type": "step3p7", "vision_config": {"width": 64, "heads": 2, "layers": 3}},
        {
            "model_type": "dots3_note",
            "vision_config": {
                "embed_dim": 64,
                "hidden_size": 5120,
                "num_heads": 2,
                "num_hidden_layers": 3,
            },
        },
        {
            "model_type": "ovis2_5",
            "vit_config": {"hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 3},
        },
        {
            "model_type": "kimi_k25",
            "vision_config": {
                "vt_hidden_size": 64,
                "vt_num_attention_heads": 2,
                "vt_num_hidden_layers": 3,
            },
        },
    ],
    ids=lambda config: config["model_type"],
)
def test_sizes_are_read_where_the_original_checkpoints_write_them(config):
    model = ropecore.load(config, part="vision")
    assert (model.specs["default"].head_dim, len(model.layers)) == (32, 3)


def test_an_outer_base_does_not_reach_the_grounding_head_of_molmo3():
    config = {"model_type": "molmo3", "rope_theta": 33}
    with pytest.raises(ropecore.ConfigError, match="rope_theta"):
        ropecore.load(config, part="vision")
    model = ropecore.load(config, part="vision", ignore=["rope_theta"])
    assert model.specs["grounding"].scaling.base == 50_000
