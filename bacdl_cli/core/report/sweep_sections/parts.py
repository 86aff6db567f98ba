"""What several sections of a sweep's report draw or say alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from bacdl_cli.core.methods.settings import AUTO
from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import BLUE, GREY, ORANGE
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.report.sweep_scores import SetScores

LEAST_SPAN = 0.05
"""The narrowest range of scores that a figure spreads over, so that noise does not look like a trend."""
MARKERS = "osD^vP<X>"
GRID = "#e6eaee"


def line(axes: Axes, rows: DataFrame, column: str, place: Mapping[str, float], number: int) -> DataFrame:
    """Draw the method with this number against a setting, and return its rows in the order drawn."""
    rows = rows.assign(x=rows[column].map(place)).sort_values("x")
    colour, joins = drawing.colours(number + 1)[number], (rows[column] != AUTO).to_numpy()
    marker = MARKERS[number % len(MARKERS)]
    axes.plot(rows["x"][joins], rows["score"][joins], color=colour)
    axes.errorbar(
        rows["x"], rows["score"], rows["spread"], fmt=marker, ms=4, capsize=3, color=colour, label=str(number)
    )
    return rows


def legend(figure: Figure, methods: Sequence[str]) -> None:
    """Name the lines that are labelled with their methods' numbers, above all panels, in as many columns as fit."""
    handles: dict[int, Any] = {int(str(drawn.get_label())): drawn for axes in figure.axes for drawn in axes.containers}
    names = [drawing.short(methods[number], 30) for number in sorted(handles)]
    columns = max(1, int(figure.get_figwidth() / (0.6 + 0.075 * max(map(len, names)))))
    figure.legend([handles[number] for number in sorted(handles)], names, loc="outside upper center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.2 * ((len(names) - 1) // columns))


def dots(scores: SetScores, rows: DataFrame, names: list[str], reference: bool) -> Figure:
    """A score a row. With ``reference``, the others are set against the first."""
    figure, axes = drawing.canvas(drawing.NARROW, min(1 + 0.28 * len(rows), 9))
    axes.errorbar(rows["score"], range(len(rows)), xerr=rows["spread"], fmt="o", ms=5, capsize=3, color=BLUE)
    if reference:
        axes.axvline(rows["score"].iloc[0], color=GREY, linestyle="--", zorder=0)
        axes.plot(rows["score"].iloc[0], 0, "o", color=ORANGE, zorder=3)
    drawing.name_rows(axes, names)
    axes.set(xlabel=scores.score, xlim=widened(*axes.get_xlim()))
    axes.grid(axis="y", color=GRID)
    return figure


def widened(low: float, high: float) -> tuple[float, float]:
    """An axis's limits, at least ``LEAST_SPAN`` apart."""
    pad = max(LEAST_SPAN - (high - low), 0) / 2
    return low - pad, high + pad


def bars(scores: SetScores) -> str:
    """What a point and its bar are."""
    if scores.repeats == 1:
        return "There is one seed, so small differences may be chance; --seeds 0-4 adds error bars. "
    return f"A point is the mean of {scores.repeats} {scores.repeated}, and its bar one standard deviation either way. "


def held(fixed: Mapping[str, list[str]]) -> str:
    """How the other settings were fixed. Methods that share the words share the sentence."""
    methods: dict[str, list[str]] = {}
    for method, words in fixed.items():
        methods.setdefault("; ".join(words), []).append(method)
    whose = {words: f" for {joined(names)}" * (len(methods) > 1) for words, names in methods.items() if words}
    return " ".join(f"Held fixed{names}: {words}." for words, names in whose.items())
