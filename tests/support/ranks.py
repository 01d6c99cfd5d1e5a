"""The program that the DTensor tests start: `python ranks.py FOLDER`.

It forks two gloo ranks on loopback, and then four for the 2-D meshes. Each rank runs every case,
and writes what failed to the folder. Forking spares each rank the import of torch.
"""

import json
import os
import sys
import traceback
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.testing import assert_close

import ropecore

D = 16
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LONGROPE = {
    "rope_type": "longrope",
    "short_factor": [1.0] * (D // 2),
    "long_factor": [3.0] * (D // 2),
    "original_max_position_embeddings": 64,
}
ROPES = {
    "yarn": ropecore.get_rope(head_dim=D, rope_scaling=YARN),
    "mrope": ropecore.get_rope(head_dim=D, rope_scaling={**YARN, "mrope_section": [2, 3, 3]}),
    "dynamic": ropecore.get_rope(
        head_dim=D, max_position=64, rope_scaling={"rope_type": "dynamic", "factor": 2.0}
    ),
    "longrope": ropecore.get_rope(head_dim=D, max_position=256, rope_scaling=LONGROPE),
}
# Rows, Tokens, Heads, Channels, and heads and channels Merged.
LAYOUTS = ("tm", "thc", "htc", "rthc", "rhtc")
CASES = {2: {}, 4: {}}


def case(function, ranks=2):
    CASES[ranks][function.__name__] = function


def make(rope, layout, tokens=6, heads=(4, 2), rows=2, shared_positions=False):
    """The same positions, q and k on every rank. Only the last token passes the trained length."""
    torch.manual_seed(0)
    shape = [rows, tokens] if "r" in layout and not shared_positions else [tokens]
    if rope.spec.num_axes > 1:
        shape = [3, 1, tokens] if "r" in layout and shared_positions else [3, *shape]
    positions = torch.randint(60, shape)
    positions.view(-1)[-1] = 200
    sizes = [{"r": rows, "t": tokens, "h": h, "c": D, "m": h * D} for h in heads]
    return positions, *(torch.randn([size[dim] for dim in layout]) for size in sizes)


def split(x, mesh, placements):
    return distribute_tensor(x.detach().clone(), mesh, placements, src_data_rank=None)


def placed(layout, by):
    """`by` has a letter of the layout for each mesh dimension, or "-" to replicate."""
    return [Shard(layout.index(dim)) if dim in layout else Replicate() for dim in by]


def compare(
    mesh, name, layout, by, k_by=None, positions_by=None, collectives=0, wrap=None, **sizes
):
    """Forward and backward against one process. `k_by=""` leaves k out."""
    rope = ROPES[name]
    # CommDebugMode hooks into modules in a way that autograd.grad refuses.
    call = partial(rope.forward, heads_first="ht" in layout)
    positions, *whole = make(rope, layout, **sizes)
    whole = [x.requires_grad_() for x in whole[: 1 if k_by == "" else 2]]
    expected = call(positions, *whole)[: len(whole)]
    seeds = [torch.randn_like(x) for x in expected]
    expected_grads = torch.autograd.grad(expected, whole, seeds)

    placements = [placed(layout, by), placed(layout, k_by or by)]
    shards = [split(x, mesh, p).requires_grad_() for x, p in zip(whole, placements, strict=False)]
    seeds = [split(x, mesh, p) for x, p in zip(seeds, placements, strict=False)]
    if positions_by is not None:
        positions = split(positions, mesh, placed("art"[-positions.dim() :], positions_by))
    with CommDebugMode() as forward:
        outputs = call(positions, *shards)[: len(whole)]
    with CommDebugMode() as backward:
        grads = torch.autograd.grad(outputs, shards, seeds)
    assert (forward.get_total_counts(), backward.get_total_counts()) == (collectives, 0)
    if wrap:
        outputs = wrap(call)(positions, *shards)[: len(whole)]
        grads = torch.autograd.grad(outputs, shards, seeds)
    for results, wanted in ((outputs, expected), (grads, expected_grads)):
        for result, want, shard in zip(results, wanted, shards, strict=True):
            assert result.placements == shard.placements
            assert_close(result.full_tensor(), want)


def add(name, *args, ranks=2, **options):
    described = "-".join([name, *args, *(f"{key}={value}" for key, value in options.items())])
    CASES[ranks][described] = lambda mesh: compare(mesh, name, *args, **options)


# First, so that the compiler is what meets a DTensor before the rules are registered.
@case
def compiled(mesh):
    assert "ropecore.integrations.dtensor" not in sys.modules
    positions, q, k = make(ROPES["mrope"], "thc")
    whole = partial(torch.compile, backend="aot_eager", fullgraph=True)
    outputs = whole(ROPES["mrope"])(positions, *(split(x, mesh, [Shard(1)]) for x in (q, k)))
    assert_close([x.full_tensor() for x in outputs], ROPES["mrope"](positions, q, k))
    compare(mesh, "dynamic", "rthc", "t", k_by="", positions_by="t", collectives=1, wrap=whole)


# Both specs meet the same shapes, so a rule that DTensor cached for one also serves the other.
for layout in LAYOUTS:
    for by in layout.replace("c", ""):
        add("yarn", layout, by)
        add("mrope", layout, by)
        add("mrope", layout, by, k_by="", positions_by=by)
for name in ("dynamic", "longrope"):
    add(name, "rthc", "h")
    add(name, "rthc", "t")
    add(name, "rthc", "t", positions_by="-")
    add(name, "rthc", "t", positions_by="t", collectives=1)
    add(name, "rthc", "r", positions_by="r", collectives=1)
add("yarn", "thc", "t", positions_by="t", tokens=7)
add("yarn", "thc", "h", heads=(5, 3))
add("yarn", "thc", "-")
add("yarn", "tm", "m", k_by="-", heads=(4, 1))
add("yarn", "rhtc", "h", k_by="-", heads=(4, 1), tokens=1)
add("yarn", "rthc", "t", k_by="-")
add("yarn", "rthc", "h", k_by="t")
add("yarn", "rthc", "r", shared_positions=True)
add("mrope", "rthc", "r", shared_positions=True)
add("mrope", "rthc", "t", shared_positions=True, positions_by="t")
add("mrope", "rthc", "h", positions_by="t", collectives=1)
add("mrope", "rthc", "-", positions_by="t", collectives=1)
for by in ("th", "ht", "rt", "rh", "tt"):
    add("yarn", "rhtc", by, ranks=4, tokens=8)
    add("mrope", "rthc", by, ranks=4, tokens=8, positions_by=by)
add("mrope", "tm", "tm", ranks=4, k_by="")
add("dynamic", "rthc", "th", ranks=4, positions_by="t-", collectives=1)


@case
def the_ranks_would_disagree_alone(mesh):
    """What the length-dependent cases guard against, and the remedy for plain shards."""
    for rope in (ROPES["dynamic"], ROPES["longrope"]):
        positions, q, _ = make(rope, "thc")
        expected = rope(positions, q)[0][:3]
        assert (rope(positions[:3], q[:3])[0] - expected).abs().max() > 0.1
        fixed = ropecore.Rotary(rope.spec.at_length(positions.max().item() + 1))
        assert_close(fixed(positions[:3], q[:3])[0], expected)


@case
def a_rank_without_tokens(mesh):
    rope = ROPES["dynamic"]
    whole = make(rope, "thc", tokens=1)
    outputs = rope(*(split(x, mesh, [Shard(0)]) for x in whole))
    assert_close([x.full_tensor() for x in outputs], rope(*whole))


@case
def split_channels_are_gathered(mesh):
    rope = ROPES["yarn"]
    positions, q, k = make(rope, "thc")
    outputs = rope(positions, split(q, mesh, [Shard(2)]), split(k, mesh, [Shard(2)]))
    assert_close([x.full_tensor() for x in outputs], rope(positions, q, k))


@case
def rows_flattened_with_sharded_tokens(mesh):
    rope = ROPES["dynamic"]
    whole = make(rope, "rthc")
    outputs = rope(*(split(x, mesh, [Shard(1)]).flatten(0, 1) for x in whole))
    assert_close([x.full_tensor() for x in outputs], [x.flatten(0, 1) for x in rope(*whole)])


@case
def an_exported_program(mesh):
    rope = ROPES["dynamic"]
    positions, q, k = make(rope, "rthc")
    program = torch.export.export(rope, (positions, q, k)).module()
    for placement in (Replicate(), Shard(1)):
        shards = split(positions, mesh, [placement]), *(split(x, mesh, [Shard(1)]) for x in (q, k))
        assert_close([x.full_tensor() for x in program(*shards)], rope(positions, q, k))


@case
def pending_sums_stay_pending(mesh):
    rope = ROPES["yarn"]
    positions, q, k = make(rope, "thc")
    part = DTensor.from_local(k * (dist.get_rank() + 1), mesh, [Partial()])
    with CommDebugMode() as mode:
        _, out = rope(positions, split(q, mesh, [Shard(1)]), part)
    assert (mode.get_total_counts(), out.placements) == (0, (Partial(),))
    assert_close(out.full_tensor(), rope(positions, q, 3 * k)[1])


@case
def an_unused_output(mesh):
    rope = ROPES["yarn"]
    positions, q, k = make(rope, "thc")
    rope(positions, q.requires_grad_(), k)[0].sum().backward()
    for dim in (0, 1):
        shards = [split(x, mesh, [Shard(dim)]).requires_grad_() for x in (q, k)]
        rope(positions, *shards)[0].to_local().sum().backward()
        assert_close(shards[0].grad.full_tensor(), q.grad)
        assert not shards[1].grad.full_tensor().any()


@case
def in_place_on_a_fused_qkv(mesh):
    rope = ROPES["mrope"]
    positions, qkv, _ = make(rope, "thc", heads=(8, 1))
    shard = split(qkv, mesh, [Shard(0)])
    with CommDebugMode() as mode:
        rope.rotate_(positions, shard[:, :4], shard[:, 4:6])
    rope.rotate_(positions, qkv[:, :4], qkv[:, 4:6])
    assert mode.get_total_counts() == 0
    with pytest.raises(ropecore.TensorError, match="overlap"):
        rope.rotate_(positions, shard[:, :4], shard[:, 3:5])
    assert_close(shard.full_tensor(), qkv)


@case
def in_place_with_fewer_heads_than_ranks(mesh):
    positions, q, k = make(ROPES["yarn"], "thc", heads=(4, 1))
    shards = [split(x.clone(), mesh, [Shard(1)]) for x in (q, k)]
    with pytest.raises(ropecore.TensorError, match=r"k is .* split 2 ways"):
        ROPES["yarn"].rotate_(positions, *shards)
    assert_close(shards[0].full_tensor(), q)


@case
def cos_sin_of_sharded_positions(mesh):
    for name, layout in (("mrope", "thc"), ("dynamic", "thc"), ("dynamic", "rthc")):
        positions = make(ROPES[name], layout, tokens=7)[0]
        shard = split(positions, mesh, [Shard(positions.dim() - 1)])
        waves = ROPES[name].cos_sin(shard)
        assert all(x.placements[0].is_shard(x.dim() - 2) for x in waves)
        assert_close([x.full_tensor() for x in waves], ROPES[name].cos_sin(positions))


@case
def refusals(mesh):
    rope = ROPES["yarn"]
    positions, q, k = make(rope, "tm", heads=(4, 1))
    shard = partial(split, mesh=mesh, placements=[Shard(0)])
    other = split(k, init_device_mesh("cpu", (1, 2)), [Replicate(), Replicate()])
    for message, call in {
        "k is a plain tensor": (positions, shard(q), k),
        "q is a plain tensor": (shard(positions), q, k),
        "Use one mesh": (positions, shard(q), other),
        "cuts through a head": (positions, shard(q), split(k, mesh, [Shard(1)])),
        r"positions are \[3\]": (positions[:3], shard(q), shard(k)),
    }.items():
        with pytest.raises(ropecore.TensorError, match=message):
            rope(*call)


def compare_norms(mesh, by, weight_shape, weight_by=None, wrap=lambda call: call, **fields):
    """A norm's results and all of its gradients, against one process."""
    rope, (positions, q, k) = ROPES["dynamic"], make(ROPES["dynamic"], "rthc")
    weights = [torch.randn(weight_shape(x)) for x in (q, k)]

    def call(q, k, q_weight, k_weight):
        return rope.forward(positions, q, k, norm=ropecore.QKNorm(q_weight, k_weight, **fields))

    whole, seeds = [x.requires_grad_() for x in (q, k, *weights)], (q.detach(), k.detach())
    expected = call(*whole)
    expected += torch.autograd.grad(expected, whole, seeds)
    placements = [Partial()] if by == "+" else placed("rthc", by)
    shards = [
        DTensor.from_local(x.detach() / 2, mesh, placements)
        if by == "+"
        else split(x, mesh, placements)
        for x in (q, k)
    ]
    shards += [split(x, mesh, weight_by) if weight_by else x.detach() for x in weights]
    got = wrap(call)(*(x.requires_grad_() for x in shards))
    assert by == "+" or got[0].placements == shards[0].placements
    got += torch.autograd.grad(got, shards, [split(x, mesh, got[0].placements) for x in seeds])
    for result, want in zip(got, expected, strict=True):
        assert_close(result.full_tensor() if isinstance(result, DTensor) else result, want)


@case
def norms(mesh):
    for by in "-rthc+":
        compare_norms(mesh, by, lambda x: [D], [Replicate()])
    compare_norms(mesh, "t", lambda x: [D])
    compare_norms(mesh, "h", lambda x: x.shape[-2:], [Shard(0)], kind="layer")
    compare_norms(mesh, "h", lambda x: [x.shape[-2] * D], [Shard(0)], across_heads=True)
    compiled = partial(torch.compile, backend="aot_eager", fullgraph=True)
    compare_norms(mesh, "h", lambda x: [D], [Replicate()], wrap=compiled)


@partial(case, ranks=4)
def norms_on_two_mesh_dimensions(mesh):
    compare_norms(mesh, "th", lambda x: x.shape[-2:], [Replicate(), Shard(0)])


def run(rank, ranks, folder):
    store = dist.FileStore(str(folder / f"store-{ranks}"), ranks)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=ranks, timeout=timedelta(seconds=120)
    )
    mesh = init_device_mesh("cpu", (2,) if ranks == 2 else (2, 2))
    results = {}
    for name, function in CASES[ranks].items():
        try:
            function(mesh)
            results[name] = None
        except (Exception, pytest.fail.Exception):
            results[name] = traceback.format_exc()
    (folder / f"{ranks}-{rank}.json").write_text(json.dumps(results))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    for ranks in CASES:
        arguments = (ranks, Path(sys.argv[1]))
        torch.multiprocessing.start_processes(run, arguments, ranks, start_method="fork")
