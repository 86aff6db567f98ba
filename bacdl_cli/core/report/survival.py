"""Kaplan-Meier curves with their numbers at risk, and the log-rank tests."""

import math
import re

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bacdl_cli.core.analysis.markers import SIGNIFICANT
from bacdl_cli.core.analysis.survival import MOST_PAIRED, Curve, Survival, largest_curves
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.report import plots
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import joined, p_equals, p_value
from bacdl_cli.core.report.study import Outcomes
from bacdl_cli.core.utils.wording import counted

MOST_CURVES = 10
MOST_BANDS = 3
"""More bands than this would hide each other, so each curve then has its band in a small panel of its own."""
MOST_STEPS, MOST_MARKS = 500, 120
_UNIT = re.compile(r"(?<![a-z])(hour|day|week|month|year)s?(?![a-z])", re.IGNORECASE)


def survival_section(outcomes: Outcomes, names: list[str], time_unit: str | None) -> Section:
    """The curves of the largest clusters, and the tests. ``time_unit`` may also be in the name of the time's column."""
    survival, follow_up = outcomes.survival, outcomes.follow_up
    basis = f"{counted(survival.events, 'event')} in {counted(survival.samples, 'sample')}"
    if survival.p is None:
        findings = [f"Survival cannot be compared: no event sets two clusters apart ({basis})."]
    else:
        verdict = "differs between the clusters" if survival.p < SIGNIFICANT else "does not differ by more than chance"
        findings = [f"Survival {verdict} ({survival.test}: p {p_equals(survival.p)}; {basis})."]

    folds = []
    if len(survival.pairs) > 1:
        pairs = [(" and ".join(names[cluster] for cluster in pair.clusters), pair) for pair in survival.pairs]
        rows = [(named, pair.test, p_value(pair.p), p_value(pair.p_adjusted)) for named, pair in pairs]
        differing = [named for named, pair in pairs if pair.p_adjusted < SIGNIFICANT]
        sentence = f"Tested in pairs, {len(differing)} of {len(pairs)} differ at an adjusted p under {SIGNIFICANT}"
        sentence += f": clusters {'; '.join(differing)}." if 0 < len(differing) <= 6 else "."
        folds.append((sentence, PageTable(("clusters", "test", "p", "adjusted p"), rows, (0, 1))))

    named_units = {unit.lower() for unit in _UNIT.findall(follow_up.time_name)}
    unit = time_unit or (f"{named_units.pop()}s" if len(named_units) == 1 else follow_up.time_name)
    about = (
        f"A curve is the share of a cluster still without the event ({follow_up.event_name}). A tick is a censored "
        "sample, and a band the 95% interval. The pairs' p-values are adjusted by Benjamini and Hochberg's method. "
        "The tests allow for nothing else, such as age or stage, nor for other values of k that you tried."
    )
    limits = {f"the figure has the {MOST_CURVES}": MOST_CURVES, f"the pairs have the {MOST_PAIRED}": MOST_PAIRED}
    if reached := [f"{what} largest" for what, most in limits.items() if len(survival.curves) > most]:
        about += f" Of the clusters, {joined(reached)}."
    header = ("cluster", "samples", "events", f"median ({unit})", "95% interval")
    table = PageTable(header, [_row(curve, names[curve.cluster]) for curve in survival.curves], (0,))
    figure = _figure(survival, names, f"Time ({plots.short(unit, 60)})")
    return Section("survival", "Survival", findings, about, figure, table, folds)


def _row(curve: Curve, name: str) -> tuple[str, ...]:
    median, low, high = (
        "not reached" if time is None else f"{time:,.0f}" if time >= 1000 else f"{time:.4g}"
        for time in (curve.median, *curve.median_interval)
    )
    interval = "" if curve.median_interval[0] is None else f"{low} to {high}"
    return name, f"{len(curve.times):,}", f"{curve.events.sum():,}", median, interval


def _figure(survival: Survival, names: list[str], time_title: str) -> Figure:
    curves = largest_curves(survival.curves, MOST_CURVES)
    titles = plots.distinct_short([plots.titled(names[curve.cluster]) for curve in curves])
    # The clusters' own colours come round again after 20, and two curves must not share one.
    colours = plots.colours(len(names))[[curve.cluster for curve in curves] if len(names) <= 20 else slice(len(curves))]
    end = max(curve.steps[-1] for curve in curves) or 1.0
    ticks = [tick for tick in MaxNLocator(7, steps=[1, 2, 3, 5, 6, 10]).tick_values(0, end) if tick <= end]

    has_panels = len(curves) > MOST_BANDS
    table_height = 0.19 * len(curves)
    figure = Figure((plots.WIDE if has_panels else 7, 3.8 + table_height), layout="constrained")
    halves = figure.subfigures(1, 2, squeeze=False, width_ratios=(2, 1))[0] if has_panels else [figure]
    axes, table = halves[0].subplots(2, height_ratios=(3, table_height))
    for curve, colour, title in zip(curves, colours, titles, strict=True):
        _draw_curve(axes, curve, colour, with_band=not has_panels, label=title)
        censored = _thinned(np.unique(curve.times[~curve.events]), MOST_MARKS)
        axes.plot(censored, curve.at(censored), "|", color=colour, markersize=5)
    axes.set(xlim=(-0.04 * end, 1.03 * end), ylim=(0, 1.03), xticks=ticks)
    axes.set(xlabel=time_title, ylabel="Survival probability")
    if survival.p is not None:
        axes.text(0.02, 0.03, f"Log-rank p {p_equals(survival.p)}", transform=axes.transAxes)
    table.set_xlim(axes.get_xlim())
    _draw_at_risk(table, curves, titles, colours, ticks)

    if not has_panels:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=MOST_BANDS, **(plots.KEY | {"fontsize": 9}))
        return figure
    for at, (curve, colour, title) in enumerate(zip(curves, colours, titles, strict=True)):
        panel = halves[1].add_subplot(math.ceil(len(curves) / 2), 2, at + 1)
        _draw_curve(panel, curve, colour, with_band=True)
        panel.set(xlim=(0, end), ylim=(0, 1.03), xticks=[0, ticks[-1]], yticks=[0, 1])
        panel.set_title(title, size=8 if len(title) < 22 else 6, pad=3)
        panel.tick_params(labelsize=7)
    return figure


def _draw_curve(axes: Axes, curve: Curve, colour: Array, with_band: bool, label: str = "") -> None:
    steps = _thinned(curve.steps)
    axes.step(steps, _thinned(curve.surviving), where="post", color=colour, label=label)
    if with_band:
        low, high = map(_thinned, curve.band)
        axes.fill_between(steps, low, high, step="post", color=colour, alpha=0.18, linewidth=0)


def _thinned(values: Array, most: int = MOST_STEPS) -> Array:
    return values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(int)]


def _draw_at_risk(axes: Axes, curves: list[Curve], titles: list[str], colours: Array, ticks: list[float]) -> None:
    plots.name_rows(axes, titles)
    for row, (curve, name) in enumerate(zip(curves, axes.get_yticklabels(), strict=True)):
        name.set_color(colours[row])
        for tick in ticks:
            axes.text(tick, row, f"{curve.at_risk(tick):,}", ha="center", va="center_baseline")
    axes.set_title("Number at risk", loc="left", size=9)
    axes.set_xticks([])
    axes.spines[:].set_visible(False)
