"""Draws wavelengths, positions and times. Only `--plot` imports this."""

import contextlib
import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from ropecore.errors import RopeError
from ropecore.model import Model
from ropecore.positions.result import Positions
from ropecore.spec import RotarySpec
from ropecore_tools.cli.layers import layers_by_spec, longer_variants, unscaled, wavelength
from ropecore_tools.cli.output import cell, count, plain

MAX_PANELS = 8
MAX_MARKED_TOKENS = 400
MARKERS = "os^Dv"
# Names come from configs, so a dollar sign is never the start of a formula.
STYLE = {"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.25, "legend.fontsize": 9}


def plot_wavelengths(model: Model, path: Path) -> None:
    """A panel for each spec. Pairs above the trained length never made a whole turn in training."""
    specs = list(layers_by_spec(model).items())
    if not specs:
        raise RopeError(f"No layer of {model.architecture} rotates, so there is nothing to plot.")
    with _panels(path, model.architecture, len(specs), height=4.2) as panels:
        for panel, (name, layers) in zip(panels, specs, strict=False):
            used_by = f" ({count(len(layers), 'layer')})" if model.layers and layers else ""
            panel.set_title(f"spec {_label(name)}{used_by}", fontsize=10)
            _draw_spec(panel, model.specs[name], model.context_length)
        panels[-1].set_xlabel("pair")


def _draw_spec(panel: Axes, spec: RotarySpec, context_length: int | None) -> None:
    scaling = spec.scaling
    is_scaled = scaling is not None and scaling.rope_type != "default"
    label = "unscaled" if scaling else "the plugin's own"
    if scaling and is_scaled:
        panel.plot(_wavelengths(unscaled(spec) or ()), "--", color="0.45", label="unscaled")
        label = _label(scaling.rope_type) + (f" x{cell(scaling.factor)}" if scaling.factor else "")
    variants = longer_variants(spec)
    lengths = _wavelengths(spec.inv_freq)
    marker = "." if spec.num_axes == 1 else ""
    panel.plot(lengths, marker=marker, label=f"{label}, short sequences" if variants else label)
    for when, variant in variants.items():
        panel.plot(_wavelengths(variant.inv_freq), marker=marker, label=f"{label}, {when}")
    for axis in range(min(spec.num_axes, MAX_PANELS) if spec.num_axes > 1 else 0):
        pairs = [pair for pair, own in enumerate(spec.axes) if own == axis]
        shape = MARKERS[axis % len(MARKERS)]
        if pairs:
            panel.plot(pairs, [lengths[p] for p in pairs], shape, ms=4, label=f"axis {axis}")

    trained = scaling and scaling.trained_length
    if trained:
        panel.axhline(trained, color="black", lw=1, label=f"trained length, {trained}")
    if context_length and context_length != trained:
        text = f"context length, {context_length}"
        panel.axhline(context_length, color="black", lw=1, ls=":", label=text)
    if still := sum(not f for f in spec.inv_freq):
        panel.plot([], [], " ", label=f"not drawn: {count(still, 'pair')} at rest")
    panel.set_yscale("log")
    panel.set_ylabel("wavelength (positions per turn)")
    # The default labels of a log axis are formulas.
    panel.yaxis.set_major_formatter(EngFormatter(sep=""))
    panel.yaxis.set_minor_locator(NullLocator())
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)


def _wavelengths(inv_freq: Sequence[float]) -> list[float]:
    return [wavelength(f) if f else math.nan for f in inv_freq]


def plot_positions(
    architecture: str, positions: Positions, path: Path, with_delta: bool = True
) -> None:
    """A panel for each axis, with the media shaded."""
    rows = positions.ids.numpy()
    media: dict[str, list[tuple[float, int]]] = {}
    for modality, start, stop in positions.segments:
        if modality != "text":
            media.setdefault(modality, []).append((start - 0.5, stop - start))
    colors = {modality: f"C{index + 1}" for index, modality in enumerate(media)}
    delta = f", delta {cell(positions.delta)}" if with_delta else ""
    title = f"{architecture}: {count(len(positions), 'token')}{delta}"
    height = 2.2 if len(rows) > 1 else 4.2
    with _panels(path, title, len(rows), height, shared=True) as panels:
        for axis, panel in enumerate(panels):
            marker = "." if len(positions) <= MAX_MARKED_TOKENS else ""
            panel.plot(rows[axis], marker=marker, lw=0.8)
            for modality, spans in media.items():
                full_height = panel.get_xaxis_transform()
                panel.broken_barh(
                    spans, (0, 1), transform=full_height, fc=colors[modality], alpha=0.2
                )
            panel.set_ylabel(f"position on axis {axis}")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
            panel.yaxis.set_major_locator(MaxNLocator(5, integer=rows.dtype.kind != "f"))
        panels[-1].set_xlabel("token index")
        if media:
            keys = [Patch(color=color, alpha=0.2, lw=0) for color in colors.values()]
            names = [_label(modality) for modality in colors]
            panels[0].legend(keys, names, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)


def plot_times(title: str, cases: dict[str, dict[str, float]], path: Path) -> None:
    """A panel for each case, with a bar for each contender. Ours comes first."""
    with _panels(path, title, len(cases), height=2.0) as panels:
        for panel, (case, times) in zip(panels, cases.items(), strict=False):
            colors = ["C0"] + ["0.6"] * (len(times) - 1)
            bars = panel.barh(list(times), list(times.values()), color=colors)
            panel.bar_label(bars, fmt="{:,.1f}", padding=3)
            panel.set_title(_label(case), fontsize=10)
            panel.margins(x=0.1)
            panel.invert_yaxis()
        panels[-1].set_xlabel("microseconds (lower is faster)")


@contextlib.contextmanager
def _panels(
    path: Path, title: str, wanted: int, height: float, shared: bool = False
) -> Iterator[list[Axes]]:
    """Panels one above the other. The file is written only once they are all drawn."""
    if wanted > MAX_PANELS:
        title = f"The first {MAX_PANELS} of {wanted} panels of {title}"
    rows = min(wanted, MAX_PANELS)
    image = io.BytesIO()
    with matplotlib.style.context(["default", STYLE]):
        figure = Figure(figsize=(10, 0.6 + height * rows), dpi=110, layout="constrained")
        figure.suptitle(_label(title))
        yield list(figure.subplots(rows, sharex=shared, sharey=shared, squeeze=False)[:, 0])
        figure.savefig(image, format=path.suffix[1:].lower())
    try:
        path.write_bytes(image.getvalue())
    except OSError as error:
        raise RopeError(f"{path}: cannot be written: {error.strerror}.") from None


def _label(text: str) -> str:
    return textwrap.wrap(plain(text) or "''", 90, max_lines=1, placeholder="...")[0]
