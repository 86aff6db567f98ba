"""The report of a sweep."""

import math
from collections import Counter

from bacdl_cli.core.report import grid
from bacdl_cli.core.report.fit import choice_section
from bacdl_cli.core.report.page import Page, Section, Table
from bacdl_cli.core.report.saved_sweep import SavedSweep, ordered, worded
from bacdl_cli.core.sweep.results import SETTING
from bacdl_cli.core.utils.wording import counted

LISTED = 12
MEASURES = {"acc": "accuracy", "nmi": "NMI", "quality": "quality", "stability": "stability", "seconds": "seconds"}
QUALITY = (
    "Quality needs no labels: it is how far the links between neighbouring samples stay inside clusters, "
    "about 0 by chance and 1 - 1/k at most."
)


def sweep_page(sweep: SavedSweep) -> Page:
    """A figure for each setting that the sweep varied, and then the best settings."""
    methods = list(sweep.rows["method"].unique())
    both = [method for method in sweep.varied("lambda") if method in sweep.varied("beta")]
    sections = []
    if sweep.varied("missing_ratio"):
        sections.append(grid.curve_section(sweep, "missing_ratio", methods))
    elif len(methods) > 1:
        sections.append(grid.methods_section(sweep, methods))
    sections += [grid.heat_section(sweep, method) for method in both]
    sections += [grid.ablation_section(sweep, method) for method in sweep.varied("without")]
    for column in ("lambda", "beta", "anchors", "k"):
        if some := [method for method in sweep.varied(column) if column in ("anchors", "k") or method not in both]:
            sections.append(grid.curve_section(sweep, column, some))
    if sweep.choices:
        sections.append(choice_section(sweep.choices))
    sections.append(_best_section(sweep))
    if sweep.errors:
        rows = [(f"{count:,}", error) for error, count in Counter(sweep.errors).most_common(LISTED)]
        about = "The commonest errors; results.csv has each run's. A mean covers only the runs that succeeded."
        sections.append(Section("failed", "Failed runs", [], about, table=Table(("runs", "error"), rows, (1,))))

    facts = {"samples": f"{sweep.samples:,}", "runs": f"{sweep.runs:,}", "seeds": str(sweep.seeds)}
    facts |= {"methods": ", ".join(methods), "score": sweep.score}
    shared = (column for column in SETTING[1:] if len(set(sweep.rows[column]) - {""}) == 1)
    facts |= {column.replace("_", " "): max(sweep.rows[column]) for column in shared if column != "without"}
    summary = [
        "Scores are accuracy against the true labels." if sweep.measure == "acc" else QUALITY,
        *(" ".join(section.findings) for section in sections if section.findings),
    ]
    warnings = [f"{len(sweep.errors):,} of {counted(sweep.runs, 'run')} failed"] * bool(sweep.errors)
    return Page("sweep", f"Sweep of {sweep.name}", facts, summary, warnings, sections, {"measure": sweep.measure})


def _best_section(sweep: SavedSweep) -> Section:
    """The leading settings at each missing ratio. One with a failed seed ranks last, as in ``sweep`` itself."""
    ratios = ordered(sweep.rows["missing_ratio"])
    ranked = sweep.rows.assign(flawed=sweep.rows["failed"] > 0).sort_values(
        ["flawed", "score"], ascending=[True, False]
    )
    leaders = [ranked[ranked["missing_ratio"] == ratio].head(max(LISTED // len(ratios), 1)) for ratio in ratios]
    varied = [column for column in SETTING if column == "method" or len(set(ranked[column]) - {""}) > 1]
    measures = [key for key in MEASURES if ranked[key].notna().any()]
    rows = []
    for row in (row for some in leaders for row in some.to_dict("records")):
        cells = {key: "" if math.isnan(row[key]) else f"{row[key]:.3f}" for key in measures}
        cells[sweep.measure] += "" if math.isnan(row["spread"]) else f" ± {row['spread']:.3f}"
        rows.append([*(row[column] for column in varied), *cells.values()])
    header = [*(column.replace("_", " ") for column in varied), *(MEASURES[key] for key in measures)]

    best = leaders[len(ratios) // 2].iloc[0]
    words = ", ".join(worded(column, best[column]) for column in varied if best[column] and column != "missing_ratio")
    where = f" at missing ratio {best['missing_ratio']}" * (len(ratios) > 1)
    finding = f"The best setting{where}, {sweep.picker}, is {words}, with {sweep.score} {best['score']:.3f}."
    if len(ranked) == len(ratios):
        finding = f"There is one setting; its {sweep.score}{where} is {best['score']:.3f}."
    about = (
        f"The leading settings by {sweep.score}{' at each missing ratio' * (len(ratios) > 1)}; summary.csv has all. "
    )
    about += "A score that also picked the setting is optimistic. " + QUALITY
    about += " Stability is the agreement (ARI) between seeds." * ("stability" in measures)
    return Section("best", "The best settings", [finding], about, table=Table(header, rows, (0,)))
