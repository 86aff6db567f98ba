"""The report of a second cohort, which ``predict`` has labelled, beside the cohort of the run."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from bacdl_cli.core.analysis.markers import SIGNIFICANT, Recurrence
from bacdl_cli.core.report import plots
from bacdl_cli.core.report.clusters import confidence_quartiles
from bacdl_cli.core.report.page import Page, PageTable, Section
from bacdl_cli.core.report.phrases import named, p_value, percent
from bacdl_cli.core.report.run_page import input_name, study_sections
from bacdl_cli.core.report.study import Study
from bacdl_cli.core.runs.read import SavedRun, read_labels
from bacdl_cli.core.utils.messages import counted

COHORTS = ("first cohort", "second cohort")


def second_cohort(run: SavedRun, path: Path) -> SavedRun:
    """The run with the samples of this file of ``predict -o`` for its own, and nothing stored about them."""
    cells, labels, confidence, guided = read_labels(path, run.record.k)
    has_ids = cells.tolist() != list(map(str, range(len(cells))))
    record = replace(run.record, samples=len(labels), has_ids=has_ids)
    profile = replace(run.profile, covariates=None)
    return replace(
        run, record=record, profile=profile, cells=cells, labels=labels, confidence=confidence, guided=guided
    )


def cohort_page(
    runs: tuple[SavedRun, SavedRun],
    studies: tuple[Study | None, Study],
    markers: list[Recurrence] | None,
    warnings: list[str],
    time_unit: str | None,
) -> Page:
    """Each pair has the first cohort and then the second. The first has a study where anything is known of it."""
    (first, second), (earlier_study, study) = runs, studies
    sections = [_sizes_section(first, second), _recurrence_section(first, markers)]
    earlier = {part.key: part for part in study_sections(first, earlier_study, time_unit)} if earlier_study else {}
    for part in study_sections(second, study, time_unit):
        sections.append(replace(part, title=f"{part.title}: {COHORTS[1]}"))
        if twin := earlier.get(part.key):
            sections.append(replace(twin, key=f"{part.key}-first", title=f"{part.title}: {COHORTS[0]}"))
    summary = [part.findings[0] for part in sections if not part.key.endswith("-first")]
    facts = {"samples": f"{second.record.samples:,}", "clusters": str(first.record.k)}
    tested = None if markers is None else [asdict(marker) | {"recurs": marker.recurs} for marker in markers]
    result = {"sizes": second.sizes.tolist(), "markers": tested, **study.record()}
    title = f"A second cohort in the clusters of {input_name(first.record)}"
    return Page("cohort", title, facts, summary, warnings, sections, result)


def _sizes_section(*cohorts: SavedRun) -> Section:
    k = cohorts[0].record.k
    names = plots.distinct_short(cohorts[0].names)
    figure, (left, right) = plots.panels(plots.WIDE, 2.8 + plots.room_for(names), 2, 2 if k <= 8 else 1)
    shares = [run.sizes / run.sizes.sum() for run in cohorts]
    header = ["cluster"]
    columns = []
    for at, (run, colour) in enumerate(zip(cohorts, (plots.GREY, plots.BLUE), strict=True)):
        medians = confidence_quartiles(run)[1]
        positions = np.arange(k) - 0.2 + 0.4 * at
        left.bar(positions, shares[at], 0.4, color=colour, label=COHORTS[at])
        right.bar(positions, medians, 0.4, color=colour)
        header += [COHORTS[at], "confidence"]
        columns.append([f"{size:,} ({share:.0%})" for size, share in zip(run.sizes, shares[at], strict=True)])
        columns.append(["" if np.isnan(median) else f"{median:.2f}" for median in medians])
    for axes, title in ((left, "Share of the cohort"), (right, "Median confidence")):
        axes.set(xlabel="Cluster", ylabel=title)
        plots.name_columns(axes, names)
    figure.legend(loc="outside upper left", ncols=2)

    first, second = (np.median(run.confidence[run.labels >= 0]) for run in cohorts)
    moved = np.abs(shares[0] - shares[1]).sum() / 2
    finding = (
        f"The {counted(int(cohorts[1].sizes.sum()), 'new sample')} have a median confidence of {second:.2f}, against "
        f"{first:.2f} in the first cohort, and the clusters' shares differ by {percent(moved)} of the samples."
    )
    table = PageTable(header, list(zip(cohorts[0].names, *columns, strict=True)), (0,))
    about = "The run's model labelled the second cohort, which had no part in the fit."
    return Section("sizes", "Sizes and confidence", [finding], about, figure, table)


def _recurrence_section(run: SavedRun, markers: list[Recurrence] | None) -> Section:
    key, title = "markers", "Do the markers recur?"
    if not markers:
        finding = "Whether the markers recur was not tested."
        about = (
            "predict -o FILE.csv tests them in a cohort of 20 samples or more that has some of them, and keeps the "
            "tests in FILE.markers.json. They are used only while FILE.csv is unchanged."
        )
        return Section(key, title, [finding], about)

    figure, axes = plots.canvas(plots.NARROW, 4.2)
    folds, weak = [], []
    for cluster, colour in enumerate(plots.colours(run.record.k)):
        own = [marker for marker in markers if marker.cluster == cluster]
        name = run.names[cluster]
        recurs = np.array([marker.recurs for marker in own], bool)
        before, now = np.array([(marker.effect_in_run, marker.effect) for marker in own]).reshape(-1, 2).T
        axes.scatter(before[recurs], now[recurs], 22, color=colour, linewidths=0, label=plots.short(plots.titled(name)))
        axes.scatter(before[~recurs], now[~recurs], 22, facecolors="none", edgecolors=[colour], linewidths=0.8)
        if 2 * recurs.sum() < len(own):
            weak.append(name)
        rows = [(m.view, m.feature, f"{m.effect_in_run:+.2f}", f"{m.effect:+.2f}", p_value(m.fdr)) for m in own]
        table = PageTable(("view", "feature", *(f"effect in the {cohort}" for cohort in COHORTS), "FDR"), rows, (0, 1))
        count = f"{recurs.sum()} of {len(own)} recur" if own else "no marker could be tested"
        folds.append((f"In cluster {name}, {count}.", table))
    axes.axline((0, 0), slope=1, color=plots.GREY, linewidth=0.8, zorder=0)
    axes.axhline(0, color=plots.GRID, zorder=0)
    axes.set(xlabel="Effect in the first cohort", ylabel="Effect in the second cohort")
    axes.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05))
    if run.record.k <= 10:
        axes.legend(loc="upper left", **plots.KEY)

    findings = [f"Of {counted(len(markers), 'leading marker')}, {sum(m.recurs for m in markers)} recur in this cohort."]
    if weak:
        findings.append(f"Under half of them do in {named('cluster', weak)}.")
    about = (
        f"A marker recurs (a dot) if it has an FDR under {SIGNIFICANT}, the same sign and at least half of its effect; "
        "else it is a ring. The new samples were labelled by these same features, so where a few features decide, some "
        "effect comes back by that alone. Effects near the diagonal are the real evidence."
    )
    return Section(key, title, findings, about, figure, folds=folds)
