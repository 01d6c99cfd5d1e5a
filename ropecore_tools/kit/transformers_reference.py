"""`from_transformers`: the installed transformers' own code as a `Reference`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch

from ropecore_tools.kit.attention_fit import fingerprint
from ropecore_tools.kit.inputs import grid_prompts
from ropecore_tools.kit.measure import measured
from ropecore_tools.kit.reference import Layer, LayerStep, Reference
from ropecore_tools.kit.transformers_model import NoReference, parsed_config
from ropecore_tools.kit.transformers_positions import reference_positions, rope_index
from ropecore_tools.kit.transformers_rotary import Driver
from ropecore_tools.kit.variants import has_scaling


def from_transformers(
    config: Mapping[str, Any], *, axes: int | None = None, **layout: Any
) -> Reference:
    """What the language model of `config["model_type"]` does, run without weights.

    `axes` defaults to the number of its M-RoPE sections. A model with several also gets prompts
    and positions, if it has `get_rope_index`: `layout` goes to `grid_prompts`, with the
    placeholders and the merge size that transformers reads from the config.
    """
    driver = Driver(config)
    if axes is None:
        sections = (getattr(part, "mrope_section", None) for part in driver.model.modules())
        found = next(filter(None, sections), [0])
        axes = len(next(iter(found.values())) if isinstance(found, dict) else found)
    kinds: dict[object, Layer] = {}
    layers = [_layer(driver, index, axes, kinds) for index in range(len(driver.layers))]
    indexer = _layer(driver, "indexer", axes, kinds) if driver.has_indexer else None
    ranking = _steps(driver, ["indexer"], axes) if indexer else []
    # What a scaling makes of the maximum position is a convention, which transformers lacks.
    is_scaled = has_scaling(getattr(driver.config, "rope_parameters", None) or {})
    has_prompts = axes > 1 and rope_index(config) is not None
    return Reference(
        layers,
        named={"indexer": indexer} if indexer or driver.may_have_indexer else {},
        attention=_steps(driver, range(len(layers)), axes),
        named_attention={"indexer": ranking[0]} if ranking else {},
        context_length=None
        if is_scaled
        else getattr(driver.config, "max_position_embeddings", None),
        inputs=grid_prompts(**_layout(config) | layout) if has_prompts else (),
        positions=partial(_positions, config) if has_prompts else None,
    )


def _layer(driver: Driver, layer: int | str, axes: int, kinds: dict[object, Layer]) -> Layer:
    """Layers that turn one probe alike are one object, and so are measured once."""
    if not (size := driver.head_dim(layer)):
        return None
    positions = torch.arange(2 * axes).view(axes, 2) * 5 + 1
    if (probe := driver.rotate(layer, positions, torch.ones(2, size))) is None:
        return None

    def rotate(q: torch.Tensor, positions: torch.Tensor) -> torch.Tensor | None:
        driver.forget_lengths(layer, axes)
        return driver.rotate(layer, positions.view(axes, -1), q)

    factor = driver.softmax_factor(layer)
    key = probe.numpy().tobytes(), factor
    live = measured(rotate, size, axes=axes, softmax_factor=factor)
    if _permutes(driver.config.model_type):  # A plugin describes the weights as they are stored.
        return kinds.setdefault(key, lambda length: replace(live(length), pairing="adjacent"))
    return kinds.setdefault(key, live)


@cache
def _permutes(model_type: str) -> bool:
    """Whether transformers turns adjacent pairs into halves as it loads this language model."""
    from transformers.conversion_mapping import get_checkpoint_conversion_mapping

    converters = get_checkpoint_conversion_mapping(model_type) or ()
    steps = (step for each in converters for step in getattr(each, "operations", ()))
    return any(type(s).__name__ == "PermuteForRope" and not s.subconfig_key for s in steps)


def _steps(driver: Driver, layers: Iterable[int | str], axes: int) -> list[LayerStep]:
    """Empty if an attention cannot be run that far. The gaps then say that none is recorded."""
    kinds: dict[object, LayerStep] = {}
    try:
        probes = [driver.probe(layer, axes) for layer in layers]
        return [probe and kinds.setdefault(fingerprint(probe), probe) for probe in probes]
    except Exception:  # The model's own code may raise anything.
        return []


def _layout(config: Mapping[str, Any]) -> dict[str, Any]:
    parsed = parsed_config(config)
    return {
        "image": getattr(parsed, "image_token_id", None),
        "video": getattr(parsed, "video_token_id", None),
        "merge": getattr(getattr(parsed, "vision_config", None), "spatial_merge_size", 1),
    }


def _positions(config: Mapping[str, Any], input_ids: list[int], **inputs: Any) -> Any:
    if (found := reference_positions(config, input_ids, inputs)) is None:
        raise NoReference(f"get_rope_index needs more than {list(inputs)}")
    return found
