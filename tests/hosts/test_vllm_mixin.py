"""The parts of the vLLM integration that need no vLLM. tests/hosts/vllm has the rest."""

import copy
import importlib
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.small_configs import IMAGE, TEXT, VISION

import ropecore
from ropecore import ConfigError, PromptError, registry
from ropecore_hosts.vllm import MRoPEMixin, register
from ropecore_hosts.vllm.registry import _with_mixin


class Network(MRoPEMixin, torch.nn.Module):
    def __init__(self, *, vllm_config, prefix=""):
        torch.nn.Module.__init__(self)


def build(config, cls=Network, **changes):
    settings = {"uses_mrope": True, "mrope_num_dims": 3, "multimodal_config": None} | changes
    model_config = SimpleNamespace(hf_config=config, **settings)
    return cls(vllm_config=SimpleNamespace(model_config=model_config))


def image(offset, length, data):
    span = SimpleNamespace(offset=offset, length=length)
    fields = data and {name: SimpleNamespace(data=value) for name, value in data.items()}
    return SimpleNamespace(modality="image", mm_position=span, data=fields)


@pytest.fixture
def config_with(monkeypatch):
    """Makes the config of a model whose positions are a given function of the prompt's length."""
    monkeypatch.delenv("ROPECORE_VLLM_TRUNCATE", raising=False)

    def make(place):
        class Plugin:
            @ropecore.hookimpl
            def rope_config(self, config):
                spec = ropecore.RotarySpec(head_dim=6, inv_freq=[1.0] * 3, axes=[0, 1, 2])
                return ropecore.RopeLayout.uniform(spec)

            @ropecore.hookimpl
            def mrope_input_positions(self, config, prompt):
                return place(len(prompt))

        registry.register(Plugin(), "made_up")
        return {"model_type": "made_up"}

    yield make
    registry.unregister("made_up")


def squeezed(length):
    """The second token is a quarter after the first, so delta is -0.75."""
    row = np.maximum(np.arange(length + 1) - 0.75, 0)
    return ropecore.Positions(np.tile(row[:-1], (3, 1)), row[-1])


def test_it_satisfies_the_protocol_and_survives_a_copy():
    model = copy.deepcopy(build(VISION))
    assert isinstance(model, ropecore.SupportsMRoPE) and registry.supports_mrope(Network)
    features = [image(1, 4, {"image_grid_thw": torch.tensor([1, 4, 4])})]
    ids, delta = model.get_mrope_input_positions([5, *[IMAGE] * 4, 6], features)
    assert ids.tolist() == [[0, 1, 1, 1, 1, 3], [0, 1, 1, 2, 2, 3], [0, 1, 2, 1, 2, 3]]
    assert delta == -2


def test_a_placeholder_that_a_user_typed_is_text():
    ids, delta = build(VISION).get_mrope_input_positions([5, IMAGE, 6], [])
    assert (ids.tolist(), delta) == ([[0, 1, 2]] * 3, 0)


def test_an_item_without_its_outputs_is_refused():
    with pytest.raises(PromptError, match="image_grid_thw"):
        build(VISION).get_mrope_input_positions([IMAGE] * 4, [image(0, 4, None)])


def test_a_class_built_from_a_config_alone_and_a_named_plugin():
    class Plain(MRoPEMixin):
        ropecore_architecture = "qwen2_5_vl"
        config = VISION | {"architectures": ["Theirs"], "model_type": "theirs"}

    assert Plain().get_mrope_input_positions([5, 6], [])[0].tolist() == [[0, 1]] * 3


def test_fractions_are_refused_at_the_start(config_with):
    with pytest.raises(ConfigError, match="ROPECORE_VLLM_TRUNCATE=1"):
        build(config_with(squeezed))


def test_fractions_that_only_some_prompts_have_are_refused(config_with):
    whole = ropecore.Positions([[0]] * 3, 1)
    model = build(config_with(lambda length: squeezed(length) if length > 1 else whole))
    with pytest.raises(ConfigError, match="fractional"):
        model.get_mrope_input_positions([5, 6], [])


@pytest.mark.parametrize("by", ["variable", "class"])
def test_truncated_decoding_agrees_with_a_longer_prefill(by, config_with, monkeypatch):
    monkeypatch.setenv("ROPECORE_VLLM_TRUNCATE", str(int(by == "variable")))
    cls = type("Truncating", (Network,), {"ropecore_truncate": by == "class"})
    model = build(config_with(squeezed), cls)
    ids, delta = model.get_mrope_input_positions([5] * 3, [])
    assert (ids.dtype, ids[0].tolist(), delta) == (torch.int64, [0, 0, 1], -1)
    assert model.get_mrope_input_positions([5] * 4, [])[0][0, 3] == 3 + delta


def test_generated_tokens_that_are_not_text_are_refused(config_with):
    def place(length):
        return ropecore.Positions([range(length)] * 3, length + 1, future=[[length] * 2] * 3)

    with pytest.raises(PromptError, match="next 2 tokens"):
        build(config_with(place)).get_mrope_input_positions([5, 6], [])


def test_settings_that_would_misplace_tokens():
    with pytest.raises(ConfigError, match="has no M-RoPE"):
        build(TEXT)
    with pytest.raises(ConfigError, match="3 position axes, but vLLM makes room for 4"):
        build(VISION, mrope_num_dims=4)
    with pytest.raises(ConfigError, match=r"no mrope_section.*--hf-overrides"):
        build(VISION, uses_mrope=False)
    build(VISION, uses_mrope=False, is_multimodal_model=False)


def test_a_key_that_is_refused_can_be_waived_in_a_server(monkeypatch):
    config = VISION | {"rope_stretch": 2}
    with pytest.raises(ConfigError, match=r"(?s)rope_stretch.*ROPECORE_IGNORE"):
        build(config)
    monkeypatch.setenv("ROPECORE_IGNORE", "other_key, rope_stretch")
    assert build(config).get_mrope_input_positions([5], [])[1] == 0


@pytest.mark.filterwarnings("error")
def test_a_video_with_no_timing_gets_vllms_default():
    config = {"model_type": "qwen2_5_vl", "vision_config": {"tokens_per_second": 4}}
    tokens, video = [151656] * 3, image(0, 3, {"video_grid_thw": torch.tensor([3, 2, 2])})
    video.modality = "video"
    assert build(config).get_mrope_input_positions(tokens, [video])[0][0].tolist() == [0, 4, 8]
    # vLLM's own classes each have their default.
    served = build(config, _with_mixin(Stock, "qwen2_5_vl"))
    assert served.get_mrope_input_positions(tokens, [video]) == "its own"


def test_a_base_gets_the_arguments_in_its_new():
    class Quantised:
        def __new__(cls, *args, **kwargs):
            self = super().__new__(cls)
            self.given = kwargs
            return self

    model = build(VISION, type("Both", (Network, Quantised), {}))
    assert model.given["vllm_config"].model_config.hf_config is VISION


@pytest.mark.parametrize("key", ["image_start_id", "newline_id"])
def test_a_key_that_only_images_need_is_missed_at_the_start(key):
    markers = "image_start_id image_end_id slice_start_id slice_end_id newline_id"
    whole = {"model_type": "minicpmv4_7"} | {name: 1 + i for i, name in enumerate(markers.split())}
    config = {name: value for name, value in whole.items() if name != key}
    build(whole)
    with pytest.raises(ConfigError, match=f"{key}.* No image could be served"):
        build(config)
    build(config, is_multimodal_model=False)
    text_only = SimpleNamespace(
        get_limit_per_prompt=lambda modality: 0, is_multimodal_pruning_enabled=lambda: False
    )
    model = build(config, multimodal_config=text_only)
    assert model.get_mrope_input_positions([8, 9], [])[0].tolist() == [[0, 1]] * 3


class Stock:
    def __init__(self, *, vllm_config): ...

    def get_mrope_input_positions(self, input_tokens, mm_features):
        return "its own"


def test_a_class_that_only_inherits_the_hook_keeps_it():
    # This plugin has M-RoPE only where the config has.
    cls = _with_mixin(Stock, "EagleLlamaForCausalLM")
    assert registry.supports_mrope(cls.ropecore_architecture)
    assert build(TEXT, cls, uses_mrope=False).get_mrope_input_positions([5], []) == "its own"


def test_a_config_that_we_refuse_matters_only_if_vllm_would_ask():
    cls, refused = _with_mixin(Stock, "qwen2_5_vl"), {"text_config": {"rope_theta": -1}}
    assert build(refused, cls, uses_mrope=False).get_mrope_input_positions([5], []) == "its own"
    with pytest.raises(ConfigError, match="rope_theta"):
        build(refused, cls)


def test_a_worker_leaves_a_prompt_that_we_refuse_to_vllms_own_class(caplog):
    caplog.set_level("INFO", "vllm.ropecore")
    model = build(VISION, _with_mixin(Stock, "qwen2_5_vl"))
    assert model.get_mrope_input_positions([5], [])[0].tolist() == [[0]] * 3
    assert model.get_mrope_input_positions([IMAGE] * 4, [image(0, 4, None)]) == "its own"
    assert "image_grid_thw" in caplog.text


def test_a_mixin_that_another_base_would_hide_is_refused():
    with pytest.raises(TypeError, match="from Stock"):
        type("Hidden", (Stock, MRoPEMixin), {})


def test_a_misspelled_switch_is_refused(monkeypatch):
    monkeypatch.setenv("ROPECORE_VLLM", "on")
    with pytest.raises(ConfigError, match="ROPECORE_VLLM is 'on'"):
        register()


@pytest.mark.parametrize("host", ["vllm", "sglang"])
def test_another_release_is_refused_with_the_tested_one(host, monkeypatch):
    register = importlib.import_module(f"ropecore_hosts.{host}").register
    monkeypatch.setenv(f"ROPECORE_{host.upper()}_ROTARY", "1")
    # An older one, and a newer one in which the extension points have moved.
    for version, problem in (("0.1.0", "Upgrade"), ("99.0.0", "cannot plug into")):
        monkeypatch.setitem(sys.modules, host, SimpleNamespace(__version__=version))
        with pytest.raises(ConfigError, match=f"{problem}.*{version}.* tested with {host} "):
            register()


@pytest.mark.slow
def test_it_imports_nothing_heavy_unless_enabled():
    code = """
import sys
from ropecore_hosts import sglang, vllm
sglang.register()
vllm.register()
assert not {"vllm", "sglang", "torch", "numpy", "pluggy", "importlib_metadata"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"ROPECORE_VLLM": ""}, check=True)
