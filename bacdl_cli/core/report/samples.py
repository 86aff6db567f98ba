"""Where the samples lie, how sure their labels are, and which views they lack."""

import numpy as np
from matplotlib.ticker import EngFormatter
from sklearn.manifold import TSNE

from bacdl_cli.core.analysis.profile import draw_evenly
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import BLUE, NARROW, WIDE, short
from bacdl_cli.core.report.page import Section, Table
from bacdl_cli.core.report.phrases import named, percent
from bacdl_cli.core.runs.read import SavedRun
from bacdl_cli.core.utils.spreadsheet import from_text
from bacdl_cli.core.utils.threads import threads

POINTS = 1200
NUMBERED = 100
"""The clusters up to which the map numbers them."""
DOUBTFUL = 0.2
LISTED = 10
PATTERNS = 12


def map_section(run: SavedRun) -> Section:
    """A bounded sample of the embedding, in two dimensions."""
    k, placed = run.record.k, int(run.sizes.sum())
    rng = np.random.default_rng(0)
    rows = rng.permutation(draw_evenly(run.labels, POINTS if placed <= POINTS else max(POINTS // k, 2), rng))
    points, labels = _flatten(np.nan_to_num(run.embedding[rows], posinf=0, neginf=0), rng), run.labels[rows]
    doubtful, colours = run.confidence[rows] < DOUBTFUL, drawing.colours(k)[labels]

    figure, axes = drawing.canvas(*(NARROW, 3.6) if k <= 8 else (WIDE, 5 if k <= 30 else 7))
    axes.scatter(points[~doubtful, 0], points[~doubtful, 1], s=12, color=colours[~doubtful], linewidths=0, alpha=0.8)
    axes.scatter(
        points[doubtful, 0], points[doubtful, 1], s=14, facecolors="none", edgecolors=colours[doubtful], linewidths=0.8
    )
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": drawing.GREY, "linewidth": 0.5, "alpha": 0.9}
    for cluster in np.unique(labels) if k <= NUMBERED else ():
        own = points[labels == cluster]
        x, y = own[np.abs(own - np.median(own, axis=0)).sum(1).argmin()]
        lift = (0, 0) if k <= 30 else (0, 9)
        axes.annotate(str(cluster), (x, y), lift, textcoords="offset points", ha="center", va="center", bbox=box)
    axes.set_axis_off()
    shown = (
        "Each point is a sample" if len(rows) == placed else f"{len(rows):,} samples, drawn evenly from the clusters"
    )
    about = (
        f"{shown}, coloured by label; a ring has a confidence under {DOUBTFUL}. t-SNE keeps neighbours in the "
        "embedding together; areas and long distances mean nothing. The embedding is fitted to part the clusters, "
        "so gaps here are no proof of structure."
    )
    return Section("map", "Map of the samples", [], about, figure)


def _flatten(x: Array, rng: np.random.Generator) -> Array:
    """t-SNE, with a trace of noise and a second column, since it needs two directions in which the rows differ."""
    x = np.pad(x.astype(np.float64), ((0, 0), (0, 1)))
    x = x / (x.std(0).max() or 1.0) + 1e-3 * rng.standard_normal(x.shape)
    if len(x) < 5:
        return x[:, :2]
    with threads(1):  # Its threads wait on each other at every step, which is slower on a busy machine.
        return np.asarray(
            TSNE(perplexity=min(30, len(x) / 4), max_iter=400, angle=0.8, random_state=0).fit_transform(x)
        )


def sizes_section(run: SavedRun) -> Section:
    """The clusters' sizes and confidence."""
    k, sizes, (low, median, high) = run.record.k, run.sizes, run.quartiles.T
    figure, (left, right) = drawing.panels(WIDE, 2.4, 2, 2 if k <= 30 else 1)
    colours = drawing.colours(k)
    left.bar(range(k), sizes, color=colours)
    left.yaxis.set_major_formatter(EngFormatter(sep=""))
    right.vlines(range(k), low, high, colors=colours.tolist(), linewidth=2)
    right.scatter(range(k), median, s=28 if k <= 30 else 12, color=colours, clip_on=False)
    right.set_ylim(0, 1)
    for axes, name in ((left, "samples"), (right, "confidence")):
        axes.set(xlabel="cluster", ylabel=name, xlim=(-0.6, k - 0.4))
        drawing.name_columns(axes, list(map(str, range(k))))
    least = int(np.nanargmin(median))
    findings = [
        f"The clusters hold from {sizes.min():,} to {sizes.max():,} samples."
        if np.ptp(sizes)
        else f"Every cluster holds {sizes[0]:,} samples.",
        f"The least sure is cluster {least}, with a median confidence of {median[least]:.2f}.",
    ]
    about = (
        "Confidence, from 0 to 1, is how far a sample's cluster leads the runner-up, lowered when the sample lacks "
        "views. It ranks samples and is not a probability. A dot is the median; its line spans the middle half."
    )
    return Section("clusters", "Sizes and confidence", findings, about, figure)


def doubtful_section(run: SavedRun, classes: list[str] | None, codes: Array | None) -> Section:
    """The labelled samples with the lowest confidence; with their true class, if that is known."""
    confidence = np.where(run.labels >= 0, run.confidence, np.inf)
    placed, count = int(run.sizes.sum()), int((confidence < DOUBTFUL).sum())
    rows = []
    for i in np.argsort(confidence, kind="stable")[: min(LISTED, placed)]:
        row = [from_text(str(run.cells[i])), str(run.labels[i]), f"{confidence[i]:.3f}"]
        if classes is not None and codes is not None:
            row.append(classes[codes[i]] if codes[i] >= 0 else "unknown")
        rows.append(row)
    header = ["sample" if run.record.has_ids else "row, from 0", "cluster", "confidence", "true class"]
    share = f"{count:,} of {placed:,} samples ({percent(count / placed)})" if count else "no sample"
    findings = [f"Confidence is under {DOUBTFUL} for {share}."]
    about = "The samples with the lowest confidence. labels.csv in the run folder has every sample's."
    table = Table(header[: len(rows[0])], rows, (0, 3))
    return Section("doubtful", "Most doubtful samples", findings, about, table=table)


def missing_section(run: SavedRun) -> Section:
    """The commonest combinations of views, where some sample lacks one."""
    record, profile = run.record, run.profile
    n, views, rarest = record.samples, record.views, int(record.observed.argmin())
    complete = int(profile.pattern_sizes[profile.patterns.all(1)].sum())
    findings = []
    if complete:
        findings.append(f"{n - complete:,} of {n:,} samples ({percent(1 - complete / n)}) lack at least one view.")
    elif profile.pattern_count == len(profile.patterns):
        findings.append("No sample has every view.")
    scarce = [view for view, seen in zip(views, record.observed, strict=True) if seen == record.observed[rarest]]
    findings.append(
        f"The fewest samples, {percent(record.observed[rarest] / n)}, are in {named('view', scarce)}."
        if len(scarce) < len(views)
        else f"Each view has {percent(record.observed[rarest] / n)} of the samples."
    )
    if unplaced := n - int(run.sizes.sum()):
        findings.append(f"Samples in no view get the label -1; this run has {unplaced:,}.")

    patterns, sizes = profile.patterns[:PATTERNS], profile.pattern_sizes[:PATTERNS]
    figure, (left, right) = drawing.panels(WIDE, 1.3 + 0.2 * len(sizes) + 0.9 * (len(views) > 4), 2, 2)
    drawing.heat_map(left, np.where(patterns, 0.75, np.nan), [""] * len(sizes), list(map(short, views)), legend=None)
    left.set_title("has the view (blue) or lacks it (grey)")
    if len(views) * max(len(short(view)) for view in views) > 45:
        drawing.slant_columns(left)
    right.bar_label(right.barh(range(len(sizes)), sizes, color=BLUE), [f"{size:,}" for size in sizes], padding=3)
    right.set(title="samples", ylim=left.get_ylim(), xlim=(0, 1.15 * sizes.max()))
    right.set_axis_off()
    about = "Each row is a combination of views, with the number of samples that have exactly those."
    if profile.pattern_count > len(sizes):
        about += f" These are the commonest {len(sizes)} of {profile.pattern_count:,}, with {percent(sizes.sum() / n)}"
        about += " of the samples."
    return Section("missing", "Missing views", findings, about, figure)
