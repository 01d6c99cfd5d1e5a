"""What vLLM does before its first step, in a new process: `python worker.py MODEL_FOLDER`.

It loads the plugins, inspects the model in a subprocess, builds it with no weights, and stages one
request's positions in the worker's own buffers. It prints what it found as JSON.
"""

import json
import os
import sys
from types import SimpleNamespace

import torch
from vllm import ModelRegistry
from vllm.config import DeviceConfig, ModelConfig, VllmConfig, set_current_vllm_config
from vllm.distributed import init_distributed_environment, initialize_model_parallel
from vllm.logger import configure_logging
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.platforms import current_platform
from vllm.plugins import load_general_plugins
from vllm.v1.worker.cpu.rope import get_rope_state

folder = sys.argv[1]
model_modules = {entry.module_name for entry in ModelRegistry.models.values()}
before = set(sys.modules)
load_general_plugins()
imported = set(sys.modules) - before
settings = ModelConfig(
    model=folder, skip_tokenizer_init=True, max_model_len=256, dtype="float32", enforce_eager=True
)

# vLLM's wheel for GPUs offers no attention on a CPU. This one is named, but never run.
attention = "vllm.v1.attention.backends.cpu_attn.CPUAttentionBackend"
current_platform.get_attn_backend_cls = lambda *args, **kwargs: attention
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
config = VllmConfig(model_config=settings, device_config=DeviceConfig("cpu"))
configure_logging(config.logging_config)
with set_current_vllm_config(config):
    init_distributed_environment(1, 0, f"file://{folder}/store-{os.getpid()}", 0, "gloo")
    initialize_model_parallel()
    with torch.device("meta"):
        model = initialize_model(config)

# Six frames 0.7 s apart. The last is at 7 in float32, as in training, and at 6 in float64.
outputs = {"video_grid_thw": [6, 2, 2], "second_per_grid_ts": 0.7}
video = SimpleNamespace(
    modality="video",
    mm_position=SimpleNamespace(offset=1, length=6),
    data={name: SimpleNamespace(data=torch.tensor(value)) for name, value in outputs.items()},
)
state = get_rope_state(settings, model, 2, 16, 256, torch.device("cpu"))
state.init_prefill_positions(1, model, [5, *[settings.hf_config.video_token_id] * 6, 6], [video])
found = {
    "class": [type(model).__module__, type(model).__name__],
    "parameters": len(list(model.parameters())),
    "times": state.read_prefill_positions(1, 8)[0].tolist(),
    "delta": state.prefill_delta[1].item(),
    "ours_imported": sorted(name for name in imported if name.startswith("ropecore")),
    "models_imported": sorted(imported & model_modules),
}
print(json.dumps(found))
