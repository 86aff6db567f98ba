"""Kaplan-Meier curves with numbers at risk."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from bacdl_cli.core.analysis.cox import Cox
from bacdl_cli.core.analysis.followup import FollowUp
from bacdl_cli.core.analysis.markers import SIGNIFICANT
from bacdl_cli.core.analysis.survival import Curve, Survival
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import short, titled
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import chance
from bacdl_cli.core.utils.wording import counted

CURVES = 10
STEPS, MARKS = 500, 120
"""The most that a curve is drawn with."""


def survival_section(survival: Survival, follow_up: FollowUp, names: list[str]) -> Section:
    """The curves of the largest clusters, and the test of all."""
    basis = f"{counted(survival.events, 'event')} in {counted(survival.samples, 'sample')}"
    if survival.p is None:
        finding = f"Survival cannot be compared: no event sets two clusters apart ({basis})."
    else:
        verdict = "differs between the clusters" if survival.p < SIGNIFICANT else "does not differ by more than chance"
        finding = f"Survival {verdict} ({survival.test}: p {_equals(survival.p)}; {basis})."
    rows = [_row(curve, names[curve.cluster]) for curve in survival.curves]
    drawn = sorted(sorted(survival.curves, key=lambda c: -len(c.times))[:CURVES], key=lambda c: c.cluster)
    about = (
        f"A curve is the share of a cluster still without the event ({follow_up.event_name}); a tick is a censored "
        "sample, and a band the 95% interval. "
        "The test allows for nothing else, such as age or stage, nor for other values of k that you tried."
    )
    about += f" The figure shows the {CURVES} largest clusters; the test has all." * (len(rows) > CURVES)
    table = PageTable(("cluster", "samples", "events", "median time"), rows)
    return Section("survival", "Survival", [finding], about, _figure(drawn, survival, follow_up, names), table)


def cox_section(cox: Cox) -> Section:
    """The hazard ratios."""
    figure, axes = drawing.canvas(7.5, 0.9 + 0.26 * len(cox.terms))
    rows = []
    for at, term in enumerate(cox.terms):
        if term.hazard_ratio is None or term.p is None:
            rows.append((term.term, f"not estimated: {term.reason}", "", ""))
            axes.text(1, at, f"  {term.reason}", va="center_baseline", color=drawing.GREY)
        else:
            rows.append((term.term, f"{term.hazard_ratio:.3g}", f"{term.low:.3g} to {term.high:.3g}", chance(term.p)))
            axes.plot(np.array([term.low, term.high]), [at, at], color=drawing.BLUE)
            axes.plot(term.hazard_ratio, at, "s", color=drawing.BLUE, markersize=5)
    axes.axvline(1, color=drawing.GREY, linewidth=0.8, zorder=0)
    axes.set(xscale="log", xlabel=f"hazard ratio; clusters are set against cluster {short(cox.reference)}")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5), numticks=12), major_formatter="{x:g}", minor_formatter="")
    drawing.name_rows(axes, [short(term.term, 40) for term in cox.terms])
    finding = (
        f"A Cox model of {counted(cox.events, 'event')} in {counted(cox.samples, 'sample')} gives these hazard ratios."
    )
    about = (
        f"Clusters are set against cluster {cox.reference}, and a number counts per unit. The model has the samples "
        "with every covariate. It assumes that each ratio is constant over time, which crossing curves contradict. "
        "With under about ten events for each term, the intervals are unreliable."
    )
    table = PageTable(("term", "hazard ratio", "95% interval", "p"), rows, (0,))
    return Section("cox", "Hazard ratios", [finding], about, figure, table)


def _row(curve: Curve, name: str) -> tuple[str, ...]:
    median = "not reached" if curve.median is None else f"{round(curve.median, 2):g}"
    return name, f"{len(curve.times):,}", f"{curve.events.sum():,}", median


def _equals(p: float) -> str:
    return chance(p) if chance(p).startswith("<") else f"= {chance(p)}"


def _figure(curves: list[Curve], survival: Survival, follow_up: FollowUp, names: list[str]) -> Figure:
    k, titles = len(names), [titled(names[curve.cluster]) for curve in curves]
    below = 0.19 * len(curves)
    figure = Figure((7.5, 3.7 + below), layout="constrained")
    axes, table = figure.subplots(2, height_ratios=(3, below))
    # The clusters' own colours come round again, and two curves must not share one.
    colours = drawing.colours(k)[[curve.cluster for curve in curves] if k <= 20 else slice(len(curves))]
    for curve, colour, title in zip(curves, colours, titles, strict=True):
        band = map(_thinned, (curve.steps, *curve.band))
        axes.fill_between(*band, step="post", color=colour, alpha=0.45 / max(len(curves), 3), linewidth=0)
        censored = _thinned(np.unique(curve.times[~curve.events]), MARKS)
        axes.step(
            _thinned(curve.steps),
            _thinned(curve.surviving),
            where="post",
            color=colour,
            label=title,
        )
        axes.plot(censored, curve.at(censored), "|", color=colour, markersize=5)
    end = max(curve.steps[-1] for curve in curves) or 1.0
    ticks = [tick for tick in MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(0, end) if tick <= end]
    axes.set(xlim=(-0.04 * end, 1.03 * end), ylim=(0, 1.03), xticks=ticks)
    axes.set(xlabel=short(follow_up.time_name, 60), ylabel="share without the event")
    axes.set_title("" if survival.p is None else f"log-rank p {_equals(survival.p)}", loc="right")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    table.set_xlim(axes.get_xlim())
    _at_risk(table, curves, titles, colours, ticks)
    return figure


def _thinned(values: Array, most: int = STEPS) -> Array:
    return values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(int)]


def _at_risk(axes: Axes, curves: list[Curve], titles: list[str], colours: Array, ticks: list[float]) -> None:
    drawing.name_rows(axes, titles)
    for row, (curve, name) in enumerate(zip(curves, axes.get_yticklabels(), strict=True)):
        name.set_color(colours[row])
        for tick in ticks:
            axes.text(tick, row, f"{curve.at_risk(tick):,}", ha="center", va="center_baseline")
    axes.set_title("number at risk", loc="left", size=9)
    axes.set_xticks([])
    axes.spines[:].set_visible(False)
