"""Changes to a model that are made in full or not at all, even under Ctrl-C.

A change is planned as a list of writes, which touches nothing, and is then committed.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from torch import nn

T = TypeVar("T")
# A dictionary, a key, and its value or ABSENT. For any other object, the key is an attribute.
Write = tuple[Any, Any, Any]
Hook = Callable[..., Any] | None

ABSENT = object()
# Not a number, as torch's own keys are: in a pickle, that could meet a later hook's.
HOOK_KEY = "ropecore"


def hooked(
    module: nn.Module, before: Hook = None, after: Hook = None, key: object = HOOK_KEY
) -> Iterator[Write]:
    """Set our forward hooks, which get keywords too. None removes one."""
    for table, hook in (("_forward_pre_hooks", before), ("_forward_hooks", after)):
        yield vars(module)[table], key, hook or ABSENT
        yield vars(module)[f"{table}_with_kwargs"], key, True if hook else ABSENT


def swapped(root: nn.Module, replacements: Mapping[Any, nn.Module]) -> Iterator[Write]:
    """Replace submodules, under every parent that holds them."""
    for parent in root.modules():
        for name, child in parent._modules.items():
            if child in replacements and replacements[child] is not parent:
                yield parent._modules, name, replacements[child]


def commit(writes: Sequence[Write]) -> None:
    """Make all of the writes, or none."""
    before = _present(writes)
    try:
        _write(writes)
    except BaseException:
        _write(before)
        raise


def meanwhile(writes: Sequence[Write], work: Callable[[], T]) -> T:
    """The result of `work`, with the writes in place only while it runs."""
    before = _present(writes)

    def run() -> T:
        _write(writes)
        return work()

    return always(run, lambda: _write(before))


def always(work: Callable[[], T], restore: Callable[[], object]) -> T:
    """As try and finally, but an interrupt inside `restore` cannot cut it short."""
    try:
        try:
            return work()
        finally:
            restore()
    finally:
        restore()


def _present(writes: Sequence[Write]) -> list[Write]:
    return [
        (x, key, x.get(key, ABSENT) if isinstance(x, dict) else getattr(x, key))
        for x, key, _ in writes
    ]


def _write(writes: Sequence[Write]) -> None:
    for target, key, value in writes:
        if not isinstance(target, dict):
            setattr(target, key, value)
        elif value is ABSENT:
            target.pop(key, None)
        else:
            target[key] = value
