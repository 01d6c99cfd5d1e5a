"""Reads what a processor returned from a JSON file, and places its sequences."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ropecore.config.jsontext import read_json
from ropecore.errors import ConfigError, PromptError, did_you_mean

if TYPE_CHECKING:
    from ropecore.model import Model
    from ropecore.positions.prompt import Prompt
    from ropecore.positions.result import Positions

# A processor's whole output may hold pixel values.
MAX_BYTES = 256 * 2**20
_FORM = 'It must hold the processor\'s outputs, as in {"input_ids": [1, 2, 3]}.'


class Placed(NamedTuple):
    token_ids: list[int]
    positions: Positions


def read_prompt(name: str) -> dict[str, Any]:
    """The processor outputs in the file, or on standard input for "-"."""
    file = sys.stdin.buffer if name == "-" else os.path.expanduser(name)
    name = "standard input" if name == "-" else name
    try:
        data = read_json(file, name, MAX_BYTES, "Leave the pixels out.")
    except ConfigError as error:
        raise PromptError(f"{error} {_FORM}") from None
    if data.get("input_ids") is None:
        near = did_you_mean("input_ids", data).replace("Did you mean", "Is it misspelled as")
        raise PromptError(f"{name}: has no input_ids.{near} {_FORM}")
    inputs = data.get("inputs")  # where a case from a plugin's vectors keeps them
    return data | inputs if isinstance(inputs, dict) else data


def place_sequences(model: Model, given: Mapping[str, Any]) -> list[Placed]:
    """Each unpadded sequence's token ids and positions. `batch_positions` drops the segments."""
    from ropecore.positions import batch
    from ropecore.positions.arrays import as_integers

    outputs = dict(given)
    placed: list[Placed] = []

    def place(prompt: Prompt) -> Positions:
        positions = model._place(prompt)
        if len(prompt):
            placed.append(Placed(prompt.token_ids.tolist(), positions))
        return positions

    for name in ("input_ids", "attention_mask", "mm_token_type_ids"):
        if outputs.get(name) is not None:
            array = as_integers(name, outputs[name])
            if array.ndim not in (1, 2):
                raise PromptError(f"{name} has the shape {list(array.shape)}; use [T] or [B, T].")
            outputs[name] = array[None] if array.ndim == 1 else array
    token_ids, mask, bounds = map(outputs.get, ("input_ids", "attention_mask", "cu_seqlens"))
    batch.batch_positions(place, model.num_axes, token_ids, mask, bounds, False, outputs)
    return placed
