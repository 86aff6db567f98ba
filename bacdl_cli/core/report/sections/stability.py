"""Whether the clusters come back in subsamples."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from bacdl_cli.core.numeric.arrays import Array, one_hot
from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import GREY, MISSING, WIDE
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.report.phrases import joined, named, percent
from bacdl_cli.core.runs.read import SavedRun
from bacdl_cli.core.runs.stabilityfiles import SavedStability
from bacdl_cli.core.utils.wording import counted

STABLE = 0.8


def stability_section(run: SavedRun, stability: SavedStability) -> Section:
    """The consensus matrix, and each cluster's stability."""
    weak = np.flatnonzero(stability.clusters < STABLE)
    findings = [
        f"Refits on {counted(stability.resamples, 'subsample')} agree with these labels at a mean ARI of "
        f"{stability.ari:.2f}, and leave {percent(stability.pac)} of the pairs of samples ambiguous (PAC).",
        f"Stability is under {STABLE} for {named('cluster', np.take(run.names, weak))}."
        if len(weak)
        else f"Every cluster has a stability of {STABLE} or more.",
    ]
    which = "the samples" if len(stability.rows) >= run.sizes.sum() else f"{len(stability.rows):,} of the samples"
    about = (
        f"The rows and columns are {which}, and a cell is how often a refit that had both put them in one cluster. "
        "Stable clusters are dark blocks on white; shading between two blocks shows clusters that merge or trade "
        "samples. A pair is ambiguous if its share is from 0.1 to 0.9. stability.csv has each sample's stability."
    )
    return Section("stability", "Is it stable?", findings, about, _figure(run, stability))


def by_k_section(stability: SavedStability, chosen: int) -> Section:
    """The consensus matrix and the PAC of each k."""
    pacs = {k: pac for k, (pac, _) in stability.by_k.items()}
    figure, plots = drawing.panels(WIDE, 2.5, len(pacs) + 1, 4)
    shades = colormaps["Blues"].with_extremes(bad=MISSING)
    for axes, (k, (pac, matrix)) in zip(plots, stability.by_k.items(), strict=False):
        axes.imshow(matrix, shades, vmin=0, vmax=1, interpolation="none")
        axes.set(title=f"k = {k}{', chosen' * (k == chosen)}: PAC {pac:.2f}", xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
    plots[-1].plot(list(pacs), list(pacs.values()), "o-", color=drawing.BLUE, clip_on=False)
    plots[-1].set(xlabel="number of clusters, k", ylabel="PAC", ylim=(0, None))
    drawing.whole_ticks(plots[-1])
    lowest = [k for k, pac in pacs.items() if pac <= min(pacs.values()) + 0.005]
    finding = f"The PAC is lowest at k = {joined(lowest)} ({min(pacs.values()):.2f}); the run has k = {chosen}."
    about = (
        "Each matrix is sorted by that k's clusters. The PAC did not choose k: it also falls when k is far too large, "
        "since nearly all pairs are then apart."
    )
    return Section("consensus-by-k", "Stability for each k", [finding], about, figure)


def _figure(run: SavedRun, stability: SavedStability) -> Figure:
    k, labels = run.record.k, run.labels[stability.rows]
    order = _core_first(stability.consensus, labels, k)
    figure = Figure((WIDE, 4.4 if k <= 20 else 6), layout="constrained")
    matrix, bars = figure.subplots(1, 2, width_ratios=(2, 1) if k <= 20 else (3, 1))
    shades = colormaps["Blues"].with_extremes(bad=MISSING)
    image = matrix.imshow(stability.consensus[np.ix_(order, order)], shades, vmin=0, vmax=1, interpolation="none")
    matrix.set_axis_off()
    drawing.cluster_band(
        matrix.inset_axes((0, 1.01, 1, 0.045)), labels[order], run.names, 0.85 * figure.get_figheight()
    )
    figure.colorbar(image, matrix.inset_axes((1.03, 0.25, 0.03, 0.5)), label="share of refits together")

    bars.barh(range(k), np.nan_to_num(stability.clusters), 0.7, color=drawing.colours(k))
    bars.axvline(STABLE, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    drawing.name_rows(bars, list(map(drawing.short, run.names)))
    bars.set(xlim=(0, 1), xlabel="stability", ylabel="cluster")
    bars.set_box_aspect(min(0.2 + 0.12 * k, 1.1) if k <= 20 else None)
    return figure


def _core_first(consensus: Array, labels: Array, k: int) -> Array:
    """The labelled samples by cluster, and within it by how often they stay with its other members."""
    together = (np.nan_to_num(consensus) @ one_hot(labels, k))[np.arange(len(labels)), labels]
    order = np.lexsort((-together, labels))
    return order[labels[order] >= 0]
