"""Reads what a processor returned from a JSON file, and places its sequences."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ropecore.config.jsontext import read_json
from ropecore.errors import ConfigError, PromptError, did_you_mean
from ropecore.model import Model

if TYPE_CHECKING:
    from ropecore.positions.result import Positions

# A processor's whole output may hold pixel values.
MAX_BYTES = 256 * 2**20
_FORM = 'It must hold the processor\'s outputs, as in {"input_ids": [1, 2, 3]}.'


class Placed(NamedTuple):
    token_ids: list[int]
    positions: Positions


def read_prompt(name: str) -> dict[str, Any]:
    """The processor outputs in the file, or on standard input for "-"."""
    data = read_inputs(name, _FORM)
    if data.get("input_ids") is None:
        near = did_you_mean("input_ids", data).replace("Did you mean", "Is it misspelled as")
        raise PromptError(f"{_called(name)}: has no input_ids.{near} {_FORM}")
    return data


def read_inputs(name: str, form: str) -> dict[str, Any]:
    """The object in the file. `form` tells the user what it should have held."""
    file = sys.stdin.buffer if name == "-" else os.path.expanduser(name)
    try:
        data = read_json(file, _called(name), MAX_BYTES, "Leave the pixels out.")
    except ConfigError as error:
        raise PromptError(f"{error} {form}") from None
    if not isinstance(inputs := data.get("inputs"), dict):
        return data
    # A case from a plugin's vectors, whose other keys hold the expected results.
    return {key: data[key] for key in ("input_ids", "layer") if key in data} | inputs


def _called(name: str) -> str:
    return "standard input" if name == "-" else name


def place_sequences(model: Model, given: Mapping[str, Any]) -> list[Placed]:
    """Each unpadded sequence's token ids and positions. `batch_positions` drops the segments."""
    from ropecore.positions import batch
    from ropecore.positions.arrays import as_integers

    outputs = dict(given)
    for name in ("input_ids", "attention_mask", "mm_token_type_ids"):
        if outputs.get(name) is not None:
            array = as_integers(name, outputs[name])
            if array.ndim not in (1, 2):
                raise PromptError(f"{name} has the shape {list(array.shape)}; use [T] or [B, T].")
            outputs[name] = array[None] if array.ndim == 1 else array
    token_ids, types, mask = batch.read_batch(
        outputs["input_ids"], outputs.get("attention_mask"), outputs
    )
    found = batch.place_documents(model._place, model.num_axes, token_ids, types, mask, outputs)
    return [
        Placed(token_ids[document.row, document.tokens].tolist(), positions)
        for document, positions in zip(*found, strict=True)
        if len(positions)
    ]
