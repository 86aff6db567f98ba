"""Where the samples lie."""

import numpy as np

from bacdl_cli.core.analysis.profile import Shown
from bacdl_cli.core.analysis.projection import project
from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import NARROW, WIDE
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.report.sections.confidence import doubtful_below
from bacdl_cli.core.runs.read import SavedRun

TITLE = "Map of the samples"
NUMBERED = 100
"""The clusters up to which the map numbers them."""


def map_section(run: SavedRun, shown: Shown) -> Section:
    """The shown samples in two dimensions, laid out by the data alone."""
    k, rng = run.record.k, np.random.default_rng(0)
    # Shuffled, so that no cluster is painted over the others.
    at = rng.permutation(np.flatnonzero(np.isfinite(np.hstack(shown.points)).any(1)))
    if len(at) < 2:
        return Section("map", TITLE, ["Too few samples differ for a map."], "")
    points, rows = project([x[at] for x in shown.points], k, rng), shown.rows[at]
    labels, doubtful = run.labels[rows], run.confidence[rows] < doubtful_below(run)
    colours, size = drawing.colours(k)[labels], 26 if len(rows) < 200 else 12

    figure, axes = drawing.canvas(*(NARROW, 3.6) if k <= 8 else (WIDE, 5 if k <= 30 else 7))
    sure, unsure = points[~doubtful].T, points[doubtful].T
    axes.scatter(sure[0], sure[1], size, color=colours[~doubtful], linewidths=0, alpha=0.8)
    axes.scatter(unsure[0], unsure[1], size, facecolors="none", edgecolors=colours[doubtful], linewidths=0.8)
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "linewidth": 1.2, "alpha": 0.9}
    for cluster in np.unique(labels) if k <= NUMBERED else ():
        members = points[labels == cluster]
        x, y = members[np.abs(members - np.median(members, axis=0)).sum(1).argmin()]
        lift, edged = (0, 0) if k <= 15 else (0, 14), box | {"edgecolor": drawing.colours(k)[cluster]}
        axes.annotate(
            drawing.short(run.names[cluster]),
            (x, y),
            lift,
            textcoords="offset points",
            ha="center",
            va="center",
            bbox=edged,
        )
    axes.set_axis_off()
    which = "Each point is a sample" if len(rows) == run.sizes.sum() else f"{len(rows):,} of the samples"
    about = (
        f"{which}, coloured by cluster; a ring has a confidence under {doubtful_below(run)}. The layout (t-SNE) comes "
        "from the views and never sees the clusters, so noise stays one cloud. Two dimensions can hide a real gap, "
        "and areas and long distances mean nothing."
    )
    if np.isnan(np.hstack(shown.points)).any():
        about += " A missing view is drawn at random from similar samples, for this map only."
    return Section("map", TITLE, [], about, figure)
