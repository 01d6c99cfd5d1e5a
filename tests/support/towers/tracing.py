"""Runs a tower's own forward pass without weights, and keeps each layer's rotation as a function.

A rotation is `rotate(q [1, heads, D]) -> [tokens, heads, D]`, where q stands for every token.
"""

import contextlib
import copy
import functools
import importlib
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from unittest import mock

import torch
import transformers
from support.steps import stated
from transformers.conversion_mapping import get_checkpoint_conversion_mapping
from transformers.core_model_loading import PermuteForRope
from transformers.initialization import no_init_weights


class Finished(Exception):
    """The last layer has run, and what follows it does not rotate."""


@dataclass(frozen=True)
class Tower:
    name: str
    """ropecore's name for it."""
    example: dict
    network: str
    """Its class, as "folder.Class"."""
    inputs: Callable
    """From its config, and grids in merged patches, to the inputs of `axial_positions`."""
    arguments: Callable
    """From its config and those inputs to the positional arguments of `forward`."""
    section: str = "vision_config"
    function: str = "apply_rotary_pos_emb_vision"
    """What rotates, in the network's module."""
    operands: int = 2
    head_axis: int = 1
    batch: int = 1
    """How many images the network takes at once."""
    wide: int = 5
    """A width, in merged patches, that is past the default window."""
    within: str = ""
    """The submodule that holds the layers."""
    keys: bool = False
    """Whether to follow k in a layer's last call, and not q in its first."""
    prepare: Callable = lambda network: None
    named: dict = field(default_factory=dict)
    """The rotations that no layer has by default."""
    also: dict = field(default_factory=dict)
    """Further configs to record."""

    @property
    def module(self):
        return modeling(self.network.partition(".")[0])

    def config(self, data):
        return host_config(data, self.section)

    def build(self, config):
        with (
            no_init_weights(),
            mock.patch.object(torch.nn.Linear, "__init__", _weightless),
            mock.patch.object(self.module, "requires_backends", create=True),  # for a loss
        ):
            network = getattr(self.module, self.network.partition(".")[2])(config).eval()
        self.prepare(network)
        return network

    def trace(self, network, inputs):
        """Each layer's rotation and head size, or None."""
        layers = _layers(network.get_submodule(self.within))
        *path, name = self.function.split(".")
        owner = functools.reduce(getattr, path, self.module)
        original, calls = getattr(owner, name), []

        def spy(*args, **kwargs):
            if calls:  # An earlier network may share the function.
                calls[-1].append(self._replay(original, args, kwargs, first=len(path)))
            return original(*args, **kwargs)

        def finish(*_):
            raise Finished

        with contextlib.ExitStack() as stack:
            for layer in layers:
                stack.enter_context(layer.register_forward_pre_hook(lambda *_: calls.append([])))
            stack.enter_context(layers[-1].register_forward_hook(finish))
            stack.enter_context(mock.patch.object(owner, name, spy))
            stack.enter_context(mock.patch.object(torch.nn.functional, "linear", _zeros))
            stack.enter_context(mock.patch.object(self.module, "eager_attention_forward", _skipped))
            with torch.no_grad(), contextlib.suppress(Finished):
                network(*self.arguments(network.config, **inputs))
        assert len(calls) == len(layers)
        return [each[-self.keys] if each else None for each in calls]

    def attentions(self, network):
        """Each layer's attention that rotates, or None."""
        found = (
            [x for x in layer.modules() if hasattr(x, "scaling") or hasattr(x, "scale")]
            for layer in _layers(network.get_submodule(self.within))
        )
        return [each[0] if each else None for each in found]

    def step(self, attention, head_dim):
        return stated(attention, head_dim, getattr(attention, "scaling", None) or attention.scale)

    def _replay(self, original, args, kwargs, first):
        stop = first + self.operands
        shapes = [each.shape for each in args[first:stop]]

        def one_head(head):
            order = _stored_order(self.name, len(head))
            operands = [head[order].expand(shape).contiguous() for shape in shapes]
            result = original(*args[:first], *operands, *args[stop:], **kwargs)
            result = result[self.keys] if self.operands == 2 else result
            rows = result.select(self.head_axis, 0).reshape(self.batch, -1, len(head))[0]
            return rows[:, order.argsort()]

        return lambda q: torch.stack([one_head(head) for head in q[0]], dim=1), shapes[0][-1]


@functools.cache
def _stored_order(name, size):
    """Where in the checkpoint each channel of a head is. transformers may move them on loading."""
    whole = name.partition(".")[0]
    section = transformers.CONFIG_MAPPING[whole].sub_configs.get("vision_config")
    types = whole, getattr(section, "model_type", whole)
    rules = [rule for each in types for rule in get_checkpoint_conversion_mapping(each) or ()]
    for operation in (each for rule in rules for each in getattr(rule, "operations", ())):
        if isinstance(operation, PermuteForRope):
            return operation._permute_for_rope(torch.arange(size), None)
    return torch.arange(size)


def modeling(folder):
    return importlib.import_module(f"transformers.models.{folder}.modeling_{folder}")


def host_config(data, section):
    whole = transformers.AutoConfig.for_model(**copy.deepcopy(data))
    config = operator.attrgetter(section)(whole) if section else whole
    config._attn_implementation = "eager"
    return config


def _layers(network):
    lists = [each for each in network.modules() if isinstance(each, torch.nn.ModuleList)]
    return next(each for each in lists if "Attention" in repr(each))


def _weightless(self, inputs, outputs, bias=True, initialize=torch.nn.Linear.__init__, **_):
    """The default configs have billions of weights."""
    initialize(self, inputs, outputs, bias=False, device="meta")
    self.weight = torch.nn.Parameter(torch.zeros(()).expand(outputs, inputs))


def _zeros(x, weight, bias=None):
    return x.new_zeros(*x.shape[:-1], len(weight))


def _skipped(module, query, *args, **kwargs):
    return query.transpose(1, 2).contiguous(), None
