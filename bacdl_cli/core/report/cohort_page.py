"""The report of a second cohort, which ``predict`` has labelled, beside the cohort of the run."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.page import Page, PageTable, Section
from bacdl_cli.core.report.phrases import percent
from bacdl_cli.core.report.run_page import study_sections
from bacdl_cli.core.report.tested import Tested
from bacdl_cli.core.runs.read import SavedRun, read_labels
from bacdl_cli.core.utils.wording import counted

COHORTS = ("first cohort", "second cohort")


def second_cohort(run: SavedRun, path: Path) -> SavedRun:
    """The run with the samples of this file of ``predict -o`` for its own, and nothing stored about them."""
    cells, labels, confidence, guided = read_labels(path, run.record.k)
    has_ids = cells.tolist() != list(map(str, range(len(cells))))
    record, profile = replace(run.record, samples=len(labels), has_ids=has_ids), replace(run.profile, covariates=None)
    return replace(
        run, record=record, profile=profile, cells=cells, labels=labels, confidence=confidence, guided=guided
    )


def cohort_page(first: SavedRun, second: SavedRun, before: Tested | None, study: Tested, warnings: list[str]) -> Page:
    """``before`` has the first cohort's tests, where anything is known of its samples."""
    sections = [_sizes_section(first, second)]
    earlier = {part.key: part for part in study_sections(first, before)} if before else {}
    for part in study_sections(second, study):
        sections.append(replace(part, title=f"{part.title}: {COHORTS[1]}"))
        if twin := earlier.get(part.key):
            sections.append(replace(twin, key=f"{part.key}-first", title=f"{part.title}: {COHORTS[0]}"))
    summary = [part.findings[0] for part in sections if not part.key.endswith("-first")]
    facts = {"samples": f"{second.record.samples:,}", "clusters": str(first.record.k), "run": first.record.name}
    result = {"sizes": second.sizes.tolist(), **study.record()}
    return Page(
        "cohort", f"A second cohort in the clusters of {first.record.name}", facts, summary, warnings, sections, result
    )


def _sizes_section(*cohorts: SavedRun) -> Section:
    names, k = cohorts[0].names, cohorts[0].record.k
    figure, (left, right) = drawing.panels(drawing.WIDE, 2.8, 2, 2 if k <= 8 else 1)
    columns = []
    for run, title, colour, offset in zip(cohorts, COHORTS, (drawing.GREY, drawing.BLUE), (-0.2, 0.2), strict=True):
        shares = run.sizes / run.sizes.sum()
        medians = [np.median(run.confidence[run.labels == c]) if run.sizes[c] else np.nan for c in range(k)]
        left.bar(np.arange(k) + offset, shares, 0.4, color=colour, label=title)
        right.bar(np.arange(k) + offset, medians, 0.4, color=colour)
        columns.append([f"{size:,} ({share:.0%})" for size, share in zip(run.sizes, shares, strict=True)])
        columns.append(["" if np.isnan(median) else f"{median:.2f}" for median in medians])
    for axes, measure in ((left, "share of the cohort"), (right, "median confidence")):
        axes.set(xlabel="cluster", ylabel=measure)
        drawing.name_columns(axes, list(map(drawing.short, names)))
    figure.legend(loc="outside upper left", ncols=2)
    first, second = (np.median(run.confidence[run.labels >= 0]) for run in cohorts)
    moved = np.abs(np.subtract(*(run.sizes / run.sizes.sum() for run in cohorts))).sum() / 2
    finding = (
        f"The {counted(int(cohorts[1].sizes.sum()), 'new sample')} have a median confidence of {second:.2f}, against "
        f"{first:.2f} in the first cohort, and the clusters' shares differ by {percent(moved)} of the samples."
    )
    header = ("cluster", *(title for cohort in COHORTS for title in (cohort, "confidence")))
    table = PageTable(header, list(zip(names, *columns, strict=True)), (0,))
    about = "The run's model labelled the second cohort, which had no part in the fit."
    return Section("sizes", "Sizes and confidence", [finding], about, figure, table)
