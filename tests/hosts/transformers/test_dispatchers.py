"""The function that applies cos and sin: diverted, replaced by other libraries, and put back."""

import functools
import inspect
import sys
import types
from unittest import mock

import pytest
import torch
from support import tiny_models as tiny
from transformers.models.cohere import modeling_cohere as code

from ropecore_hosts.transformers import diversions, layer, patch, unpatch

pytestmark = pytest.mark.usefixtures("no_other_patches")

NAME = "apply_rotary_pos_emb"
LINEAR = {"rope_type": "linear", "factor": 2.0}


class Marker(layer.Handle):
    def rotate(self, function, stock, args, kwargs):
        return function


def rotate(q, k, cos, sin):
    return tuple(x * cos[:, None] + code.rotate_half(x) * sin[:, None] for x in (q, k))


def in_place(q, k, cos, sin):
    return tuple(x.copy_(y) for x, y in zip((q, k), rotate(q, k, cos, sin), strict=True))


FOREIGN = {
    "other names": lambda stock: lambda a, b, c, s, *rest: rotate(a, b, c, s),
    "no names": lambda stock: lambda *args, **kwargs: rotate(*args),
    "a wrapper": lambda stock: functools.wraps(stock)(lambda *a: (a[2].shape, stock(*a))[1]),
    "a partial": lambda stock: functools.partial(rotate),
    "in place": lambda stock: in_place,
}


def test_a_held_function_diverts_handles_and_nothing_else():
    stock, holder, function = getattr(code, NAME), Marker(), f"{code.__name__}:{NAME}"
    inputs = *torch.randn(2, 1, 2, 3, 4), *torch.randn(2, 1, 3, 4)
    diversions.hold(holder, layer.sites([function]))
    held = getattr(code, NAME)
    assert held(*inputs[:2], Marker(), Marker()) == function
    torch.testing.assert_close(held(*inputs), stock(*inputs))
    assert inspect.signature(held) == inspect.signature(stock)
    diversions.release(holder)
    assert getattr(code, NAME) is stock


@pytest.mark.parametrize("make", FOREIGN.values(), ids=FOREIGN)
@pytest.mark.parametrize("patch_first", [True, False])
def test_another_library_replaces_the_function(make, patch_first, kernel_runs):
    inputs, original = tiny.batch(), getattr(code, NAME)
    other, model = tiny.build("cohere"), tiny.build("cohere")
    scaled = tiny.build("cohere", rope_parameters=LINEAR | {"rope_theta": 5e5})
    expected = [tiny.logits(each, inputs) for each in (scaled, other)]
    if patch_first:
        patch(model, LINEAR)
    with mock.patch.object(code, NAME, foreign := make(getattr(code, NAME))):
        if not patch_first:
            patch(model, LINEAR)
        kernel_runs.clear()
        tiny.assert_close([tiny.logits(each, inputs) for each in (model, other)], expected)
        assert len(kernel_runs()) == tiny.LAYERS
        assert diversions.behind(getattr(code, NAME)) is foreign
    tiny.assert_close(tiny.logits(model, inputs), expected[0])
    unpatch(model)
    assert getattr(code, NAME) is original


def test_unpatch_leaves_the_other_library_in_place(monkeypatch):
    monkeypatch.setattr(code, NAME, getattr(code, NAME))
    model = patch(tiny.build("cohere"))
    setattr(code, NAME, rotate)
    tiny.logits(model, tiny.batch())
    unpatch(model)
    assert getattr(code, NAME) is rotate


def test_a_function_that_is_a_module_whose_forward_is_rewritten(monkeypatch):
    """As `use_kernels=True` does at each `.train()` in transformers 5.16."""

    class Function(torch.nn.Module):
        def forward(self, *args):
            return rotate(*args)

    monkeypatch.setattr(code, NAME, function := Function())
    model, inputs = tiny.build("cohere"), tiny.batch()
    expected = tiny.logits(model, inputs)
    patch(model)
    for _ in range(2):
        function.forward = theirs = types.MethodType(Function.forward, function)
        tiny.assert_close(tiny.logits(model, inputs), expected)
    unpatch(model)
    assert getattr(code, NAME) is function and function.forward is theirs


@pytest.mark.slow
def test_compiled_code_survives_a_replacement(fresh_compiler, monkeypatch):
    model, inputs = tiny.build("cohere", num_hidden_layers=1), tiny.batch()
    expected = tiny.logits(model, inputs)
    patch(model).compile(backend="eager", fullgraph=True)
    for foreign in (rotate, in_place):
        monkeypatch.setattr(sys.modules[code.__name__], NAME, foreign)
        tiny.assert_close(tiny.logits(model, inputs), expected)


def test_a_replacement_that_reads_only_the_first_row_of_angles(monkeypatch):
    """Liger has such a kernel."""
    model, inputs = tiny.build("llama"), tiny.batch()
    expected, code = tiny.logits(model, inputs), sys.modules[type(model).__module__]

    def foreign(q, k, cos, sin):
        return tuple(x * cos[0] + code.rotate_half(x) * sin[0] for x in (q, k))

    monkeypatch.setattr(code, "apply_rotary_pos_emb", foreign)
    tiny.assert_close(tiny.logits(patch(model), inputs), expected)
