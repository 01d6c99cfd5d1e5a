"""Times the fused step on one CPU thread, and prints each ratio beside its target.

`gpu.py` times the same calls on a GPU. All take a bfloat16 qkv of 32 + 8 + 8 heads of 128.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

import ropecore
from ropecore_tools.cli.timing import keep_freed_pages, median_seconds

HEADS, HEAD_DIM, EPS = (32, 8, 8), 128, 1e-6
ROPE = ropecore.get_rope(head_dim=HEAD_DIM, base=1e6)
# Tokens: the least speed-up over compiled torch, and the most time over the floor.
SERVING_TARGETS = {1: (6, 1.4), 32: (3.5, 1.5), 512: (2.7, 1.5), 4096: (2, 1.2)}
TRAINING_TOKENS, TRAINING_TARGET = 4096, 1.5

Calls = dict[str, Callable[[], object]]


def random(*shape: int, device: torch.device) -> Tensor:
    return torch.empty(*shape, HEAD_DIM, dtype=torch.bfloat16, device=device).uniform_(-2, 2)


def in_torch(x: Tensor, weight: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = rms_norm(x, (HEAD_DIM,), weight, EPS).chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def _peer_step(
    qkv: Tensor,
    weight: Tensor,
    cos: Tensor,
    sin: Tensor,
    slots: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
) -> Tensor:
    q, k, v = qkv.split(HEADS, 1)
    k_cache[slots], v_cache[slots] = in_torch(k, weight, cos, sin), v
    return in_torch(q, weight, cos, sin)


def assert_agree(got: Tensor, expected: Tensor) -> None:
    error = (got - expected).abs().max() / expected.abs().max()
    assert error < 0.05, f"the contenders differ by {error:.0%}"


def serving(tokens: int, device: torch.device) -> Calls:
    """Norm, rotation and cache write. The peer gets its cos and sin for free."""
    qkv, weight = random(tokens, sum(HEADS), device=device), torch.ones_like(random(device=device))
    (q, k, v), caches = qkv.split(HEADS, 1), random(2, tokens, HEADS[1], device=device)
    positions, slots = (torch.arange(tokens, device=device) for _ in "ps")
    k_cache, v_cache = caches
    table = [x[:, None] for x in ROPE.cos_sin(positions, dtype=qkv.dtype, per_pair=True)]
    compiled = torch.compile(_peer_step, dynamic=False)

    def ours() -> None:
        norm = ropecore.QKNorm(q_weight=weight, k_weight=weight, eps=EPS)
        write = ropecore.KVWrite(slots=slots, k_cache=k_cache, v=v, v_cache=v_cache)
        ROPE.rotate_(positions, q, k, norm=norm, write=write)

    def floor() -> None:
        ROPE.rotate_(positions, q, k)
        k_cache.copy_(k)
        v_cache.copy_(v)

    calls: Calls = {
        "ropecore": ours,
        "compiled": lambda: compiled(qkv, weight, *table, slots, k_cache, v_cache),
        "eager": lambda: _peer_step(qkv, weight, *table, slots, k_cache, v_cache),
        "floor": floor,
        "one pass": qkv.neg_,
    }
    expected = calls["compiled"](), caches.clone()
    caches.zero_()
    ours()
    assert_agree(q, expected[0])
    assert_agree(caches, expected[1])
    return calls


def training(tokens: int, device: torch.device) -> Calls:
    """Norm and rotation with the weights' gradients: both ways, or each way alone."""
    q, k, q_grad, k_grad = (random(tokens, heads, device=device) for heads in HEADS[:2] * 2)
    leaves = [x.requires_grad_() for x in (q, k, random(device=device), random(device=device))]
    positions = torch.arange(tokens, device=device)
    table = [x[:, None] for x in ROPE.cos_sin(positions, dtype=q.dtype, per_pair=True)]

    def ours() -> tuple[Tensor, Tensor]:
        return ROPE(positions, q, k, norm=ropecore.QKNorm(*leaves[2:], eps=EPS))

    @torch.compile(dynamic=False)
    def peer() -> tuple[Tensor, Tensor]:
        return in_torch(q, leaves[2], *table), in_torch(k, leaves[3], *table)

    def backward(outputs: tuple[Tensor, Tensor], keep: bool = False) -> tuple[Tensor, ...]:
        return torch.autograd.grad(outputs, leaves, (q_grad, k_grad), retain_graph=keep)

    kept = ours()
    for got, expected in zip(backward(kept, keep=True), backward(peer()), strict=True):
        assert_agree(got, expected)
    return {
        "ropecore": lambda: backward(ours()),
        "compiled": lambda: backward(peer()),
        "forward": ours,
        "backward": lambda: backward(kept, keep=True),
        "limit of backward": lambda: (q.detach() + q_grad, k.detach() + k_grad),
    }


def main() -> None:
    keep_freed_pages()
    torch.set_num_threads(1)
    cpu = torch.device("cpu")
    print("| Tokens | µs | Floors | Target | Speed-up: compiled | Target | Speed-up: eager |")
    print("|--:" * 7 + "|")
    for tokens, (least, most) in SERVING_TARGETS.items():
        with torch.no_grad():
            seconds = median_seconds(serving(tokens, cpu))
        ours = seconds["ropecore"]
        cells = [f"{tokens:,}", f"{ours * 1e6:,.{int(ours < 1e-4)}f}"]
        cells += [
            f"{ours / seconds['floor']:.2f}",
            most,
            f"{seconds['compiled'] / ours:.1f}",
            least,
        ]
        print("|", " | ".join(map(str, cells)), f"| {seconds['eager'] / ours:.1f} |")
    seconds = median_seconds(training(TRAINING_TOKENS, cpu))
    speed_up = seconds["compiled"] / seconds["ropecore"]
    over = seconds["backward"] / seconds["limit of backward"]
    print(
        f"\nForward and backward at {TRAINING_TOKENS} tokens: {speed_up:.1f}x compiled torch "
        f"(target {TRAINING_TARGET}). Backward takes {over:.2f} times its limit."
    )


if __name__ == "__main__":
    main()
