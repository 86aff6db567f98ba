"""The methods of a sweep compared by one measure: on each data set and missing ratio, and over the data sets."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from pandas import DataFrame

from bacdl_cli.core.analysis.comparison import Duel, Ranks, Repeats, Standing, duels, mean_ranks, standings
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.report.sweep_data import MEASURES, Measure, SavedSweep, ordered, worded
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import listed

TUNED = ("k", "lambda", "beta", "anchors", "parameters")
"""Of several values of these, a method is shown at its best. An ablation counts as a method of its own."""
BY_LABELS, BY_QUALITY = "†", "‡"
FAILURE = 1e6
"""What a failed run takes off a method's merit on a data set, so that it ranks behind all that finished."""


@dataclass(frozen=True)
class Pick:
    """The setting at which a method is shown, where the sweep tried several."""

    words: str
    mark: str
    """``BY_LABELS`` or ``BY_QUALITY``."""


@dataclass(frozen=True)
class Problem:
    """A data set at a missing ratio."""

    dataset: str
    ratio: str
    standings: Mapping[str, Standing]
    picks: Mapping[str, Pick]
    given_ratio: float | None = None
    """The measured ratio, where the data were incomplete as given and nothing more was hidden."""

    @property
    def shown_ratio(self) -> str:
        """The ratio as a table prints it."""
        return self.ratio if self.given_ratio is None else f"{self.given_ratio:.2f}, as given"


@dataclass(frozen=True)
class Comparison:
    """Every method's standing on every problem."""

    metric: str
    methods: list[str]
    problems: list[Problem]
    remarks: list[str]
    """What the reader must know beside the meanings of the marks."""
    quoted: Mapping[str, str] = field(default_factory=dict)
    """The methods whose scores are quoted, with the labels that say so."""

    @property
    def measure(self) -> Measure:
        """How the metric is named and printed."""
        return MEASURES[self.metric]

    @property
    def datasets(self) -> list[str]:
        """The data sets, in the sweep's order."""
        return list(dict.fromkeys(problem.dataset for problem in self.problems))

    def label(self, method: str) -> str:
        """A method's name in a table or a figure."""
        return self.quoted.get(method, method)

    @cached_property
    def ranks(self) -> Ranks | None:
        """The ranks over data sets, if there are several. A method that would cost half of them is left out."""
        coverage = {name: sum(name in problem.standings for problem in self.problems) for name in self.methods}
        methods = list(self.methods)
        while len(methods) > 1:
            merits = self._merits(methods)
            if len(merits) >= max(2, len(self.datasets) / 2):
                return Ranks.of(methods, merits)
            methods.remove(min(reversed(methods), key=coverage.__getitem__))
        return None

    def duels_of(self, method: str) -> list[Duel]:
        """One method against each other. Scores that a table would print alike are tied."""
        leads = {}
        for other in self.methods:
            if other != method:
                own, others = self._merits([method, other]).round(self.measure.decimals).T
                leads[other] = own - others
        is_tested = self.measure.is_tested and method not in self.quoted
        return duels(leads, untested=self.quoted if is_tested else self.methods)

    def _merits(self, methods: Sequence[str]) -> Array:
        """Data sets by methods: the mean score over the ratios that all have, signed so that more is better."""
        shared: dict[str, list[list[float]]] = {}
        for problem in self.problems:
            found = [problem.standings[name] for name in methods if name in problem.standings]
            if len(found) == len(methods) and any(standing.mean is not None for standing in found):
                shared.setdefault(problem.dataset, []).append(list(map(self._merit, found)))
        return np.array([np.mean(merits, axis=0) for merits in shared.values()]).reshape(-1, len(methods))

    def _merit(self, standing: Standing) -> float:
        if standing.mean is None:
            return -2 * FAILURE
        return self.measure.sign * standing.mean - (FAILURE if standing.failed else 0)

    def reference(self, asked: str | None) -> str:
        """The method of ``--reference``, or else the first."""
        if asked is not None and asked not in self.methods:
            raise InputError(f"--reference takes one of the methods {listed(self.methods, 12)}, not {asked!r}")
        return asked or self.methods[0]

    def record(self) -> dict[str, Any]:
        """The numbers, as JSON."""
        cells = []
        for problem in self.problems:
            place = {"dataset": problem.dataset, "missing_ratio": float(problem.ratio)}
            for name, standing in problem.standings.items():
                picked = problem.picks[name].words if name in problem.picks else None
                more = {"picked": picked, "quoted": name in self.quoted, "given_ratio": problem.given_ratio}
                cells.append(place | {"method": name} | asdict(standing) | more)
        ranks, _ = mean_ranks([problem.standings for problem in self.problems])
        return {"metric": self.metric, "cells": cells, "mean_ranks": ranks}


def compare(sweep: SavedSweep, metric: str) -> Comparison:
    """Compare the methods by the measure with this key."""
    results = sweep.results.assign(entry=list(map(_entry, sweep.results["method"], sweep.results["without"])))
    entries = list(results["entry"].unique())
    # Without resampling, a run's stability is its agreement with the other runs, so the runs are not independent.
    are_independent = metric != "stability" or (results["resamples"] != "").any()
    untested = sweep.quoted if are_independent and MEASURES[metric].is_tested else entries

    problems, lacking = [], []
    for dataset, runs in results.groupby("dataset", sort=False):
        if runs["ok"].any() and runs[metric].isna().all():
            lacking.append(dataset)
            continue
        for ratio in ordered(runs["missing_ratio"]):
            problem = _problem(runs[runs["missing_ratio"] == ratio], metric, untested, sweep.quoted)
            problems.append(
                replace(problem, given_ratio=sweep.given_ratios.get(dataset) if float(ratio) == 0 else None)
            )

    remarks = _about_k(sweep)
    if lacking:
        remarks.append(f"Left out for lack of {MEASURES[metric].needs}: {joined(lacking)}.")
    methods = [name for name in entries if any(name in problem.standings for problem in problems)]
    quoted = {name: sweep.label(name) for name in sweep.quoted if name in methods}
    return Comparison(metric, methods, problems, remarks, quoted)


def _problem(runs: DataFrame, metric: str, untested: Sequence[str], quoted: Sequence[str]) -> Problem:
    repeats, picks = {}, {}
    for entry, own_runs in runs.groupby("entry", sort=False):
        best_runs, pick = _best_setting(own_runs)
        if scores := _repeats(best_runs, metric):
            repeats[entry] = scores
            if pick:
                picks[entry] = pick
    found = standings(repeats, MEASURES[metric].lower_is_better, untested)
    for name in found.keys() & set(quoted):
        spread = float(runs.loc[runs["entry"] == name, f"{metric}_std"].iloc[0])
        found[name] = replace(found[name], sd=None if np.isnan(spread) else spread)
    return Problem(runs["dataset"].iloc[0], runs["missing_ratio"].iloc[0], found, picks)


def _about_k(sweep: SavedSweep) -> list[str]:
    """The number of clusters too is something that the true labels gave the methods."""
    own_runs = sweep.results[~sweep.results["method"].isin(sweep.quoted)]
    asked = own_runs.groupby("dataset")["k"].agg(set)
    if not sweep.classes or any(asked.get(name) != {str(classes)} for name, classes in sweep.classes.items()):
        return []
    where = ", where those are known" if len(sweep.classes) < len(sweep.samples) else ""
    return [f"k is the number of true classes{where}."]


def _entry(method: str, without: str) -> str:
    return method if without in ("", "none") else f"{method} without {without}"


def _best_setting(runs: DataFrame) -> tuple[DataFrame, Pick | None]:
    """The runs of one method's best setting. It is the same for every metric, so all tables show the same runs."""
    varied = [column for column in TUNED if len(set(runs[column])) > 1]
    if not varied:
        return runs, None
    by = "acc" if runs["acc"].notna().any() else "quality"
    settings = [group for _, group in runs.groupby(varied, sort=False)]
    best = max(settings, key=lambda group: (group["ok"].all(), group["ok"].any(), group[by].mean()))
    if not best["ok"].any():
        return best, None
    words = ", ".join(worded(column, best[column].iloc[0]) for column in varied)
    return best, Pick(words, BY_LABELS if by == "acc" else BY_QUALITY)


def _repeats(runs: DataFrame, metric: str) -> Repeats:
    """The score of each fold and seed. A failed run has None, and a run without this score is left out."""
    repeats: dict[Hashable, float | None] = {}
    for fold, seed, succeeded, score in zip(runs["fold"], runs["seed"], runs["ok"], runs[metric], strict=True):
        if not (succeeded and np.isnan(score)):
            repeats[fold, seed] = score if succeeded else None
    return repeats
