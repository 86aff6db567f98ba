"""The report of a sweep: which sections it has, and its summary."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from bacdl_cli.core.report.comparison import compare
from bacdl_cli.core.report.options import SweepOptions
from bacdl_cli.core.report.page import Page, PageTable, Section
from bacdl_cli.core.report.phrases import capitalised, joined
from bacdl_cli.core.report.quoted import with_quoted
from bacdl_cli.core.report.sweep_data import SavedSweep, SetScores, metric_key, read_sweep
from bacdl_cli.core.report.sweep_methods import (
    comparison_section,
    cost_section,
    course_sections,
    methods_section,
    ranks_section,
    ratio_section,
)
from bacdl_cli.core.report.sweep_plots import measure_words
from bacdl_cli.core.report.sweep_settings import best_section, setting_sections
from bacdl_cli.core.report.tables import comparison_table, latex_table, markdown_table
from bacdl_cli.core.sweep.plan import HARDLY_MOVES
from bacdl_cli.core.sweep.results import SETTING
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import counted
from bacdl_cli.core.utils.scratch import is_sweep

LISTED_ERRORS = 12
STYLES = {"latex": latex_table, "markdown": markdown_table}


def with_all_quoted(sweep: SavedSweep, options: SweepOptions) -> SavedSweep:
    """The sweep with the scores of every file of ``--add``."""
    for path in options.add:
        sweep = with_quoted(sweep, path)
    return sweep


def table_text(folder: Path, style: str, options: SweepOptions) -> tuple[str, list[str]]:
    """The comparison table in one of ``STYLES``, and the sweep's warnings."""
    if style.lower() not in STYLES:
        raise InputError(f"--table takes {' or '.join(STYLES)}, not {style!r}")
    if not is_sweep(folder):
        raise InputError(f"{folder} is not a sweep folder; --table compares the methods that bacdl sweep ran")
    sweep = with_all_quoted(read_sweep(folder), options)
    metrics = dict.fromkeys(metric_key(sweep, asked) for asked in options.metric or [sweep.measure])
    table = comparison_table([compare(sweep, key) for key in metrics], options.percent, options.methods_in == "rows")
    return STYLES[style.lower()](table), sweep.warnings


def sweep_page(sweep: SavedSweep, options: SweepOptions) -> Page:
    """First the methods are compared, then the settings, and last come the costs and the course of the fits."""
    metric = metric_key(sweep, options.metric[0]) if options.metric else None
    comparison = compare(sweep, metric or sweep.measure)
    sets = sweep.scores(metric)
    reference = comparison.reference(options.reference)
    is_comparison = len(sweep.methods) > 1 or len(sweep.names) > 1
    result: dict[str, Any] = {"measure": sweep.measure, "comparison": comparison.record(), "ranks": None}

    sections = []
    if is_comparison or metric:
        sections.append(comparison_section(comparison, options.percent, options.methods_in == "rows"))
    if ranks := comparison.ranks:
        duels = comparison.duels_of(reference)
        sections.append(ranks_section(comparison, ranks, reference, duels))
        result["ranks"] = asdict(ranks) | {"reference": reference, "against": list(map(asdict, duels))}
    if any(scores.varied("missing_ratio") for scores in sets):
        sections.append(ratio_section(sweep, sets))
    elif len(sweep.names) == 1 and len(sets[0].methods) > 1:
        sections.append(methods_section(sweep, sets[0]))
    by_setting = setting_sections(sweep, sets)
    sections += by_setting
    if by_setting or len(sweep.names) == 1:
        sections.append(best_section(sweep, sets, _about_quality(sweep)))
    summary = [*_opening(sweep, sets), *(" ".join(section.findings) for section in sections if section.findings)]

    if is_comparison:
        sections.append(cost_section(sweep))
    sections += course_sections(sweep, sets)
    if not sweep.results["ok"].all():
        sections.append(_failed_section(sweep))
    title = f"Sweep of {sweep.names[0] if len(sweep.names) == 1 else counted(len(sweep.names), 'data set')}"
    return Page("sweep", title, _facts(sweep, sets), summary, sweep.warnings, sections, result)


def _opening(sweep: SavedSweep, sets: list[SetScores]) -> list[str]:
    """What the reader must know before the findings."""
    sentences = []
    if any(scores.metric == "quality" for scores in sets):
        sentences.append(_about_quality(sweep))
    if sweep.given_ratios:
        of = {"samples": "samples that lack a view", "views": "samples that a view lacks, at most"}
        ratios = joined(f"{ratio:.0%} in {name}" for name, ratio in sweep.given_ratios.items())
        share = of.get(sweep.scheme, "sample-view pairs that are missing")
        sentences.append(f"Some data were incomplete as given. The measured share of {share} is {ratios}.")
    if any("bacdl" in scores.varied(column) for scores in sets for column in ("lambda", "without")):
        sentences.append(f"{capitalised(HARDLY_MOVES)}.")
    return sentences


def _about_quality(sweep: SavedSweep) -> str:
    links = "neighbouring samples" if sweep.is_quality_joint else "neighbouring samples of each view"
    return (
        f"Quality needs no labels: it is how far the links between {links} stay inside clusters, "
        "about 0 by chance and 1 - 1/k at most."
    )


def _facts(sweep: SavedSweep, sets: list[SetScores]) -> dict[str, str]:
    runs = sweep.results[~sweep.results["method"].isin(sweep.quoted)]
    fewest = min(sweep.samples.values())
    most = max(sweep.samples.values())
    facts = {"data sets": joined(sweep.names)} if len(sweep.names) > 1 else {}
    facts["samples"] = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    facts["runs"] = f"{len(runs):,}"
    facts["seeds"] = str(runs["seed"].nunique())
    if folds := set(runs["fold"]) - {""}:
        facts["folds"] = str(len(folds))
    facts["methods"] = ", ".join(map(sweep.label, sweep.methods))
    facts["score"] = measure_words(sets)
    for column in SETTING:
        values = set(runs[column]) - {"", "0"}
        if column in ("k", "anchors", "missing_ratio", "parameters") and len(values) == 1 == runs[column].nunique():
            facts[column.replace("_", " ")] = values.pop()
    return facts


def _failed_section(sweep: SavedSweep) -> Section:
    results = sweep.results
    varied = [column for column in ("dataset", "method") if results[column].nunique() > 1]
    errors = sorted(results[~results["ok"]].groupby("error", sort=False), key=lambda group: -len(group[1]))
    rows = [
        (f"{len(runs):,}", *(joined(runs[column].unique(), 3) for column in varied), error)
        for error, runs in errors[:LISTED_ERRORS]
    ]
    header = ("runs", *("data set" if column == "dataset" else column for column in varied), "error")
    about = "The commonest errors; results.csv has each run's. A mean covers only the runs that succeeded."
    return Section("failed", "Failed runs", [], about, table=PageTable(header, rows, range(1, len(header))))
