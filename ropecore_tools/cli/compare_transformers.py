"""Finds where the installed transformers would rotate a config differently."""

import importlib.util
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from ropecore import compare, registry
from ropecore.config.rope_block import BLOCK_KEYS
from ropecore.config.source import NAMING_KEYS, read_source
from ropecore.config.watch import sections
from ropecore.errors import ConfigError, RopeError, show
from ropecore.loading import read_model
from ropecore.model import Model
from ropecore_tools.cli.compare_specs import Difference, compare_layers, where, worded
from ropecore_tools.cli.findings import Finding
from ropecore_tools.cli.layers import layer_names
from ropecore_tools.cli.output import cell
from ropecore_tools.cli.settings import Change, Changes
from ropecore_tools.kit.rotation import SHORT
from ropecore_tools.kit.rotation_checks import TOLERANCE
from ropecore_tools.kit.transformers_model import NoReference, language_config, parsed_config
from ropecore_tools.kit.transformers_reference import from_transformers

_ONE_BLOCK = "Save the config with it, and correct the rope_parameters block that it writes."
_UNREADABLE = "Correct the key that it names, or one in the other findings."
_ELSEWHERE = "patch the model with ropecore, or run it elsewhere."


def compare_transformers(model: Model) -> list[Finding]:
    """It is the file that is compared, without the options that scale it or fix its length."""
    if importlib.util.find_spec("transformers") is None:
        raise RopeError("--transformers needs transformers, which is not installed.")
    import transformers

    from ropecore_hosts.transformers.files import reading

    name, data = f"transformers {transformers.__version__}", model._config._data
    model_type = data.get("model_type")
    if not isinstance(model_type, str) or model_type not in transformers.CONFIG_MAPPING:
        problem = f"is {show(model_type)}, which {name} lacks, so nothing was compared with it."
        return [Finding("model_type", problem)]
    transformers.logging.set_verbosity_error()
    part = model._config._origin.part or None

    def read(source: Any) -> Model:
        kind = getattr(source, "model_type", model.architecture)
        return read_model(*read_source(source), architecture=kind, part=part, ignore=None)

    def parse(data: Any) -> Any:
        text = language_config(data)
        return text if not part and registry.supports(text.model_type) else parsed_config(data)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Those about the file itself have been given.
        try:
            ours, theirs, _ = reading(data, read, parse)
        except (NoReference, ConfigError) as error:
            problem = f"leads {name} to read the file as a config that cannot run: {error}"
            # It cannot save a config that it cannot read.
            remedy = _ONE_BLOCK if isinstance(error, ConfigError) else _UNREADABLE
            return [Finding("model_type", f"{problem.rstrip('.')}. {remedy}")]
        notes = []
        try:
            differences = list(_measured(ours))
        except (NoReference, ConfigError) as reason:
            if not part and (unknown := list(_unknown_scalings(name, ours))):
                return unknown
            differences = list(compare_layers(ours, theirs))
            problem = f"leads {name} to layers that could not be run ({reason})"
            notes = [Finding("model_type", f"{problem}, so only the keys were compared.")]

    changes = Changes(theirs, ours)
    by_cause: dict[Change | None, list[Difference]] = {}
    for each in differences:
        causes: Sequence[Change | None] = changes.behind(each.what, each.specs[0], each.specs[0])
        for cause in causes or [None]:
            by_cause.setdefault(cause, []).append(each)
    return [_finding(name, data, cause, found[0]) for cause, found in by_cause.items()] + notes


def _unknown_scalings(name: str, model: Model) -> Iterator[Finding]:
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    used = {each.block.path("rope_type"): each.scaling.rope_type for each in model._log.built}
    for path, rope_type in used.items():
        if rope_type not in ("default", *ROPE_INIT_FUNCTIONS):
            yield Finding(
                path,
                f"is {rope_type}, a scaling that {name} lacks, so it cannot build the model. "
                "Remove the scaling from the file, and give it to ropecore's patch.",
            )


def _measured(model: Model) -> Iterator[Difference]:
    """Run transformers' own attention layers, without weights."""
    if model._config._origin.part is not None:
        raise NoReference("only language models can be run")
    reference = from_transformers(model._config._data)
    layers: Any = reference.layers
    groups: dict[tuple[str | None, Any], list[int]] = {}
    for index, pair in enumerate(zip(layer_names(model, len(layers)), layers, strict=False)):
        groups.setdefault(pair, []).append(index)
    for (name, at_length), indices in groups.items():
        place = where(indices, len(groups))
        if name is None or at_length is None:
            if (name, at_length) != (None, None):
                yield Difference(place, "rotates", bool(name), not name, specs=(name, name))
            continue
        spec = model.specs[name]
        thresholds = [step.above for step in spec.steps[:1]]
        thresholds += [spec.dynamic_ntk.trained_length] if spec.dynamic_ntk else []
        for length in (SHORT, *(2 * above for above in thresholds)):
            theirs = at_length(length).spec()
            for found in compare.differences(spec.at_length(length), theirs, TOLERANCE):
                found = found._replace(length=length if length > SHORT else None)
                yield worded(found, place, (name, name))


def _finding(name: str, data: Any, cause: Change | None, first: Difference) -> Finding:
    detail = f" {first.detail}" if first.detail else ""
    effect = f"In {first.where}, {first.what} is {cell(first.b)}{detail}, and not {cell(first.a)}."
    if cause is None or cause.key in NAMING_KEYS:
        return Finding(
            "model_type",
            f"leads {name} to code that rotates differently. {effect} If that is the right "
            f"model type, no key of the file helps: {_ELSEWHERE}",
        )
    every = (data, *(section for _, _, section in sections(data)))
    remedy = _ONE_BLOCK
    if any(all(section.get(key) for key in BLOCK_KEYS) for section in every):
        remedy = (
            "It reads rope_scaling in place of rope_parameters. Move the keys of rope_scaling into "
            "rope_parameters, give that the scaling's rope_type, and remove rope_scaling."
        )
    elif cause.a is None:
        problem = f"is {cell(cause.b)}, but {name} does not read it for this model type."
        return Finding(cause.path, f"{problem} {effect} To use it, {_ELSEWHERE}")
    return Finding(
        cause.path, f"is {cell(cause.b)}, but {name} uses {cell(cause.a)}. {effect} {remedy}"
    )
