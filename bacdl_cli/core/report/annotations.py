"""The clusters against the annotations, and against how the samples were measured."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bacdl_cli.core.analysis.associations import Association
from bacdl_cli.core.analysis.markers import SIGNIFICANT
from bacdl_cli.core.numeric.arrays import Array, stochastic_rows
from bacdl_cli.core.report import plots
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import joined, p_value
from bacdl_cli.core.report.plots import NARROW, WIDE, short
from bacdl_cli.core.runs.read import SavedRun

PLOTS = 6
SUSPECT = 0.3
"""The effect from which clusters that follow a technical column get a warning."""
EFFECT = (
    "The effect runs from 0, no more than chance gives, to 1, where the cluster tells the value: Cramér's V for "
    "categories and eta on ranks for numbers. The FDR allows for all the columns tested on this page."
)


def annotations_section(run: SavedRun, tests: Sequence[Association], untested: Mapping[str, str]) -> Section:
    """The user's columns."""
    real = [test for test in tests if test.fdr < SIGNIFICANT]
    if real:
        findings = [f"The clusters differ in {joined(test.column.name for test in real)} (FDR under {SIGNIFICANT})."]
    elif tests:
        findings = ["The clusters differ in no annotation by more than chance."]
    else:
        findings = ["No annotation could be tested."]
    if untested:
        findings.append(f"Not tested: {joined((f'{name} ({why})' for name, why in untested.items()), 12)}.")
    about = f"{EFFECT} A column that was derived from the clustered features agrees with them for that reason alone."
    figure = _figure(run, real[:PLOTS])
    table = _table(tests)
    return Section("annotations", "Against the annotations", findings, about, figure, table)


def artefacts_section(run: SavedRun, tests: Sequence[Association], untested: Mapping[str, str]) -> Section:
    """The missing pattern, the depths and the batch."""
    real = [test for test in tests if test.fdr < SIGNIFICANT]
    others = [f"the {test.column.name}" for test in tests if test not in real]
    findings = [f"The clusters differ in {joined(map(_with_effect, real))}."] if real else []
    if others:
        findings.append(f"The clusters do not follow {joined(others, last='or')} by more than chance.")
    findings += [f"The {name} was not tested: {why}." for name, why in untested.items()]
    about = (
        "Clusters can follow how the samples were measured: which views they lack, their total count in a view, or "
        f"their batch. A real group may also have been measured differently, which no test can tell apart. {EFFECT}"
    )
    return Section("artefacts", "Is it an artefact?", findings, about, _figure(run, real[:PLOTS]), _table(tests))


def artefact_warnings(tests: Sequence[Association]) -> list[str]:
    """A warning if the clusters clearly follow a technical column."""
    suspect = [test for test in tests if test.column.technical and test.fdr < SIGNIFICANT and test.effect >= SUSPECT]
    return [f"the clusters follow {joined(map(_with_effect, suspect))}, so they may be an artefact"] if suspect else []


def _with_effect(test: Association) -> str:
    return f"the {test.column.name} (effect {test.effect:.2f})"


def _table(tests: Sequence[Association]) -> PageTable | None:
    rows = [
        (test.column.name, test.test, f"{test.samples:,}", f"{test.effect:.2f}", p_value(test.p), p_value(test.fdr))
        for test in tests
    ]
    return PageTable(("column", "test", "samples", "effect", "p", "FDR"), rows, (0, 1)) if rows else None


def _figure(run: SavedRun, tests: Sequence[Association]) -> Figure | None:
    if not tests:
        return None
    k = run.record.k
    names = plots.distinct_short(run.names)
    columns = 1 if k > 20 else 2
    figure, panels = plots.panels(
        NARROW if len(tests) == 1 and k <= 10 else WIDE, 2.3 + plots.room_for(names), len(tests), columns
    )
    for axes, test in zip(panels, tests, strict=True):
        rows = test.column.known() & (run.found >= 0)
        if not test.categorical:
            _boxes(axes, test.column.values[rows], run.labels[rows], k)
        else:
            levels, codes = test.column.categories(len(plots.LEVELS))
            _shares(axes, levels, codes[rows], run.labels[rows], k)
        axes.set(title=short(test.column.name, 50), xlabel="Cluster", xlim=(-0.6, k - 0.4))
        plots.name_columns(axes, names)
    return figure


def _boxes(axes: Axes, values: Array, labels: Array, k: int) -> None:
    clusters = np.unique(labels)
    drawn = axes.boxplot(
        [values[labels == cluster] for cluster in clusters],
        positions=clusters,
        widths=0.6,
        patch_artist=True,
        showfliers=len(values) <= 2000,
        medianprops={"color": plots.INK},
        flierprops={"markersize": 2.5},
    )
    for box, colour in zip(drawn["boxes"], plots.colours(k)[clusters], strict=True):
        box.set(facecolor=colour, alpha=0.8)


def _shares(axes: Axes, levels: list[str], codes: Array, labels: Array, k: int) -> None:
    shares = stochastic_rows(np.bincount(labels * len(levels) + codes, minlength=k * len(levels)).reshape(k, -1))
    palette = plots.level_colours(len(levels))
    for share, top, colour in zip(shares.T, shares.cumsum(1).T, palette, strict=False):
        at = np.flatnonzero(share)
        axes.bar(at, share[at], bottom=1 - top[at], color=colour)
    axes.legend(handles=plots.level_key(levels, palette), loc="upper left", bbox_to_anchor=(1.02, 1), **plots.KEY)
    axes.set(ylim=(0, 1), ylabel="Share of samples")
