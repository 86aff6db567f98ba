"""The methods side by side, on one data set at one missing ratio."""

from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.report.sweep_scores import SetScores
from bacdl_cli.core.report.sweep_sections.parts import bars, dots, held


def methods_section(scores: SetScores) -> Section:
    """A dot for each method, the best first."""
    slices = {method: scores.slice(method, ()) for method in scores.methods}
    rows = scores.rows.loc[[rows.index[0] for rows, _ in slices.values()]].sort_values("score", ascending=False)
    order = joined(f"{row.method} {row.score:.3f}" for row in rows.itertuples())
    about = bars(scores) + held({method: fixed for method, (_, fixed) in slices.items()})
    figure = dots(scores, rows, [drawing.short(method, 30) for method in rows["method"]], reference=False)
    return Section("methods", "The methods", [f"By {scores.score}, the order is {order}."], about, figure)
