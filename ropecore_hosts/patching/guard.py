"""Runs a trial so that it leaves no trace, and turns its failure into a refusal."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch
from torch import nn

from ropecore import ConfigError, RopeError
from ropecore_hosts.patching import edits
from ropecore_hosts.patching.lock import exclusive
from ropecore_hosts.patching.releases import Releases

T = TypeVar("T")


def undisturbed(model: nn.Module, work: Callable[[], T], writes: Sequence[edits.Write] = ()) -> T:
    """The result of `work`, with `writes` in place and no dropout, gradients or compiling.

    Whatever stops it, the model, the random numbers and the process are left as they were.
    """
    modes = [(vars(module), "training", False) for module in model.modules()]
    devices = {x.device.index for x in model.parameters() if x.is_cuda}
    with exclusive():  # The compiler's stance is the process's own.
        # Making a stance sets it. The usual one comes first, so no interrupt loses the old one.
        had_grad, stance = torch.is_grad_enabled(), torch.compiler.set_stance("default")

        def run() -> T:
            torch.compiler.set_stance("force_eager")
            torch.set_grad_enabled(False)
            with torch.random.fork_rng(devices):
                return edits.meanwhile([*modes, *writes], work)

        def restore() -> None:
            torch.set_grad_enabled(had_grad)
            stance.__exit__(None, None, None)

        return edits.always(run, restore)


@contextlib.contextmanager
def refusing(model: nn.Module, doing: str, releases: Releases) -> Iterator[None]:
    """Turn whatever goes wrong, in our checks or in the model's own code, into a refusal."""
    refusal = f"{type(model).__name__} cannot be patched, and is unchanged:"
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{refusal} {error}{releases.note()}") from error.__cause__
    except RopeError:
        raise
    except Exception as error:
        cause = f"{doing} raised {type(error).__name__}: {error}"
        raise ConfigError(f"{refusal} {cause}{releases.note()}") from error
