"""One lock for all that a patch of any host does to the process, such as pausing the compiler."""

import os
import threading

_lock = threading.RLock()


def exclusive() -> threading.RLock:
    return _lock


def _renew() -> None:
    """The thread that held the lock does not exist in a forked child."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
