"""Keeps each spec's frequencies and axes on the GPU, for as long as a kernel may read them."""

import math
from concurrent.futures import Future
from functools import cache
from threading import Thread
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from ropecore.errors import RopeError
from ropecore.kernels.phase import FRACTION_BITS, fixed_point_turns
from ropecore.spec import RotarySpec, pair_channels


class Constants:
    """`tensor` has a table for the spec, and one for each of its steps.

    For the pairs' first channels and then for their second, a table has a row each for the phases
    of whole positions, the phases of their fractions, and the axes. A row of float64 turns for
    dynamic NTK follows. It ends with the bits of the scale, and the length above which it holds.
    """

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self._streams: set[int] = set()

    def keep_for(self, stream: int) -> None:
        """Make the memory outlive a launch on `stream`, the current one of the current device."""
        if torch.cuda.is_current_stream_capturing():
            _CAPTURED.add(self)
        elif stream not in self._streams:
            self.tensor.record_stream(torch.cuda.current_stream())
            self._streams.add(stream)


# Prepared launches own these, since a program may make any number of specs.
_UPLOADED: WeakValueDictionary[object, Constants] = WeakValueDictionary()
# A CUDA graph holds a bare address, and nothing says when it has been replayed for the last time.
_CAPTURED: set[Constants] = set()


def constants_for(spec: RotarySpec, device: torch.device) -> Constants:
    constants = _UPLOADED.get((spec, device))
    if constants is None:
        stepped = spec.replace(dynamic_ntk=None)
        tables = [_table(stepped.at_length(0), 0)]
        tables += [_table(stepped.at_length(step.above + 1), step.above) for step in spec.steps]
        tensor = torch.tensor(tables, dtype=torch.int64, device="cpu")
        constants = Constants(_upload(tensor, device) if device.type == "cuda" else tensor)
        _UPLOADED[spec, device] = constants
    return constants


def _table(spec: RotarySpec, above: int) -> list[int]:
    table = []
    for channels in pair_channels(spec):
        for bits in (0, FRACTION_BITS):
            table += fixed_point_turns(channels.inv_freq, bits)
        table += channels.axes
    table += (np.array(spec.inv_freq) / math.tau).view(np.int64).tolist()
    return [*table, np.float32(spec.scale).view(np.int32).item(), above]


def _upload(tensor: Tensor, device: torch.device) -> Tensor:
    with torch.cuda.device(device):
        if torch.cuda.is_current_stream_capturing():
            raise RopeError(
                f"This layer's frequencies are not on {device} yet, and cannot be uploaded while a "
                "CUDA graph is being captured. Call the layer once before the capture."
            )

    uploaded: Future[Tensor] = Future()

    def copy() -> None:
        try:
            # The copy waits for this stream alone, and is then complete for every other.
            with torch.cuda.device(device), torch.cuda.stream(_upload_stream(device)):
                on_device = tensor.to(device)
            uploaded.set_result(on_device)
        except BaseException as error:
            uploaded.set_exception(error)

    # The caller's thread may be allocating from a private pool, whose owner reuses or discards all
    # that it does not know of. The warm-up of torch.compile(mode="reduce-overhead") does so. An
    # executor will not do: it refuses work once the main thread has ended.
    Thread(target=copy).start()
    return uploaded.result()


@cache
def _upload_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
