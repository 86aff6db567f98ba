"""The evidence for an estimated k."""

from collections import Counter
from collections.abc import Sequence

from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import BLUE, NARROW, ORANGE
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.runs.read import SavedChoice

CLOSE = 0.1
"""A k whose score is within this share of the scores' range from the chosen one's is nearly as good."""
LISTED = 4


def choice_section(choices: Sequence[SavedChoice]) -> Section:
    """The scores of the candidates for k, in one estimate or several."""
    figure, axes = drawing.canvas(NARROW, 2.6)
    for choice in choices:
        scores = _scores(choice)
        axes.plot(list(scores), list(scores.values()), ".-", color=BLUE, alpha=1 if len(choices) == 1 else 0.45)
        axes.plot(choice.k, scores[choice.k], "o", color=ORANGE, zorder=3)
    axes.set(xscale="log", xlabel="number of clusters, k", ylabel="score")
    tried = [k for choice in choices for k in choice.candidates]
    ticks = [k for k in (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100) if min(tried) <= k <= max(tried)]
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.minorticks_off()

    if len(choices) == 1:
        findings, table = _findings(choices[0]), _table(choices[0])
    else:
        votes = Counter(choice.k for choice in choices).most_common()
        findings = [f"Of {len(choices)} estimates, {joined(f'{count} chose k = {k}' for k, count in votes)}."]
        table = None
    if unclear := sum(not choice.clear for choice in choices):
        where = f" in {unclear} of them" * (len(choices) > 1)
        findings.append(f"The clusters are not clearly better than chance{where}, so the choice may be arbitrary.")
    about = "The score is how well the data bear out that k; orange marks the choice. No true labels are used."
    return Section("k", "The number of clusters", findings, about, figure, table)


def _scores(choice: SavedChoice) -> dict[int, float]:
    return {k: measures["score"] for k, measures in choice.candidates.items()}


def _findings(choice: SavedChoice) -> list[str]:
    scores = _scores(choice)
    best = max(scores, key=scores.__getitem__)
    findings = [
        f"k = {choice.k} has the best score."
        if scores[choice.k] == scores[best]
        else f"k = {choice.k} was chosen, though k = {best} has the best score."
    ]
    enough = scores[choice.k] - CLOSE * (scores[best] - min(scores.values()))
    if close := [k for k, score in scores.items() if k not in (choice.k, best) and score >= enough]:
        findings.append(f"Also worth a try with -k: {joined(close)}.")
    return findings


def _table(choice: SavedChoice) -> PageTable:
    scores, names = _scores(choice), list(choice.candidates[choice.k])
    leading = sorted(scores, key=lambda k: (k != choice.k, -scores[k]))[:LISTED]
    rows = [
        [str(k), *(f"{measures[name]:.3g}" if name in measures else "" for name in names)]
        for k, measures in choice.candidates.items()
        if k in leading
    ]
    return PageTable(["k", *(name.replace("_", " ") for name in names)], rows)
