"""The forest plot of the hazard ratios, unadjusted and adjusted, with their counts and intervals beside it."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from bacdl_cli.core.analysis.cox import EVENTS_PER_TERM, Cox, HazardRatios, Term
from bacdl_cli.core.analysis.markers import SIGNIFICANT
from bacdl_cli.core.report import plots
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import joined, p_equals, p_value
from bacdl_cli.core.report.study import Outcomes
from bacdl_cli.core.utils.wording import counted

LINE, COUNTS, PLOT, RATIO, P = 0.2, 0.95, 2.4, 1.75, 0.6
"""In inches: the height of a line of text, and the widths of the columns."""
LETTERS = 44
"""A longer label is wrapped."""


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
    width, height = lefts[-1] + ratio_width + P, tops[-1] + 0.55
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
    low, high = float(np.clip(low, 1e-4, 0.45)), float(np.clip(high, 2.2, 1e4))
    axes.set_xlim(low, high)
    locator = LogLocator(subs=(1, 2, 5), numticks=12) if high / low < 150 else LogLocator(numticks=5)
    axes.xaxis.set(major_locator=locator, major_formatter="{x:g}", minor_formatter="")
    axes.spines["left"].set_visible(False)
