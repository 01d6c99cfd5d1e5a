"""Builds SGLang's own model classes on a CPU, without weights."""

import copy
import functools
import os
import tempfile

from sglang.srt.configs.load_config import LoadConfig
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.distributed import init_distributed_environment, initialize_model_parallel
from sglang.srt.layers.rotary_embedding import factory, rope_variant
from sglang.srt.model_loader.loader import _initialize_model
from sglang.srt.models import ernie55, ernie55_dspark, ernie55_nextn, xllm
from sglang.srt.runtime_context import SpawnRanks, get_context, publish

from .folders import model_folder, stand_in_for_remote_code
from .inert import without_needless_work, without_streams

_FOLDER = tempfile.TemporaryDirectory()


def build(case):
    """The model, and its config as the engine has rewritten it."""
    start()
    factory._ROPE_DICT.clear()
    stand_in_for_remote_code(case.file())
    settings = ModelConfig(
        model_folder(_FOLDER.name, case.file(), case.files),
        trust_remote_code=False,
        dtype="float32",
        is_draft_model=bool(case.method),
        speculative_algorithm=case.method,
        **case.options,
    )
    rewritten = copy.deepcopy(
        settings.hf_config
    )  # Some models change it further as they are built.
    return _initialize_model(settings, LoadConfig()), rewritten


@functools.cache
def start():
    arguments = get_context().override_server_args(device="cpu").install()
    publish(arguments, role="scheduler", ranks=SpawnRanks(world_rank=0))
    # The branch for CPUs knows one scaling. The layers for GPUs also run on a CPU.
    factory.get_rope_cpu = lambda *arguments: factory.get_rope(*arguments[:-1])
    rope_variant.get_device = lambda: "cpu"
    xllm._validate_mova_config = lambda *arguments: None  # It insists on bfloat16.
    for module in (ernie55, ernie55_dspark, ernie55_nextn):
        module.check_supported_deployment = lambda *arguments: None
    without_streams()
    without_needless_work()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    init_distributed_environment(1, 0, f"file://{_FOLDER.name}/store", 0, "gloo")
    initialize_model_parallel()
