"""What each part of the model adds."""

import numpy as np

from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.report.sweep_scores import SetScores, worded
from bacdl_cli.core.report.sweep_sections.parts import bars, dots, held


def ablation_section(scores: SetScores, method: str) -> Section:
    """The full model against each one that lacks a part."""
    rows, fixed = scores.slice(method, ("without",))
    full = rows[rows["without"] == "none"]
    ablated = rows[rows["without"] != "none"].sort_values("score", ascending=False, kind="stable")
    findings = []
    for whole in full.itertuples():
        gaps = ablated["score"] - whole.score
        noise = np.fmax(np.hypot(ablated["spread"], whole.spread), 0.005)
        for verb, clear in (("lowers", gaps < -noise), ("raises", gaps > noise)):
            parts = [f"{ablated['without'][i]} ({gaps[i]:+.3f})" for i in gaps[clear].abs().sort_values().index[::-1]]
            if parts:
                findings.append(f"Leaving out {joined(parts)} {verb} the {scores.score} of {method}.")
        if not findings:
            bound = f"0.005 or the spread over {scores.repeated}" if scores.repeats > 1 else "0.005"
            findings.append(f"No ablation moves the {scores.score} of {method} by more than {bound}.")
    rows = rows.loc[[*full.index, *ablated.index]]
    names = [drawing.short(worded("without", value), 34) for value in rows["without"]]
    figure = dots(scores, rows, names, reference=len(full) > 0)
    about = "Each row leaves parts out of the model; the dashed line is the full model. " + bars(scores)
    return Section(f"ablations-{method}", f"Ablations: {method}", findings, about + held({method: fixed}), figure)
