"""The report of a sweep: which sections it has."""

import re
from dataclasses import replace

from bacdl_cli.core.report.comparison import compare
from bacdl_cli.core.report.page import Page, Section
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.report.saved_sweep import SavedSweep
from bacdl_cli.core.report.sections.choice import choice_section
from bacdl_cli.core.report.sweep_scores import SetScores
from bacdl_cli.core.report.sweep_sections.ablations import ablation_section
from bacdl_cli.core.report.sweep_sections.best import best_section
from bacdl_cli.core.report.sweep_sections.comparison import comparison_section
from bacdl_cli.core.report.sweep_sections.curves import curve_section
from bacdl_cli.core.report.sweep_sections.failed import failed_section
from bacdl_cli.core.report.sweep_sections.heat_map import heat_section
from bacdl_cli.core.report.sweep_sections.methods import methods_section
from bacdl_cli.core.report.sweep_sections.ratios import ratio_section
from bacdl_cli.core.sweep.results import SETTING
from bacdl_cli.core.utils.wording import counted


def sweep_page(sweep: SavedSweep, metric: str | None = None) -> Page:
    """The comparison by ``metric``, then a figure for each setting that the sweep varied, and the best settings."""
    comparison, methods, alone = compare(sweep, metric), list(sweep.results["method"].unique()), len(sweep.names) == 1
    leading = [comparison_section(comparison)] if len(methods) > 1 or not alone or metric else []
    if any(scores.varied("missing_ratio") for scores in sweep.sets):
        leading.append(ratio_section(sweep.sets, methods))
    elif alone and len(sweep.sets[0].methods) > 1:
        leading.append(methods_section(sweep.sets[0]))

    details = []
    for number, scores in enumerate(sweep.sets, 1):
        by_setting = _setting_sections(sweep, scores, methods)
        by_setting += [best_section(scores, _quality(sweep))] if by_setting or alone else []
        details += by_setting if alone else [_of_one_set(section, number, scores.name) for section in by_setting]
    failed = [] if sweep.results["ok"].all() else [failed_section(sweep)]

    summary = ["Scores are accuracy against the true labels."] if sweep.measure == "acc" else []
    summary += [_quality(sweep)] if any(scores.measure == "quality" for scores in sweep.sets) else []
    summary += [" ".join(section.findings) for section in leading + details * alone if section.findings]
    title = f"Sweep of {sweep.names[0] if alone else counted(len(sweep.names), 'data set')}"
    result = {"measure": sweep.measure, "comparison": comparison.record()}
    return Page("sweep", title, _facts(sweep, methods), summary, sweep.warnings, leading + details + failed, result)


def _setting_sections(sweep: SavedSweep, scores: SetScores, methods: list[str]) -> list[Section]:
    both = [method for method in scores.varied("lambda") if method in scores.varied("beta")]
    sections = [heat_section(scores, method) for method in both]
    sections += [ablation_section(scores, method) for method in scores.varied("without")]
    for column in ("lambda", "beta", "anchors", "k"):
        if some := [method for method in scores.varied(column) if column in ("anchors", "k") or method not in both]:
            sections.append(curve_section(scores, column, some, methods))
    return sections + ([choice_section(sweep.choices[scores.name])] if scores.name in sweep.choices else [])


def _of_one_set(section: Section, number: int, name: str) -> Section:
    """The key names a file, so it takes only the name's plain letters, and the number keeps it unique."""
    plain = "-".join(re.findall("[A-Za-z0-9]+", name))[:40]
    return replace(section, key=f"{section.key}-{number}-{plain}".rstrip("-"), title=f"{section.title} ({name})")


def _quality(sweep: SavedSweep) -> str:
    links = "neighbouring samples" if sweep.format_version == 1 else "neighbouring samples of each view"
    return (
        f"Quality needs no labels: it is how far the links between {links} stay inside clusters, "
        "about 0 by chance and 1 - 1/k at most."
    )


def _facts(sweep: SavedSweep, methods: list[str]) -> dict[str, str]:
    results, sizes = sweep.results, sorted(set(sweep.samples.values()))
    facts = {"data sets": joined(sweep.names)} if len(sweep.names) > 1 else {}
    facts["samples"] = " to ".join(f"{size:,}" for size in sizes[:1] + sizes[1:][-1:])
    facts |= {"runs": f"{len(results):,}", "seeds": str(results["seed"].nunique())}
    facts |= {"folds": str(len(folds))} if (folds := set(results["fold"]) - {""}) else {}
    facts |= {"methods": ", ".join(methods), "score": joined(dict.fromkeys(scores.score for scores in sweep.sets))}
    shared = (column for column in SETTING[1:] if column != "without" and len(set(results[column]) - {""}) == 1)
    return facts | {column.replace("_", " "): max(results[column]) for column in shared}
