"""What marks each cluster."""

import numpy as np
from matplotlib.figure import Figure

from bacdl_cli.core.analysis.markers import SIGNIFICANT, Marker
from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import BLUE, RED, WIDE, short
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import chance, named
from bacdl_cli.core.report.verdicts import Verdict
from bacdl_cli.core.runs.read import SavedRun

DRAWN, LISTED = 6, 20
"""A cluster's markers in its plot and in its table."""
PLOTS = 12
CIRCULAR = (
    "The clusters came from these same features, so even clusters of noise have some that differ: they describe a "
    "cluster and do not prove it real."
)
HELD_OUT = (
    "Each feature was tested against clusters found without it, so noise gives no markers. Features that are merely "
    "correlated still mark the clusters that they make, so markers do not prove a cluster separate."
)


def markers_section(run: SavedRun, verdicts: list[Verdict]) -> Section:
    """Each cluster's sentence and leading markers."""
    has_p_values = all(marker.fdr is not None for verdict in verdicts for marker in verdict.features)
    counts = run.profile.marker_counts if has_p_values else None
    header = ("view", "feature", "mean in the cluster", "mean elsewhere", "effect", *["FDR"] * (counts is not None))
    folds = [(v.sentence, PageTable(header, list(map(_row, v.features[:LISTED])), (0, 1))) for v in verdicts]
    marked = [verdict for verdict in verdicts if verdict.features]
    drawn = sorted(sorted(marked, key=lambda verdict: -verdict.size)[:PLOTS], key=lambda verdict: verdict.cluster)

    findings = [] if marked else ["No feature differs between the clusters by more than chance would explain."]
    if marked and counts is not None:
        least, most = counts.sum(0).min(), counts.sum(0).max()
        many = f"{most:,}" if least == most else f"from {least:,} to {most:,}"
        findings.append(f"Each cluster has {many} marker{'s' * int(most > 1)} at an FDR under {SIGNIFICANT}.")
    elif marked and run.record.version > 1:
        findings.append(
            "The run found no clear structure, so these features only describe the cut, and have no p-values."
        )
    about = f"{_method(run)} {CIRCULAR if run.record.version < 3 else HELD_OUT}"
    about += " Open a sentence for the means. Columns without a name count from 0."
    about += f" The figure shows the {PLOTS} largest clusters." * (len(marked) > PLOTS)
    figure = _figure(drawn, run.names) if drawn else None
    return Section("features", "What sets each cluster apart", findings, about, figure, folds=folds)


def _method(run: SavedRun) -> str:
    tested, covariates = run.profile.samples_tested, run.profile.covariates
    if tested is None or covariates is None:
        return "The effect is a feature's mean in the cluster less its mean elsewhere, in standard deviations."
    said = (
        "markers.csv has the rank-sum tests of each cluster against the rest. The effect is 1 if every member is "
        "higher than every other sample, and -1 if lower."
    )
    if covariates.depths:
        said += f" The counts of {named('view', covariates.depths)} were first scaled to the median depth."
    if covariates.batches is not None:
        said += " Samples were compared only within their batch."
    if (sampled := tested < run.record.observed).any():
        said += f" The tests used a random sample, of {tested[sampled].min():,} or more a view."
    return said


def _row(marker: Marker) -> list[str]:
    # Three digits of the gap between the two means.
    digits = 2 - int(np.floor(np.log10(abs(marker.mean - marker.mean_elsewhere) or 1.0)))
    means = [f"{round(mean, digits) + 0.0:.12g}" for mean in (marker.mean, marker.mean_elsewhere)]
    fdr = [] if marker.fdr is None else [chance(marker.fdr)]
    return [marker.view, marker.name, *means, f"{marker.effect:+.2f}", *fdr]


def _figure(verdicts: list[Verdict], cluster_names: list[str]) -> Figure:
    names = [[f"{short(f.name, 24)} ({short(f.view, 14)})" for f in verdict.features[:DRAWN]] for verdict in verdicts]
    roomy = len(verdicts) == 4 or max(len(name) for some in names for name in some) > 26
    figure, plots = drawing.panels(WIDE, 1.8, len(verdicts), 2 if roomy else 3)
    reach = 1.05 * max(abs(verdict.features[0].effect) for verdict in verdicts)
    for axes, verdict, rows in zip(plots, verdicts, names, strict=True):
        effects = [feature.effect for feature in verdict.features[:DRAWN]]
        axes.barh(range(len(effects)), effects, 0.7, color=[RED if effect > 0 else BLUE for effect in effects])
        drawing.name_rows(axes, rows)
        axes.axvline(0, color="#55616e", linewidth=0.8)
        axes.set(title=drawing.titled(cluster_names[verdict.cluster]), xlim=(-reach, reach), ylim=(DRAWN - 0.5, -0.5))
        axes.spines["left"].set_visible(False)
    figure.supxlabel("effect: lower (left) or higher (right) than in the other clusters", size=9)
    return figure
