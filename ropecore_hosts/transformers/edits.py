"""Changes to a model that can be taken back, and that an interrupt cannot leave half made.

Each module keeps the record of its own changes. So the record follows the module through copies,
pickles and wrappers, and makes no reference cycle that would keep deleted weights in memory.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from torch import nn

from ropecore_hosts.transformers.stored import Stored

T = TypeVar("T")
Write = tuple[dict[Any, Any], Any, Any]  # a dictionary, a key, and its value or ABSENT
Change = tuple[nn.Module, str, object]  # a module, a plain attribute, and its value
Hook = Callable[..., Any] | None

ABSENT = object()
_RECORD = "_ropecore_undo"
# Not a number, as torch's own keys are: in a pickle, that could meet a later hook's.
_HOOK_KEY = "ropecore"


class Undo(Stored):
    """The attributes of one module that a patch added, and the old values of those it replaced."""

    def __init__(self) -> None:
        self.added: list[str] = []
        self.replaced: dict[str, Any] = {}
        self.is_root = False


def record(module: nn.Module) -> Undo | None:
    return vars(module).get(_RECORD)


def assigned(root: nn.Module, changes: Iterable[Change]) -> Iterator[Write]:
    """Set plain attributes, and remember what they were."""
    records = {root: Undo()}
    records[root].is_root = True
    for module, name, value in changes:
        undo = records.setdefault(module, Undo())
        if name in vars(module):
            undo.replaced[name] = vars(module)[name]
        else:
            undo.added.append(name)
        yield vars(module), name, value
    yield from ((vars(module), _RECORD, undo) for module, undo in records.items())


def taken_back(module: nn.Module, undo: Undo, keep: Iterable[str] = ()) -> Iterator[Write]:
    values = undo.replaced | dict.fromkeys([*undo.added, _RECORD], ABSENT)
    yield from ((vars(module), name, x) for name, x in values.items() if name not in keep)


def hooked(module: nn.Module, before: Hook = None, after: Hook = None) -> Iterator[Write]:
    """Set our forward hooks, which get keywords too. None removes one."""
    for table, hook in (("_forward_pre_hooks", before), ("_forward_hooks", after)):
        yield vars(module)[table], _HOOK_KEY, hook or ABSENT
        yield vars(module)[f"{table}_with_kwargs"], _HOOK_KEY, True if hook else ABSENT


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
    return [(table, key, table.get(key, ABSENT)) for table, key, _ in writes]


def _write(writes: Sequence[Write]) -> None:
    for table, key, value in writes:
        if value is ABSENT:
            table.pop(key, None)
        else:
            table[key] = value
