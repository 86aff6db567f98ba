"""The score against the missing ratio, with a panel for each data set."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.report.sweep_scores import SetScores, ordered
from bacdl_cli.core.report.sweep_sections.parts import GRID, bars, held, legend, line, widened


def ratio_section(sets: Sequence[SetScores], methods: list[str]) -> Section:
    """A line for each method, in the same colour in every panel."""
    ticks = ordered(ratio for scores in sets for ratio in scores.rows["missing_ratio"])
    if len(sets) == 1:
        figure, panels = drawing.panels(drawing.NARROW, 3.1, 1, 1)
    else:
        figure, panels = drawing.panels(drawing.WIDE, 2.6, len(sets), 3 if len(sets) in (5, 6, 9) else 4)
    drawn = [_panel(axes, scores, methods, ticks) for axes, scores in zip(panels, sets, strict=True)]
    for axes, scores in zip(panels, sets, strict=True):
        axes.set_title(drawing.short(scores.name, 28) if len(sets) > 1 else "")
    legend(figure, methods)

    measures = list(dict.fromkeys(scores.score for scores in sets))
    findings = []
    if len(measures) == 1 and (courses := _courses([ends for ends, _ in drawn], methods)):
        score = measures[0] if len(sets) == 1 else f"the data sets' mean {measures[0]}"
        findings.append(f"As the missing ratio rises from {ticks[0]} to {ticks[-1]}, {score} goes {joined(courses)}.")
    about = bars(max(sets, key=lambda scores: scores.repeats))
    if "quality" in measures:
        about += "Quality is judged on the views that are left, so it compares methods at one ratio, not ratios. "
    said = {scores.name: words for scores, (_, words) in zip(sets, drawn, strict=True)}
    if len(set(said.values())) == 1:
        about += said[sets[0].name]
    else:
        about += " ".join(f"On {name}: {words}" for name, words in said.items() if words)
    title = f"{joined(measures).capitalize()} against the missing ratio"
    return Section("by-missing-ratio", title, findings, about, figure)


Ends = dict[str, tuple[float, float]]
"""Per method that has both, its scores at the lowest and the highest ratio."""


def _panel(axes: Axes, scores: SetScores, methods: list[str], ticks: list[str]) -> tuple[Ends, str]:
    """Draw one data set; return its lines' ends, and how the other settings were fixed."""
    ends, fixed = {}, {}
    for method in scores.methods:
        rows, fixed[method] = scores.slice(method, ("missing_ratio",))
        rows = line(axes, rows, "missing_ratio", {ratio: float(ratio) for ratio in ticks}, methods.index(method))
        if (rows["missing_ratio"].iloc[0], rows["missing_ratio"].iloc[-1]) == (ticks[0], ticks[-1]):
            ends[method] = rows["score"].iloc[0], rows["score"].iloc[-1]
    axes.set(xlabel="missing ratio", ylabel=scores.score, ylim=widened(*axes.get_ylim()))
    axes.grid(axis="y", color=GRID)
    return ends, held(fixed)


def _courses(ends: Sequence[Ends], methods: list[str]) -> list[str]:
    courses = []
    for method in (method for method in methods if all(method in each for each in ends)):
        first, last = (sum(each[method][end] for each in ends) / len(ends) for end in (0, 1))
        courses.append(f"from {first:.3f} to {last:.3f} for {method}")
    return courses
