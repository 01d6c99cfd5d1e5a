"""Makes a fork wait for our imports in other threads.

The child would inherit the locks of half-imported modules, with no thread left to release them.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# An import may itself wait for the thread that forks.
_PATIENCE = 60
_changed = threading.Condition()
_threads: list[int] = []


@contextmanager
def importing() -> Iterator[None]:
    """Any number of threads may be inside at once."""
    with _changed:
        _threads.append(threading.get_ident())
    try:
        yield
    finally:
        with _changed:
            _threads.remove(threading.get_ident())
            _changed.notify_all()


def _wait() -> None:
    _changed.acquire()
    _changed.wait_for(lambda: set(_threads) <= {threading.get_ident()}, _PATIENCE)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait, after_in_parent=_changed.release, after_in_child=_changed.release
    )
