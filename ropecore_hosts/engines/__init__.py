"""What the vLLM and SGLang hosts share. Both import this always, so it imports nothing heavy."""

import os
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ropecore import ConfigError
from ropecore_hosts.patching.releases import Releases


def is_set(variable: str) -> bool:
    value = os.environ.get(variable, "").strip().lower()
    if value not in ("", "0", "false", "1", "true"):
        raise ConfigError(f"{variable} is {reprlib.repr(value)}; use 1 or 0.")
    return value in ("1", "true")


@contextmanager
def reaching_into(releases: Releases) -> Iterator[None]:
    """Around the code that finds an engine's extension points, which move between releases."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise ConfigError(
            f"ropecore cannot plug into {releases.package}: {error}.{releases.note()}"
        ) from error


def summary(verb: str, kind: str, reasons: Iterable[str | None]) -> str:
    """The log line. `reasons` has one entry for each layer: None, or why it was left out."""
    counts = Counter(reasons)
    total, taken = counts.total(), counts.pop(None, 0)
    others = "".join(f" {count} not: {reason}." for reason, count in counts.items())
    return f"ropecore {verb} {taken} of {total} {kind} layers.{others}"
