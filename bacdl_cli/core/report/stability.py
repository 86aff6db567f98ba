"""Whether the clusters come back in subsamples, and how they change with their number."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from bacdl_cli.core.numeric.arrays import Array, one_hot
from bacdl_cli.core.report import plots
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import joined, named, percent
from bacdl_cli.core.report.plots import BLUE, GREY, MISSING, NARROW, ORANGE, WIDE
from bacdl_cli.core.runs.profilefiles import SavedStability, StabilityAtK
from bacdl_cli.core.runs.read import SavedChoice, SavedRun
from bacdl_cli.core.utils.messages import counted

STABLE = 0.8
CLOSE = 0.1
"""A k whose score is within this share of the scores' range from the chosen one's is nearly as good."""
LISTED_K = 5
THINNEST_RIBBON = 0.002
"""As a share of the samples."""
_SHADES = colormaps["Blues"].with_extremes(bad=MISSING)


def stability_section(run: SavedRun, stability: SavedStability) -> Section:
    """The consensus matrix, and each cluster's stability."""
    findings = [
        f"Refits on {counted(stability.resamples, 'subsample')} agree with these labels at a mean ARI of "
        f"{stability.ari:.2f}, and leave {percent(stability.pac)} of the pairs of samples ambiguous (PAC)."
    ]
    weak = np.flatnonzero(stability.clusters < STABLE)
    if len(weak):
        findings.append(f"Stability is under {STABLE} for {named('cluster', np.take(run.names, weak))}.")
    else:
        findings.append(f"Every cluster has a stability of {STABLE} or more.")
    if not run.record.is_clear:
        findings.append("Stability does not make them real: one cloud can be cut in the same place every time.")
    which = "the samples" if len(stability.rows) >= run.sizes.sum() else f"{len(stability.rows):,} of the samples"
    about = (
        f"The rows and columns are {which}, and a cell is how often a refit that had both put them in one cluster. "
        "Stable clusters are dark blocks on white; shading between two blocks shows clusters that merge or trade "
        "samples. A pair is ambiguous if its share is from 0.1 to 0.9. stability.csv has each sample's stability."
    )
    return Section("stability", "Is it stable?", findings, about, _consensus_figure(run, stability))


def _consensus_figure(run: SavedRun, stability: SavedStability) -> Figure:
    k = run.record.k
    labels = run.labels[stability.rows]
    # The samples go by cluster, and within it by how often they stay with its other members.
    together = (np.nan_to_num(stability.consensus) @ one_hot(labels, k))[np.arange(len(labels)), labels]
    order = np.lexsort((-together, labels))
    order = order[labels[order] >= 0]

    figure = Figure((WIDE, 4.4 if k <= 20 else 6), layout="constrained")
    matrix, bars = figure.subplots(1, 2, width_ratios=(2, 1) if k <= 20 else (3, 1))
    image = matrix.imshow(stability.consensus[np.ix_(order, order)], _SHADES, vmin=0, vmax=1, interpolation="none")
    matrix.set_axis_off()
    plots.cluster_band(matrix.inset_axes((0, 1.01, 1, 0.045)), labels[order], run.names, 0.85 * figure.get_figheight())
    figure.colorbar(image, matrix.inset_axes((1.03, 0.25, 0.03, 0.5)), label="Share of refits together")

    bars.barh(range(k), np.nan_to_num(stability.clusters), 0.7, color=plots.colours(k))
    bars.axvline(STABLE, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    plots.name_rows(bars, plots.distinct_short(run.names))
    bars.set(xlim=(0, 1), xlabel="Stability", ylabel="Cluster")
    bars.set_box_aspect(min(0.2 + 0.12 * k, 1.1) if k <= 20 else None)
    return figure


def choice_section(run: SavedRun, choice: SavedChoice) -> Section:
    """Each candidate's score. For a range of k, also its stability, and how the clusters split from one to the next."""
    by_k = run.stability.by_k if run.stability else {}
    figure, panels = plots.panels(WIDE if by_k else NARROW, 2.6, 2 if by_k else 1, 2)
    draw_scores_by_k(panels[0], [choice])
    findings = choice_in_words(choice)
    about = ["The score is how well the data bear out that k, and orange marks the choice. No true labels are used."]
    more_figures = {}
    if run.labels_by_k:
        more_figures["k-splits"] = _splits_figure(run.labels_by_k, run.record.k)
        about.append(
            "Ribbons follow the samples from the clusters of one k to those of the next, in the colours of the chosen "
            "clusters. Where ribbons cross, the larger k regroups the samples. labels_by_k.csv has all these labels."
        )
    if by_k:
        pacs = {k: each.pac for k, each in by_k.items()}
        panels[1].plot(list(pacs), list(pacs.values()), "o-", color=BLUE, clip_on=False)
        panels[1].plot(choice.k, pacs[choice.k], "o", color=ORANGE, clip_on=False, zorder=3)
        panels[1].set(xlabel="Number of clusters, k", ylabel="Ambiguous pairs (PAC)", ylim=(0, None))
        plots.whole_ticks(panels[1])
        more_figures["consensus-by-k"] = _matrices_figure(by_k, choice.k)
        lowest = [k for k, pac in pacs.items() if pac <= min(pacs.values()) + 0.005]
        findings.append(f"The PAC is lowest at k = {joined(lowest)} ({min(pacs.values()):.2f}).")
        about.append(
            "Each consensus matrix is sorted by that k's clusters. The PAC did not choose k: it also falls when k is "
            "far too large, since nearly all pairs are then apart."
        )
    elif run.labels_by_k:
        about.append("bacdl cluster --resamples 50 adds the stability of each k.")
    table = _table_of_k(run, choice)
    return Section("k", "The number of clusters", findings, " ".join(about), figure, table, more_figures=more_figures)


def draw_scores_by_k(axes: Axes, choices: Sequence[SavedChoice]) -> None:
    """A line for each estimate of k."""
    for choice in choices:
        opacity = 1 if len(choices) == 1 else 0.45
        axes.plot(list(choice.scores), list(choice.scores.values()), ".-", color=BLUE, alpha=opacity)
        axes.plot(choice.k, choice.scores[choice.k], "o", color=ORANGE, zorder=3)
    axes.set(xlabel="Number of clusters, k", ylabel="Score")
    tried = [k for choice in choices for k in choice.candidates]
    if max(tried) > 10 * min(tried):
        ticks = [k for k in (2, 3, 5, 10, 20, 50, 100, 200, 500) if min(tried) <= k <= max(tried)]
        axes.set_xscale("log")
        axes.set_xticks(ticks, list(map(str, ticks)))
        axes.minorticks_off()
    else:
        plots.whole_ticks(axes)


def choice_in_words(choice: SavedChoice) -> list[str]:
    """Why this k, and which others come close."""
    scores = choice.scores
    best = max(scores, key=scores.__getitem__)
    if scores[choice.k] == scores[best]:
        findings = [f"k = {choice.k} has the best score."]
    elif choice.candidates[choice.k].get("separate"):
        findings = [f"k = {choice.k} was chosen, since gaps separate so many groups; k = {best} has the best score."]
    else:
        findings = [f"k = {choice.k} was chosen, though k = {best} has the best score."]
    enough = scores[choice.k] - CLOSE * (scores[best] - min(scores.values()))
    if close := [k for k, score in scores.items() if k not in (choice.k, best) and score >= enough]:
        findings.append(f"Also worth a try with -k: {joined(close)}.")
    if not choice.clear:
        findings.append("The clusters are not clearly better than chance, so the choice may be arbitrary.")
    return findings


def _table_of_k(run: SavedRun, choice: SavedChoice) -> PageTable:
    by_k = run.stability.by_k if run.stability else {}
    leading = sorted(choice.scores, key=lambda k: (k != choice.k, -choice.scores[k]))[:LISTED_K]
    measures = [name for name in choice.candidates[choice.k] if name != "separate"]
    header = ["k", *(name.replace("_", " ") for name in measures)]
    if by_k:
        header += ["PAC", "ARI of refits"]
    if run.labels_by_k:
        header.append("smallest cluster")
    rows = []
    for k in sorted(run.labels_by_k or by_k or leading):
        measured = choice.candidates.get(k, {})
        row = [str(k), *(f"{measured[name]:.3f}" if name in measured else "" for name in measures)]
        if by_k:
            row += [f"{by_k[k].pac:.2f}", f"{by_k[k].ari:.2f}"]
        if run.labels_by_k:
            row.append(f"{np.bincount(run.labels_by_k[k] + 1, minlength=k + 1)[1:].min():,}")
        rows.append(row)
    return PageTable(header, rows)


def _matrices_figure(by_k: Mapping[int, StabilityAtK], chosen: int) -> Figure:
    columns = len(by_k) if len(by_k) <= 7 else 6
    figure, panels = plots.panels(WIDE, min(WIDE / columns + 0.2, 2.6), len(by_k), columns)
    for axes, (k, each) in zip(panels, by_k.items(), strict=True):
        axes.imshow(each.consensus, _SHADES, vmin=0, vmax=1, interpolation="none")
        axes.set(title=f"k = {k}, chosen" if k == chosen else f"k = {k}", xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
    return figure


def _splits_figure(labels_by_k: Mapping[int, Array], chosen: int) -> Figure:
    """An alluvial diagram. The x axis is k, and the y axis runs through the samples, from the top down."""
    is_labelled = np.all([labels >= 0 for labels in labels_by_k.values()], axis=0)
    step = 1 + is_labelled.sum() // 100_000
    by_k = {k: labels[is_labelled][::step] for k, labels in labels_by_k.items()}
    figure, axes = plots.canvas(min(2.5 + 1.1 * len(by_k), WIDE), min(2.6 + 0.12 * max(by_k), 7))

    tops: dict[int, Array] = {}
    positions = by_k[chosen].astype(float)
    for k, labels in by_k.items():
        # Each cluster is placed at the mean height of its samples in the column before, so that few ribbons cross.
        shares = np.bincount(labels, minlength=k) / len(labels)
        order = np.argsort(np.bincount(labels, positions, k) / np.maximum(shares, 1e-9), kind="stable")
        heights = shares[order] + 0.15 / k
        tops[k] = (np.cumsum(heights) - heights + 0.075 / k)[np.argsort(order)]
        positions = (tops[k] + shares / 2)[labels]
        axes.bar(k, shares, 0.18, tops[k], color=plots.colours(k) if k == chosen else plots.SLATE, zorder=2)
        for cluster in np.flatnonzero(shares > 0.035):
            middle = tops[k][cluster] + shares[cluster] / 2
            axes.text(k, middle, str(cluster), ha="center", va="center_baseline", color="white", size=7)
    for k, larger in pairwise(by_k):
        axes.add_collection(_ribbons(k, (by_k[k], by_k[larger]), (tops[k], tops[larger]), by_k[chosen], chosen))
    axes.set(xticks=list(by_k), xlabel="Number of clusters, k", yticks=[], ylim=(1.15, 0))
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.tick_params(length=0)
    return figure


def _ribbons(
    k: int, labels: tuple[Array, Array], tops: tuple[Array, Array], chosen_labels: Array, chosen: int
) -> PolyCollection:
    """A ribbon from k to k + 1 for each set of samples that share both of those clusters and their chosen one."""
    shape = (k, k + 1, chosen)
    sets, counts = np.unique(np.ravel_multi_index((*labels, chosen_labels), shape), return_counts=True)
    left, right, own = np.unravel_index(sets, shape)
    shares = counts / counts.sum()

    def starts(here: Array, tops_here: Array, tops_there: Array) -> Array:
        """Within its cluster on one side, a ribbon lies in the order of its end on the other side."""
        order = np.lexsort((own, tops_there, here))
        reached = np.cumsum(shares[order]) - shares[order]
        offsets = reached - reached[np.searchsorted(here[order], here[order])]
        return np.asarray(tops_here[here] + offsets[np.argsort(order)])

    on_left = starts(left, tops[0], tops[1][right])
    on_right = starts(right, tops[1], tops[0][left])
    x = np.linspace(k + 0.09, k + 0.91, 20)
    ease = (1 - np.cos(np.linspace(0, np.pi, 20))) / 2
    drawn = np.flatnonzero(shares >= THINNEST_RIBBON)
    outlines = []
    for at in drawn:
        upper = on_left[at] + ease * (on_right[at] - on_left[at])
        outlines.append(np.column_stack([np.r_[x, x[::-1]], np.r_[upper, upper[::-1] + shares[at]]]))
    return PolyCollection(outlines, facecolors=plots.colours(chosen)[own[drawn]], alpha=0.55, linewidths=0)
