"""Bad norms, writes and shifts are refused, with their cause, before anything is written."""

import numpy as np
import pytest
import torch
from support.rotations import assert_same_bits, inputs, normal, plain

from ropecore import KVWrite, QKNorm, Rotary, TensorError

ROPE = Rotary(plain(12))
FLOAT8 = torch.float8_e4m3fn


def valid(device):
    positions, q, k = inputs(ROPE.spec, 4, device=device)
    caches = torch.zeros(2, 6, 2, 12, device=device)
    return {
        "positions": positions,
        "q": q,
        "k": k,
        "q_weight": normal(12, device=device),
        "k_bias": normal(2, 12, device=device),
        "slots": torch.tensor([5, -1, 0, 2], device=device),
        "k_cache": caches[0],
        "v": normal(4, 2, 12, device=device),
        "v_cache": caches[1],
    }


def call(x):
    norm, write = (
        kind(**{name: x[name] for name in kind._fields if name in x}) for kind in (QKNorm, KVWrite)
    )
    ROPE.rotate_(
        x["positions"], x["q"], x["k"], norm=x.get("norm", norm), write=x.get("write", write)
    )


def float8(x, **scales):
    return {"k_cache": x["k_cache"].to(FLOAT8), **scales}


# Each gives the changes that spoil a valid call.
INVALID = [
    (lambda x: {"q_weight": x["q_weight"][:6]}, r"q_weight is \[6\].*\[12\], \[3, 12\] or \[36\]"),
    (lambda x: {"q_weight": x["k_bias"]}, r"q_weight is \[2, 12\]"),
    (lambda x: {"k_bias": x["k_bias"][None]}, r"k_bias is \[1, 2, 12\]"),
    (lambda x: {"q_weight": x["q_weight"].int()}, "q_weight is torch.int32"),
    (lambda x: {"q_weight": x["q_weight"].double()}, "q_weight is torch.float64"),
    (lambda x: {"q_weight": x["q_weight"].to("meta")}, "q_weight is on meta"),
    (lambda x: {"q_weight": 2.0}, "q_weight is a float"),
    (lambda x: {"q_weight": x["q"][0, 0]}, "q and q_weight overlap"),
    (lambda x: {"eps": -1.0}, "eps is -1.0"),
    (lambda x: {"eps": [1e-6]}, r"eps is \["),
    (lambda x: {"eps": float("nan")}, "eps is nan"),
    (lambda x: {"kind": "RMS"}, "kind is 'RMS'"),
    (lambda x: {"weight_offset": None}, "weight_offset is None"),
    (lambda x: {"across_heads": "no"}, "across_heads is 'no'"),
    (lambda x: {"norm": torch.nn.RMSNorm(12)}, "must be a ropecore.QKNorm"),
    (lambda x: {"write": (x["slots"], x["k_cache"])}, "must be a ropecore.KVWrite"),
    (lambda x: {"k": None}, "k is None"),
    (lambda x: {"slots": None}, "slots is None"),
    (lambda x: {"k_cache": None}, "k_cache is None"),
    (lambda x: {"v": None}, "go together"),
    (lambda x: {"v_cache": None}, "go together"),
    (lambda x: {"slots": x["slots"].tolist()}, "slots is a list"),
    (lambda x: {"slots": x["slots"].float()}, "slots are torch.float32"),
    (lambda x: {"slots": x["slots"].repeat(2)}, r"slots are \[8\]"),
    (lambda x: {"slots": x["slots"].view(2, 2)}, r"slots are \[2, 2\]"),
    (lambda x: {"k_cache": x["k_cache"].transpose(0, 1)}, r"k_cache is \[2, 6, 12\]"),
    (lambda x: {"k_cache": x["k_cache"].flatten(1)}, r"k_cache is \[6, 24\]"),
    (lambda x: {"v_cache": x["v_cache"][..., :8]}, r"v_cache is \[6, 2, 8\]"),
    (lambda x: {"v_cache": x["v_cache"][:5]}, "6 slots, but v_cache has 5"),
    (lambda x: {"k_cache": x["k_cache"].half()}, "k_cache is torch.float16"),
    (lambda x: {"v_cache": x["v_cache"].to("meta")}, "v_cache is on meta"),
    (lambda x: {"v": x["v"][:3]}, r"v is \[3, 2, 12\]"),
    (lambda x: {"v": x["v"][:, :1]}, r"v is \[4, 1, 12\]"),
    (lambda x: {"v": x["v"].half()}, "v is .* of torch.float16"),
    (lambda x: {"v": x["k"]}, "k and v overlap"),
    (lambda x: {"v": x["v_cache"][2:]}, "v and v_cache overlap"),
    (lambda x: {"k": x["k_cache"][:4]}, "k and k_cache overlap"),
    (lambda x: {"q": x["v_cache"].view(4, 3, 12)}, "q and v_cache overlap"),
    (lambda x: {"v_cache": x["k_cache"]}, "k_cache and v_cache overlap"),
    (lambda x: {"slots": x["k_cache"].view(torch.int64)[:4, 0, 0]}, "slots and k_cache overlap"),
    (lambda x: {"k_cache": x["k_cache"][:1].expand(6, 2, 12)}, "Elements of k_cache share"),
    (lambda x: {"k_scale": 2.0}, "only a float8 k_cache"),
    (lambda x: float8(x, k_scale=0.0), "k_scale holds 0.0"),
    (lambda x: float8(x, k_scale=-1), "k_scale holds -1"),
    (lambda x: float8(x, k_scale=float("inf")), "k_scale holds inf"),
    (lambda x: float8(x, k_scale=x["q_weight"].abs()), r"k_scale is \[12\]"),
    (lambda x: float8(x, k_scale=x["slots"][:1]), "k_scale is .* of torch.int64"),
    (lambda x: {"v": x["v"].clone().requires_grad_()}, "no derivatives"),
    (lambda x: {"q_weight": torch.nn.Parameter(x["q_weight"])}, "no derivatives"),
]
# A GPU cannot look at these without waiting.
INVALID_VALUES = [
    (lambda x: {"slots": x["slots"] + 1}, "slots hold 6, but the cache has only 6"),
    (lambda x: {"slots": x["slots"] * 2**60}, "slots hold"),
    (lambda x: float8(x, k_scale=torch.tensor([1.0, -1.0])), "k_scale holds -1.0"),
    (lambda x: float8(x, k_scale=torch.tensor(float("nan"))), "k_scale holds nan"),
]


def assert_refused(function, x, changes, message, device):
    with pytest.raises(TensorError, match=message):
        function(x | changes)
    for name, original in valid(device).items():
        assert_same_bits(x[name], original)


def test_invalid_norms_and_writes(device, subtests):
    # What valid calls leave in the launch cache must excuse nothing.
    for changes in (lambda x: {}, lambda x: float8(x, k_scale=1.0)):
        call((x := valid(device)) | changes(x))
    for spoil, message in INVALID + (INVALID_VALUES if device.type == "cpu" else []):
        with subtests.test(message):
            x = valid(device)
            assert_refused(call, x, spoil(x), message, device)


def test_invalid_shifts(device, subtests):
    def shift(x):
        ROPE.shift_(x.get("old", x["positions"]), x["positions"] + 1, x["v"], slots=x["rows"])

    rows = torch.tensor([3, -1, -1, 0], device=device)
    shift(valid(device) | {"rows": rows})
    cases = [
        (lambda x: {"v": x["v"].to(FLOAT8)}, "k is torch.float8"),
        (lambda x: {"v": x["v"][..., :8]}, r"k is \[4, 2, 8\]"),
        (lambda x: {"old": x["positions"][:, :3]}, r"old_positions are \[1, 3\]"),
        (lambda x: {"old": None}, "old_positions is None"),
        (lambda x: {"rows": rows[:3]}, r"but slots of shape \[3\]"),
        (lambda x: {"v": x["v"].clone().requires_grad_()}, "no derivatives"),
    ]
    if device.type == "cpu":
        cases += [
            (lambda x: {"rows": rows + 1}, "slots hold 4"),
            (lambda x: {"rows": rows.abs()}, "slots hold 1 more than once"),
        ]
    for spoil, message in cases:
        with subtests.test(message):
            x = valid(device)
            assert_refused(shift, x, {"rows": rows} | spoil(x), message, device)


def test_a_view_that_cannot_take_a_weights_gradient_is_refused_before_q_changes():
    x = valid("cpu")
    k, _ = normal(4, 4, 12).chunk(2, 1)
    norm = QKNorm(*(torch.nn.Parameter(normal(12)) for _ in "qk"))
    with pytest.raises(TensorError, match="autograd forbids changing k"):
        ROPE.rotate_(x["positions"], x["q"], k, norm=norm)
    assert_same_bits(x["q"], valid("cpu")["q"])


def test_numpy_scalars_count_as_numbers():
    caches = []
    for number, flag in ((np.float32, np.True_), (float, True)):
        x = valid("cpu")
        x |= float8(x, k_scale=number(0.5), eps=number(0.125), across_heads=flag)
        call(x)
        caches.append(x["k_cache"])
    assert_same_bits(*caches)
