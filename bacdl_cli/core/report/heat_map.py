"""The samples by cluster against each view's leading markers, under tracks of their annotations."""

import textwrap
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.special import ndtri

from bacdl_cli.core.analysis.associations import Association
from bacdl_cli.core.analysis.profile import Shown
from bacdl_cli.core.analysis.ranksum import midranks
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.partitions import means
from bacdl_cli.core.report import plots
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.report.phrases import named
from bacdl_cli.core.report.plots import MISSING, WIDE, short
from bacdl_cli.core.runs.read import SavedRun

TRACKS = 6
LEFT, RIGHT, TOP, BOTTOM = 2.0, 0.95, 0.1, 0.55
"""Margins, in inches as are the heights."""
ROW, TRACK, GAP = 0.13, 0.18, 0.07
LEGEND_LETTERS = 135
REACH = 2.0


def heat_map_section(run: SavedRun, shown: Shown, tracks: Sequence[Association], batches: Array | None) -> Section:
    """``tracks`` are the annotations, the best first. ``batches`` has a name for every sample of the run."""
    lacks = [np.isnan(values).all(1) for values in reversed(shown.marker_values)]
    order = np.lexsort((*lacks, run.labels[shown.rows]))
    rows = shown.rows[order]
    tracks = tracks[:TRACKS]
    labels = run.labels[rows]
    strata = np.zeros(len(rows)) if batches is None else batches[rows]
    views = [r for r, names in enumerate(shown.marker_names) if names]

    heights = [TRACK] * (len(tracks) + 1) + [ROW * len(shown.marker_names[r]) for r in views]
    figure, panels = _stack(heights, BOTTOM + TRACK * len(tracks))
    for line, (axes, track) in enumerate(zip(panels, tracks, strict=False)):
        _track(figure, axes, track, rows, len(tracks) - 1 - line)
    plots.cluster_band(panels[len(tracks)], labels, run.names, WIDE - LEFT - RIGHT)
    panels[len(tracks)].set_yticks([0], ["Cluster"], size=8)
    for axes, r in zip(panels[len(tracks) + 1 :], views, strict=True):
        scores = _normal_scores(shown.marker_values[r][order], strata)
        _markers(axes, scores, labels, shown.marker_names[r], run.record.views[r] if len(run.record.views) > 1 else "")
    for axes in panels:
        edges = np.flatnonzero(np.diff(labels)) + 0.5
        axes.vlines(edges, 0, 1, transform=axes.get_xaxis_transform(), color=plots.INK, linewidth=0.6)
    _key(figure, panels[-1], TRACK * len(tracks))

    which = "A column is a sample" if len(rows) == run.sizes.sum() else f"The columns are {len(rows):,} of the samples"
    about = (
        f"{which}. A row is a marker, coloured by the sample's rank in it"
        f"{'' if batches is None else ' within its batch'}, as a normal score. Grey is missing."
    )
    bare = [view for r, view in enumerate(run.record.views) if r not in views]
    findings = [f"There is no marker in {named('view', bare)}."] if bare else []
    return Section("heatmap", "Heat map of the markers", findings, about, figure)


def _stack(heights: list[float], below: float) -> tuple[Figure, list[Axes]]:
    """Bare plots of these heights, from the top down."""
    bottoms = [TOP + reach - GAP for reach in accumulate(height + GAP for height in heights)]
    total = bottoms[-1] + below
    figure = Figure((WIDE, total))
    panels = []
    for height, bottom in zip(heights, bottoms, strict=True):
        axes = figure.add_axes((LEFT / WIDE, 1 - bottom / total, 1 - (LEFT + RIGHT) / WIDE, height / total))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0, labelbottom=False)
        panels.append(axes)
    return figure, panels


def _normal_scores(values: Array, strata: Array) -> Array:
    """Samples by markers. Ranks give counts, logarithms and codes one scale, and no outlier pales the rest."""
    shares = np.full(values.shape, np.nan)
    for rows in (strata == stratum for stratum in np.unique(strata)):
        ranks = midranks(values[rows])[0]
        shares[rows] = np.where(ranks > 0, ranks - 0.5, np.nan) / np.maximum((ranks > 0).sum(0), 1)
    return np.asarray(ndtri(shares))


def _markers(axes: Axes, scores: Array, labels: Array, names: list[str], view: str) -> None:
    highest = means(np.nan_to_num(scores), labels, labels.max() + 1).argmax(0)
    order = np.argsort(highest, kind="stable")
    shades = colormaps["RdBu_r"].with_extremes(bad=MISSING)
    axes.imshow(scores.T[order], shades, vmin=-REACH, vmax=REACH, aspect="auto", interpolation="none")
    axes.set_yticks(range(len(names)), plots.distinct_short([names[at] for at in order], 34), size=7)
    axes.text(1.008, 0.5, textwrap.fill(short(view, 36), 13), transform=axes.transAxes, va="center", size=8)


def _track(figure: Figure, axes: Axes, track: Association, rows: Array, line: int) -> None:
    """One annotation, and its key on a line under the figure, counted from the bottom."""
    name = short(track.column.name, 24)
    if not track.categorical:
        values = track.column.values
        low, high = np.quantile(values[track.column.known()], [0.02, 0.98], method="nearest")
        shades = colormaps["viridis_r"].with_extremes(bad=MISSING)
        cells = shades((values[rows] - low) / ((high - low) or 1.0))
        key = [Patch(facecolor=shades(at), label=f"{low + at * (high - low):.4g}") for at in (0.0, 0.5, 1.0)]
    else:
        levels, codes = track.column.categories(len(plots.LEVELS))
        palette = plots.level_colours(len(levels), first=2 * line)
        cells = palette[codes[rows]]
        key = plots.level_key(levels, palette, _letters_each(levels))
    axes.imshow(cells[None], aspect="auto", interpolation="none")
    axes.set_yticks([0], [name], size=8)
    y = (line + 0.8) * TRACK / figure.get_figheight()
    figure.text((LEFT - 0.1) / WIDE, y, name, ha="right", va="center", size=8)
    figure.legend(handles=key, loc="center left", bbox_to_anchor=(LEFT / WIDE, y), ncols=len(key), **plots.KEY)


def _letters_each(levels: Sequence[str]) -> int:
    """The letters that each level may have, so that all fit on one line. Short names leave room for long ones."""
    fitting = (most for most in range(60, 8, -1) if sum(min(len(name), most) + 5 for name in levels) <= LEGEND_LETTERS)
    return next(fitting, 8)


def _key(figure: Figure, markers: Axes, above: float) -> None:
    height = figure.get_figheight()
    axes = figure.add_axes((LEFT / WIDE, (above + 0.3) / height, 1.6 / WIDE, 0.1 / height))
    bar = figure.colorbar(markers.images[0], axes, orientation="horizontal")
    bar.set_ticks([-2, -1, 0, 1, 2])
    axes.tick_params(length=2, labelsize=7.5)
    figure.text((LEFT - 0.1) / WIDE, (above + 0.35) / height, "Normal score", ha="right", va="center", size=8)
    place = ((LEFT + 1.9) / WIDE, (above + 0.35) / height)
    missing = Patch(facecolor=MISSING, label="missing")
    figure.legend(handles=[missing], loc="center left", bbox_to_anchor=place, **plots.KEY)
