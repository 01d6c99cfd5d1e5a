"""Builds vLLM's own model classes on a CPU, without weights."""

import copy
import functools
import os
import tempfile
from unittest.mock import MagicMock

from vllm.config import (
    DeviceConfig,
    ModelConfig,
    SpeculativeConfig,
    VllmConfig,
    set_current_vllm_config,
)
from vllm.distributed import init_distributed_environment, initialize_model_parallel
from vllm.model_executor.layers import rotary_embedding
from vllm.model_executor.model_loader import utils as loader
from vllm.model_executor.models import gemma4_mtp, registry
from vllm.models.kimi_k3.nvidia import mla as kimi_k3_mla
from vllm.platforms import current_platform
from vllm.platforms.interface import DeviceCapability
from vllm.transformers_utils.config import _CONFIG_REGISTRY
from vllm.utils.torch_utils import set_default_torch_dtype

from .folders import model_folder, stand_in_for_remote_code
from .inert import make_inert, without_needless_work, without_streams

_FOLDER = tempfile.TemporaryDirectory()
_ATTENTION = "vllm.v1.attention.backends.cpu_attn.CPUAttentionBackend"
_NEED_A_GPU = (
    "vllm.model_executor.layers.attention.attention.Attention",
    "vllm.model_executor.layers.attention.mla_attention.MLAAttention",
    "vllm.model_executor.layers.fused_moe.routed_experts.RoutedExperts",
    "vllm.model_executor.layers.fused_moe.runner.moe_runner.MoERunner",
)


def build(case):
    """The model, and its config as the engine has rewritten it."""
    start()
    rotary_embedding._ROPE_DICT.clear()
    target = _settings(case.target or case.file(), **case.options)
    config = VllmConfig(model_config=target, device_config=DeviceConfig("cpu"))
    settings = target
    if case.method:
        config.speculative_config = SpeculativeConfig(
            model=_folder(case.file()) if case.target else None,
            method=case.method,
            num_speculative_tokens=1,
            target_model_config=target,
            target_parallel_config=config.parallel_config,
        )
        settings = config.speculative_config.draft_model_config
    rewritten = copy.deepcopy(
        settings.hf_config
    )  # Some models change it further as they are built.
    with set_current_vllm_config(config), set_default_torch_dtype(settings.dtype):
        return loader.initialize_model(config, model_config=settings), rewritten


def _folder(config):
    stand_in_for_remote_code(config, _CONFIG_REGISTRY)
    return model_folder(_FOLDER.name, config)


def _settings(config, **options):
    fixed = {
        "skip_tokenizer_init": True,
        "max_model_len": 2048,
        "dtype": "float32",
        "enforce_eager": True,
    }
    return ModelConfig(model=_folder(config), **(fixed | options))


@functools.cache
def start():
    # A subprocess to inspect each model would take minutes.
    registry._run_in_subprocess = lambda inspect: inspect()
    # The wheel for GPUs offers no attention on a CPU. This one is named, but never run.
    current_platform.get_attn_backend_cls = lambda *args, **kwargs: _ATTENTION
    backend = MagicMock()
    backend().get_impl_cls()().dcp_world_size = 1
    kimi_k3_mla.get_attn_backend = kimi_k3_mla.get_mla_prefill_backend = backend
    # By default, M-RoPE computes YaRN's ramp from four times the trained length.
    mrope, init = rotary_embedding.MRotaryEmbedding, rotary_embedding.MRotaryEmbedding.__init__
    mrope.__init__ = lambda *args, **keys: init(*args, **keys | {"positions_factor": 1})
    # This looks for the target's layers, which are not built.
    gemma4_mtp._kv_sharing_target_layer_names = lambda _, config: config.layer_types
    current_platform.current_device = lambda: "cpu"
    current_platform.device_type = "cpu"
    current_platform.get_device_capability = lambda *args, **kwargs: DeviceCapability(9, 0)
    without_streams()
    without_needless_work()
    loader.record_metadata_for_reloading = lambda model: None
    make_inert(*_NEED_A_GPU)
    os.environ["VLLM_ALLOW_LONG_MAX_MODEL_LEN"] = "1"
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with set_current_vllm_config(VllmConfig(device_config=DeviceConfig("cpu"))):
        init_distributed_environment(1, 0, f"file://{_FOLDER.name}/store", 0, "gloo")
        initialize_model_parallel()
