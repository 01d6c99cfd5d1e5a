"""The real Liger kernels, in Triton's interpreter."""

import pytest
import torch
from liger_kernel import transformers as liger
from support import tiny_models as tiny
from transformers.models.qwen3 import modeling_qwen3 as code

from ropecore.integrations.transformers import describe, patch, unpatch

YARN = {"rope_type": "yarn", "factor": 4.0}
# Its other kernels have nothing to do with the rotation.
OPTIONS = {"swiglu": False, "fused_linear_cross_entropy": False}


@pytest.fixture(autouse=True)
def take_liger_out_again(monkeypatch, no_other_patches):
    for name in ("apply_rotary_pos_emb", "Qwen3RMSNorm"):
        monkeypatch.setattr(code, name, getattr(code, name))


@pytest.fixture(autouse=True)
def norm_in_torch(monkeypatch):
    """The interpreter cannot run Liger's norm kernel. Its module and its patching stay real."""

    def norm(x, weight, eps, *options):
        return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)

    monkeypatch.setattr(liger.rms_norm.LigerRMSNormFunction, "apply", norm)


def build(**changes):
    return tiny.with_trained_norms(tiny.build("qwen3", num_hidden_layers=1, **changes))


def scaled():
    return build(rope_parameters=tiny.YARN | {"rope_theta": 1e4})


@pytest.mark.parametrize("norms", [False, True])
def test_the_trainer_applies_liger_after_the_patch(norms, train, examples, rotations):
    expected, model = train(scaled(), examples)[1], patch(build(), YARN)
    rotations.clear()
    options = {"use_liger_kernel": True, "liger_kernel_config": OPTIONS | {"rms_norm": norms}}
    tiny.assert_close(train(model, examples, **options)[1], expected)
    assert rotations == [(4, not norms)] * 2
    unpatch(model)
    assert code.apply_rotary_pos_emb is liger.liger_rotary_pos_emb


def test_liger_is_applied_to_another_model_of_the_class():
    model, other, inputs = patch(build(), YARN), build(), tiny.batch(length=6)
    expected = [tiny.logits(each, inputs) for each in (model, other)]
    liger.apply_liger_kernel_to_qwen3(model=other, **OPTIONS)
    tiny.assert_close([tiny.logits(each, inputs) for each in (model, other)], expected)


@pytest.mark.parametrize("to_the_class", [False, True])
def test_liger_comes_first(to_the_class, rotations):
    inputs = tiny.batch(length=6, side="right")
    expected, model = tiny.gradients(scaled(), inputs), build()
    liger.apply_liger_kernel_to_qwen3(model=None if to_the_class else model, **OPTIONS)
    model = patch(build() if to_the_class else model, YARN)
    rotations.clear()
    tiny.assert_close(tiny.gradients(model, inputs), expected)
    assert rotations == [(4, to_the_class)], describe(
        model
    )  # Liger's own norm class is an RMS norm.
