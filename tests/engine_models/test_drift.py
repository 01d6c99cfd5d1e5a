"""`make drift`, on small wheels that are laid out as vLLM's is."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "drift"
FOLDER = "vllm/model_executor/models"
MODEL = '''
class Attention:
    """Rotates q and k."""

    def __init__(self, config):
        self.width = config.intermediate_size
        if config.is_local:
            self.rotary_emb = get_rope(config.head_dim, base=10000)

class LlamaForCausalLM:
    def __init__(self, config):
        self.attention = Attention(config)
'''
OTHERS = {
    "RotatingForCausalLM": "from .llama import Attention\nclass Model:\n    layer = Attention",
    "RecurrentForCausalLM": "class Model:\n    @property\n    def state(self): ...",
}


@pytest.fixture
def drift(tmp_path):
    (fingerprints := tmp_path / "fingerprints.json").write_text("{}")

    def run(source, *options, others=()):
        table = {"LlamaForCausalLM": ("llama", "LlamaForCausalLM")}
        table |= {name: (name.lower(), "Model") for name in others}
        with zipfile.ZipFile(wheel := tmp_path / "vllm-9.0-py3-none-any.whl", "w") as archive:
            archive.writestr(f"{FOLDER}/registry.py", f"MODELS = {table}")
            archive.writestr(f"{FOLDER}/llama.py", source)
            for name in others:
                archive.writestr(f"{FOLDER}/{name.lower()}.py", OTHERS[name])
        command = [sys.executable, SCRIPT, wheel, "--fingerprints", fingerprints, *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr

    assert run(MODEL, "--accept")[0] == 0
    return run


def test_comments_and_other_code_are_no_drift(drift):
    edited = MODEL.replace("Rotates", "Turns").replace("intermediate_size", "ffn_size  # wide")
    assert drift(edited) == (0, "vllm 9.0 against 9.0: 0 findings\n")


@pytest.mark.parametrize(("old", "new"), [("10000", "50000"), ("if config", "if not config")])
def test_a_changed_rotation_or_its_condition_names_the_file(drift, old, new):
    status, text = drift(MODEL.replace(old, new))
    assert status == 1 and f"changed  {FOLDER}/llama.py  (LlamaForCausalLM)" in text


def test_only_a_new_name_that_rotates_is_unknown(drift):
    status, text = drift(MODEL, others=OTHERS)
    assert status == 1 and "unknown  RotatingForCausalLM" in text and "Recurrent" not in text


def test_a_wheel_that_cannot_be_read_is_no_pass(drift):
    status, text = drift("class Broken(")
    assert status == 2 and "could not be read" in text
