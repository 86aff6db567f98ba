"""The sections that show the clusters themselves: their map, support, sizes, missing views and true classes."""

import numpy as np
from matplotlib.ticker import EngFormatter

from bacdl_cli.core.analysis.metrics import contingency
from bacdl_cli.core.analysis.profile import Shown
from bacdl_cli.core.analysis.projection import project
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.numeric.arrays import Array, stochastic_rows
from bacdl_cli.core.numeric.partitions import best_matching
from bacdl_cli.core.report import plots
from bacdl_cli.core.report.markers import NEAR_CHANCE, SEPARATES, Description
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import SCORES, named, percent
from bacdl_cli.core.report.plots import BLUE, NARROW, WIDE, short
from bacdl_cli.core.runs.read import SavedRun

MOST_NUMBERED = 100
"""The clusters up to which the map numbers them."""
MOST_PATTERNS = 12


def doubtful_below(run: SavedRun) -> float:
    """The confidence under which a label counts as doubtful."""
    return 0.7 if run.record.has_probabilities else 0.2


def map_section(run: SavedRun, shown: Shown) -> Section:
    """The shown samples in two dimensions, laid out by the data alone."""
    title = "Map of the samples"
    k = run.record.k
    rng = np.random.default_rng(0)
    coordinates = np.hstack(shown.points)
    # They are shuffled, so that no cluster is painted over the others.
    order = rng.permutation(np.flatnonzero(np.isfinite(coordinates).any(axis=1)))
    if len(order) < 2:
        return Section("map", title, ["Too few samples differ for a map."], "")
    points = project([x[order] for x in shown.points], k, rng)
    rows = shown.rows[order]
    labels = run.labels[rows]
    is_doubtful = run.confidence[rows] < doubtful_below(run)
    palette = plots.colours(k)
    size = 26 if len(rows) < 200 else 12

    figure, axes = plots.canvas(NARROW, 3.6) if k <= 8 else plots.canvas(WIDE, 5 if k <= 30 else 7)
    sure, unsure = points[~is_doubtful].T, points[is_doubtful].T
    axes.scatter(sure[0], sure[1], size, color=palette[labels[~is_doubtful]], linewidths=0, alpha=0.8)
    axes.scatter(unsure[0], unsure[1], size, facecolors="none", edgecolors=palette[labels[is_doubtful]], linewidths=0.8)
    names = plots.distinct_short(run.names)
    lift = (0, 0 if k <= 15 else 14)
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "linewidth": 1.2, "alpha": 0.9}
    if k <= MOST_NUMBERED:
        for cluster in np.unique(labels):
            members = points[labels == cluster]
            central = members[np.abs(members - np.median(members, axis=0)).sum(axis=1).argmin()]
            edged = box | {"edgecolor": palette[cluster]}
            axes.annotate(
                names[cluster], central, lift, textcoords="offset points", ha="center", va="center", bbox=edged
            )
    axes.set_axis_off()

    which = "Each point is a sample" if len(rows) == run.sizes.sum() else f"{len(rows):,} of the samples"
    about = (
        f"{which}, coloured by cluster; a ring has a confidence under {doubtful_below(run)}. The layout (t-SNE) comes "
        "from the data and never sees the clusters, so noise stays one cloud. Two dimensions can hide a real gap, "
        "and areas and long distances mean nothing."
    )
    if np.isnan(coordinates).any():
        about += " A missing view is drawn at random from similar samples, for this map only."
    return Section("map", title, [], about, figure)


def support_section(run: SavedRun, descriptions: list[Description]) -> Section:
    """How far each of several views supports each cluster."""
    views, k, support = run.record.views, run.record.k, run.profile.support
    is_wide = k > 8 or (k > 6 and max(map(len, views)) > 10)
    columns = plots.distinct_short(run.names)
    height = min(1.1 + (0.32 if is_wide else 0.6) * len(views), 5.5) + plots.room_for(columns)
    figure, axes = plots.canvas(WIDE if is_wide else NARROW, height)
    texts = np.char.mod("%.2f", support)
    plots.heat_map(axes, support, plots.distinct_short(views), columns, legend="Support", texts=texts)
    axes.set_xlabel("Cluster")
    about = (
        "Support asks whether a sample's nearest neighbours in one view, taken alone, are in its own cluster: "
        f"1 is always, 0 is no more than chance. From {SEPARATES} a view is said to separate the cluster. "
        "A grey cell has too few samples to tell."
    )
    if run.record.is_clear:
        findings = _support_in_words(run, descriptions)
    else:
        findings = [
            "Neighbours stay together in any cut of one cloud, so here a high support shows no separate clusters."
        ]
    return Section("support", "Which views support each cluster", findings, about, figure)


def _support_in_words(run: SavedRun, descriptions: list[Description]) -> list[str]:
    def some(count: int) -> str:
        return "every cluster" if count == run.record.k else f"{count} of the {run.record.k} clusters"

    findings = []
    if by_several := sum(len(each.separated_by) > 1 for each in descriptions):
        findings.append(f"Two or more views separate {some(by_several)}.")
    elif by_one := sum(bool(each.separated_by) for each in descriptions):
        findings.append(f"One view or another separates {some(by_one)}.")
    for view in run.record.views:
        if alone := [run.names[each.cluster] for each in descriptions if each.only_view == view]:
            findings.append(f"Only view {view} separates {named('cluster', alone)}.")
    if weak := [run.names[each.cluster] for each in descriptions if each.size and not each.separated_by]:
        findings.append(f"No view by itself separates {named('cluster', weak)}.")
    best_supports = np.fmax.reduce(run.profile.support, axis=1)
    if idle := [view for view, best in zip(run.record.views, best_supports, strict=True) if best < NEAR_CHANCE]:
        findings.append(f"Support is near chance for every cluster in {named('view', idle)}.")
    return findings


def confidence_quartiles(run: SavedRun) -> Array:
    """Three rows, for the lower quartile, the median and the upper quartile, with NaN for an empty cluster."""
    by_label = run.confidence[np.argsort(run.labels, kind="stable")]
    of_clusters = np.split(by_label[-run.sizes.sum() :], np.cumsum(run.sizes)[:-1])
    return np.transpose([np.quantile(some if len(some) else np.nan, [0.25, 0.5, 0.75]) for some in of_clusters])


def sizes_section(run: SavedRun) -> Section:
    """The clusters' sizes and confidence."""
    k = run.record.k
    sizes = run.sizes
    palette = plots.colours(run.record.k)
    names = plots.distinct_short(run.names)
    low, median, high = confidence_quartiles(run)
    figure, (left, right) = plots.panels(WIDE, 2.4 + plots.room_for(names), 2, 2 if k <= 30 else 1)
    left.bar(range(k), sizes, color=palette)
    left.yaxis.set_major_formatter(EngFormatter(sep=""))
    right.vlines(range(k), low, high, colors=palette.tolist(), linewidth=2)
    right.scatter(range(k), median, s=28 if k <= 30 else 12, color=palette, clip_on=False)
    right.set_ylim(0, 1)
    for axes, title in ((left, "Samples"), (right, "Confidence")):
        axes.set(xlabel="Cluster", ylabel=title, xlim=(-0.6, k - 0.4))
        plots.name_columns(axes, names)

    if np.ptp(sizes):
        findings = [f"The clusters hold from {sizes.min():,} to {sizes.max():,} samples."]
    else:
        findings = [f"Every cluster holds {sizes[0]:,} samples."]
    doubtful = np.count_nonzero((run.confidence < doubtful_below(run)) & (run.labels >= 0))
    if doubtful:
        share = f"{doubtful:,} of {sizes.sum():,} samples ({percent(doubtful / sizes.sum())})"
        findings.append(f"Confidence is under {doubtful_below(run)} for {share}.")
    else:
        findings.append(f"No sample has a confidence under {doubtful_below(run)}.")
    least = int(np.nanargmin(median))
    if round(median[least], 2) < 1:
        name = run.names[least]
        findings.append(f"The least sure is cluster {name}, with a median confidence of {median[least]:.2f}.")
    if run.record.has_probabilities:
        meaning = "Confidence is the estimated chance that a sample belongs to its cluster."
    else:
        meaning = (
            "Confidence, from 0 to 1, is how far a sample's cluster leads the runner-up, lowered when the sample lacks "
            "views. It ranks samples and is not a probability."
        )
    about = f"{meaning} A dot is the median, and its line spans the middle half. labels.csv has every sample's."
    return Section("clusters", "Sizes and confidence", findings, about, figure)


def missing_section(run: SavedRun) -> Section:
    """The commonest combinations of views, where some sample lacks one."""
    profile = run.profile
    views = plots.distinct_short(run.record.views)
    patterns = profile.patterns[:MOST_PATTERNS]
    sizes = profile.pattern_sizes[:MOST_PATTERNS]
    is_crowded = len(views) * max(map(len, views)) > 45
    figure, (left, right) = plots.panels(WIDE, (2.2 if is_crowded else 1.3) + 0.2 * len(sizes), 2, 2)
    plots.heat_map(left, np.where(patterns, 0.75, np.nan), [""] * len(sizes), views, legend=None)
    left.set_title("Has the view (blue) or lacks it (grey)")
    bars = right.barh(range(len(sizes)), sizes, color=BLUE)
    right.bar_label(bars, [f"{size:,}" for size in sizes], padding=3)
    right.set(title="Samples", ylim=left.get_ylim(), xlim=(0, 1.15 * sizes.max()))
    right.set_axis_off()

    about = "Each row is a combination of views, with the number of samples that have exactly those."
    if profile.pattern_count > len(sizes):
        share = percent(sizes.sum() / profile.samples)
        about += f" These are the commonest {len(sizes)} of {profile.pattern_count:,}, with {share} of the samples."
    if profile.samples < run.record.samples:
        about += f" The counts are those of the {profile.samples:,} samples that the fit learned from."
    return Section("missing", "Missing views", _missing_in_words(run), about, figure)


def _missing_in_words(run: SavedRun) -> list[str]:
    record, profile, samples = run.record, run.profile, run.record.samples
    complete = int(profile.pattern_sizes[profile.patterns.all(axis=1)].sum())
    findings = []
    if profile.samples < samples:
        findings.append(f"About {1 - complete / profile.samples:.0%} of the samples lack at least one view.")
    elif complete:
        share = percent(1 - complete / samples)
        findings.append(f"{samples - complete:,} of {samples:,} samples ({share}) lack at least one view.")
    elif profile.pattern_count == len(profile.patterns):
        findings.append("No sample has every view.")

    fewest = record.observed.min()
    scarce = [view for view, observed in zip(record.views, record.observed, strict=True) if observed == fewest]
    if len(scarce) < len(record.views):
        findings.append(f"The fewest samples, {percent(fewest / samples)}, are in {named('view', scarce)}.")
    else:
        findings.append(f"Each view has {percent(fewest / samples)} of the samples.")
    if unplaced := samples - int(run.sizes.sum()):
        findings.append(f"Samples in no view get the label -1; this run has {unplaced:,}.")
    return findings


def class_names(truth: Labels) -> list[str]:
    """A name for every code."""
    return list(truth.names) or list(map(str, range(truth.codes.max() + 1)))


def truth_section(run: SavedRun, truth: Labels, scores: dict[str, float]) -> Section:
    """The scores, and the confusion matrix with matched classes and clusters on its diagonal."""
    table = contingency(truth.codes, run.labels)
    known_codes = truth.codes[truth.codes >= 0]
    classes = np.take(class_names(truth), np.unique(known_codes))
    clusters = np.take(run.names, np.unique(run.labels[run.labels >= 0]))
    rows, columns = best_matching(table)
    findings = [f"Against the true classes of {len(known_codes):,} samples, the accuracy is {scores['acc']:.1%}."]
    errors = table.copy()
    errors[rows, columns] = 0
    if errors.any():
        i, j = np.unravel_index(errors.argmax(), errors.shape)
        findings.append(
            f"The commonest error is class “{classes[i]}” in cluster {clusters[j]}: "
            f"{errors[i, j]:,} of its samples ({percent(errors[i, j] / table[i].sum())})."
        )

    rows = np.concatenate([rows, np.setdiff1d(range(len(classes)), rows)])
    columns = np.concatenate([columns, np.setdiff1d(range(len(clusters)), columns)])
    table = table[np.ix_(rows, columns)]
    titles = plots.distinct_short(clusters[columns].tolist())
    height = min(1.2 + 0.3 * len(rows), 7.5) + plots.room_for(titles)
    figure, axes = plots.canvas(NARROW if len(columns) <= 8 else WIDE, height)
    counts = np.where(table > 0, table.astype(str), "")
    row_titles = [short(name) for name in classes[rows]]
    plots.heat_map(axes, stochastic_rows(table), row_titles, titles, legend="Share of the class", texts=counts)
    axes.set(xlabel="Cluster", ylabel="True class")
    about = (
        "A cell counts the samples of a class in a cluster. The clusters are ordered so that the best one-to-one "
        "match lies on the diagonal, and accuracy is the share of samples on it. Every score is 1 at best. "
        "A label of -1 counts as wrong; a sample of unknown class is left out."
    )
    scored = PageTable(list(SCORES.values()), [[f"{scores[key]:.3f}" for key in SCORES]])
    return Section("confusion", "Against the true classes", findings, about, figure, scored)
