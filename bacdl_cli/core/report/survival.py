"""The clusters' survival: Kaplan-Meier curves with their numbers at risk, and the forest plot of the hazard ratios."""

import math
import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from bacdl_cli.core.analysis.cox import EVENTS_PER_TERM, Cox, HazardRatios, Term
from bacdl_cli.core.analysis.markers import SIGNIFICANT
from bacdl_cli.core.analysis.survival import MOST_PAIRED, Curve, Survival, largest_curves
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.report import plots
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import joined, p_equals, p_value
from bacdl_cli.core.report.study import Outcomes
from bacdl_cli.core.utils.messages import counted

MOST_CURVES = 10
MOST_BANDS = 3
"""More bands than this would hide each other, so each curve then has its band in a small panel of its own."""
MOST_STEPS, MOST_MARKS = 500, 120
_UNIT = re.compile(r"(?<![a-z])(hour|day|week|month|year)s?(?![a-z])", re.IGNORECASE)

LINE, COUNTS, PLOT, RATIO, P = 0.2, 0.95, 2.4, 1.75, 0.6
"""In inches: the height of a line of text, and the widths of the columns."""
LETTERS = 44
"""A longer label is wrapped."""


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
        "sample, and a band the 95% interval. The log-rank test allows for nothing else, such as age or stage, nor for "
        "other values of k that you tried."
    )
    if folds:
        about += " The pairs' p-values are adjusted by Benjamini and Hochberg's method."
    limits = {f"the figure has the {MOST_CURVES}": MOST_CURVES, f"the pairs have the {MOST_PAIRED}": MOST_PAIRED}
    if reached := [f"{what} largest" for what, most in limits.items() if len(survival.curves) > most]:
        about += f" Of the clusters, {joined(reached)}."
    header = ("cluster", "samples", "events", f"median ({unit})", "95% interval")
    table = PageTable(header, [_row(curve, names[curve.cluster]) for curve in survival.curves], (0,))
    figure = _figure(survival, names, f"Time ({plots.short(unit, 60)})")
    return Section("survival", "Survival", findings, about, figure, table, folds)


def _time_in_words(time: float | None) -> str:
    if time is None:
        return "not reached"
    return f"{time:,.0f}" if time >= 1000 else f"{time:.4g}"


def _row(curve: Curve, name: str) -> tuple[str, ...]:
    median = _time_in_words(curve.median)
    low, high = map(_time_in_words, curve.median_interval)
    interval = "" if curve.median_interval[0] is None else f"{low} to {high}"
    return name, f"{len(curve.times):,}", f"{curve.events.sum():,}", median, interval


def _figure(survival: Survival, names: list[str], time_title: str) -> Figure:
    curves = largest_curves(survival.curves, MOST_CURVES)
    titles = plots.distinct_short([plots.titled(names[curve.cluster]) for curve in curves])
    # Beyond the first ten, the clusters' own colours are too pale for a thin line or for text.
    colours = plots.colours(len(curves))
    if len(names) <= MOST_CURVES:
        colours = plots.colours(len(names))[[curve.cluster for curve in curves]]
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


@dataclass(frozen=True)
class _Row:
    """A variable's heading, one of its levels, or a number."""

    label: str
    is_level: bool = False
    counts: str = ""
    terms: list[Term] = field(default_factory=list)
    """In the unadjusted model, and in the adjusted one if there are covariates. A reference level has none."""

    @property
    def lines(self) -> list[str]:
        return textwrap.wrap(plots.short(self.label, 10 * LETTERS), LETTERS) or [""]


def cox_warnings(ratios: HazardRatios) -> list[str]:
    """A warning if the model has too few events for its terms."""
    model = ratios.adjusted
    if not model.has_few_events:
        return []
    terms = counted(sum(term.hazard_ratio is not None for term in model.terms), "term")
    return [
        f"the Cox model has too few events for its terms: {model.events} for {terms}, where {EVENTS_PER_TERM} for each "
        "are usual, so its ratios and intervals are unreliable"
    ]


def cox_section(outcomes: Outcomes) -> Section:
    """The hazard ratios, and whether they are constant over time."""
    ratios, model = outcomes.ratios, outcomes.ratios.adjusted
    clusters, *covariates = ratios.variables
    adjusted = f", adjusted for {joined(variable.name for variable in covariates)}," if covariates else ""
    findings = [
        f"A Cox model of {counted(model.events, 'event')} in {counted(model.samples, 'sample')}{adjusted} sets the "
        f"clusters against cluster {clusters.levels[clusters.reference]}."
    ]
    if (p := model.proportional_hazards_p) is not None and p < SIGNIFICANT:
        findings.append(f"The hazards are not proportional (p {p_equals(p)}), so a ratio is only an average over time.")
    elif p is not None:
        findings.append(f"Nothing speaks against proportional hazards (p {p_equals(p)}).")
    about = (
        "An unadjusted ratio comes from a model of that variable alone, and the counts are that model's. The adjusted "
        "ones come from one model of all variables, on the samples that have them all. Proportional hazards are tested "
        "by Grambsch and Therneau's global test. --reference picks the cluster to compare with."
    )
    rows = _rows(outcomes)
    titles = ["Unadjusted", "Adjusted"] if covariates else [""]
    header = ["", "events / samples"]
    for title in titles:
        header += [f"{title} HR (95% CI)".strip(), "p"]
    cells = [[row.label, row.counts, *_texts(row, len(titles))] for row in rows]
    folds = [("The same figures as a table.", PageTable(header, cells, (0,)))]
    return Section("cox", "Hazard ratios", findings, about, _forest_plot(rows, titles, model), folds=folds)


def _rows(outcomes: Outcomes) -> list[_Row]:
    ratios, follow_up = outcomes.ratios, outcomes.follow_up
    is_followed = ~np.isnan(follow_up.times) & (ratios.variables[0].values >= 0)
    rows = []
    for variable, alone in zip(ratios.variables, ratios.unadjusted, strict=True):
        models = [alone, ratios.adjusted] if len(ratios.variables) > 1 else [alone]
        if not variable.levels:
            counts = f"{alone.events:,} / {alone.samples:,}"
            rows.append(_Row(f"{variable.name}, per unit", False, counts, _terms_named(variable.name, models)))
            continue
        rows.append(_Row("Cluster" if variable.are_clusters else variable.name))
        for level in sorted(range(len(variable.levels)), key=lambda level: level != variable.reference):
            members = is_followed & (variable.values == level)
            counts = f"{int(follow_up.events[members].sum()):,} / {members.sum():,}"
            rows.append(_Row(variable.levels[level], True, counts, _terms_named(variable.term(level), models)))
    return rows


def _terms_named(name: str, models: list[Cox]) -> list[Term]:
    return [term for model in models for term in model.terms if term.term == name]


def _texts(row: _Row, models: int) -> list[str]:
    """For each model, the ratio with its interval, and the p-value."""
    if not row.terms:
        return ["reference" if row.is_level else "", ""] * models
    texts = []
    for term in row.terms:
        if term.hazard_ratio is None or term.low is None or term.high is None:
            texts += [str(term.reason), ""]
        else:
            # A ratio per unit may be very near 1, and its interval must still show two different ends.
            decimals = int(np.clip(np.ceil(-np.log10(term.high - term.low + 1e-12)) + 1, 2, 6))
            ratio, low, high = (
                f"{value:.{decimals}f}" if 0.01 <= value < 100 else f"{value:.3g}"
                for value in (term.hazard_ratio, term.low, term.high)
            )
            texts += [f"{ratio} ({low} to {high})", p_value(term.p)]
    return texts


def _forest_plot(rows: list[_Row], titles: list[str], adjusted: Cox) -> Figure:
    """All is placed in inches, from the top left corner."""
    label_width = 0.45 + max(plots.text_width(line) for row in rows for line in row.lines)
    longest = max(plots.text_width(text) for row in rows for text in _texts(row, len(titles)))
    ratio_width = max(RATIO, longest + 0.2)
    plot_left = label_width + COUNTS
    lefts = [plot_left + PLOT + 0.15 + at * (ratio_width + P) for at in range(len(titles))]
    tops = 0.55 + np.cumsum([0, *(LINE * len(row.lines) + 0.04 for row in rows)])
    width = lefts[-1] + ratio_width + P
    height = tops[-1] + 0.55
    figure = Figure((width, height))

    def write(x: float, y: float, text: str, **style: Any) -> None:
        figure.text(x / width, 1 - y / height, text, va="center", **style)

    write(plot_left - 0.12, 0.36, "Events / n", ha="right", weight="bold")
    colours = [plots.SLATE, plots.BLUE][-len(titles) :]
    for left, title, colour in zip(lefts, titles, colours, strict=True):
        size = f" (n = {adjusted.samples:,})" if title == "Adjusted" else ""
        write(left, 0.17, title + size, weight="bold", color=colour)
        write(left, 0.36, "HR (95% CI)", weight="bold")
        write(left + ratio_width, 0.36, "p", weight="bold")

    middles = (tops[:-1] + tops[1:]) / 2
    for row, y in zip(rows, middles, strict=True):
        write(0.25 if row.is_level else 0.1, y, "\n".join(row.lines), weight="normal" if row.is_level else "bold")
        write(plot_left - 0.12, y, row.counts, ha="right")
        texts = _texts(row, len(titles))
        for left, ratio, p in zip(lefts, texts[::2], texts[1::2], strict=True):
            write(left, y, ratio)
            write(left + ratio_width, y, p)

    axes = figure.add_axes((plot_left / width, 1 - tops[-1] / height, PLOT / width, (tops[-1] - tops[0]) / height))
    axes.set_ylim(tops[-1], tops[0])
    for at, colour in enumerate(colours):
        shift = 0.09 * (at - (len(colours) - 1) / 2)
        placed = [(row.terms[at], y + shift) for row, y in zip(rows, middles, strict=True) if row.terms]
        _draw_intervals(axes, [(term, y) for term, y in placed if term.hazard_ratio is not None], colour)
    _ratio_axis(axes)
    return figure


def _draw_intervals(axes: Axes, placed: list[tuple[Term, float]], colour: str) -> None:
    ratios, lows, highs, heights = np.array([(t.hazard_ratio, t.low, t.high, y) for t, y in placed]).reshape(-1, 4).T
    axes.hlines(heights, lows, highs, color=colour, linewidth=1.1)
    axes.plot(ratios, heights, "s", color=colour, markersize=4, markerfacecolor=colour if colour == plots.BLUE else "w")


def _ratio_axis(axes: Axes) -> None:
    axes.axvline(1, color=plots.GREY, linewidth=0.8, zorder=0)
    axes.set(xscale="log", xlabel="Hazard ratio", yticks=[])
    low, high = axes.get_xlim()
    low = float(np.clip(low, 1e-4, 0.45))
    high = float(np.clip(high, 2.2, 1e4))
    axes.set_xlim(low, high)
    locator = LogLocator(subs=(1, 2, 5), numticks=12) if high / low < 150 else LogLocator(numticks=5)
    axes.xaxis.set(major_locator=locator, major_formatter="{x:g}", minor_formatter="")
    axes.spines["left"].set_visible(False)
