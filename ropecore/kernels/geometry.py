"""One description for every accepted layout, so that kernels need no views of the tensors."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import torch

from ropecore.kernels.operands import SCALES, Norm, Operands, Options, TensorLayout
from ropecore.kernels.shapes import check_call, checked_norm, head_count
from ropecore.spec import RotarySpec


class Dims(NamedTuple):
    batch: int
    token: int
    head: int
    channel: int


_VARYING = ("batch", "token", "head")
# The eight-byte words that a launch takes: each operand's address, or its value as a double, and
# then the sizes that may differ between its calls. `Arguments` in csrc/job.h has the same order.
WORDS = (
    *Operands._fields,
    *("batch", "tokens", "slot_count"),
    *(f"{name}_{dim}" for name in Operands._fields for dim in _VARYING),
)
SIZES_START = 8 * len(Operands._fields)
_SIZES = struct.Struct(f"{len(WORDS) - len(Operands._fields)}q")


class View(NamedTuple):
    """An operand seen as four dimensions. Strides count elements, and are 0 where it is shared.

    Positions have their axes in place of heads, and a cache has its pages and the slots of a page
    in place of rows and tokens.
    """

    shape: Dims
    strides: Dims
    dtype: torch.dtype | None  # None: a number
    aligned: bool = True
    varying: tuple[str, ...] = ()  # the dimensions whose strides each launch reads from its words


class Geometry(NamedTuple):
    batch: int
    tokens: int
    views: Operands  # In place, the outputs have the views of q and k.
    dtype: torch.dtype
    device: torch.device
    in_place: bool
    transpose: bool
    norm: Norm | None

    @property
    def is_backward(self) -> bool:
        return self.views.q_grad is not None

    @property
    def heads(self) -> tuple[int, int]:
        q, k = self.views.q, self.views.k
        return q.shape.head if q else 0, k.shape.head if k else 0

    def sizes(self) -> bytes:
        """This call's words, from `SIZES_START` on."""
        slots = self.views.slots
        words = [self.batch, self.tokens, slots.shape.batch * slots.shape.token if slots else 0]
        for view in self.views:
            given = view.strides[: len(view.varying)] if view else ()
            words += (*given, 0, 0, 0)[:3]
        return _SIZES.pack(*words)

    def resized(self, arguments: bytes) -> "Geometry":
        """The geometry of the call that has these words."""
        batch, tokens, slot_count, *strides = _SIZES.unpack(arguments[-_SIZES.size :])
        views = self.views._asdict()
        for index, (name, view) in enumerate(views.items()):
            if view and view.varying:
                is_list = name == "slots" and view.shape.batch == 1
                counts = (1, slot_count) if is_list else (batch, tokens)
                given = strides[3 * index :][: len(view.varying)]
                views[name] = view._replace(
                    shape=Dims(*counts, *view.shape[2:]),
                    strides=Dims(*given, *view.strides[len(given) :]),
                )
        return self._replace(batch=batch, tokens=tokens, views=Operands(**views))


def describe(spec: RotarySpec, options: Options, layouts: Operands) -> Geometry:
    """Check a call, given the layouts of its operands, and describe it."""
    heads_first, head_dim = bool(options.heads_first), spec.head_dim
    token_dims = check_call(spec, layouts, options)
    batch, tokens = (1, *token_dims)[-2:]
    k_is_cache = layouts.old_positions is not None and layouts.slots is not None

    def view(name: str, x: TensorLayout) -> View:
        if not isinstance(x, TensorLayout):
            return View(Dims(1, 1, 1, 1), Dims(0, 0, 0, 0), None)
        shape: Sequence[int] = x.shape
        varying: tuple[str, ...] = ()
        size = layouts.v_cache.shape[-1] if name.startswith("v") else head_dim
        # The stride of a dimension without a second element is arbitrary. As 0, it broadcasts.
        strides = [step if count > 1 else 0 for count, step in zip(shape, x.strides, strict=True)]
        if name.endswith("positions") or name == "lengths":
            axis = strides.pop(0) if len(shape) > len(token_dims) else 0
            axes = 1 if name == "lengths" else spec.num_axes
            shape, strides = (batch, tokens, axes, 1), [*[0, *strides][-2:], axis, 0]
            varying = _VARYING
        elif name == "slots":
            row = strides[0] * (tokens if len(shape) == 1 else 1)
            shape, strides = (*(1, *shape)[-2:], 1, 1), [row, strides[-1], 0, 0]
            varying = _VARYING
        elif name in (*SCALES, "peak"):
            shape, strides = (math.prod(shape), 1), [sum(strides), 0]
        elif "weight" in name or "bias" in name:
            if len(shape) == 1 and shape[0] != size:
                shape, strides = (shape[0] // size, size), [strides[0] * size, strides[0]]
        elif not (name.endswith("cache") or k_is_cache):
            varying = _VARYING[:2] if len(shape) == 2 else _VARYING
            if len(shape) == 2:
                strides = [strides[0], strides[1] * size, strides[1]]
            elif heads_first:
                strides[-3:-1] = strides[-2], strides[-3]
            shape = (batch, tokens, head_count(shape, size, heads_first), size)
        dims = Dims(*(1, 1, 1, *shape)[-4:]), Dims(*(0, 0, 0, *strides)[-4:])
        return View(*dims, x.dtype, x.aligned, varying)

    norm = options.norm and checked_norm(options.norm)
    unused = [] if spec.depends_on_length else ["lengths"]
    if layouts.k is None:
        unused += ["k_weight", "k_bias"]
        norm = norm._replace(only=None) if norm and norm.only != "k" else None
    views = {name: view(name, x) for name, x in layouts.present() if name not in unused}
    in_place = layouts.q_out is None
    if in_place:
        views |= {f"{name}_out": views[name] for name in "qk" if name in views}
    data = layouts.q or layouts.k
    return Geometry(
        batch=batch,
        tokens=tokens,
        views=Operands(**{"q": None, **views}),
        dtype=data.dtype,
        device=data.device,
        in_place=in_place,
        transpose=options.transpose,
        norm=norm,
    )
