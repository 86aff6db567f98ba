"""The sections of a sweep's report that set the methods side by side."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from bacdl_cli.core.analysis.comparison import SIGNIFICANCE, Duel, Ranks, mean_ranks
from bacdl_cli.core.report import plots
from bacdl_cli.core.report.comparison import Comparison
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import capitalised, joined, p_equals, p_value
from bacdl_cli.core.report.plots import GRID, INK, NARROW, WIDE
from bacdl_cli.core.report.sweep_data import SavedSweep, SetScores, ordered
from bacdl_cli.core.report.sweep_plots import (
    about_bars,
    about_fixed,
    dots,
    measure_words,
    method_legend,
    score_axis,
    set_panels,
    style_of,
)
from bacdl_cli.core.report.tables import comparison_table, html_cell
from bacdl_cli.core.utils.messages import counted

FEWEST_FOR_WILCOXON = 6
"""With fewer data sets, even winning all of them gives a p over 0.05."""


def comparison_section(comparison: Comparison, percent: bool = False, methods_in_rows: bool = False) -> Section:
    """The table, with the p-values of its tests behind a fold."""
    table = comparison_table([comparison], percent, methods_in_rows)
    rows = [[*row.names, *map(html_cell, row.cells)] for row in table.rows]
    tests = [
        (problem.dataset, problem.shown_ratio, name, p_value(standing.p))
        for problem in comparison.problems
        for name, standing in problem.standings.items()
        if standing.p is not None
    ]
    test_table = PageTable(("data set", "missing ratio", "method", "p against the best"), tests, (0, 1, 2))
    about = [*table.caption, *table.notes, "For a paper, add --table latex or --table markdown to bacdl report."]
    return Section(
        "comparison",
        "The comparison",
        [] if comparison.ranks else _leader(comparison),
        " ".join(about),
        table=PageTable(table.header, rows, range(len(table.header))),
        folds=[("The tests' corrected p-values.", test_table)] if tests else [],
    )


def _leader(comparison: Comparison) -> list[str]:
    problems, words = comparison.problems, comparison.measure.words
    ranks, covered = mean_ranks([problem.standings for problem in problems])
    if len(ranks) < 2:
        return []
    leaders = [name for name in ranks if ranks[name] == min(ranks.values())]
    named = joined(map(comparison.label, leaders))
    if covered > 1:
        rank = f"the best mean rank by {words}, {ranks[leaders[0]]:.2f}"
        if len(leaders) > 1:
            return [f"{named} share {rank}."]
        wins = sum(leaders[0] in each.standings and each.standings[leaders[0]].best for each in problems)
        return [f"{named} has {rank}, and is best in {wins} of {counted(len(problems), 'case')}."]
    standings = [pair for problem in problems for pair in problem.standings.items()]
    close = [name for name, standing in standings if standing.p is not None and not standing.worse]
    lead = f"By {words}, {named} {'lead' if len(leaders) > 1 else 'leads'}"
    return [f"{lead}, but the paired test cannot tell that from {joined(close)}." if close else f"{lead}."]


def ranks_section(comparison: Comparison, ranks: Ranks, reference: str, duels: list[Duel]) -> Section:
    """The critical-difference diagram, and the wins, ties and losses of the ``reference`` method."""
    best = min(ranks.mean.values())
    leaders = [comparison.label(name) for name, rank in ranks.mean.items() if rank == best]
    findings = [
        f"Over {counted(ranks.datasets, 'data set')}, {joined(leaders)} {'share' if len(leaders) > 1 else 'has'} the "
        f"best mean rank by {comparison.measure.words}, {best:.2f}."
    ]
    if ranks.friedman_p is not None:
        verdict = (
            "finds that the methods differ" if ranks.friedman_p < SIGNIFICANCE else "cannot tell the methods apart"
        )
        findings.append(f"Friedman's test {verdict} (p {p_equals(ranks.friedman_p)}).")
    if left_out := [comparison.label(name) for name in comparison.methods if name not in ranks.mean]:
        findings.append(f"Too few data sets have a score to rank {joined(left_out)}.")

    rows = [
        (comparison.label(duel.against), str(duel.wins), str(duel.ties), str(duel.losses), p_value(duel.p))
        for duel in duels
    ]
    table = PageTable((f"{comparison.label(reference)} against", "wins", "ties", "losses", "p"), rows, (0,))
    about = (
        "On each data set, the methods are ranked by their mean score over the missing ratios that all have. A bar "
        "joins methods that Nemenyi's test cannot tell apart: their mean ranks are within the critical difference "
        "(CD). The table counts data sets, and its p is that of Wilcoxon's signed-rank test after Holm's correction. "
        "--reference picks its method."
    )
    if ranks.datasets < FEWEST_FOR_WILCOXON:
        about += f" With under {FEWEST_FOR_WILCOXON} data sets, that test cannot reach {SIGNIFICANCE}."
    figure = _critical_difference(ranks, [plots.short(comparison.label(name), 40) for name in ranks.mean])
    return Section("critical-difference", "Ranks over the data sets", findings, about, figure, table)


def _critical_difference(ranks: Ranks, names: list[str]) -> Figure:
    """Demšar's diagram. The x axis is the mean rank, and y counts lines of text down from that axis."""
    count = len(names)
    cliques = ranks.cliques()
    first_line = 1 + 0.5 * len(cliques)
    depth = first_line + math.ceil(count / 2)
    margin = 0.9 + 0.075 * max(map(len, names))
    width = 2 * margin + 4
    figure = Figure((width, 0.24 * (depth + 3.2)))
    axes = figure.add_axes((margin / width, 0, 4 / width, 1), xlim=(1, count), ylim=(depth, -3.2))
    axes.set_axis_off()

    def line(x: Sequence[float], y: Sequence[float], thickness: float = 0.8) -> None:
        axes.plot(x, y, color=INK, linewidth=thickness, clip_on=False)

    line([1, count], [0, 0])
    for tick in range(1, count + 1, math.ceil(count / 15)):
        line([tick, tick], [0, -0.3])
        axes.text(tick, -0.45, str(tick), ha="center", va="bottom")
    is_drawn = ranks.critical_difference <= count - 1
    end = 1 + ranks.critical_difference
    if is_drawn:
        line([1, 1, 1, end, end, end], [-2, -1.6, -1.8, -1.8, -2, -1.6])
    beyond = "" if is_drawn else ", longer than the axis"
    axes.text(1, -2.15, f"CD = {ranks.critical_difference:.2f}{beyond}", va="bottom")

    overhang = 0.04 * (count - 1)
    for at, (name, rank) in enumerate(zip(names, ranks.mean.values(), strict=True)):
        is_left = at < count / 2
        y = first_line + (at if is_left else count - 1 - at)
        edge = 1 - overhang if is_left else count + overhang
        line([rank, rank, edge], [0, y, y])
        text = f"{name} ({rank:.2f})"
        offset, side = ((-3, 0), "right") if is_left else ((3, 0), "left")
        axes.annotate(text, (edge, y), offset, textcoords="offset points", ha=side, va="center", annotation_clip=False)
    for at, (lowest, highest) in enumerate(cliques):
        line([lowest - overhang / 4, highest + overhang / 4], [0.5 + 0.5 * at] * 2, thickness=3)
    return figure


def methods_section(sweep: SavedSweep, scores: SetScores) -> Section:
    """For one data set at one missing ratio: a dot for each method, the best first."""
    slices = {(scores.name, method): scores.slice(method) for method in scores.methods}
    rows = pd.concat([rows for rows, _ in slices.values()])
    rows = rows.sort_values("score", ascending=scores.measure.lower_is_better)
    names = list(map(sweep.label, rows["method"]))
    figure, axes = plots.canvas(NARROW, min(1 + 0.28 * len(rows), 9))
    dots(axes, scores, rows, names, first_is_reference=False)
    order = joined(f"{name} {scores.measure.text(score)}" for name, score in zip(names, rows["score"], strict=True))
    about = f"{about_bars([scores])} {about_fixed({place: fixed for place, (_, fixed) in slices.items()})}"
    return Section("methods", "The methods", [f"By {scores.measure.words}, the order is {order}."], about, figure)


def ratio_section(sweep: SavedSweep, sets: Sequence[SetScores]) -> Section:
    """The score against the missing ratio, with a panel for each data set and a line for each method."""
    ratios = ordered(ratio for scores in sets for ratio in scores.rows["missing_ratio"])
    figure, panels = set_panels([scores.name for scores in sets])
    fixed, ends = {}, {}
    for axes, scores in zip(panels, sets, strict=True):
        places = {ratio: float(ratio) or sweep.given_ratios.get(scores.name, 0) for ratio in ratios}
        for method in scores.methods:
            rows, fixed[scores.name, method] = scores.slice(method, ("missing_ratio",))
            rows = rows.assign(x=rows["missing_ratio"].map(places)).sort_values("x")
            axes.errorbar(rows["x"], rows["score"], rows["spread"], capsize=3, **style_of(sweep, method))
            if list(rows["missing_ratio"].iloc[[0, -1]]) == [ratios[0], ratios[-1]]:
                ends[scores.name, method] = rows["score"].iloc[[0, -1]].to_numpy()
        axes.set_xlabel("Missing ratio")
        score_axis(axes, scores)
    method_legend(figure, sweep, [method for _, method in fixed])

    courses, measure = [], sets[0].measure
    for method in sweep.methods:
        if all((scores.name, method) in ends and scores.measure == measure for scores in sets):
            first, last = np.mean([ends[scores.name, method] for scores in sets], axis=0)
            courses.append(f"from {measure.text(first)} to {measure.text(last)} for {sweep.label(method)}")
    score = measure.words if len(sets) == 1 else f"the data sets' mean {measure.words}"
    lowest = "that of the data as given" if sweep.given_ratios else ratios[0]
    finding = f"As the missing ratio rises from {lowest} to {ratios[-1]}, {score} goes {joined(courses or [''])}."
    about = [about_bars(sets), about_fixed(fixed)]
    if any(scores.metric == "quality" for scores in sets):
        about.append("Quality is judged on the views that are left, so it compares methods at one ratio, not ratios.")
    title = f"{capitalised(measure_words(sets))} against the missing ratio"
    return Section("by-missing-ratio", title, [finding] if courses else [], " ".join(about), figure)


def cost_section(sweep: SavedSweep) -> Section:
    """Each method's time and memory on each data set."""
    titles = {"seconds": "Time (s)", "peak_mb": "Peak memory (MB)"}
    measured = {key: sets for key in titles if (sets := sweep.scores(key))}
    names = [scores.name for scores in measured["seconds"]]
    row_height = 0.12 + 0.08 * len(sweep.methods)
    figure, panels = plots.panels(WIDE, min(1.1 + row_height * len(names), 12), len(measured), 2)
    seconds: dict[str, dict[str, float]] = {}
    fixed = {}
    for axes, (key, sets) in zip(panels, measured.items(), strict=True):
        methods = [method for method in sweep.methods if any(method in scores.methods for scores in sets)]
        for place, method in enumerate(methods):
            values = {}
            for scores in (scores for scores in sets if method in scores.methods and scores.name in names):
                rows, fixed[scores.name, method] = scores.slice(method)
                values[scores.name] = rows["score"].iloc[0]
            heights = [names.index(name) + 0.8 * ((place + 0.5) / len(methods) - 0.5) for name in values]
            axes.barh(heights, list(values.values()), 0.8 / len(methods), color=style_of(sweep, method)["color"])
            if key == "seconds":
                seconds[method] = values
        plots.name_rows(axes, [plots.short(name, 30) if key == "seconds" else "" for name in names])
        axes.set_xlabel(titles[key])
        axes.grid(axis="x", color=GRID)
    _logarithmic_if_spread(panels[0], [value for values in seconds.values() for value in values.values()])
    method_legend(figure, sweep, list(seconds))

    totals = {method: sum(values.values()) for method, values in seconds.items() if len(values) == len(names)}
    order = [f"{sweep.label(method)} {totals[method]:.3g} s" for method in sorted(totals, key=totals.__getitem__)]
    each = "One fit takes" if len(names) == 1 else "One fit of every data set takes, in all,"
    about = (
        "The time is that of a fit alone, without reading or imports. The memory is that of the whole process, with "
        f"its libraries and data. {about_fixed(fixed)}"
    )
    return Section("time-memory", "Time and memory", [f"{each} {joined(order)}."] if order else [], about, figure)


def _logarithmic_if_spread(axes: Axes, values: list[float]) -> None:
    if min(values) > 0 and max(values) > 30 * min(values):
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(numticks=8), major_formatter="{x:g}", minor_formatter="")


def course_sections(sweep: SavedSweep, sets: Sequence[SetScores]) -> list[Section]:
    """The convergence and the view weights, as far as the runs have kept them."""
    losses: dict[str, dict[str, list[float]]] = {}
    weights: dict[str, dict[str, pd.Series]] = {}
    fixed = {}
    for scores in sets:
        for method in scores.methods:
            setting, fixed[scores.name, method] = scores.slice(method)
            courses = sweep.courses(setting)
            if courses and len(courses[0][0]) > 1:
                losses.setdefault(scores.name, {})[method] = courses[0][0]
            # k-means treats all views alike.
            if courses and len(courses[0][1]) > 1 and method != "kmeans":
                weights.setdefault(scores.name, {})[method] = pd.DataFrame([each for _, each in courses]).mean()
    sections = [_convergence_section(sweep, losses, about_fixed(fixed))] if losses else []
    return [*sections, _weights_section(sweep, weights, about_fixed(fixed))] if weights else sections


def _convergence_section(sweep: SavedSweep, losses: dict[str, dict[str, list[float]]], fixed: str) -> Section:
    figure, panels = set_panels(list(losses), 2.3)
    methods = list(dict.fromkeys(method for by_method in losses.values() for method in by_method))
    for axes, by_method in zip(panels, losses.values(), strict=True):
        for method, loss in by_method.items():
            shown = np.array(loss) if len(methods) == 1 else (np.array(loss) - min(loss)) / (np.ptp(loss) or 1)
            axes.plot(shown, markevery=math.ceil(len(loss) / 10), **style_of(sweep, method))
        axes.set(xlabel="Iteration", ylabel="Loss" if len(methods) == 1 else "Loss, scaled")
        plots.whole_ticks(axes)
    method_legend(figure, sweep, methods)
    scaled = " The methods have different losses, so each is scaled to run from 1 to 0." if len(methods) > 1 else ""
    return Section("convergence", "Convergence", [], f"The loss in each method's first run.{scaled} {fixed}", figure)


def _weights_section(sweep: SavedSweep, weights: dict[str, dict[str, pd.Series]], fixed: str) -> Section:
    figure, panels = set_panels(list(weights), 2.3)
    for axes, by_method in zip(panels, weights.values(), strict=True):
        width = 0.8 / len(by_method)
        for place, (method, of_views) in enumerate(by_method.items()):
            positions = np.arange(len(of_views)) - 0.4 + (place + 0.5) * width
            axes.bar(positions, of_views, width, color=style_of(sweep, method)["color"])
        views = next(iter(by_method.values())).index
        plots.name_columns(axes, list(map(plots.short, views)))
        axes.set(xlabel="View", ylabel="Weight")
    method_legend(figure, sweep, [method for by_method in weights.values() for method in by_method])
    about = f"The weight that each method gives a view, where 1 is the full weight, averaged over the runs. {fixed}"
    return Section("view-weights", "View weights", [], about, figure)
