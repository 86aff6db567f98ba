"""What several sections of a sweep's report draw or say alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from pandas import DataFrame

from bacdl_cli.core.report import plots
from bacdl_cli.core.report.phrases import capitalised, joined
from bacdl_cli.core.report.plots import BLUE, GREY, GRID, NARROW, ORANGE, WIDE
from bacdl_cli.core.report.sweep_data import SavedSweep, SetScores

LEAST_SPAN = 0.05
"""The narrowest range of scores that a figure spreads over, so that noise does not look like a trend."""
MARKERS = "osD^vP<X>"


def set_panels(names: Sequence[str], height: float = 2.6, most_columns: int = 4) -> tuple[Figure, list[Axes]]:
    """A figure with a titled panel for each data set; or half as wide, for only one."""
    if len(names) == 1:
        return plots.panels(NARROW, height + 0.4, 1, 1)
    columns = min(most_columns, 3 if len(names) in (5, 6, 9) else 4)
    figure, panels = plots.panels(WIDE, height, len(names), columns)
    for axes, name in zip(panels, names, strict=True):
        axes.set_title(plots.short(name, 110 // min(columns, len(names))))
    return figure, panels


def style_of(sweep: SavedSweep, method: str) -> dict[str, Any]:
    """A method's colour, marker and line, which are the same in every figure."""
    number = sweep.methods.index(method)
    colour = plots.colours(number + 1)[number]
    marker = MARKERS[number % len(MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 4, "linestyle": ":" if method in sweep.quoted else "-"}


def method_legend(figure: Figure, sweep: SavedSweep, drawn: Sequence[str]) -> None:
    """Name the methods above all panels, in as many columns as fit."""
    methods = [method for method in sweep.methods if method in drawn]
    names = [plots.short(sweep.label(method), 40) for method in methods]
    columns = max(1, int(figure.get_figwidth() / (0.6 + 0.075 * max(map(len, names)))))
    handles = [Line2D([], [], **style_of(sweep, method)) for method in methods]
    figure.legend(handles, names, loc="outside upper center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.2 * ((len(names) - 1) // columns))


def score_axis(axes: Axes, scores: SetScores) -> None:
    """Name the y axis after the measure, once all is drawn."""
    axes.set(ylabel=capitalised(scores.measure.words), ylim=_widened(*axes.get_ylim()))
    axes.grid(axis="y", color=GRID)


def dots(axes: Axes, scores: SetScores, rows: DataFrame, names: Sequence[str], first_is_reference: bool) -> None:
    """A score in each row."""
    axes.errorbar(rows["score"], range(len(rows)), xerr=rows["spread"], fmt="o", ms=5, capsize=3, color=BLUE)
    if first_is_reference:
        axes.axvline(rows["score"].iloc[0], color=GREY, linestyle="--", zorder=0)
        axes.plot(rows["score"].iloc[0], 0, "o", color=ORANGE, zorder=3)
    plots.name_rows(axes, [plots.short(name, 34) for name in names])
    axes.set(xlabel=capitalised(scores.measure.words), xlim=_widened(*axes.get_xlim()))
    axes.grid(axis="y", color=GRID)


def _widened(low: float, high: float) -> tuple[float, float]:
    padding = max(LEAST_SPAN - (high - low), 0) / 2
    return low - padding, high + padding


def about_bars(sets: Sequence[SetScores]) -> str:
    """What a point and its bar are."""
    scores = max(sets, key=lambda scores: scores.repeats)
    if scores.repeats == 1:
        return "There is one seed, so small differences may be chance; --seeds 0-4 adds error bars."
    return f"A point is the mean of {scores.repeats} {scores.repeated}, and its bar one standard deviation either way."


def about_fixed(fixed: Mapping[tuple[str, str], list[str]]) -> str:
    """How the other settings were fixed, by data set and method. Those that share the words share a sentence."""
    places: dict[str, list[tuple[str, str]]] = {}
    for place, words in fixed.items():
        places.setdefault("; ".join(words), []).append(place)
    sentences = []
    for settings, where in places.items():
        datasets, methods = (list(dict.fromkeys(names)) for names in zip(*where, strict=True))
        whose = f" for {joined(methods)}" if len(methods) < len({method for _, method in fixed}) else ""
        on = f" on {joined(datasets)}" if len(datasets) < len({dataset for dataset, _ in fixed}) else ""
        if settings:
            sentences.append(f"Held fixed{whose}{on}: {settings}.")
    return " ".join(sentences)


def measure_words(sets: Sequence[SetScores]) -> str:
    """The name of the measure; or both names, where only some data sets have true labels."""
    return joined(dict.fromkeys(scores.measure.words for scores in sets))
