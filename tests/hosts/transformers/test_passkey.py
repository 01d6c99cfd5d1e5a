"""examples/passkey.py, on real weights with a short prompt."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import transformers

from ropecore.integrations.transformers import patch

pytestmark = pytest.mark.slow  # It downloads a model.

passkey = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "examples/passkey.py")))


@pytest.fixture(scope="module")
def folder():
    from huggingface_hub import snapshot_download

    try:
        path = snapshot_download(passkey.DEFAULT_MODEL, allow_patterns=["*.json", "*.safetensors"])
    except Exception as error:  # The HTTP client's own errors differ between hub releases.
        pytest.skip(f"cannot fetch {passkey.DEFAULT_MODEL} from the Hub: {type(error).__name__}")
    if not any(Path(path).glob("*.safetensors")):
        pytest.skip(f"the Hub cannot be reached, and {passkey.DEFAULT_MODEL} is only partly cached")
    return path


@pytest.fixture(scope="module")
def tokenizer(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("factor", [None, 2.0], ids=["unscaled", "yarn"])
def test_patched_and_stock_generate_the_same_tokens(factor, folder, tokenizer, kernel_runs):
    def load(config=None):
        auto = transformers.AutoModelForCausalLM
        return auto.from_pretrained(folder, config=config, dtype="float32")

    scaling = factor and {"rope_type": "yarn", "factor": factor}
    config = transformers.AutoConfig.from_pretrained(folder)
    if scaling:
        config.rope_parameters |= scaling | {"original_max_position_embeddings": 8192}
    prompt = passkey.make_prompt(tokenizer, 60494, length=150, depth=0.5)
    expected = passkey.ask(load(config), prompt)
    model = patch(load(), scaling)
    kernel_runs.clear()
    assert passkey.ask(model, prompt) == expected
    assert len(kernel_runs()) == len(expected) * config.num_hidden_layers
    assert "60494" in tokenizer.decode(expected)


@pytest.mark.parametrize("depth", [0, 0.3, 1])
def test_the_prompt_has_the_length_and_the_depth(depth, tokenizer):
    prompt = passkey.make_prompt(tokenizer, 60494, length=3000, depth=depth)
    text = tokenizer.decode(prompt)
    assert len(prompt) == pytest.approx(3000, abs=15)
    assert text.index("60494") / len(text) == pytest.approx(depth, abs=0.04)


def test_the_command_reports_both_runs(folder, capsys):
    passkey.main(["--model", folder, "--length", "100", "--device", "cpu", "--dtype", "float32"])
    output = capsys.readouterr()
    assert "without YaRN: found 1 of 1" in output.out
    assert "YaRN x2: found 1 of 1" in output.out
    assert "layer" in output.err


@pytest.mark.parametrize("option", [["--depth", "50"], ["--factor", "0.5"], ["--keys", "0"]])
def test_a_bad_option_is_named(option, capsys):
    with pytest.raises(SystemExit):
        passkey.main(option)
    assert f"{option[0]} is" in capsys.readouterr().err
