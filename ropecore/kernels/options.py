"""`QKNorm` and `KVWrite`: the steps that a call can fuse with its rotation.

They are named tuples, so that making one for every call costs little. The call checks them.
"""

from typing import Literal, NamedTuple

from torch import Tensor


class QKNorm(NamedTuple):
    """Normalise each head of q and k, before the rotation or after it.

    Weights and biases are `[D]`, `[H, D]` or `[H*D]`, and None stands for none. The norm covers the
    whole head, with its unrotated channels. `weight_offset` is added to the weights.
    `across_heads` takes one statistic for all of a token's q heads, and one for its k heads.
    With `only`, the other side just rotates.
    """

    q_weight: Tensor | None = None
    k_weight: Tensor | None = None
    eps: float = 1e-6
    kind: Literal["rms", "layer"] = "rms"
    q_bias: Tensor | None = None
    k_bias: Tensor | None = None
    weight_offset: float = 0.0
    across_heads: bool = False
    after_rotation: bool = False
    only: Literal["q", "k"] | None = None


class KVWrite(NamedTuple):
    """Store the rotated k, and v, in a KV cache.

    `slots` is `[T]` or `[B, T]`. A negative slot is padding, and a flat list may be shorter than
    the tokens. A cache is any strided view `[slots, H, D]` or `[pages, page_size, H, D]`. A float8
    cache gets the value over its scale, saturated: a number, a one-element tensor, or `[H]`.
    With `v_norm_eps`, the cache gets an RMS norm of each head of v. v itself never changes.
    """

    slots: Tensor
    k_cache: Tensor
    v: Tensor | None = None
    v_cache: Tensor | None = None
    k_scale: float | Tensor | None = None
    v_scale: float | Tensor | None = None
    v_norm_eps: float | None = None
    v_weight: Tensor | None = None
