"""Generation in a whole engine, with and without ropecore. `make test-vllm-engine` runs this."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.skipif(
    not os.environ.get("ROPECORE_TEST_VLLM_ENGINE"), reason="run `make test-vllm-engine`"
)
HERE = Path(__file__).parent
MARKERS = ["vision_start", "vision_end", "image_pad", "video_pad", "endoftext"]
LAYERS, WIDTH = 2, 128


def save_model(folder):
    """A tiny Qwen2.5-VL, with random weights so large that positions change its tokens."""
    import tokenizers
    import transformers

    special = [f"<|{name}|>" for name in MARKERS]
    words = [*special, *(f"w{index}" for index in range(128 - len(special)))]
    vocabulary = {word: index for index, word in enumerate(words)}
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, special[-1]))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    splitter.add_special_tokens(special)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=splitter, eos_token=special[-1]
    )
    size = {"shortest_edge": 28 * 28, "longest_edge": 224 * 224}
    transformers.Qwen2_5_VLProcessor(
        image_processor=transformers.Qwen2VLImageProcessor(size=size),
        video_processor=transformers.Qwen2VLVideoProcessor(size=size),
        tokenizer=tokenizer,
    ).save_pretrained(folder)

    config = transformers.Qwen2_5_VLConfig(
        text_config={
            "vocab_size": len(words),
            "hidden_size": WIDTH,
            "intermediate_size": 64,
            "num_hidden_layers": LAYERS,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "max_position_embeddings": 512,
            "rope_parameters": {"rope_theta": 100.0, "mrope_section": [8, 12, 12]},
            "bos_token_id": None,
            "eos_token_id": 4,
        },
        vision_config={
            "depth": 1,
            "hidden_size": 64,
            "intermediate_size": 64,
            "num_heads": 1,
            "out_hidden_size": WIDTH,
            "tokens_per_second": 2,
        },
        vision_start_token_id=0,
        vision_end_token_id=1,
        image_token_id=2,
        video_token_id=3,
    )
    torch.manual_seed(0)
    model = transformers.Qwen2_5_VLForConditionalGeneration(config)
    for weight in model.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=2 * weight[0].numel() ** -0.5)
    model.save_pretrained(folder)


@pytest.fixture(scope="module")
def generate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engine")
    save_model(folder / "model")

    def run(mode, enabled):
        env = os.environ | {
            "ROPECORE_VLLM": enabled,
            "ROPECORE_VLLM_ROTARY": enabled,
            "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{HERE}:{HERE.parents[1]}",
            "VLLM_ENABLE_V1_MULTIPROCESSING": os.environ.get("VLLM_ENABLE_V1_MULTIPROCESSING", "0"),
            "VLLM_CPU_OMP_THREADS_BIND": "nobind",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }
        report = folder / f"{mode}-{enabled}.json"
        command = [sys.executable, HERE / "engine.py", folder / "model", mode, report]
        subprocess.run(command, env=env, cwd=folder, check=True)
        return json.loads(report.read_text())

    return run


@pytest.fixture(scope="module")
def stock(generate):
    report = generate("eager", "0")
    assert report["class"].startswith("vllm.") and not report["launches"]
    # Otherwise, equal tokens would prove little.
    tokens = [tuple(request["tokens"]) for request in report["requests"].values()]
    assert len(set(tokens)) == len(tokens)
    return report["requests"]


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_the_engine_generates_the_same_tokens(mode, generate, stock):
    report = generate(mode, "1")
    requests = report["requests"]
    launches = [elements / WIDTH for elements in report["launches"]]  # in tokens
    assert report["class"] == "ropecore_hosts.vllm"
    assert report["compiled"] == (mode == "compiled")
    for name, own in stock.items():
        assert requests[name] == own | {"logprob": pytest.approx(own["logprob"], abs=1e-3)}, name

    # The hit reaches past the first image, and no step could hold the longest prompt.
    assert requests["prefix hit"]["cached"] == 32
    assert max(launches) < requests["chunked"]["length"]
    # Our kernel rotated every token that the model ran on, once in each layer.
    computed = sum(r["length"] - r["cached"] + len(r["tokens"]) - 1 for r in requests.values())
    assert sum(launches) == LAYERS * computed
