"""Notices an edit of the stock rotary module, which a loop over a model's modules still finds."""

import torch
from torch import Tensor, nn

_ROUNDING = 2**-6  # of bfloat16 and float16, in either order


class Watch:
    """Values are compared only once a buffer is replaced or written: that waits for a GPU."""

    def __init__(self, stock: nn.Module) -> None:
        self._numbers = {name: x for name, x in vars(stock).items() if type(x) is float}
        self._tables = {
            n: _values(x) for n, x in stock.named_buffers(recurse=False) if not x.is_meta
        }
        self.accept(stock)

    def accept(self, stock: nn.Module) -> None:
        self._seen = {name: (x := getattr(stock, name), _version(x)) for name in self._tables}

    def edited(self, stock: nn.Module) -> str | None:
        """The name of what has changed, if anything has."""
        for name, number in self._numbers.items():
            if vars(stock).get(name) != number:
                return name
        for name, table in self._tables.items():
            x, (seen, version) = getattr(stock, name), self._seen[name]
            if (x is seen and _version(x) == version) or x.is_meta:
                continue
            # Initialising the model again resets a table that a long call has stretched.
            first = self._tables.get(name.replace("inv_freq", "original_inv_freq"), table)
            if not (_holds(x, table) or _holds(x, first)):
                return name
            self._seen[name] = x, _version(x)
        return None


def _holds(x: Tensor, table: Tensor) -> bool:
    return x.shape == table.shape and torch.allclose(_values(x), table, _ROUNDING, 1e-7)


def _values(x: Tensor) -> Tensor:
    return x.detach().to("cpu", torch.complex64 if x.is_complex() else torch.float32, copy=True)


def _version(x: Tensor) -> int:
    return 0 if x.is_inference() else x._version
