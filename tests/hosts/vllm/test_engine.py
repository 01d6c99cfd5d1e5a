"""Generation in a whole engine, with and without ropecore. `make test-vllm-engine` runs this."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.tiny_checkpoints import LAYERS, assert_same_answers, save, tokens_computed

pytestmark = pytest.mark.skipif(
    not os.environ.get("ROPECORE_TEST_VLLM_ENGINE"), reason="run `make test-vllm-engine`"
)
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def generate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engine")

    def run(name, mode, enabled, processes="0"):
        if not (folder / name).exists():
            save(name, folder / name)
        env = os.environ | {
            "ROPECORE_VLLM": enabled,
            "ROPECORE_VLLM_ROTARY": enabled,
            "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{HERE}:{HERE.parents[1]}",
            "VLLM_ENABLE_V1_MULTIPROCESSING": processes,
            "VLLM_CPU_OMP_THREADS_BIND": "nobind",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }
        report = folder / f"{name}-{mode}-{enabled}.json"
        command = [sys.executable, HERE / "engine.py", folder / name, mode, report]
        done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True)
        report.with_suffix(".log").write_text(done.stdout + done.stderr)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return json.loads(report.read_text()) | {"log": done.stdout + done.stderr}

    return run


@pytest.fixture(scope="module")
def stock(generate):
    @functools.cache
    def answers(name):
        report = generate(name, "eager", "0")
        assert report["class"].startswith("vllm.") and not report["launches"]
        assert report["own_writes"] and "ropecore fuses" not in report["log"]
        return report["requests"]

    return answers


def assert_our_kernel_saw_every_token_once_in_each_layer(report):
    tokens = [launch["tokens"] for launch in report["launches"]]
    assert sum(tokens) == LAYERS * tokens_computed(report["requests"])
    assert max(tokens) < report["requests"]["chunked"]["length"]


# "compiled" is vLLM's default on a CPU, and "piecewise" its default on a GPU. The second start of
# Qwen3 loads its graph from vLLM's cache.
@pytest.mark.parametrize(
    "name, mode, starts",
    [
        ("qwen3", "piecewise", 2),
        ("qwen3_vl", "compiled", 1),
        ("llama", "piecewise", 1),
        ("llama", "compiled", 1),
    ],
)
def test_every_layer_is_one_call_of_ours(name, mode, starts, generate, stock):
    for start in range(starts):
        report = generate(name, mode, "1")
        assert ("Directly load AOT" in report["log"]) == (start > 0)
        assert_same_answers(report["requests"], stock(name))
        assert_our_kernel_saw_every_token_once_in_each_layer(report)
        steps = {(launch["norm"], launch["write"]) for launch in report["launches"]}
        assert steps == {(name != "llama", True)} and report["own_writes"] == 0
        assert f"cache write of {LAYERS} of {LAYERS} attention layers.\n" in report["log"]
    if name == "qwen3_vl":
        assert report["class"].startswith("ropecore_hosts.vllm")
        assert "positions from ropecore" in report["log"]
        assert "vLLM places this prompt" not in report["log"]
        # The other requests came after this one.
        assert "image 0 needs 6 placeholder tokens" in report["refusal"]


def test_without_a_compiler_only_the_rotation_is_ours(generate, stock):
    report = generate("llama", "eager", "1")
    assert_same_answers(report["requests"], stock("llama"))
    assert_our_kernel_saw_every_token_once_in_each_layer(report)
    assert report["own_writes"] == len(report["launches"])
    assert f"0 of {LAYERS} attention layers. {LAYERS} not: vLLM does not compile" in report["log"]


def test_as_in_a_server_the_core_and_the_worker_have_their_own_processes(generate, stock):
    report = generate("qwen3_vl", "compiled", "1", processes="1")
    assert_same_answers(report["requests"], stock("qwen3_vl"))
    assert_our_kernel_saw_every_token_once_in_each_layer(report)
    assert report["own_writes"] == 0 and "vLLM places this prompt" not in report["log"]
    assert report["refusal"] == "error" and "validation: ropecore: image 0 needs 6" in report["log"]
