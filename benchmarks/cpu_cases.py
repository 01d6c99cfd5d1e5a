"""What the CPU benchmark measures, and the target of each case."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

HEAD_DIM = 128
SPECS = {
    "half": {},
    "GLM": {"rotary_dim": 64, "pairing": "adjacent"},
    "M-RoPE": {"rope_scaling": {"mrope_section": [16, 24, 24]}},
}
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
TOKENS = (1, 32, 512, 4096, 32768)


class Case(NamedTuple):
    tokens: int
    spec: str = "half"
    dtype: str = "bf16"
    memory: Literal["contiguous", "fused qkv", "heads first"] = "contiguous"
    call: Literal["in place", "out of place", "backward"] = "in place"
    heads: tuple[int, int] = (32, 8)
    threads: Literal["one thread", "all threads"] = "one thread"
    isa: str = ""

    @property
    def name(self) -> str:
        """The spec, the dtype, and whatever else differs from the defaults."""
        usual = Case(self.tokens)
        shown = self._replace(heads=f"{sum(self.heads)} heads")
        others = [text for text, a, b in zip(shown, self, usual, strict=True) if a != b]
        return ", ".join(dict.fromkeys([self.spec, self.dtype, *others]))


CASES = [
    *(Case(tokens, spec) for spec in SPECS for tokens in TOKENS),
    *(Case(tokens, dtype=dtype) for dtype in ("fp16", "fp32") for tokens in TOKENS),
    *(Case(4096, spec, dtype) for spec in ("GLM", "M-RoPE") for dtype in ("fp16", "fp32")),
    *(Case(tokens, memory=m) for m in ("fused qkv", "heads first") for tokens in (1, 512, 4096)),
    *(Case(tokens, call=c) for c in ("out of place", "backward") for tokens in (1, 512, 4096)),
    *(Case(tokens, heads=(3, 1)) for tokens in (1, 512, 32768)),
    *(Case(tokens, threads="all threads") for tokens in (32, 4096, 32768)),
    *(Case(tokens, isa=isa) for isa in ("avx2", "portable") for tokens in (512, 4096)),
    Case(4096, "M-RoPE", isa="avx2"),
]
SUMMARY = [
    *(Case(tokens) for tokens in TOKENS[:4]),
    Case(4096, "GLM"),
    Case(4096, "M-RoPE"),
    Case(4096, dtype="fp16"),
    Case(4096, memory="heads first"),
    Case(4096, call="backward"),
    Case(4096, isa="avx2"),
]


def tensors(case: Case, device: torch.device | None = None) -> tuple[Tensor, Tensor]:
    """Random q and k, as `[T, H, D]`."""

    def random(*shape: int) -> Tensor:
        return torch.empty(*shape, HEAD_DIM, dtype=DTYPES[case.dtype], device=device).uniform_(
            -2, 2
        )

    q_heads, k_heads = case.heads
    if case.memory == "fused qkv":
        return random(case.tokens, q_heads + 2 * k_heads).split([q_heads, k_heads, k_heads], 1)[:2]
    if case.memory == "heads first":
        return tuple(random(heads, case.tokens).transpose(0, 1) for heads in case.heads)
    return tuple(random(case.tokens, heads) for heads in case.heads)


def missed_targets(case: Case, ratios: dict[str, float]) -> list[str]:
    """`ratios` holds our time over the limit's, and each peer's time over ours."""
    if case.threads != "one thread" or case.isa or case.heads != (32, 8):
        return []
    most, least = None, {}
    if case.tokens >= 32 and case.call == "in place":
        least["compiled"] = 4.5
        least["onnxruntime"] = 2 if case.dtype == "fp16" else 1.2
    if case == Case(case.tokens, case.spec):
        most = {1: 3, 32: 3, 512: 2.4, 4096: 1.25}.get(case.tokens)
        least["transformers"] = {1: 8, 32: 10, 512: 12, 4096: 15}.get(case.tokens, 0)
    elif case.tokens == 4096:
        most = {"fused qkv": 1.6, "heads first": 2.3}.get(case.memory)
        most = most if case.call == "in place" else 1.4
    missed = [f"{x:g}x {peer}" for peer, x in least.items() if ratios.get(peer, x) < x]
    return missed + ([f"{most:g}x the limit"] if most and ratios["limit"] > most else [])
