"""Puts wrappers in front of other libraries' functions, for as long as a patched model needs them.

Every wrapper passes on the calls of models that are not patched.
"""

import functools
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from torch import nn

from ropecore_hosts.patching.edits import always
from ropecore_hosts.patching.lock import exclusive

T = TypeVar("T")
Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_MARK = "_ropecore_diversion"


class Site(NamedTuple):
    """A function of a Python module, or a method, and what makes its wrapper."""

    owner: str | type  # "module", "module:Class" or a class. A module need not be imported yet.
    name: str
    wrap: Callable[["Site", Function], Function]


_installed: set[Site] = set()
_holders: weakref.WeakKeyDictionary[object, frozenset[Site]] = weakref.WeakKeyDictionary()


def hold(holder: object, sites: Iterable[Site]) -> None:
    """Keep wrappers on `sites` until `holder` is released or collected."""
    with exclusive():
        _holders[holder] = frozenset(sites)
        renew(_holders[holder])


def during(sites: Iterable[Site], work: Callable[[], T]) -> T:
    """The result of `work`, with wrappers on `sites` while it runs."""

    def held() -> T:
        hold(work, sites)
        return work()

    return always(held, lambda: release(work))


def renew(sites: Iterable[Site]) -> None:
    """Get in front again where another library has replaced a function, or has been imported."""
    for site in sites:
        if (slot := _slot(site)) and not _is_wrapper(vars(slot[0]).get(slot[1])):
            _install(site, *slot)


def release(*holders: object) -> None:
    with exclusive():
        for holder in holders:
            _holders.pop(holder, None)
        for site in _installed.difference(*_holders.values()):
            _remove(site)


def defining_class(kind: type, name: str) -> type:
    return next(base for base in kind.__mro__ if name in vars(base))


def behind(function: Function) -> Function:
    """What one of our wrappers stands in front of. Any other function is returned as it is."""
    return vars(function)["__wrapped__"] if _is_wrapper(function) else function


def _is_wrapper(function: object) -> bool:
    # By identity, because another library's `wraps` copies the mark.
    mark = getattr(function, _MARK, None)
    return type(mark) is tuple and mark[0] is function


def _slot(site: Site) -> tuple[Any, str] | None:
    if not isinstance(site.owner, str):
        return site.owner, site.name
    home, _, kind = site.owner.partition(":")
    owner = sys.modules.get(home)
    if owner is not None and kind:
        owner = vars(owner).get(kind)
    if owner is None or (target := vars(owner).get(site.name)) is None:
        return None
    if isinstance(target, nn.Module):
        # The `kernels` package turns a function into a module, and finds it again by its name.
        return target, "forward"
    return owner, site.name


def _install(site: Site, owner: Any, name: str) -> None:
    with exclusive():
        if not _is_wrapper(stock := getattr(owner, name)):
            wrapper = functools.wraps(stock)(site.wrap(site, stock))
            # From a bound method, `wraps` may copy a stored signature that still holds `self`.
            vars(wrapper).pop("__signature__", None)
            vars(wrapper)[_MARK] = wrapper, name in vars(owner)
            _installed.add(site)
            setattr(owner, name, wrapper)


def _remove(site: Site) -> None:
    if (slot := _slot(site)) and _is_wrapper(wrapper := vars(slot[0]).get(slot[1])):
        if getattr(wrapper, _MARK)[1]:
            setattr(*slot, behind(wrapper))
        else:
            delattr(*slot)
    _installed.discard(site)
