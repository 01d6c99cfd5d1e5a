"""The compiler pass. It starts from each cache write, and looks back for a rotation and a norm."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._inductor.pattern_matcher import stable_topological_sort
from torch.fx import Node
from vllm.compilation.passes.inductor_pass import InductorPass

from ropecore_hosts.engines.trial import NotReproducedError
from ropecore_hosts.vllm import marks, step
from ropecore_hosts.vllm.marks import MARK, NORM, QUANTISATION, ROTARIES

aten = torch.ops.aten
_CAST = torch.ops.prims.convert_element_type.default
# These keep every element, in the same order.
_RESHAPES = {
    aten.reshape.default,
    aten.view.default,
    aten.clone.default,
    aten.alias.default,
    aten.unsqueeze.default,
    aten.squeeze.dim,
}
_VIEWS = _RESHAPES | {
    aten.permute.default,
    aten.slice.Tensor,
    aten.select.int,
    aten.split.Tensor,
    aten.split_with_sizes.default,
    operator.getitem,
}
# Why writes were left alone. Not by layer: vLLM compiles one graph for layers of one shape.
REASONS: set[str] = set()


class FusionPass(InductorPass):  # type: ignore[misc]
    def __call__(self, graph: fx.Graph) -> None:
        update = torch.ops.vllm.unified_kv_cache_update.default
        for write in graph.find_nodes(op="call_function", target=update):
            try:
                _fuse(graph, write)
            except NotReproducedError as reason:
                REASONS.add(str(reason))
        for mark in graph.find_nodes(op="call_function", target=MARK):
            _replace_results(mark, _args(mark)[0])
            graph.erase_node(mark)
        stable_topological_sort(graph)
        graph.eliminate_dead_code()

    def uuid(self) -> Any:
        modules = (__file__, marks.__file__, step.__file__)
        return torch._inductor.custom_graph_pass.get_hash_for_files(modules).hex()


class _Norm(NamedTuple):
    input: Node
    weight: Node | None = None
    # The two sides must agree on these three.
    eps: float | None = None
    weight_offset: float = 0.0
    across_heads: bool = False


def _fuse(graph: fx.Graph, write: Node) -> None:
    rotated_k, v, layer_name = _args(write)
    rotation = _mark_behind(rotated_k, index=1)
    if rotation is None or _args(rotation)[2] not in ROTARIES:
        raise NotReproducedError("its keys do not go from a rotation that we know to the cache")
    results, (positions, *sides), key, _ = _args(rotation)
    size = ROTARIES[key].head_dim
    q, k = (_norm_before(side, size) for side in sides)
    if q[2:] != k[2:]:
        raise NotReproducedError("q and k have different norms")
    # Inductor would fuse these with vLLM's rotation, and cannot with ours.
    if q.eps is None and any(_is_arithmetic(_producer(side.input)) for side in (q, k)):
        raise NotReproducedError("q or k takes other arithmetic than an RMS norm before it rotates")
    readers = list(_readers(rotation))
    quantised = _quantisation(rotation, readers)
    if not quantised and any(_is_arithmetic(reader) or reader.target is MARK for reader in readers):
        raise NotReproducedError("q or k takes more arithmetic after it rotates")
    if _follows(v, rotation) or "scatter" in str(_producer(v).target):
        raise NotReproducedError("v depends on the rotation, as when that is done in place")

    heads = [_value(result).shape[1:].numel() // size for result in results]
    if tuple(_value(rotated_k).shape[1:]) != (heads[1], size):
        raise NotReproducedError("it rotates other heads than it stores")
    q_result = _args(quantised)[0][0] if quantised else results[0]
    q_scale = _args(quantised)[1][1] if quantised else None
    with graph.inserting_before(write):
        q_in = _emit(graph, aten.reshape.default, q.input, [-1, heads[0], size])
        k_in = _emit(graph, aten.reshape.default, k.input, [-1, heads[1], size])
        operands = (positions, q_in, k_in, v, q.weight, k.weight, q_scale, *q[2:])
        fused = _emit(graph, step.STEP, *operands, _value(q_result).dtype, key, layer_name)
        q_out, k_out, done = (_emit(graph, operator.getitem, fused, index) for index in range(3))
        q_out = _emit(graph, aten.reshape.default, q_out, [-1, *_value(q_result).shape[1:]])
        k_out = _emit(graph, aten.reshape.default, k_out, [-1, *_value(results[1]).shape[1:]])
    if quantised:
        _replace_results(quantised, [q_out])
    _replace_results(rotation, [results[0] if quantised else q_out, k_out])
    write.replace_all_uses_with(done)
    graph.erase_node(write)


def _norm_before(side: Node, size: int) -> _Norm:
    origin, mark = _origin(side), _mark_behind(side, index=0)
    if origin.target is torch.ops.vllm_ir.rms_norm.default and not any(origin.args[3:]):
        x, weight, eps = _args(origin)[:3]
    elif mark is not None and _args(mark)[2] == NORM:
        _, (x, *weights), _, eps = _args(mark)
        weight = weights[0] if weights else None
    else:
        return _Norm(origin)
    width = _value(x).shape[-1]
    is_odd = weight is not None and tuple(_value(weight).shape) != (width,)
    if is_odd or width not in (size, _value(side).shape[1:].numel()):
        raise NotReproducedError("its norm is neither over one head nor over all")
    offset = 0.0
    if weight is not None and weight.target is aten.add.Tensor and not weight.kwargs:
        stored, number = _args(weight)
        if isinstance(number, int | float):  # As in `weight.float() + 1`.
            is_widened = stored.target is _CAST and _value(stored).dtype == torch.float32
            weight, offset = _args(stored)[0] if is_widened else stored, float(number)
    return _Norm(x, weight, eps, offset, width != size)


def _quantisation(rotation: Node, readers: list[Node]) -> Node | None:
    """The mark that quantises the rotated q. Its other readers, if any, keep vLLM's arithmetic."""
    for reader in readers:
        is_quantisation = reader.target is MARK and _args(reader)[2] == QUANTISATION
        if is_quantisation and _mark_behind(_args(reader)[1][0], index=0) is rotation:
            return reader
    return None


def _origin(node: Node) -> Node:
    """The first node with the same elements in the same order."""
    while True:
        if node.target in _RESHAPES:
            node = _args(node)[0]
        elif node.target is aten.permute.default and _args(node)[0].target is node.target:
            inner, outer_order = _args(node)
            source, inner_order = _args(inner)
            if [inner_order[each] for each in outer_order] != list(range(len(outer_order))):
                return node
            node = source
        else:
            return node


def _mark_behind(node: Node, index: int) -> Node | None:
    """The mark whose result number `index` this is."""
    node = _origin(node)
    is_result = node.target is operator.getitem and _args(node)[0].target is MARK
    return _args(node)[0] if is_result and node.args[1] == index else None


def _producer(node: Node) -> Node:
    while node.target in _VIEWS:
        node = _args(node)[0]
    return node


def _readers(node: Node) -> Iterator[Node]:
    for user in node.users:
        yield from _readers(user) if user.target in _VIEWS else [user]


def _is_arithmetic(node: Node) -> bool:
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return is_pointwise or node.target in (_CAST, aten.cat.default, MARK)


def _follows(node: Node, source: Node) -> bool:
    return node is source or (
        node > source and any(_follows(each, source) for each in node.all_input_nodes)
    )


def _replace_results(mark: Node, results: list[Node]) -> None:
    for item in list(mark.users):
        item.replace_all_uses_with(results[_args(item)[1]])
        mark.graph.erase_node(item)


def _emit(graph: fx.Graph, target: Any, *args: Any) -> Node:
    node = graph.call_function(target, args)
    with torch._inductor.virtualized.V.fake_mode:
        node.meta["val"] = target(*fx.map_arg(args, _value))
    return node


def _args(node: Node) -> Any:
    return node.args


def _value(node: Node) -> Any:
    return node.meta["val"]
