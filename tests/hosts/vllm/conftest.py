"""These tests need the real vLLM package. `make test-vllm` installs it and runs them."""

import importlib.util
import json
import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def vllm_environment(tmp_path_factory):
    if importlib.util.find_spec("vllm") is None:
        pytest.skip("vLLM is not installed: run `make test-vllm`")
    os.environ.update(
        ROPECORE_VLLM="1",
        VLLM_CACHE_ROOT=str(tmp_path_factory.mktemp("cache")),
        VLLM_NO_USAGE_STATS="1",
        VLLM_HOST_IP="127.0.0.1",
        HF_HUB_OFFLINE="1",
    )
    os.environ.pop("ROPECORE_VLLM_TRUNCATE", None)
    from vllm.plugins import load_general_plugins

    load_general_plugins()


@pytest.fixture
def model_config(tmp_path_factory, monkeypatch):
    """Makes vLLM's `ModelConfig` from the contents of a config.json."""
    from vllm.config import ModelConfig

    # A subprocess for each model would take minutes. test_processes.py uses the real one.
    monkeypatch.setattr("vllm.model_executor.models.registry._run_in_subprocess", lambda f: f())

    def make(config, **options):
        folder = tmp_path_factory.mktemp("model")
        (folder / "config.json").write_text(json.dumps(config))
        fixed = {"skip_tokenizer_init": True, "max_model_len": 1024, "dtype": "float32"}
        return ModelConfig(model=str(folder), enforce_eager=True, **fixed, **options)

    return make


@pytest.fixture
def feature():
    """Makes vLLM's description of one image, video or audio clip."""
    import torch
    from vllm.multimodal import inputs

    def make(modality, offset, length, is_embed=None, **data):
        field = inputs.MultiModalFieldConfig.batched(modality, keep_on_cpu=True).field
        fields = {k: inputs.MultiModalFieldElem(torch.as_tensor(v), field) for k, v in data.items()}
        return inputs.MultiModalFeatureSpec(
            data=inputs.MultiModalKwargsItem(fields),
            modality=modality,
            identifier=f"{modality}-{offset}",
            mm_position=inputs.PlaceholderRange(offset, length, is_embed),
        )

    return make
