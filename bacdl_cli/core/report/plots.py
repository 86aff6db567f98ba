"""The look that all figures share, and their export as files."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any
from unicodedata import east_asian_width

import matplotlib.style
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bacdl_cli.core.numeric.arrays import Array

NARROW, WIDE = 5.0, 10.0
"""Widths in inches: half the page, and all of it."""
BLUE, ORANGE, RED, GREY, MISSING = "#2b6cb0", "#dd7a1f", "#c5453b", "#9aa5b1", "#b9b9b9"
INK, SLATE, GRID = "#1c2530", "#55616e", "#e6eaee"
LEVELS = ("#332288", "#44aa99", "#ddcc77", "#cc6677", "#88ccee", "#882255", "#999933", "#aa4499", "#117733", "#eebbcc")
"""For categories: unlike the clusters' colours, and with no grey."""
KEY: dict[str, Any] = {
    **{"fontsize": 7.5, "handlelength": 1, "handletextpad": 0.4, "columnspacing": 1.1, "labelspacing": 0.3},
    **{"borderpad": 0, "borderaxespad": 0},
}
"""A compact legend."""
MOST_TICKS = 40
MOST_NUMBERS = 260
"""The cells of a heat map up to which each shows its value."""

STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": SLATE,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "savefig.dpi": 200,
    # Text stays text: editable, and drawn with the viewer's fonts in scripts that matplotlib's font lacks.
    "svg.fonttype": "none",
    "svg.hashsalt": "bacdl",
    "pdf.fonttype": 42,
}


@contextmanager
def styled() -> Iterator[None]:
    """Around drawing and export, so that a user's matplotlibrc changes nothing."""
    with matplotlib.style.context(STYLE, after_reset=True):
        yield


def export(figure: Figure, formats: Sequence[str]) -> tuple[dict[str, bytes], bool]:
    """A figure's files as SVG and in these formats, and whether a name has letters that only the SVG can show."""
    undated: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
    files = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if engine := figure.get_layout_engine():
            # Left to savefig, the layout would cost one more drawing of the figure for each format.
            engine.execute(figure)
            figure.set_layout_engine(None)
        for kind in dict.fromkeys(("svg", *formats)):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=kind, metadata=undated[kind])
            files[kind] = buffer.getvalue()
    return files, len(files) > 1 and any("missing from font" in str(warning.message) for warning in caught)


def canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """A figure with one plot."""
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot()


def panels(width: float, height: float, count: int, columns: int) -> tuple[Figure, list[Axes]]:
    """A figure with ``count`` plots in rows, each row ``height`` high."""
    rows = math.ceil(count / columns)
    figure = Figure((width, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, min(columns, count), i + 1) for i in range(count)]


def short(name: str, most: int = 22) -> str:
    """A user's name on one line and about ``most`` letters wide. Both ends stay, as either may tell names apart."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    widths = [2 if east_asian_width(letter) in "WF" else 1 for letter in name]
    if sum(widths) <= most:
        return name
    head, tail = (sum(reach < most / 2 for reach in accumulate(side)) for side in (widths, widths[::-1]))
    return f"{name[:head]}…{name[-tail:]}"


def distinct_short(names: Sequence[str], most: int = 24) -> list[str]:
    """The names cut to about ``most`` letters, or to as many more as tell them apart."""
    while most < 80 and len({short(name, most) for name in names}) < len(set(names)):
        most += 8
    return [short(name, most) for name in names]


def text_width(text: str) -> float:
    """About how many inches a line of text takes."""
    return 0.072 * sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def room_for(names: Sequence[str]) -> float:
    """The inches of height that a figure needs beyond the usual, if these names are slanted under it."""
    return 0.6 * max(max(map(text_width, names)) - 0.5, 0)


def titled(name: str) -> str:
    """A cluster in a legend: ``Cluster 2``, or the name that it was given."""
    return f"Cluster {name}" if name.isdecimal() else name


def colours(count: int) -> Array:
    """A colour for each cluster or line; they repeat after 20."""
    paired = colormaps["tab20"](np.arange(20))
    palette: Array = np.concatenate([paired[::2], paired[1::2]])[np.arange(count) % 20]
    return palette


def level_colours(count: int, first: int = 0) -> Array:
    """A colour for each category, from the palette's ``first`` on, and last that of an unknown one."""
    return to_rgba_array([*(LEVELS[level % len(LEVELS)] for level in range(first, first + count)), MISSING])


def level_key(levels: Sequence[str], palette: Array, letters: int = 32) -> list[Patch]:
    """A legend's entries, each of about so many letters."""
    return [Patch(facecolor=palette[at], label=name) for at, name in enumerate(distinct_short(levels, letters))]


def cluster_band(axes: Axes, labels: Array, names: Sequence[str], width: float) -> None:
    """A strip with the colour of each of these sorted labels, ``width`` inches long, named where there is room."""
    axes.imshow(colours(len(names))[labels][None], aspect="auto", interpolation="none")
    for cluster, first, size in zip(*np.unique(labels, return_index=True, return_counts=True), strict=True):
        if width * size / len(labels) > 0.075 * len(short(names[cluster])):
            ink = "white" if cluster % 20 < 10 else INK
            axes.text(
                first + (size - 1) / 2, 0, short(names[cluster]), ha="center", va="center_baseline", size=7, color=ink
            )
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def whole_ticks(axes: Axes) -> None:
    """Mark only whole numbers along x."""
    axes.xaxis.set_major_locator(MaxNLocator(nbins="auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Name the rows at 0, 1, ... from the top; of very many, only some."""
    step = math.ceil(len(names) / MOST_TICKS)
    axes.set_yticks(range(0, len(names), step), names[::step])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def name_columns(axes: Axes, names: Sequence[str]) -> None:
    """Name the columns at 0, 1, ..., slanted if they would touch; of very many, only some."""
    step = math.ceil(len(names) / (MOST_TICKS if max(map(len, names)) > 3 else 25))
    shown = names[::step]
    axes.set_xticks(range(0, len(names), step), shown)
    axes.tick_params(axis="x", length=0)
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    if len(shown) * max(map(text_width, shown)) > 0.9 * inches:
        for label in axes.get_xticklabels():
            label.set(rotation=40, ha="right", rotation_mode="anchor")


def heat_map(
    axes: Axes,
    values: Array,
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    legend: str | None,
    span: tuple[float, float] = (0, 1),
    texts: Array | None = None,
) -> None:
    """Shade a matrix, grey where it is NaN. A small one also shows its ``texts``."""
    edges = np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
    small = values.size <= 4 * MOST_NUMBERS
    shades = colormaps["Blues"].with_extremes(bad="#d9d9d9")
    mesh = axes.pcolormesh(*edges, values, cmap=shades, vmin=span[0], vmax=span[1], rasterized=not small)
    mesh.set(edgecolor="white" if small else "none", linewidth=0.5)
    name_rows(axes, rows)
    name_columns(axes, columns)
    axes.spines[:].set_visible(False)
    if legend:
        axes.figure.colorbar(mesh, ax=axes, label=legend, fraction=0.05, pad=0.02, aspect=16)
    if texts is not None and values.size <= MOST_NUMBERS and len(columns) <= 20:
        for i, j in np.argwhere(~np.isnan(values)):
            ink = "white" if values[i, j] > 0.4 * span[0] + 0.6 * span[1] else INK
            axes.text(j, i, texts[i, j], ha="center", va="center", color=ink, size=8, in_layout=False)
