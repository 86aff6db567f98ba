"""A sweep's comparison table, before it is set in LaTeX, Markdown or HTML: methods across, problems down."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from pandas import DataFrame

from bacdl_cli.core.analysis.comparison import SIGNIFICANCE, Repeats, Standing, mean_ranks, standings
from bacdl_cli.core.report.measures import MEASURES, Measure
from bacdl_cli.core.report.phrases import SCORES, joined
from bacdl_cli.core.report.saved_sweep import SavedSweep
from bacdl_cli.core.report.sweep_scores import ordered, worded
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import counted

TUNED = ("k", "lambda", "beta", "anchors", "parameters")
"""Of several values of these, a method is shown at its best. An ablation gets a column of its own."""
WORSE, BY_LABELS, BY_QUALITY = "*", "†", "‡"


@dataclass(frozen=True)
class Pick:
    """The setting at which a method is shown, where the sweep tried several."""

    words: str
    mark: str
    """``BY_LABELS`` or ``BY_QUALITY``."""


@dataclass(frozen=True)
class Problem:
    """A data set at a missing ratio: a row of the table."""

    dataset: str
    ratio: str
    standings: Mapping[str, Standing]
    picks: Mapping[str, Pick]


@dataclass(frozen=True)
class Cell:
    """What a cell says, in parts that each markup sets in its own way."""

    mean: str = ""
    sd: str = ""
    bold: bool = False
    marks: str = ""
    remark: str = ""


@dataclass(frozen=True)
class Comparison:
    """The table's numbers, and its text."""

    metric: str
    methods: list[str]
    problems: list[Problem]
    remarks: list[str]
    """What the reader must know beside the marks' meanings."""
    percent: bool = False

    @property
    def measure(self) -> Measure:
        """How the metric is named and printed."""
        measure = MEASURES[self.metric]
        return (
            replace(measure, words=f"{measure.words} (%)", decimals=2, factor=100)
            if self.percent and self.metric in SCORES
            else measure
        )

    @property
    def ranks(self) -> tuple[dict[str, float], int]:
        """The mean ranks, and the rows that they cover."""
        return mean_ranks([problem.standings for problem in self.problems])

    @property
    def stub(self) -> list[str]:
        """The titles of the columns that name a row."""
        return ["data set", "missing ratio"][: 1 + any(float(problem.ratio) for problem in self.problems)]

    def rows(self) -> Iterator[tuple[list[str], list[Cell]]]:
        """Each problem's names and cells. A data set is named in each of its rows."""
        for problem in self.problems:
            yield [problem.dataset, problem.ratio][: len(self.stub)], [self._cell(problem, m) for m in self.methods]

    def rank_row(self) -> list[Cell]:
        """The mean ranks; none for a single method."""
        ranks = self.ranks[0] if len(self.methods) > 1 else {}
        return [Cell(f"{ranks[name]:.2f}", bold=ranks[name] == min(ranks.values())) for name in self.methods if ranks]

    def caption(self) -> list[str]:
        """The sentences that say how to read the table."""
        every = [standing for problem in self.problems for standing in problem.standings.values()]
        marks = {pick.mark for problem in self.problems for pick in problem.picks.values()}
        fewest, most = min(standing.runs for standing in every), max(standing.runs for standing in every)
        runs = f"mean ± sd over {f'{fewest} to ' * (fewest < most)}{most} runs" if most > 1 else "one run each"
        words = self.measure.words
        said = [f"{words[0].upper()}{words[1:]}{' (lower is better)' * self.measure.lower_is_better}, {runs}."]
        if len(self.methods) > 1:
            said.append("The best of each row is in bold.")
        if any(standing.p is not None for standing in every):
            level = f"p < {SIGNIFICANCE} after Holm's correction in its row"
            said.append(f"{WORSE} marks a score worse than the best in a paired t-test ({level}).")
        if BY_LABELS in marks:
            said.append(f"{BY_LABELS} marks the best of several settings, picked with the true labels (optimistic).")
        if BY_QUALITY in marks:
            said.append(f"{BY_QUALITY} marks the best of several settings, picked by quality, without labels.")
        if any(standing.failed for standing in every):
            said.append("A mean leaves out failed runs, and a method with any ranks behind those with none.")
        if self.rank_row() and self.ranks[1] < len(self.problems):
            said.append(f"Mean ranks cover the {counted(self.ranks[1], 'row')} that all methods ran and some finished.")
        return said + self.remarks

    def record(self) -> dict[str, Any]:
        """The numbers, as JSON."""
        cells = [
            {"dataset": problem.dataset, "missing_ratio": float(problem.ratio), "method": name, **asdict(standing)}
            | {"picked": pick.words if (pick := problem.picks.get(name)) else None}
            for problem in self.problems
            for name, standing in problem.standings.items()
        ]
        return {"metric": self.metric, "cells": cells, "mean_ranks": self.ranks[0]}

    def _cell(self, problem: Problem, method: str) -> Cell:
        standing, pick = problem.standings.get(method), problem.picks.get(method)
        if standing is None or standing.mean is None:
            return Cell(remark="failed" if standing else "not run")
        return Cell(
            mean=self.measure.text(standing.mean),
            sd="" if standing.sd is None else self.measure.text(standing.sd),
            bold=standing.best and len(self.methods) > 1,
            marks=WORSE * standing.worse + (pick.mark if pick else ""),
            remark=f"({standing.failed} of {standing.runs} failed)" if standing.failed else "",
        )


@dataclass(frozen=True)
class Blocks:
    """Several scores in one table, a block of rows for each, as papers in this field print them."""

    blocks: list[Comparison]

    @property
    def methods(self) -> list[str]:
        return self.blocks[0].methods

    @property
    def stub(self) -> list[str]:
        return ["score", *self.blocks[0].stub]

    def rows(self) -> Iterator[tuple[list[str], list[Cell]]]:
        """As a ``Comparison``'s, after the score's name. Each block ends in its mean ranks."""
        for block in self.blocks:
            title = {"acc": "ACC", "purity": "Purity"}.get(block.metric, MEASURES[block.metric].words)
            title += " (%)" * (block.measure.factor > 1)
            yield from (([title, *names], cells) for names, cells in block.rows())
            if (ranks := block.rank_row()) and len(block.problems) > 1:
                yield [title, "mean rank", *[""] * (len(block.stub) - 1)], ranks

    def rank_row(self) -> list[Cell]:
        return []

    def caption(self) -> list[str]:
        captions = [block.caption() for block in self.blocks]
        scores, runs = joined(block.measure.words for block in self.blocks), captions[0][0].rpartition(", ")[2]
        return [
            f"{scores[0].upper()}{scores[1:]}, {runs}",
            *dict.fromkeys(said for rest in captions for said in rest[1:]),
        ]


def compare(sweep: SavedSweep, metric: str | None = None) -> Comparison:
    """The methods by ``metric``, or else by accuracy, or by quality if there were no true labels."""
    metric = _checked(sweep, metric)
    results = sweep.results.assign(entry=list(map(_entry, sweep.results["method"], sweep.results["without"])))
    # Without resampling, a run's stability is its agreement with the other runs, so the runs are not independent.
    test = metric != "stability" or (results["resamples"] != "").any()
    problems, lacking = [], []
    for dataset, runs in results.groupby("dataset", sort=False):
        if runs["ok"].any() and runs[metric].isna().all():
            lacking.append(dataset)
            continue
        for ratio in ordered(runs["missing_ratio"]):
            rivals = runs[runs["missing_ratio"] == ratio].groupby("entry", sort=False)
            best = {entry: _best_setting(rival) for entry, rival in rivals}
            repeats = {entry: scores for entry, (standing, _) in best.items() if (scores := _repeats(standing, metric))}
            picks = {entry: pick for entry, (_, pick) in best.items() if pick and entry in repeats}
            problems.append(
                Problem(
                    dataset,
                    ratio,
                    standings(repeats, MEASURES[metric].lower_is_better, test and MEASURES[metric].is_tested),
                    picks,
                )
            )

    remarks = _about_k(sweep)
    if lacking:
        remarks.append(f"Left out for lack of {MEASURES[metric].needs}: {joined(lacking)}.")
    return Comparison(metric, list(results["entry"].unique()), problems, remarks)


def _about_k(sweep: SavedSweep) -> list[str]:
    """That too is something which the true labels gave the methods."""
    asked = sweep.results.groupby("dataset")["k"].agg(set)
    if not sweep.classes or any(asked.get(name) != {str(classes)} for name, classes in sweep.classes.items()):
        return []
    return [f"k is the number of true classes{', where those are known' * (len(sweep.classes) < len(sweep.samples))}."]


def _checked(sweep: SavedSweep, metric: str | None) -> str:
    if metric is None:
        return sweep.measure
    names = {name.lower(): key for key, measure in MEASURES.items() for name in (key, measure.words)}
    if metric.lower() not in names:
        raise InputError(f"--metric takes {', '.join(MEASURES)}, not {metric!r}")
    key = names[metric.lower()]
    if sweep.results[key].isna().all():
        raise InputError(
            f"this sweep has no {MEASURES[key].words}, which needs {MEASURES[key].needs}; try --metric quality"
        )
    return key


def _entry(method: str, without: str) -> str:
    return method if without in ("", "none") else f"{method} without {without}"


def _best_setting(runs: DataFrame) -> tuple[DataFrame, Pick | None]:
    """The runs of one method's best setting. It is the same for every metric, so all tables show the same runs."""
    varied = [column for column in TUNED if runs[column].nunique() > 1]
    if not varied:
        return runs, None
    by = "acc" if runs["acc"].notna().any() else "quality"
    settings = [group for _, group in runs.groupby(varied, sort=False)]
    best = max(settings, key=lambda group: (group["ok"].all(), group["ok"].any(), group[by].mean()))
    words = ", ".join(worded(column, best[column].iloc[0]) for column in varied)
    return best, Pick(words, BY_LABELS if by == "acc" else BY_QUALITY) if best["ok"].any() else None


def _repeats(runs: DataFrame, metric: str) -> Repeats:
    kept = runs[~runs["ok"] | runs[metric].notna()]
    columns = zip(kept["fold"], kept["seed"], kept["ok"], kept[metric], strict=True)
    return {(fold, seed): float(score) if ok else None for fold, seed, ok, score in columns}
