"""One-sided norms, a norm on v, outputs, float8 and lengths, on every kernel."""

import pytest
import torch
from support.float64 import assert_rotated
from support.fused import NORMS, as_stored, assert_rounded_once, exact, make_norm
from support.rotations import AWKWARD, STEPPED, assert_same_bits, inputs, normal, plain

from ropecore import KVWrite, LengthStep, QKNorm, Rotary, TensorError, get_rope

FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz)
DYNAMIC = get_rope(head_dim=12, max_position=100, rope_scaling={"type": "dynamic", "factor": 3})
TWO_STEPS = STEPPED.replace(steps=[*STEPPED.steps, LengthStep(4000, [0.5] * 6, 0.75)])


def one_sided(name, side, head_dim, **options):
    other = "k" if side == "q" else "q"
    both = make_norm(*NORMS[name], head_dim, **options)
    return both._replace(only=side, **{f"{other}_weight": None, f"{other}_bias": None})


def rms(x, eps, weight=None):
    x = x.cpu().double()
    x = x / (x.square().mean(-1, keepdim=True) + eps).sqrt()
    return x if weight is None else x * weight.cpu().double().reshape(-1, x.shape[-1])


@pytest.mark.parametrize(("name", "side"), [("rms", "q"), ("layer", "k"), ("everything", "k")])
def test_a_norm_on_one_side(device, name, side):
    positions, q, k = inputs(AWKWARD, 2, dtype=torch.bfloat16, device=device)
    rope, norm, normed = Rotary(AWKWARD), one_sided(name, side, 12, device=device), "qk".index(side)
    expected, bare = exact(AWKWARD, positions, q, k, norm), rope(positions, q, k)
    alone, _ = rope(positions, q, norm=norm)
    for call in (rope, rope.rotate_):
        got = call(positions, q, k, norm=norm)
        assert_rounded_once(got[normed], expected[normed])
        assert_same_bits(got[1 - normed], bare[1 - normed])
    assert_rounded_once(alone, expected[0]) if side == "q" else assert_same_bits(alone, bare[0])


@pytest.mark.parametrize(
    ("size", "weight", "eps", "dtype"),
    [
        (12, None, 0.0, torch.float32),
        (40, (40,), 0.1, torch.bfloat16),
        (7, (2, 7), 0.1, torch.float16),
        (1500, (3000,), 0.1, torch.float32),
    ],
)
def test_a_norm_on_v(device, size, weight, eps, dtype):
    positions, q, k = inputs(AWKWARD, 3, dtype=dtype, device=device)
    v, slots = normal(3, 2, size, dtype=dtype, device=device), torch.tensor([3, -1, 0]).to(device)
    weight = weight and normal(*weight, device=device, seed=5)
    k_cache, v_cache, before = k.new_zeros(4, 2, 12), k.new_zeros(4, 2, size), v.clone()
    write = KVWrite(slots, k_cache, v, v_cache, v_norm_eps=eps, v_weight=weight)
    Rotary(AWKWARD).rotate_(positions, q, k, write=write)
    assert_rounded_once(v_cache[[3, 0]], rms(v[::2], eps, weight))
    assert_same_bits(v, before)
    assert not v_cache[1:3].any()

    small = v_cache.to(torch.float8_e4m3fn)
    Rotary(AWKWARD).rotate_(positions, q, k, write=write._replace(v_cache=small, v_scale=0.25))
    assert_same_bits(small, as_stored(v_cache, small.dtype, 0.25))


@pytest.mark.parametrize("name", [None, "layer", "across"])
@pytest.mark.parametrize("outputs", ["new", "given", "inputs", "k to the cache"])
def test_outputs_have_the_bits_of_a_call_in_place(device, name, outputs):
    rope, norm = Rotary(AWKWARD), name and make_norm(*NORMS[name], 12, device=device)
    positions, q, k = inputs(AWKWARD, 2, dtype=torch.bfloat16, device=device)
    slots, (caches, expected) = torch.tensor([2, -1]).to(device), k.new_zeros(2, 2, 3, 2, 12)
    before, turned = (q.clone(), k.clone()), (q.clone(), k.clone())
    rope.rotate_(positions, *turned, norm=norm, write=KVWrite(slots, expected[0], k, expected[1]))
    out = {
        "new": None,
        "given": (q.new_empty(12, 3, 2).permute(2, 1, 0), k.new_empty(2, 4, 12)[:, ::2]),
        "inputs": (q, k[:]),
        "k to the cache": (q, None),
    }[outputs]
    write = KVWrite(slots, caches[0], before[1] if outputs == "inputs" else k, caches[1])
    got = rope(positions, q, k, norm=norm, write=write, out=out)
    assert out is None or all(x is y for x, y in zip(got, out, strict=True))
    assert_same_bits(caches, expected)
    for x, result, original, wanted in zip((q, k), got, before, turned, strict=True):
        if result is not None:
            assert_same_bits(result, wanted)
        if result is None or result.data_ptr() != x.data_ptr():
            assert_same_bits(x, original)


@pytest.mark.parametrize("dtype", FLOAT8, ids=str)
def test_float8_has_the_bits_of_a_separate_conversion(device, dtype):
    rope = Rotary(plain(16, 4))
    positions, q, k = inputs(rope.spec, 2, dtype=torch.float16, device=device)
    edges = [-0.0, -1e-7, 3e-4, -5e-4, torch.inf, -6e4, 120.0, 124.0]
    q[0, 0, 8:] = k[0, 0, 8:] = torch.tensor(edges)
    by_head, slots = torch.tensor([0.5, 0.01, 30], device=device), torch.arange(2, device=device)
    turned = rope(positions, q, k)
    for scale in (None, 0.3, by_head):
        q_out, k_cache, v_cache = (torch.empty_like(x, dtype=dtype) for x in (q, k, k))
        write = KVWrite(slots, k_cache, k, v_cache, by_head[:2], 0.5)
        rope(positions, q, k, write=write, out=(q_out, None), q_scale=scale)
        assert_same_bits(q_out, as_stored(turned[0], dtype, 1 if scale is None else scale))
        assert_same_bits(k_cache, as_stored(turned[1], dtype, by_head[:2]))
        assert_same_bits(v_cache, as_stored(k, dtype, 0.5))
    rope(positions, q.fill_(torch.nan), out=(q_out, None))
    assert q_out.float().isnan().all()


@pytest.mark.parametrize("spec", [TWO_STEPS, DYNAMIC.spec, AWKWARD], ids=["steps", "ntk", "fixed"])
def test_each_token_follows_its_own_length(device, spec):
    positions, q, k = inputs(spec, 2, 3, device=device)
    by_token = torch.tensor([[100, 101, 0], [4001, 4000, 10**6]], device=device)
    for lengths in (by_token, by_token[1].int(), by_token[:, 1:2]):
        got = Rotary(spec)(positions, q, k, lengths=lengths)
        for index, length in enumerate(lengths.expand(2, 3).flatten().tolist()):
            for out, x in zip(got, (q, k), strict=True):
                out, x = (y.flatten(0, 1)[index : index + 1] for y in (out, x))
                own = positions.flatten(1)[:, index : index + 1]
                assert_rotated(out, spec.at_length(length), own, x)


@pytest.mark.parametrize("spec", [TWO_STEPS, DYNAMIC.spec], ids=["steps", "ntk"])
@pytest.mark.parametrize("only", [None, "k"])
def test_gradients_with_lengths(device, spec, only):
    positions, q, k = inputs(spec, 2, device=device)
    norm = one_sided("layer", "k", 12, device=device)._replace(only=only)
    leaves = [x.requires_grad_() for x in (q, k, norm.k_weight, norm.k_bias)]
    lengths, seeds = torch.tensor([50, 5000], device=device), inputs(spec, 2, seed=1)[1:]
    got = Rotary(spec)(positions, q, k, norm=norm, lengths=lengths)
    rows = []
    for token, length in enumerate(lengths.tolist()):
        own = spec.at_length(length), positions[:, token, None], q[token, None], k[token, None]
        rows.append([*exact(*own, norm)])
        if only:
            rows[-1][0] = Rotary(own[0])(own[1].cpu(), own[2].cpu().double())[0]
    expected = [torch.cat(side) for side in zip(*rows, strict=True)]
    torch.testing.assert_close(
        torch.autograd.grad(got, leaves, [seed.to(device) for seed in seeds]),
        torch.autograd.grad(expected, leaves, [seed.double() for seed in seeds]),
    )


def test_inference_tensors_are_written_in_any_mode(device):
    positions, q, k = inputs(AWKWARD, 2, device=device)
    expected = Rotary(AWKWARD)(positions, q, k)
    with torch.inference_mode():
        k, cache = k.clone(), torch.zeros_like(k)
    Rotary(AWKWARD).rotate_(positions, q, k, write=KVWrite(torch.arange(2, device=device), cache))
    for got, wanted in zip((q, k, cache), (*expected, expected[1]), strict=True):
        assert_same_bits(got, wanted)


def bad_calls():
    memory, ones = normal(2, 8, 12), torch.ones(12)
    q, k, v = memory[:, :3], memory[:, 4:6], memory[:, 6:]
    small, caches = torch.zeros_like(q, dtype=FLOAT8[0]), torch.zeros(2, 2, 2, 12)
    write = KVWrite(torch.arange(2), caches[0], v, caches[1])
    calls = [
        ("only is", {"norm": QKNorm(only="v")}),
        ("only for k", {"norm": QKNorm(q_weight=ones, only="k")}),
        ("eps is", {"norm": QKNorm(eps=10**400)}),
        ("weight_offset is", {"norm": QKNorm(weight_offset=-(10**400))}),
        ("heads_first is", {"heads_first": ones}),
        ("v_norm_eps is", {"write": write._replace(v_norm_eps=-1.0)}),
        ("v_norm_eps is", {"write": write._replace(v_norm_eps=ones[0])}),
        ("v is None", {"write": KVWrite(*write[:2], v_norm_eps=0.1)}),
        ("Give v_norm_eps", {"write": write._replace(v_weight=ones)}),
        ("v_weight is", {"write": write._replace(v_norm_eps=0.1, v_weight=ones[:5])}),
        ("must be a pair", {"out": q}),
        ("must be a pair", {"out": (None, k)}),
        ("go nowhere", {"out": (q, None)}),
        ("k_out is a int", {"out": (q, 1)}),
        ("q_out is", {"out": (q[:1], k)}),
        ("q_out is", {"out": (q.half(), k)}),
        ("k_out must", {"out": (q, k.to(FLOAT8[0]))}),
        ("q and q_out overlap", {"out": (memory[:, 1:4], k)}),
        ("q and k_out overlap", {"out": (small, q[:, :2])}),
        ("q and q_out overlap", {"out": (q.view(FLOAT8[0])[..., :12], k)}),
        ("k_out and v overlap", {"out": (q, k), "write": write._replace(v=k)}),
        ("share memory", {"out": (ones.expand_as(q), k)}),
        ("no derivatives", {"out": (q, k), "norm": QKNorm(ones.clone().requires_grad_())}),
        ("only a float8", {"q_scale": 2.0}),
        ("q_scale holds", {"out": (small, k), "q_scale": 10**400}),
        ("q_scale holds", {"out": (small, k), "q_scale": -ones[:3]}),
        ("q_scale is", {"out": (small, k), "q_scale": ones[:2]}),
        ("lengths is a int", {"lengths": 5}),
        ("lengths are", {"lengths": ones[:2]}),
        ("lengths are", {"lengths": torch.tensor([5])}),
    ]
    return [(problem, memory, caches, (q, k), options) for problem, options in calls]


@pytest.mark.parametrize(("problem", "memory", "caches", "data", "options"), bad_calls())
def test_bad_calls_write_nothing(problem, memory, caches, data, options):
    with pytest.raises(TensorError, match=problem):
        Rotary(plain(12))(torch.arange(2), *data, **options)
    assert torch.equal(memory, normal(2, 8, 12)) and not caches.any()


def test_an_output_is_checked_although_its_layout_has_passed():
    rope, (positions, q, _) = Rotary(AWKWARD), inputs(AWKWARD, 2)
    expected, _ = rope(positions, q)
    negated, freed = torch._neg_view(torch.empty_like(q)), torch.empty_like(q)
    torch.testing.assert_close(rope(positions, q, out=(negated, None))[0], expected)
    freed.untyped_storage().resize_(8)
    with pytest.raises(TensorError, match="end of its storage"):
        rope(positions, q, out=(freed, None))


@pytest.mark.parametrize("rope", [Rotary(STEPPED), DYNAMIC], ids=["steps", "ntk"])
def test_keys_that_would_follow_their_batch_are_not_cached(rope):
    positions, q, k = inputs(rope.spec, 2)
    write = KVWrite(torch.arange(2), torch.zeros_like(k))
    rope(positions, q, k, write=write, lengths=torch.tensor([5, 500]))
    for call in (rope, rope.rotate_):
        with pytest.raises(TensorError, match=r"lengths=.*fixed_length"):
            call(positions, q, k, write=write)
