"""The entry point, the registry, and what is refused when a model is built."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import ropecore
from ropecore.integrations.vllm import MRoPEMixin, register

NAME = "Qwen2_5_VLForConditionalGeneration"
SIZES = {"intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 2}
TEXT = SIZES | {"hidden_size": 128, "num_hidden_layers": 1}
ROPE = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [8, 12, 12]}
CONFIG = {
    "architectures": [NAME],
    "model_type": "qwen2_5_vl",
    "text_config": TEXT | {"rope_parameters": ROPE},
    "vision_config": {"depth": 1, "hidden_size": 64, "num_heads": 1, "tokens_per_second": 2},
}
THEIRS = CONFIG | {"architectures": ["TheirsForCausalLM"]}


def build(settings):
    """Build the model as vLLM would, as far as a refusal."""
    from vllm.model_executor.model_loader.utils import get_model_architecture

    cls, _ = get_model_architecture(settings)
    return cls(vllm_config=SimpleNamespace(model_config=settings), prefix="")


def test_a_new_process_enabled_and_not(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))

    def start(enabled):
        # An empty cache at first, so that vLLM inspects the model in its subprocess.
        env = os.environ | {"ROPECORE_VLLM": enabled, "VLLM_CACHE_ROOT": str(tmp_path / "cache")}
        command = [sys.executable, Path(__file__).with_name("worker.py"), tmp_path]
        run = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        (line,) = (line for line in run.stdout.splitlines() if line.startswith('{"class"'))
        return json.loads(line), run.stdout + run.stderr

    (on, on_log), (off, off_log) = start("1"), start("")
    assert on["class"] == ["ropecore_hosts.vllm.registry", NAME]
    assert off["class"] == ["vllm.model_executor.models.qwen2_5_vl", NAME]
    assert on["parameters"] == off["parameters"] > 0
    assert (on["times"], on["delta"]) == ([0, 1, 2, 3, 5, 6, 8, 9], 2)
    assert (off["times"], off["delta"]) == ([0, 1, 2, 3, 5, 6, 7, 8], 1)
    assert on["models_imported"] == off["models_imported"] == []
    assert not [name for name in on["ours_imported"] if name.startswith("ropecore_bundled")]
    assert not {"ropecore.rotary", "ropecore.model"} & {*on["ours_imported"], *off["ours_imported"]}
    assert "positions from ropecore" in on_log and "positions from ropecore" not in off_log


def test_registering_twice_changes_nothing_and_text_models_are_left_alone():
    from vllm import ModelRegistry

    before = dict(ModelRegistry.models)
    register()
    assert ModelRegistry.models == before
    assert type(before[NAME]).__module__.startswith("ropecore")
    assert type(before["Qwen2ForCausalLM"]).__module__.startswith("vllm")
    assert ropecore.registry.supports_mrope("Qwen3_5MTP")
    assert type(before["Qwen3_5MTP"]).__module__.startswith("vllm")


def test_the_subclass_has_the_interfaces_that_inspection_reports():
    from vllm import ModelRegistry
    from vllm.model_executor.models.registry import _ModelInfo

    entry = ModelRegistry.models[NAME]
    ours, stock = entry.load_model_cls(), entry.stock.load_model_cls()
    assert ours is not stock and ours is entry.load_model_cls()
    assert _ModelInfo.from_model_cls(ours) == _ModelInfo.from_model_cls(stock)


def test_a_quantised_model_finds_its_quant_config(model_config):
    from vllm import ModelRegistry
    from vllm.config import VllmConfig
    from vllm.model_executor.layers.quantization.fp8 import Fp8Config

    config = object.__new__(VllmConfig)  # Whose checks would want a GPU for FP8.
    config.model_config = model_config(CONFIG)
    config.quant_config = Fp8Config(ignored_layers=["model.visual.merger.mlp.0"])
    cls = ModelRegistry.models[NAME].load_model_cls()
    assert cls.__new__(cls, vllm_config=config, prefix="").quant_config is config.quant_config
    assert config.quant_config.ignored_layers == ["visual.merger.mlp.0"]


def test_pruning_is_refused(model_config):
    with pytest.raises(ropecore.ConfigError, match=r"video_pruning_rate is 0\.5"):
        build(model_config(CONFIG, video_pruning_rate=0.5))


def test_a_rule_on_one_axis_is_left_to_vllm(model_config):
    from vllm.model_executor.model_loader.utils import get_model_architecture

    config = {"architectures": ["GLM4VForCausalLM"], "model_type": "chatglm", "kv_channels": 32}
    settings = model_config(config | {"vision_config": {"image_size": 28}})
    cls, _ = get_model_architecture(settings)
    model = cls.__new__(cls, vllm_config=SimpleNamespace(model_config=settings, quant_config=None))
    assert not settings.uses_mrope
    assert vars(model)["_ropecore_placer"].model.num_axes == 1


def test_fractional_positions_are_refused(model_config):
    thinker = {
        "model_type": "qwen3_omni_moe_thinker",
        "text_config": TEXT | {"rope_parameters": ROPE},
    }
    with pytest.raises(ropecore.ConfigError, match="ROPECORE_VLLM_TRUNCATE=1"):
        build(model_config({"model_type": "qwen3_omni_moe", "thinker_config": thinker}))


@pytest.fixture
def theirs():
    from vllm import ModelRegistry

    class Theirs(MRoPEMixin, torch.nn.Module):
        def __init__(self, *, vllm_config, prefix=""):
            super().__init__()

        def embed_input_ids(self, input_ids): ...
        def forward(self, input_ids, positions): ...
        def compute_logits(self, hidden_states): ...

    ModelRegistry.register_model("TheirsForCausalLM", Theirs)
    yield Theirs
    del ModelRegistry.models["TheirsForCausalLM"]


def test_a_third_party_class(theirs, model_config, feature):
    from vllm.model_executor.models.interfaces import supports_mrope

    model = build(model_config(THEIRS))
    assert type(model) is theirs and supports_mrope(model)
    features = [feature("image", 1, 2, image_grid_thw=[1, 2, 4]), feature("prompt_embeds", 3, 1)]
    ids, delta = model.get_mrope_input_positions([5, 151655, 151655, 0], features)
    assert (ids.tolist(), delta) == ([[0, 1, 1, 3], [0, 1, 1, 3], [0, 1, 2, 3]], 0)


def test_a_third_party_class_never_meets_a_prompt_that_it_would_refuse(
    theirs, model_config, feature, monkeypatch
):
    from vllm.config import MultiModalConfig
    from vllm.exceptions import VLLMValidationError
    from vllm.v1.engine.core import EngineCore

    monkeypatch.setattr(EngineCore, "preprocess_add_request", lambda core, request: "admitted")
    monkeypatch.delenv("ROPECORE_VLLM")
    settings, parallel = model_config(THEIRS), SimpleNamespace(distributed_executor_backend="mp")
    settings.multimodal_config = MultiModalConfig()
    config = SimpleNamespace(model_config=settings, parallel_config=parallel)
    with pytest.raises(ropecore.ConfigError, match="Set ROPECORE_VLLM=1"):
        theirs(vllm_config=config)
    parallel.distributed_executor_backend = "uni"
    theirs(vllm_config=config)

    def admit(modality, token, **data):
        features = [feature(modality, 0, 2, **data)]
        request = SimpleNamespace(
            request_id="", prompt_token_ids=np.full(2, token), mm_features=features
        )
        return EngineCore.preprocess_add_request(SimpleNamespace(vllm_config=config), request)

    assert admit("video", 151656, video_grid_thw=[2, 2, 2]) == "admitted"  # It has no timing.
    with pytest.raises(VLLMValidationError, match="needs 4 placeholder tokens"):
        admit("image", 151655, image_grid_thw=[1, 4, 4])
    settings.multimodal_config.mm_processor_cache_type = "shm"
    with pytest.raises(ropecore.ConfigError, match="mm-processor-cache-type"):
        theirs(vllm_config=config)
