"""Which views and features make each cluster."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import BLUE, NARROW, ORANGE, WIDE, short
from bacdl_cli.core.report.page import Section, Table
from bacdl_cli.core.report.phrases import joined, named
from bacdl_cli.core.runs.read import Feature, SavedRun

SEPARATES = 0.6
"""The support from which a view separates a cluster. Two equal clusters that coincide in a view stay under 0.5."""
LEAD = 0.25
"""How far a view must lead every other to be called the only one."""
NEAR_CHANCE = 0.1
NAMED, DRAWN, LISTED = 5, 6, 20
"""A cluster's features in its sentence, its plot and its table."""
PLOTS = 12


@dataclass(frozen=True)
class Verdict:
    """What the views say about one cluster."""

    cluster: int
    size: int
    separated_by: list[str]
    """The best view first."""
    only_view: str | None
    sentence: str
    features: list[Feature]

    def record(self) -> dict[str, Any]:
        """As JSON."""
        return asdict(self)


def judge(run: SavedRun, cluster: int) -> Verdict:
    """Say which views separate a cluster, and through which features."""
    views, size, features = run.record.views, int(run.sizes[cluster]), run.profile.features[cluster]
    support = run.profile.support[:, cluster]
    ranked = [r for r in np.argsort(-support, kind="stable") if not np.isnan(support[r])]
    good = [views[r] for r in ranked if support[r] >= SEPARATES]
    if not ranked:
        why = "has too few samples in any view to judge" if size else "is empty"
        return Verdict(cluster, size, [], None, f"Cluster {cluster} {why}.", features)

    best, others = ranked[0], ranked[1:]
    alone = len(good) == 1 and len(views) > 1 and all(support[best] - support[r] >= LEAD for r in others)
    cited = [feature for feature in features if feature.view == views[best]]
    through = f", through {_features(cited)}" if cited else ", though no single feature stands out"
    if alone:
        against = f"; at most {support[others[0]]:.2f} elsewhere" if others else "; other views lack its samples"
        said = f"Only view {good[0]} separates cluster {cluster} (support {support[best]:.2f}{against}){through}."
    elif len(good) > 1:
        which = f"Views {joined(good)}" if len(good) <= 3 else f"{len(good)} of the {len(views)} views"
        which = f"All {len(good)} views" if len(good) == len(views) > 2 else which
        said = f"{which} separate cluster {cluster}; {good[0]} does it best (support {support[best]:.2f}){through}."
    elif good:
        said = f"View {good[0]} separates cluster {cluster} (support {support[best]:.2f}){through}."
    else:
        said = f"No view separates cluster {cluster} by itself; the best support is {support[best]:.2f}"
        said += f", in {views[best]}{through}." if support[best] >= NEAR_CHANCE else ", which is near chance."
    mixed = [r for r in ranked if support[r] < SEPARATES and not np.isnan(run.profile.rivals[r, cluster])]
    if mixed:
        rivals = run.profile.rivals[:, cluster]
        where = joined((views[r] for r in mixed if rivals[r] == rivals[mixed[0]]), 3)
        said += f" In {where} it mixes with cluster {rivals[mixed[0]]:.0f}."
    return Verdict(cluster, size, good, good[0] if alone else None, said, features)


def _features(features: list[Feature]) -> str:
    """The strongest, and those with at least half its effect."""
    strong = [feature for feature in features[:NAMED] if abs(feature.effect) >= abs(features[0].effect) / 2]
    sides = {word: [f.name for f in strong if f.effect * sign > 0] for word, sign in (("high", 1), ("low", -1))}
    return ", and ".join(f"{word} {joined(names)}" for word, names in sides.items() if names)


def support_section(run: SavedRun, verdicts: list[Verdict]) -> Section:
    """How far each view supports each cluster."""
    views, k, support = run.record.views, run.record.k, run.profile.support
    findings = []
    if several := [verdict.cluster for verdict in verdicts if len(verdict.separated_by) > 1]:
        findings.append(f"Two or more views separate {_some(len(several), k)}.")
    elif good := [verdict.cluster for verdict in verdicts if verdict.separated_by]:
        which = "The view" if len(views) == 1 else "One view or another"
        findings.append(f"{which} separates {_some(len(good), k)}.")
    for view in views:
        if own := [verdict.cluster for verdict in verdicts if verdict.only_view == view]:
            findings.append(f"Only view {view} separates {named('cluster', own)}.")
    if weak := [verdict.cluster for verdict in verdicts if verdict.size and not verdict.separated_by]:
        findings.append(f"No view by itself separates {named('cluster', weak)}.")
    if idle := [view for view, row in zip(views, support, strict=True) if np.fmax.reduce(row) < NEAR_CHANCE]:
        findings.append(f"Support is near chance for every cluster in {named('view', idle)}.")

    wide = k > 8 or (k > 6 and max(map(len, views)) > 10)
    figure, axes = drawing.canvas(WIDE if wide else NARROW, min(1.1 + (0.32 if wide else 0.6) * len(views), 5.5))
    rows, columns = list(map(short, views)), list(map(str, range(k)))
    drawing.heat_map(axes, support, rows, columns, legend="support", texts=np.char.mod("%.2f", support))
    axes.set_xlabel("cluster")
    about = (
        "Support asks whether a sample's nearest neighbours in one view, taken alone, are in its own cluster: "
        f"1 is always, 0 is no more than chance. From {SEPARATES} a view is said to separate the cluster. "
        "A grey cell has too few samples to tell."
    )
    return Section("support", "Which views support each cluster", findings, about, figure)


def _some(count: int, k: int) -> str:
    return "every cluster" if count == k else f"{count} of the {k} clusters"


def features_section(verdicts: list[Verdict]) -> Section:
    """Each cluster's sentence and most telling features."""
    header = ("view", "feature", "mean in the cluster", "mean elsewhere", "effect")
    folds = []
    for verdict in verdicts:
        rows = [
            (f.view, f.name, _mean(f.mean, f), _mean(f.mean_elsewhere, f), f"{f.effect:+.2f}")
            for f in verdict.features[:LISTED]
        ]
        folds.append((verdict.sentence, Table(header, rows, (0, 1))))
    telling = [verdict for verdict in verdicts if verdict.features]
    drawn = sorted(sorted(telling, key=lambda verdict: -verdict.size)[:PLOTS], key=lambda verdict: verdict.cluster)
    about = (
        "The effect is a feature's mean in the cluster less its mean in the other clusters, in standard deviations. "
        "A feature is listed only if the gap is too large for chance, given how many were tried. The clusters came "
        "from these same features, so this describes them and does not prove that they are real. Open a sentence "
        "for the means. Columns without a name count from 0."
    ) + f" The figure shows the {PLOTS} largest clusters." * (len(telling) > PLOTS)
    findings = [] if telling else ["No feature differs between the clusters by more than chance would explain."]
    figure = _features_figure(drawn) if drawn else None
    return Section("features", "What sets each cluster apart", findings, about, figure, folds=folds)


def _mean(value: float, feature: Feature) -> str:
    """Rounded to three digits of the gap between the feature's two means."""
    gap = abs(feature.mean - feature.mean_elsewhere) or 1.0
    return f"{round(value, 2 - int(np.floor(np.log10(gap)))) + 0.0:.12g}"


def _features_figure(verdicts: list[Verdict]) -> Figure:
    names = [[f"{short(f.name, 24)} ({short(f.view, 14)})" for f in verdict.features[:DRAWN]] for verdict in verdicts]
    roomy = len(verdicts) == 4 or max(len(name) for some in names for name in some) > 26
    figure, plots = drawing.panels(WIDE, 1.9, len(verdicts), 2 if roomy else 3)
    reach = 1.05 * max(abs(verdict.features[0].effect) for verdict in verdicts)
    for axes, verdict, rows in zip(plots, verdicts, names, strict=True):
        effects = [feature.effect for feature in verdict.features[:DRAWN]]
        axes.barh(range(len(effects)), effects, 0.7, color=[BLUE if effect > 0 else ORANGE for effect in effects])
        drawing.name_rows(axes, rows)
        axes.axvline(0, color="#55616e", linewidth=0.8)
        axes.set(title=f"cluster {verdict.cluster}", xlim=(-reach, reach), ylim=(DRAWN - 0.5, -0.5))
        axes.spines["left"].set_visible(False)
    figure.supxlabel("effect: lower (left) or higher (right) than in the other clusters", size=9)
    return figure
