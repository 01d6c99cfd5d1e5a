"""Generation in a whole engine, with and without ropecore."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.tiny_checkpoints import CHUNK, LAYERS, assert_same_answers, save, tokens_computed

HERE = Path(__file__).parent
WRITES = "qwen3_moe"  # The others never hand their cache to the rotary layer.


def generate(model, enabled):
    env = os.environ | {
        "ROPECORE_SGLANG": enabled,
        "ROPECORE_SGLANG_ROTARY": enabled,
        "OFFER_THE_WRITE": enabled if model.name == WRITES else "0",
        "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{HERE.parents[1]}",
        # torch's TCP store would listen on every interface.
        "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": model.with_name(f"store-{enabled}").as_uri(),
        "OMP_NUM_THREADS": "1",
    }
    report = model.with_name(f"report-{enabled}.json")
    command = [sys.executable, HERE / "engine.py", model, report]
    done = subprocess.run(command, env=env, cwd=model.parent, capture_output=True, text=True)
    report.with_suffix(".log").write_text(done.stdout + done.stderr)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return json.loads(report.read_text()) | {"log": done.stdout + done.stderr}


@pytest.mark.parametrize("name", [WRITES, "qwen3_vl", "llama", "qwen3"])
def test_the_engine_generates_the_same_tokens(name, tmp_path):
    save(name, tmp_path / name)
    stock, ours = (generate(tmp_path / name, enabled) for enabled in "01")
    assert not stock["calls"] and "ropecore rotates" not in stock["log"]
    answers = ours["requests"]
    assert_same_answers(answers, stock["requests"])

    steps = [call for call in ours["calls"] if "tokens" in call]
    assert {step["write"] for step in steps} == {name == WRITES}
    rotated = [step["tokens"] for step in steps]
    assert sum(rotated) == LAYERS * tokens_computed(answers)
    assert max(rotated) == CHUNK < answers["chunked"]["length"]
    count = 2 if name == "qwen3_vl" else 1  # The tower has one too.
    assert f"ropecore rotates for {count} of {count} rotary layers." in ours["log"]

    placed = [call["placed"] for call in ours["calls"] if "placed" in call]
    if name == "qwen3_vl":
        assert placed == [answer["length"] for key, answer in answers.items() if key != "text"]
        assert "image 0 needs 6 placeholder tokens" in ours["refusal"]
    else:
        assert not placed
