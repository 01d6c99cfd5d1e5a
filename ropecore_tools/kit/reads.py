"""Watches which inputs a position hook asks for. What it reads of a config is in the core's log."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from ropecore.positions.axial_inputs import AxialInputs
from ropecore.positions.prompt import Prompt

_GETTERS = {Prompt: ("numbers",), AxialInputs: ("integer", "integers", "number", "flag", "array")}


@contextmanager
def asked_for() -> Iterator[tuple[set[str], set[tuple[str, ...]]]]:
    """The modalities, and the other inputs, each by its spellings."""
    modalities: set[str] = set()
    inputs: set[tuple[str, ...]] = set()

    def spy(owner: type, name: str) -> Callable[..., Any]:
        real = getattr(owner, name)

        def getter(source: object, *arguments: Any, **options: Any) -> Any:
            if name == "media":
                modalities.update(arguments[0] if arguments else options["placeholders"])
            elif names := tuple(each for each in arguments if isinstance(each, str)):
                inputs.add(names)
            return real(source, *arguments, **options)

        return getter

    with ExitStack() as stack:
        for owner, names in (*_GETTERS.items(), (Prompt, ("media",))):
            for name in names:
                stack.enter_context(mock.patch.object(owner, name, spy(owner, name)))
        yield modalities, inputs
