"""What release 0.2 pickled of the hosts and the kit still opens, and computes what it did."""

import gzip
import importlib
import pickle
from pathlib import Path

import pytest
import torch

import ropecore
from ropecore_hosts.patching.stored import FORMAT, Stored

pytest.importorskip("diffusers")
pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def stored():
    with gzip.open(Path(__file__).parents[2] / "stored" / "hosts-0.2.pkl.gz") as file:
        return pickle.load(file)


@pytest.mark.parametrize("name", ["wan", "flux", "qwen3_vl", "dynamic"])
@torch.no_grad()
def test_a_patched_model(stored, name):
    model, inputs, output = stored[name]
    library = type(model).__module__.partition(".")[0]
    host = importlib.import_module(f"ropecore.integrations.{library}")
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert set(host.describe(each).values()) == {"patched", "fused"}
        torch.testing.assert_close(each(**inputs)[0], output)
        assert not host.describe(host.unpatch(each))
        assert not any(module._forward_pre_hooks for module in each.modules())


def test_a_collator(stored):
    batch = stored["collator"]([{"input_ids": [1, 2, 3]}, {"input_ids": [4]}])
    assert batch["position_ids"].tolist() == [[0, 1, 2, 0]]


def test_public_functions_and_the_kits_results(stored):
    import ropecore.testing

    assert ropecore.testing.check_plugin in stored["functions"]
    assert isinstance(stored["result"], ropecore.testing.CheckResult)
    assert stored["result"].status == "passed"


def test_a_later_format_is_refused():
    with pytest.raises(ropecore.ConfigError, match="Upgrade ropecore"):
        Stored().__setstate__({"format": FORMAT + 1})
