"""The score over the settings that a sweep varied."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.methods.settings import AUTO
from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import BLUE, GREY, NARROW, ORANGE, WIDE
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.report.saved_sweep import Frame, SavedSweep, ordered, worded

LEAST_SPAN = 0.05
"""The narrowest range of scores that a figure spreads over, so that noise does not look like a trend."""
MARKERS = "osD^"
TITLES = {"missing_ratio": "the missing ratio", "anchors": "the anchors"}


def heat_section(sweep: SavedSweep, method: str) -> Section:
    """The score over lambda and beta."""
    rows, fixed = sweep.slice(method, ("lambda", "beta"))
    lambdas, betas = ordered(rows["lambda"]), ordered(rows["beta"])
    values = rows.pivot(index="lambda", columns="beta", values="score").reindex(index=lambdas, columns=betas).to_numpy()
    low, high, best = rows["score"].min(), rows["score"].max(), rows.loc[rows["score"].idxmax()]
    figure, axes = drawing.canvas(NARROW if len(betas) <= 7 else WIDE, min(1.3 + 0.4 * len(lambdas), 7))
    span = (min(low, high - LEAST_SPAN), high)
    drawing.heat_map(axes, values, lambdas, betas, legend=sweep.score, span=span, texts=np.char.mod("%.3f", values))
    axes.set(xlabel="beta", ylabel="lambda")
    if high - low < 0.001:
        finding = f"Lambda and beta make no difference to {method}: its {sweep.score} stays at {high:.3f}."
    else:
        finding = (
            f"Over lambda and beta, the {sweep.score} of {method} runs from {low:.3f} to {high:.3f}; "
            f"it is highest at lambda {best['lambda']}, beta {best['beta']}."
        )
    about = "Lambda keeps shared and view-specific parts apart; beta pulls the views to agree. "
    about += f"A cell is the mean of {sweep.seeds} seeds. " * (sweep.seeds > 1)
    about += "A grey cell has no result. " * bool(np.isnan(values).any())
    return Section(
        f"lambda-beta-{method}", f"Lambda and beta: {method}", [finding], about + _held({method: fixed}), figure
    )


def curve_section(sweep: SavedSweep, column: str, methods: list[str]) -> Section:
    """The score against one numeric setting, a line for each method."""
    slices = {method: sweep.slice(method, (column,)) for method in methods}
    ticks = ordered(value for rows, _ in slices.values() for value in rows[column])
    to_scale = column == "missing_ratio"
    place = {value: float(value) if to_scale else i for i, value in enumerate(ticks)}
    name = column.replace("_", " ")
    figure, axes = drawing.canvas(NARROW, 3.1)
    courses = []
    for method, (unsorted, _) in slices.items():
        rows = unsorted.assign(x=unsorted[column].map(place)).sort_values("x")
        i, joins = list(METHODS).index(method), (rows[column] != AUTO).to_numpy()
        colour, marker = drawing.colours(len(METHODS))[i], MARKERS[i % len(MARKERS)]
        axes.plot(rows["x"][joins], rows["score"][joins], color=colour)
        axes.errorbar(rows["x"], rows["score"], rows["spread"], fmt=marker, ms=4, capsize=3, color=colour, label=method)
        first, last, best = rows.iloc[0], rows.iloc[-1], rows.loc[rows["score"].idxmax()]
        if not to_scale:
            courses.append(f"{worded(column, best[column])} for {method} ({best['score']:.3f})")
        elif (first[column], last[column]) == (ticks[0], ticks[-1]):
            courses.append(f"from {first['score']:.3f} to {last['score']:.3f} for {method}")
    lead = f"As the missing ratio rises from {ticks[0]} to {ticks[-1]}, {sweep.score} goes"
    lead = lead if to_scale else f"{sweep.score.capitalize()} is highest at"
    findings = [f"{lead} {joined(courses)}."] if courses else []
    if not to_scale:
        drawing.name_columns(axes, ticks)
    axes.set(xlabel=name, ylabel=sweep.score, ylim=_widened(*axes.get_ylim()))
    axes.grid(axis="y", color="#e6eaee")
    figure.legend(loc="outside upper center", ncols=4)
    about = _bars(sweep)
    if to_scale and sweep.measure == "quality":
        about += "Quality is judged on the views that are left, so it compares methods at one ratio, not ratios. "
    about += _held({method: fixed for method, (_, fixed) in slices.items()})
    title = f"{sweep.score.capitalize()} against {TITLES.get(column, name)}"
    return Section(f"by-{column.replace('_', '-')}", title, findings, about, figure)


def ablation_section(sweep: SavedSweep, method: str) -> Section:
    """The full model against each one that lacks a part."""
    rows, fixed = sweep.slice(method, ("without",))
    full = rows[rows["without"] == "none"]
    ablated = rows[rows["without"] != "none"].sort_values("score", ascending=False, kind="stable")
    findings = []
    for whole in full.itertuples():
        gaps = ablated["score"] - whole.score
        noise = np.fmax(np.hypot(ablated["spread"], whole.spread), 0.005)
        for verb, clear in (("lowers", gaps < -noise), ("raises", gaps > noise)):
            parts = [f"{ablated['without'][i]} ({gaps[i]:+.3f})" for i in gaps[clear].abs().sort_values().index[::-1]]
            if parts:
                findings.append(f"Leaving out {joined(parts)} {verb} the {sweep.score} of {method}.")
        if not findings:
            bound = "0.005 or the spread over seeds" if sweep.seeds > 1 else "0.005"
            findings.append(f"No ablation moves the {sweep.score} of {method} by more than {bound}.")
    rows = rows.loc[[*full.index, *ablated.index]]
    names = [drawing.short(worded("without", value), 34) for value in rows["without"]]
    figure = _dots(sweep, rows, names, reference=len(full) > 0)
    about = "Each row leaves parts out of the model; the dashed line is the full model. " + _bars(sweep)
    return Section(f"ablations-{method}", f"Ablations: {method}", findings, about + _held({method: fixed}), figure)


def methods_section(sweep: SavedSweep, methods: list[str]) -> Section:
    """The methods side by side."""
    slices = {method: sweep.slice(method, ()) for method in methods}
    rows = sweep.rows.loc[[rows.index[0] for rows, _ in slices.values()]].sort_values("score", ascending=False)
    scores = joined(f"{row.method} {row.score:.3f}" for row in rows.itertuples())
    about = _bars(sweep) + _held({method: fixed for method, (_, fixed) in slices.items()})
    figure = _dots(sweep, rows, list(rows["method"]), reference=False)
    return Section("methods", "The methods", [f"By {sweep.score}, the order is {scores}."], about, figure)


def _dots(sweep: SavedSweep, rows: Frame, names: list[str], reference: bool) -> Figure:
    """A score a row. With ``reference``, the others are set against the first."""
    figure, axes = drawing.canvas(NARROW, min(1 + 0.28 * len(rows), 9))
    axes.errorbar(rows["score"], range(len(rows)), xerr=rows["spread"], fmt="o", ms=5, capsize=3, color=BLUE)
    if reference:
        axes.axvline(rows["score"].iloc[0], color=GREY, linestyle="--", zorder=0)
        axes.plot(rows["score"].iloc[0], 0, "o", color=ORANGE, zorder=3)
    drawing.name_rows(axes, names)
    axes.set(xlabel=sweep.score, xlim=_widened(*axes.get_xlim()))
    axes.grid(axis="y", color="#e6eaee")
    return figure


def _widened(low: float, high: float) -> tuple[float, float]:
    pad = max(LEAST_SPAN - (high - low), 0) / 2
    return low - pad, high + pad


def _bars(sweep: SavedSweep) -> str:
    if sweep.seeds == 1:
        return "There is one seed, so small differences may be chance; --seeds 0-4 adds error bars. "
    return f"A point is the mean of {sweep.seeds} seeds, and its bar one standard deviation either way. "


def _held(fixed: Mapping[str, list[str]]) -> str:
    """How the other settings were fixed. Methods that share the words share the sentence."""
    methods: dict[str, list[str]] = {}
    for method, words in fixed.items():
        methods.setdefault("; ".join(words), []).append(method)
    whose = {words: f" for {joined(names)}" * (len(methods) > 1) for words, names in methods.items() if words}
    return " ".join(f"Held fixed{names}: {words}." for words, names in whose.items())
