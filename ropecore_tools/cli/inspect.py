"""`ropecore inspect`: what a config means. It imports no torch."""

import argparse
import dataclasses
import json
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from ropecore.model import Model
from ropecore.spec import RotarySpec
from ropecore_tools.cli import options
from ropecore_tools.cli.findings import findings
from ropecore_tools.cli.layers import (
    layer_names,
    layer_types,
    layers_by_spec,
    longer_variants,
    query_scale,
    step_facts,
    unscaled,
    wavelength,
)
from ropecore_tools.cli.output import Report, cell, count, plain, ranges, table

SUMMARY = "show a model's plugin, specs, layers, attention and context length"
HELP = """\
examples:
  ropecore inspect config.json
  ropecore inspect qwen2_vl
  ropecore inspect owner/model --json --transformers
  ropecore inspect owner/model --part vision
  ropecore inspect config.json --rope-scaling '{"rope_type": "yarn", "factor": 4}' --plot yarn.png

Two configs that mean the same give the same JSON, apart from findings and --provenance."""

Row = tuple[str, object]


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_plot(parser, "each pair's wavelength")
    parser.add_argument("--pairs", action="store_true", help="add a table with a row for each pair")
    parser.add_argument(
        "--transformers",
        action="store_true",
        help="also find where the installed transformers would rotate differently",
    )
    parser.add_argument(
        "--provenance",
        action="store_true",
        help="add to the JSON the name that found the plugin, and the defaults used",
    )


def run(args: argparse.Namespace) -> Report:
    model = options.load_model(args, strict=False)
    found = findings(model, is_file=not options.is_family(args.model))
    if args.transformers:
        from ropecore_tools.cli.compare_transformers import compare_transformers

        found += compare_transformers(model)
    if args.plot:
        from ropecore_tools.cli.plots import plot_wavelengths

        plot_wavelengths(model, args.plot)
    data = _meaning(model)
    if scaled := _scaled_layers(model):
        data["query_scales"] = [
            {"layers": layers, **dataclasses.asdict(model._layout.query_scales[name])}
            for name, layers in scaled.items()
        ]
    if args.provenance:
        data["provenance"] = {"architecture": model.architecture, "defaults": dict(model.defaults)}
    data["findings"] = [finding._asdict() for finding in found]
    lines = list(_lines(model, args.pairs))
    if found or args.transformers:
        lines += ["", "findings" if found else "findings: none"]
    for finding in found:
        text = plain(f"{finding.key} {finding.message}")
        lines += textwrap.wrap(text, 100, initial_indent="  ", subsequent_indent="    ")
    return Report(data, lines)


def _meaning(model: Model) -> dict[str, Any]:
    return {
        "plugin": model._plugin.claim.plugin,
        "supports_mrope": model.supports_mrope,
        "num_axes": model.num_axes,
        "context_length": model.context_length,
        "layers": model.layers,
        "specs": {name: dataclasses.asdict(model.specs[name]) for name in layers_by_spec(model)},
        "attention": _steps(model),
    }


def _steps(model: Model) -> list[dict[str, Any]]:
    """Each distinct step, with its layers. A spec that no layer uses stands under its name."""
    unused = [name for name, layers in layers_by_spec(model).items() if not layers]
    found: dict[str, dict[str, Any]] = {}
    for layer in [*range(len(layer_types(model))), *unused]:
        facts = step_facts(model, layer)
        key = repr([isinstance(layer, str) and layer, facts])
        found.setdefault(key, {"layers": [], **facts})["layers"].append(layer)
    return list(found.values())


def _scaled_layers(model: Model) -> dict[str | None, list[int]]:
    found: dict[str | None, list[int]] = {}
    for index, name in enumerate(layer_types(model)):
        if query_scale(model, name):
            found.setdefault(name, []).append(index)
    return found


def _lines(model: Model, with_pairs: bool) -> Iterator[str]:
    axes = count(model.num_axes, "axis", "axes")
    kind = "M-RoPE, " if model.supports_mrope else "axial, " * model._plugin.has_axial_positions
    summary: list[Row] = [
        ("architecture", model.architecture),
        ("plugin", model._plugin.claim.describe()),
        ("positions", kind + axes),
        ("context length", model.context_length or "not given"),
        ("layers", len(model.layers) if model.layers else "not given"),
    ]
    if bare := [index for index, name in enumerate(layer_names(model)) if name is None]:
        summary.append(("without rotary", ranges(bare) if model.layers else "all"))
    for kind_of_layer, layers in _scaled_layers(model).items():
        which = f"layers {ranges(layers)}" if model.layers else "all layers"
        summary.append(("query scale", f"{query_scale(model, kind_of_layer)} ({which})"))
    yield from table(summary)

    for name, layers in layers_by_spec(model).items():
        spec = model.specs[name]
        used_by = (ranges(layers) if model.layers else "all") if layers else "none: reached by name"
        yield from ("", f"spec {name}")
        yield from table([("layers", used_by), *_spec_rows(spec)], "  ")
        if with_pairs:
            yield from ("", *table(_pair_rows(spec), "  "))

    for step in _steps(model):
        first, *_ = layers = step.pop("layers")
        which = f"layers {ranges(layers)}" if model.layers and first != str(first) else "all layers"
        yield from ("", f"attention of {first if isinstance(first, str) else which}")
        yield from table(step.items(), "  ")

    yield ""
    yield "from family defaults" + ("" if model.defaults else ": nothing")
    defaults = [(key, json.dumps(value, default=str)) for key, value in model.defaults.items()]
    yield from table(defaults, "  ")


def _spec_rows(spec: RotarySpec) -> Iterator[Row]:
    pairs, last = len(spec.inv_freq), spec.offset + spec.rotary_dim - 1
    yield "head_dim", spec.head_dim
    yield "rotary_dim", f"{spec.rotary_dim} (channels {spec.offset}-{last}, {count(pairs, 'pair')})"
    yield "pairing", spec.pairing
    if spec.blocks > 1:
        yield "blocks", f"{spec.blocks}, of {spec.rotary_dim // spec.blocks} channels each"
    if scaling := spec.scaling:
        factor = f" x{cell(scaling.factor)}" if scaling.factor else ""
        yield "base", scaling.base
        yield "scaling", "none" if scaling.rope_type == "default" else scaling.rope_type + factor
        yield "trained length", scaling.trained_length or "not given"
    else:
        yield "scaling", "the plugin's own frequencies"
    yield "scale", spec.scale
    yield "softmax_factor", spec.softmax_factor
    yield "wavelengths", _wavelengths(spec.inv_freq)
    if spec.second_inv_freq:
        yield "second_inv_freq", f"wavelengths {_wavelengths(spec.second_inv_freq)}"
    for label, variant in longer_variants(spec).items():
        yield label, f"wavelengths {_wavelengths(variant.inv_freq)}, scale {cell(variant.scale)}"
    if spec.num_axes > 1:
        for axis in range(spec.num_axes):
            own = _pairs_on(axis, spec.axes)
            if spec.second_axes:
                own = f"first channel: {own}; second channel: {_pairs_on(axis, spec.second_axes)}"
            elif spec.scaling is None:  # Each axis may have frequencies of its own.
                on_axis = [
                    f for f, a in zip(spec.inv_freq, spec.axes, strict=True) if a == axis and f
                ]
                own += f", wavelengths {_wavelengths(list(map(abs, on_axis)))}" if on_axis else ""
            yield f"axis {axis}", own


def _wavelengths(inv_freq: Sequence[float]) -> str:
    turning = [wavelength(f) for f in inv_freq if f]
    parts = [f"{min(turning):.4g} to {max(turning):.4g} positions"] if turning else []
    if still := [pair for pair, f in enumerate(inv_freq) if not f]:
        parts.append(f"pairs {ranges(still)} do not turn")
    if backwards := [pair for pair, f in enumerate(inv_freq) if f < 0]:
        parts.append(f"pairs {ranges(backwards)} turn backwards")
    return "; ".join(parts)


def _pairs_on(axis: int, axes: Sequence[int]) -> str:
    pairs = [pair for pair, own in enumerate(axes) if own == axis]
    return f"{count(len(pairs), 'pair')} ({ranges(pairs)})" if pairs else "no pairs"


def _pair_rows(spec: RotarySpec) -> Iterator[Sequence[object]]:
    before = unscaled(spec)
    yield "pair", "axis", "inv_freq", "wavelength", "slowed by"
    for pair, f in enumerate(spec.inv_freq):
        axis = [axes[pair] for axes in (spec.axes, spec.second_axes) if axes]
        both = [each[pair] for each in (spec.inv_freq, spec.second_inv_freq) if each]
        yield (
            pair,
            axis,
            both,
            list(map(wavelength, both)),
            abs(before[pair] / f) if before and f else None,
        )
