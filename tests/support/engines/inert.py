"""Lets a model be built where some of its layers cannot be."""

import pkgutil
from unittest.mock import MagicMock

import torch
from torch import nn


def make_inert(*class_names):
    """Build these layers empty. None of them may hold or configure a rotary layer."""
    for name in class_names:
        layer = pkgutil.resolve_name(name)
        layer.__init__ = lambda self, *args, **kwargs: nn.Module.__init__(self)
        layer.__getattr__, layer.__setattr__ = _anything, object.__setattr__


def without_streams():
    """Models make CUDA streams and events as they are built, and use them only when they run."""
    torch.cuda.Stream = torch.cuda.Event = type("Unused", (), {"__init__": lambda *a, **k: None})


def _anything(self, name):
    if name.startswith("_"):
        raise AttributeError(name)
    return MagicMock()
