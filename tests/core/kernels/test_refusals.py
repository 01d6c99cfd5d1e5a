"""Calls that cannot be right are refused, with their cause, before anything is written."""

import pytest
import torch
from support.rotations import AWKWARD, STEPPED, assert_same_bits, inputs

from ropecore import Rotary, TensorError
from ropecore.spec import DynamicNTK


def freed(x):
    x = x.clone()
    x.untyped_storage().resize_(0)
    return x


def shrunk(x):
    x = torch.stack((x, x))[1]
    x.untyped_storage().resize_(x.untyped_storage().nbytes() - 1)
    return x


# Each turns valid positions [3, 4], q [4, 3, 12] and k [4, 2, 12] into an invalid call.
INVALID = {
    "too few positions": (lambda p, q, k: (p[:, :3], q, k), r"positions are \[3, 3\]"),
    "too many positions": (lambda p, q, k: (p.repeat(1, 2), q, k), r"positions are \[3, 8\]"),
    "one position for all": (lambda p, q, k: (p[0, :1], q, k), r"positions are \[1\]"),
    "scalar position": (lambda p, q, k: (p[0, 0], q, k), r"positions are \[\]"),
    "wrong axis count": (lambda p, q, k: (p[:2], q, k), r"positions are \[2, 4\]"),
    "positions of high rank": (lambda p, q, k: (p[:, None], q, k), r"positions are \[3, 1, 4\]"),
    "wrong batch": (lambda p, q, k: (p, q[None], k[None]), r"positions are \[3, 4\]"),
    "half positions": (lambda p, q, k: (p.bfloat16(), q, k), "positions are torch.bfloat16"),
    "mask as positions": (lambda p, q, k: (p.bool(), q, k), "positions are torch.bool"),
    "list of positions": (lambda p, q, k: (p.tolist(), q, k), "positions is a list"),
    "positions elsewhere": (lambda p, q, k: (p.to("meta"), q, k), "positions are on meta"),
    "tracked positions": (lambda p, q, k: (p.float().requires_grad_(), q, k), "gradient"),
    "short head": (lambda p, q, k: (p, q[..., :8], k), r"q is \[4, 3, 8\].*D is 12"),
    "long head": (lambda p, q, k: (p, q, k.view(4, 1, 24)), r"k is \[4, 1, 24\].*D is 12"),
    "part of a head": (lambda p, q, k: (p, q.flatten(1)[:, :30], k), r"q is \[4, 30\]"),
    "q of rank 1": (lambda p, q, k: (p, q[0, 0], k), r"q is \[12\]"),
    "q of rank 5": (lambda p, q, k: (p, q[None, None], k), r"q is \[1, 1, 4, 3, 12\]"),
    "k with other tokens": (lambda p, q, k: (p, q, k[:3]), "tokens differ"),
    "integer q": (lambda p, q, k: (p, q.int(), k.int()), "q is torch.int32"),
    "complex q": (lambda p, q, k: (p, q.cfloat(), k.cfloat()), "q is torch.complex64"),
    "float8 q": (lambda p, q, k: (p, q.to(torch.float8_e4m3fn), None), "q is torch.float8"),
    "k of another dtype": (lambda p, q, k: (p, q, k.half()), "k is torch.float16"),
    "k elsewhere": (lambda p, q, k: (p, q, k.to("meta")), "k is torch.float32 on meta"),
    "no q": (lambda p, q, k: (p, None, k), "q is None"),
    "array as k": (lambda p, q, k: (p, q, k.cpu().numpy()), "k is a ndarray"),
    "sparse k": (lambda p, q, k: (p, q, k.to_sparse()), "k is sparse"),
    "freed positions": (lambda p, q, k: (freed(p), q, k), "positions .* storage"),
    "freed q": (lambda p, q, k: (p, freed(q), k), "q .* storage"),
    "freed k": (lambda p, q, k: (p, q, freed(k)), "k .* storage"),
    "shrunk k": (lambda p, q, k: (p, q, shrunk(k)), "k .* storage"),
}
INVALID_IN_PLACE = {
    "q as k": (lambda p, q, k: (p, q, q), "q and k overlap"),
    "k within q": (lambda p, q, k: (p, q, q[:, 1:]), "q and k overlap"),
    "q within k": (lambda p, q, k: (p, k[:, 1:], k), "q and k overlap"),
    "one shared element": (
        lambda p, q, k: (p, q.view(-1)[47:95].view(4, 12), q.view(-1)[:48].view(4, 12)),
        "q and k overlap",
    ),
    "expanded heads": (lambda p, q, k: (p, q, k[:, :1].expand(4, 2, 12)), "Elements of k share"),
    "expanded tokens": (lambda p, q, k: (p, q[:1].expand(4, 3, 12), k), "Elements of q share"),
    "sliding windows": (lambda p, q, k: (p, q.flatten(1).unfold(1, 12, 11), k), "of q share"),
    "positions within q": (lambda p, q, k: (q[:, 0, 0], q, k), "positions and q overlap"),
    "positions within k": (lambda p, q, k: (k[:, 1, 11], q, k), "positions and k overlap"),
}


def assert_refused(call, spoil, message, device):
    tensors = inputs(AWKWARD, 4, device=device)
    with pytest.raises(TensorError, match=message):
        call(*spoil(*tensors))
    for x, original in zip(tensors, inputs(AWKWARD, 4, device=device), strict=True):
        assert_same_bits(x, original)
        assert x._version == original._version


@pytest.mark.parametrize("method", ["forward", "rotate_"])
def test_invalid_calls(device, method, subtests):
    call = getattr(Rotary(AWKWARD), method)
    call(*inputs(AWKWARD, 4, device=device))  # What this leaves in caches must excuse nothing.
    for name, (spoil, message) in INVALID.items():
        with subtests.test(name):
            assert_refused(call, spoil, message, device)


def test_overlaps_in_place(device, subtests):
    for name, (spoil, message) in INVALID_IN_PLACE.items():
        with subtests.test(name):
            assert_refused(Rotary(AWKWARD).rotate_, spoil, message, device)


def test_overlaps_in_place_under_autograd(device):
    positions, q, _ = inputs(AWKWARD, 4, device=device)
    tracked = q.clone().requires_grad_() * 1
    with pytest.raises(TensorError, match="q and k overlap"):
        Rotary(AWKWARD).rotate_(positions, tracked[:, :2], tracked[:, 1:])
    assert_same_bits(tracked, q)


def test_a_leaf_k_is_refused_before_q_changes(device):
    def spoil(positions, q, k):
        return positions, q, k.requires_grad_()

    assert_refused(Rotary(AWKWARD).rotate_, spoil, "autograd forbids changing k", device)


def test_flat_tensors_have_no_heads_first(device):
    positions, q, _ = inputs(AWKWARD, 4, device=device)
    with pytest.raises(TensorError, match=r"\[H, T, D\] or \[B, H, T, D\]"):
        Rotary(AWKWARD)(positions, q.flatten(1), heads_first=True)


@pytest.mark.parametrize("value", ["nan", "inf"])
def test_a_length_dependent_spec_needs_a_finite_length(backend, device, value):
    def spoil(positions, q, k):
        return torch.tensor([0, 1, float(value), 3], device=device), q, k

    for spec in (STEPPED, STEPPED.replace(dynamic_ntk=DynamicNTK(16, 2.0))):
        if "triton" in backend:  # It never reads the length back, and gives NaN for that token.
            q, _ = Rotary(spec)(*spoil(*inputs(spec, 4, device=device)))
            assert q[2].isnan().all()
        else:
            assert_refused(Rotary(spec).rotate_, spoil, f"positions hold {value}", device)
