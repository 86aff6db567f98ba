"""The leading settings on one data set."""

import math

from bacdl_cli.core.report.measures import MEASURES
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.sweep_scores import SetScores, ordered, worded
from bacdl_cli.core.sweep.results import SETTING

LISTED = 12
SHOWN = ("acc", "nmi", "quality", "stability", "pac", "seconds", "peak_mb")


def best_section(scores: SetScores, quality: str) -> Section:
    """The leading settings at each missing ratio. One with a failed run ranks last, as in ``sweep`` itself.

    ``quality`` is the sentence that explains that column.
    """
    ratios = ordered(scores.rows["missing_ratio"])
    ranked = scores.rows.assign(flawed=scores.rows["failed"] > 0).sort_values(
        ["flawed", "score"], ascending=[True, False]
    )
    leaders = [ranked[ranked["missing_ratio"] == ratio].head(max(LISTED // len(ratios), 1)) for ratio in ratios]
    varied = [column for column in SETTING if column == "method" or len(set(ranked[column]) - {""}) > 1]
    measures = [key for key in SHOWN if ranked[key].notna().any()]
    rows = []
    for row in (row for some in leaders for row in some.to_dict("records")):
        cells = {key: "" if math.isnan(row[key]) else MEASURES[key].text(row[key]) for key in measures}
        cells[scores.measure] += "" if math.isnan(row["spread"]) else f" ± {row['spread']:.3f}"
        rows.append([*(row[column] for column in varied), *cells.values()])
    header = [*(column.replace("_", " ") for column in varied), *(MEASURES[key].words for key in measures)]

    rivals, best = ranked[ranked["missing_ratio"] == ratios[len(ratios) // 2]], leaders[len(ratios) // 2].iloc[0]
    named = [column for column in varied if column != "missing_ratio"]

    def setting(row: dict[str, str]) -> str:
        return ", ".join(worded(column, row[column]) for column in named if row[column])

    where = f" at missing ratio {best['missing_ratio']}" * (len(ratios) > 1)
    if len(ranked) == len(ratios):
        findings = [f"There is one setting; its {scores.score}{where} is {best['score']:.3f}."]
    elif scores.measure == "quality" and (best["unclear"] or rivals["unclear"].mean() > 0.5):
        findings = [f"No setting can be called best{where}: the runs found no clear structure."]
    else:
        findings = [
            f"The best setting{where}, {scores.picker}, is {setting(best)}, with {scores.score} {best['score']:.3f}."
        ]
        if rivals["pac"].notna().any():
            steadiest = rivals.sort_values(["flawed", "pac", "quality"], ascending=[True, True, False]).iloc[0]
            findings.append(
                f"The most stable under resampling is {setting(steadiest)}, with PAC {steadiest['pac']:.3f}."
            )

    about = (
        f"The leading settings by {scores.score}{' at each missing ratio' * (len(ratios) > 1)}; summary.csv has all. "
    )
    about += f"A score that also picked the setting is optimistic. {quality}"
    if "pac" in measures:
        about += " Stability is the agreement (ARI) of subsamples with the whole, and PAC the share of pairs of samples"
        about += " that subsamples put together only sometimes; a low PAC is good."
    elif "stability" in measures:
        about += f" Stability is the agreement (ARI) between {scores.repeated}."
    return Section("best", "The best settings", findings, about, table=PageTable(header, rows, (0,)))
