"""Kaplan-Meier curves with numbers at risk."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bacdl_cli.core.analysis.followup import FollowUp
from bacdl_cli.core.analysis.markers import SIGNIFICANT
from bacdl_cli.core.analysis.survival import Curve, Survival
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import short
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import chance
from bacdl_cli.core.utils.wording import counted

CURVES = 10
STEPS, MARKS = 500, 120
"""The most that a curve is drawn with."""


def survival_section(survival: Survival, follow_up: FollowUp, k: int) -> Section:
    """The curves of the largest clusters, and the test of all."""
    basis = f"{counted(survival.events, 'event')} in {counted(survival.samples, 'sample')}"
    if survival.p is None:
        finding = f"Survival cannot be compared: no event sets two clusters apart ({basis})."
    else:
        verdict = "differs between the clusters" if survival.p < SIGNIFICANT else "does not differ by more than chance"
        finding = f"Survival {verdict} ({survival.test}: p {_equals(survival.p)}; {basis})."
    rows = list(map(_row, survival.curves))
    drawn = sorted(sorted(survival.curves, key=lambda c: -len(c.times))[:CURVES], key=lambda c: c.cluster)
    about = (
        f"A curve is the share of a cluster still without the event ({follow_up.event_name}); a tick is a censored "
        "sample. The test allows for nothing else, such as age or stage, nor for other values of k that you tried."
    )
    about += f" The figure shows the {CURVES} largest clusters; the test has all." * (len(rows) > CURVES)
    table = PageTable(("cluster", "samples", "events", "median time"), rows)
    return Section("survival", "Survival", [finding], about, _figure(drawn, survival, follow_up, k), table)


def _row(curve: Curve) -> tuple[str, ...]:
    median = "not reached" if curve.median is None else f"{round(curve.median, 2):g}"
    return str(curve.cluster), f"{len(curve.times):,}", f"{curve.events.sum():,}", median


def _equals(p: float) -> str:
    return chance(p) if chance(p).startswith("<") else f"= {chance(p)}"


def _figure(curves: list[Curve], survival: Survival, follow_up: FollowUp, k: int) -> Figure:
    below = 0.19 * len(curves)
    figure = Figure((7.5, 3.7 + below), layout="constrained")
    axes, table = figure.subplots(2, height_ratios=(3, below))
    # The clusters' own colours come round again, and two curves must not share one.
    colours = drawing.colours(k)[[curve.cluster for curve in curves] if k <= 20 else slice(len(curves))]
    for curve, colour in zip(curves, colours, strict=True):
        censored = _thinned(np.unique(curve.times[~curve.events]), MARKS)
        axes.step(
            _thinned(curve.steps),
            _thinned(curve.surviving),
            where="post",
            color=colour,
            label=f"cluster {curve.cluster}",
        )
        axes.plot(censored, curve.at(censored), "|", color=colour, markersize=5)
    end = max(curve.steps[-1] for curve in curves) or 1.0
    ticks = [tick for tick in MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(0, end) if tick <= end]
    axes.set(xlim=(-0.04 * end, 1.03 * end), ylim=(0, 1.03), xticks=ticks)
    axes.set(xlabel=short(follow_up.time_name, 60), ylabel="share without the event")
    axes.set_title("" if survival.p is None else f"log-rank p {_equals(survival.p)}", loc="right")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    table.set_xlim(axes.get_xlim())
    _at_risk(table, curves, colours, ticks)
    return figure


def _thinned(values: Array, most: int = STEPS) -> Array:
    return values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(int)]


def _at_risk(axes: Axes, curves: list[Curve], colours: Array, ticks: list[float]) -> None:
    drawing.name_rows(axes, [f"cluster {curve.cluster}" for curve in curves])
    for row, (curve, name) in enumerate(zip(curves, axes.get_yticklabels(), strict=True)):
        name.set_color(colours[row])
        for tick in ticks:
            axes.text(tick, row, f"{curve.at_risk(tick):,}", ha="center", va="center_baseline")
    axes.set_title("number at risk", loc="left", size=9)
    axes.set_xticks([])
    axes.spines[:].set_visible(False)
