"""`ropecore bench`. Nothing here depends on how long a call takes."""

import pytest
import torch

import ropecore
from ropecore_tools.cli import bench, timing

CONTENDERS = ["ropecore", "one_pass", "compiled", "eager"]
LATENT = {"kv_lora_rank": 24, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8}
LONGROPE = {"type": "longrope", "short_factor": [1] * 4, "long_factor": [3] * 4}


@pytest.fixture(autouse=True)
def brief(monkeypatch, request):
    monkeypatch.setattr(bench, "PREFILL_TOKENS", 300)
    monkeypatch.setattr(bench, "LAST_COMPILE", 1e9)
    monkeypatch.setattr(timing, "ROUNDS", 1)
    monkeypatch.setattr(timing, "SECONDS_PER_SAMPLE", 0)
    monkeypatch.setattr(timing, "keep_freed_pages", lambda: None)
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(torch, "compile", lambda function, **_: function)
        monkeypatch.setattr(torch.compiler, "reset", lambda: None)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def qwen3(text_model):
    return text_model | {
        "architectures": ["Qwen3ForCausalLM"],
        "head_dim": 8,
        "num_key_value_heads": 1,
    }


def run(cli, *arguments):
    return cli("bench", *arguments, "--device", "cpu")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_it_checks_and_times_decoding_and_prefill(cli, qwen3, dtype):
    result = run(cli, qwen3, "--dtype", dtype, "--json")
    assert (result.status, result.err) == (0, "")
    assert [result.json[key] for key in ("dtype", "kernel", "right")] == [dtype, "native", True]
    for case, phase in zip(result.json["cases"], [("decode", 8), ("prefill", 300)], strict=True):
        assert (case["phase"], case["tokens"]) == phase
        assert (case["layers"], case["heads"], case["norm"]) == ([0, 1, 2], [2, 1], "rms")
        assert (
            0 < case["error"] <= case["error_limit"] < torch.finfo(getattr(torch, dtype)).eps + 2e-5
        )
        assert list(case["microseconds"]) == CONTENDERS


@pytest.mark.parametrize(
    ("architecture", "keys", "heads"),
    [
        ("Olmo2ForCausalLM", {}, [2, 2]),
        ("CohereForCausalLM", {"use_qk_norm": True}, [2, 2]),
        (
            "Gemma3ForCausalLM",
            {"head_dim": 8, "sliding_window_pattern": 2, "num_key_value_heads": 1},
            [2, 1],
        ),
        ("GlmForCausalLM", {"head_dim": 8, "num_key_value_heads": 2}, [2, 2]),
        ("DeepseekV3ForCausalLM", LATENT, [2, 1]),
        (
            "Phi3ForCausalLM",
            {"rope_scaling": LONGROPE, "original_max_position_embeddings": 64},
            [2, 2],
        ),
    ],
)
def test_every_layer_of_other_models_is_checked(cli, text_model, architecture, keys, heads):
    result = run(cli, text_model | {"architectures": [architecture]} | keys, "--json")
    assert (result.status, result.err) == (0, "")
    cases = result.json["cases"]
    assert {layer for case in cases for layer in case["layers"]} == {0, 1, 2}
    assert all(case["heads"] == heads and case["right"] for case in cases)


def test_a_tower_has_no_cache(cli, video_model):
    tower = {"vision_config": {"hidden_size": 24, "num_heads": 3, "depth": 2}}
    (decode, _) = run(cli, video_model | tower, "--part", "vision", "--json").json["cases"]
    assert (decode["heads"], decode["cache"], decode["right"]) == ([3, 3], False, True)


def test_the_text_and_the_plot(cli, qwen3, tmp_path):
    pytest.importorskip("matplotlib")
    result = run(cli, qwen3, "--heads", "4,2", "--plot", "times.svg")
    assert "layers 0-2: prefill of 300 tokens" in result.rows
    assert "step rms norm, rotation, cache write; 4 + 2 heads of 8" in result.rows
    assert (
        "compiled torch" in result.out and "compiled torch" in (tmp_path / "times.svg").read_text()
    )


@pytest.mark.parametrize("target", ["q", "k", "k_cache", "v_cache"])
@pytest.mark.parametrize("factor", [1.02, float("nan")])
def test_a_wrong_result_is_named_and_exits_with_1(cli, qwen3, monkeypatch, target, factor):
    right = ropecore.Rotary.rotate_

    def wrong(self, positions, q, k, write, **options):
        right(self, positions, q, k, write=write, **options)
        ({"q": q, "k": k} | write._asdict())[target][-1, -1] *= factor

    monkeypatch.setattr(ropecore.Rotary, "rotate_", wrong)
    result, text = run(cli, qwen3, "--json"), run(cli, qwen3)
    assert (result.status, text.status, result.json["right"]) == (1, 1, False)
    assert text.out.count("WRONG") == 2


def test_without_a_compiler_the_other_contenders_still_run(cli, qwen3, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("no C++ compiler")

    monkeypatch.setattr(torch, "compile", fail)
    result = run(cli, qwen3, "--json")
    assert result.status == 0 and "torch.compile fails" in result.err
    assert list(result.json["cases"][0]["microseconds"]) == ["ropecore", "one_pass", "eager"]


def test_an_undescribed_attention_leaves_the_rotation(cli, serve):
    result = run(cli, serve(lambda config: ropecore.get_rope(head_dim=8).spec), "--json")
    assert result.status == 0 and "Only the rotation" in result.err and "--heads" in result.err


@pytest.mark.parametrize(
    "flags",
    [
        ("--device", "cuda:99"),
        ("--device", "meta"),
        ("--device", "?"),
        ("--heads", "0,1"),
        ("--threads", "0"),
    ],
)
def test_bad_options(cli, qwen3, flags):
    assert flags[0] in cli("bench", qwen3, *flags).error


@pytest.mark.slow
def test_the_peer_compiles(cli, qwen3):
    result = run(cli, qwen3, "--json")
    assert result.err == "" and list(result.json["cases"][1]["microseconds"]) == CONTENDERS
