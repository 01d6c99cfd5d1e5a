"""Lets a model be built where some of its layers cannot be."""

import inspect
import pkgutil
from unittest.mock import MagicMock

import torch
from torch import nn
from transformers import PreTrainedConfig


def make_inert(*class_names):
    """Build these layers empty. None of them may hold or configure a rotary layer."""
    for name in class_names:
        layer = pkgutil.resolve_name(name)
        layer.__init__ = _keeping_sizes(inspect.signature(layer.__init__))
        layer.__getattr__, layer.__setattr__ = _anything, object.__setattr__


def without_streams():
    """Models make CUDA streams and events as they are built, and use them only when they run."""
    torch.cuda.Stream = torch.cuda.Event = type("Unused", (), {"__init__": lambda *a, **k: None})


def without_needless_work():
    """Half the time of a build would go into log messages and random weights."""
    PreTrainedConfig.__repr__ = object.__repr__
    for name in ("kaiming_uniform_", "uniform_", "normal_", "trunc_normal_", "xavier_uniform_"):
        setattr(nn.init, name, lambda tensor, *args, **kwargs: tensor)


def _keeping_sizes(signature):
    def build(self, *args, **kwargs):
        nn.Module.__init__(self)
        given = dict(zip(list(signature.parameters)[1:], args, strict=False)) | kwargs
        vars(self).update({name: given[name] for name in ("scale", "head_size") if name in given})

    return build


def _anything(self, name):
    if name.startswith("_"):
        raise AttributeError(name)
    return MagicMock()
