"""The score against one numeric setting."""

from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.report.sweep_scores import SetScores, ordered, worded
from bacdl_cli.core.report.sweep_sections.parts import GRID, bars, held, legend, line, widened


def curve_section(scores: SetScores, column: str, shown: list[str], methods: list[str]) -> Section:
    """A line for each method in ``shown``, in the colour of its place among all ``methods``."""
    slices = {method: scores.slice(method, (column,)) for method in shown}
    ticks = ordered(value for rows, _ in slices.values() for value in rows[column])
    figure, axes = drawing.canvas(drawing.NARROW, 3.1)
    peaks = []
    for method, (unsorted, _) in slices.items():
        rows = line(axes, unsorted, column, {value: i for i, value in enumerate(ticks)}, methods.index(method))
        best = rows.loc[rows["score"].idxmax()]
        peaks.append(f"{worded(column, best[column])} for {method} ({best['score']:.3f})")
    drawing.name_columns(axes, ticks)
    axes.set(xlabel=column, ylabel=scores.score, ylim=widened(*axes.get_ylim()))
    axes.grid(axis="y", color=GRID)
    legend(figure, methods)
    score = scores.score.capitalize()
    about = bars(scores) + held({method: fixed for method, (_, fixed) in slices.items()})
    title = f"{score} against {'the anchors' if column == 'anchors' else column}"
    return Section(f"by-{column}", title, [f"{score} is highest at {joined(peaks)}."], about, figure)
