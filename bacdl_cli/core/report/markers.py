"""What sets each cluster apart: in a sentence, in a table of its leading features, and in a profile of all means."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from bacdl_cli.core.analysis.markers import SIGNIFICANT, Marker
from bacdl_cli.core.analysis.profile import FeatureMeans
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import joined, named, p_value, percent
from bacdl_cli.core.report.plots import GRID
from bacdl_cli.core.runs.profilefiles import in_one_group_with
from bacdl_cli.core.runs.read import SavedRun
from bacdl_cli.core.utils.spreadsheet import csv_bytes

SEPARATES = 0.6
"""The support from which a view separates a cluster. Two equal clusters that coincide in a view stay under 0.5."""
LEAD = 0.25
"""How far a view must lead every other to be called the only one."""
NEAR_CHANCE = 0.1
NAMED, LISTED = 5, 20
"""A cluster's features in its sentence, and in its table."""
MOST_PROFILE_CELLS = 10_000


@dataclass(frozen=True)
class Description:
    """What the data say about one cluster."""

    cluster: int
    size: int
    separated_by: list[str]
    """The views that separate it, the best first."""
    only_view: str | None
    sentence: str
    features: list[Marker]


def describe(run: SavedRun, cluster: int) -> Description:
    """Name a cluster's largest effects, and the views that separate it."""
    views = run.record.views
    name = run.names[cluster]
    size = int(run.sizes[cluster])
    features = run.profile.markers[cluster]
    support = run.profile.support[:, cluster]
    if size == 0:
        return Description(cluster, 0, [], None, f"Cluster {name} is empty.", features)

    ranked = [int(r) for r in np.argsort(-support, kind="stable") if not np.isnan(support[r])]
    separating = [views[r] for r in ranked if support[r] >= SEPARATES and run.record.is_clear]
    leads = all(support[ranked[0]] - support[r] >= LEAD for r in ranked[1:])
    only_view = separating[0] if len(separating) == 1 < len(views) and leads else None

    subject = f"Cluster {name} ({size:,} sample{'s' if size > 1 else ''}, {percent(size / run.sizes.sum())})"
    sentences = [f"{subject} has {_in_words(features) if features else 'no feature that stands out'}."]
    if len(views) > 1 and run.record.is_clear:
        sentences += _about_views(run, cluster, ranked, separating, only_view)
    twins = in_one_group_with(cluster, run.record.one_group)
    if twins:
        others = named("cluster", (run.names[other] for other in twins))
        sentences.append(f"It is one group with {others}, so its markers may only show where that group was cut.")
    return Description(cluster, size, separating, only_view, " ".join(sentences), features)


def _is_level(name: str, means: Sequence[float]) -> bool:
    """Whether a feature is the indicator of a category's level, such as ``region=north``."""
    return "=" in name and not any(mean < 0 or mean > 1 for mean in means)


def _in_words(features: list[Marker]) -> str:
    """The largest effect, and those with at least half of it."""
    high: list[str] = []
    low: list[str] = []
    phrases = []
    categories = set()
    strong = [feature for feature in features if abs(feature.effect) >= abs(features[0].effect) / 2]
    present_first = sorted(strong, key=lambda feature: (-round(abs(feature.effect), 6), feature.effect < 0))
    for feature in present_first[:NAMED]:
        if not _is_level(feature.name, (feature.mean, feature.mean_elsewhere)):
            name = f"“{feature.name}”" if len(feature.name.split()) > 2 else feature.name
            (high if feature.effect > 0 else low).append(name)
            continue
        # Once a level is named, the lack of the category's other levels is no news.
        category = feature.view, feature.name.partition("=")[0]
        if feature.effect > 0 or category not in categories:
            phrases.append(f"{feature.name} in {percent(feature.mean)} ({percent(feature.mean_elsewhere)} elsewhere)")
        categories.add(category)
    phrases += [f"{word} {joined(names)}" for word, names in (("high", high), ("low", low)) if names]
    return "; ".join(phrases)


def _about_views(run: SavedRun, cluster: int, ranked: list[int], separating: list[str], only: str | None) -> list[str]:
    """``ranked`` has the views that have enough of its samples, by falling support."""
    if not ranked:
        return ["No view has enough of its samples to judge it."]
    views = run.record.views
    support = run.profile.support[:, cluster]
    rivals = run.profile.rivals[:, cluster]
    best = f"support {support[ranked[0]]:.2f}"
    if only:
        others = f"at most {support[ranked[1]]:.2f} elsewhere" if len(ranked) > 1 else "other views lack its samples"
        sentences = [f"Only view {only} separates cluster {run.names[cluster]} ({best}; {others})."]
    elif len(separating) == len(views):
        sentences = [f"Every view separates it, and {separating[0]} does so best ({best})."]
    elif len(separating) > 1:
        which = f"Views {joined(separating)}" if len(separating) <= 3 else f"{len(separating)} of {len(views)} views"
        sentences = [f"{which} separate it, and {separating[0]} does so best ({best})."]
    elif separating:
        sentences = [f"View {separating[0]} separates it ({best})."]
    elif support[ranked[0]] >= NEAR_CHANCE:
        sentences = [f"No view separates it by itself; the best is {views[ranked[0]]} ({best})."]
    else:
        sentences = [f"No view separates it by itself; even the best is near chance ({best})."]

    mixed = [r for r in ranked if support[r] < SEPARATES and not np.isnan(rivals[r])]
    if mixed:
        rival = int(rivals[mixed[0]])
        where = joined((views[r] for r in mixed if rivals[r] == rival), 3)
        sentences.append(f"In {where} it mixes with cluster {run.names[rival]}.")
    return sentences


def markers_section(run: SavedRun, descriptions: list[Description]) -> Section:
    """Each cluster's sentence, which opens to its leading features."""
    features = [feature for description in descriptions for feature in description.features]
    has_p_values = all(feature.fdr is not None for feature in features)
    header = ["view", "feature", "mean in the cluster", "mean elsewhere", "effect", "FDR"]
    shown = slice(0 if len(run.record.views) > 1 else 1, None if has_p_values else -1)
    words = range(len(header[:2][shown.start :]))
    folds = [
        (each.sentence, PageTable(header[shown], [_row(feature)[shown] for feature in each.features[:LISTED]], words))
        for each in descriptions
    ]

    findings = []
    if not features:
        findings.append("No feature differs between the clusters by more than chance would explain.")
    elif not has_p_values and not run.record.is_clear:
        findings.append(
            "The run found no clear structure, so these features only describe the cut, and have no p-values."
        )
    elif run.profile.marker_counts is not None:
        counts = run.profile.marker_counts.sum(axis=0)
        many = f"{counts.max():,}" if np.ptp(counts) == 0 else f"from {counts.min():,} to {counts.max():,}"
        findings.append(f"Each cluster has {many} marker{'' if many == '1' else 's'} at an FDR under {SIGNIFICANT}.")
    about = f"{_method(run)} Open a sentence for the means. Columns without a name count from 0."
    return Section("features", "What sets each cluster apart", findings, about, folds=folds)


def _method(run: SavedRun) -> str:
    tested, covariates = run.profile.samples_tested, run.profile.covariates
    if tested is None or covariates is None:
        said = ["The effect is a feature's mean in the cluster less its mean elsewhere, in standard deviations."]
    else:
        said = [
            "markers.csv has the rank-sum tests of each cluster against the rest. The effect is 1 if every member is "
            "higher than every other sample, and -1 if lower."
        ]
        if covariates.depths:
            said.append(f"The counts of {named('view', covariates.depths)} were first scaled to the median depth.")
        if covariates.batches is not None:
            said.append("Samples were compared only within their batch.")
        is_sampled = tested < run.record.observed
        if is_sampled.any():
            said.append(f"The tests used a random sample, of {tested[is_sampled].min():,} or more in each view.")
    if run.profile.are_held_out:
        said.append(
            "The FDR tests each feature against clusters found without it, so noise gives no markers, and a feature "
            "that makes a cluster by itself may have a large effect and a high FDR. Markers do not prove a cluster "
            "separate."
        )
    else:
        said.append(
            "The clusters came from these same features, so even clusters of noise have some that differ: they "
            "describe a cluster and do not prove it real."
        )
    return " ".join(said)


def _row(marker: Marker) -> list[str]:
    means = [marker.mean, marker.mean_elsewhere]
    texts = _means_as_text(marker.name, means, abs(marker.mean - marker.mean_elsewhere))
    return [marker.view, marker.name, *texts, f"{marker.effect:+.2f}", p_value(marker.fdr)]


def _means_as_text(name: str, means: Sequence[float], scale: float) -> list[str]:
    """Shares in percent, and other means to a hundredth or a tenth of ``scale``."""
    if _is_level(name, means):
        return ["" if math.isnan(mean) else f"{mean:.0%}" for mean in means]
    decimals = max(math.ceil(1.3 - math.log10(scale)), 0) if 0 < scale < math.inf else 2
    form = f"z,.{decimals}f" if decimals <= 6 and not scale > 1e9 else ".3g"
    return ["" if math.isnan(mean) else format(mean, form) for mean in means]


def profile_section(run: SavedRun) -> Section | None:
    """A shaded table of the means of the narrow views whose features have names."""
    named_views = [means for means in run.profile.means if means.features[0] != "column 0"]
    features = sum(len(means.features) for means in named_views)
    if not 0 < features * run.record.k <= MOST_PROFILE_CELLS:
        return None
    header = ["feature", "all", *run.names, "gaps"]
    unshaded = [""] * len(header)
    sizes = [f"{size:,}" for size in (run.sizes.sum(), *run.sizes)]
    rows = [["samples", *sizes, ""]]
    shades = [unshaded]
    for means in named_views:
        if len(run.record.views) > 1:
            rows.append([f"view {means.view}", *unshaded[1:]])
            shades.append([GRID] * len(header))
        for at, (name, colours) in enumerate(zip(means.features, _shades(means), strict=True)):
            texts = _means_as_text(name, [means.overall[at], *means.by_cluster[:, at]], means.deviations[at])
            rows.append([name, *texts, percent(means.gaps[at])])
            shades.append(["", "", *colours, ""])
    table = PageTable(header, rows, (0,), shades)
    about = (
        "A cell is the mean in a cluster, or the share of its samples that have a level. Red is above the mean of all "
        "samples and blue is below it, fully so at 1.5 standard deviations. Gaps are the samples with no value, and "
        "the means leave them out. profile.csv has this table."
    )
    if run.profile.samples < run.record.samples:
        about += f" The means are those of the {run.profile.samples:,} samples that the fit learned from."
    return Section("profile", "Profile of the clusters", [], about, table=table)


def _shades(means: FeatureMeans) -> list[list[str]]:
    """Features by clusters. Only the pale middle of the colour map is used, so that black text stays legible."""
    with np.errstate(all="ignore"):
        z_scores = np.nan_to_num((means.by_cluster - means.overall) / means.deviations, posinf=0, neginf=0)
    palette = [to_hex(colour) for colour in colormaps["RdBu_r"](np.linspace(0.2, 0.8, 21))]
    steps = np.rint(10 + 10 * np.clip(z_scores.T / 1.5, -1, 1)).astype(int)
    return [[palette[step] for step in row] for row in steps]


def profile_tables(run: SavedRun) -> dict[str, bytes]:
    """profile.csv, if the run has a narrow view."""
    rows: list[list[object]] = []
    for means in run.profile.means:
        figures = np.column_stack([means.overall, means.by_cluster.T, means.gaps]).tolist()
        for name, values in zip(means.features, figures, strict=True):
            rows.append([name, means.view, *("" if math.isnan(value) else float(f"{value:.6g}") for value in values)])
    return {"profile.csv": csv_bytes([["feature", "view", "all", *run.names, "gaps"], *rows])} if rows else {}
