"""Compare methods on one problem by paired t-tests, and over several data sets by their ranks.

The comparison over data sets follows Demšar, "Statistical comparisons of classifiers over multiple data sets" (2006).
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.numeric.arrays import Array

SIGNIFICANCE = 0.05
_EQUAL_DIGITS = 9
"""Scores that agree to so many decimals are tied."""

Repeats = Mapping[Hashable, float | None]
"""A method's score in each repeat of a problem; None for a failed run. Equal keys mean equal masks."""


@dataclass(frozen=True)
class Standing:
    """How one method did on one problem."""

    runs: int
    failed: int
    mean: float | None
    sd: float | None
    rank: float
    """From 1; tied methods share the mean of their places."""
    best: bool
    p: float | None = None
    """Of the paired test against the best, after Holm's correction; None for the best, and without two pairs."""

    @property
    def worse(self) -> bool:
        """Whether the test tells this method from the best."""
        return self.p is not None and self.p < SIGNIFICANCE


def standings(
    methods: Mapping[str, Repeats], lower_is_better: bool = False, untested: Collection[str] = ()
) -> dict[str, Standing]:
    """The methods on one problem. Those in ``untested`` enter no paired test.

    A mean over the runs that happened to succeed flatters, so a method with a failed run ranks behind those without.
    """
    from scipy.stats import rankdata

    scores = {name: [score for score in runs.values() if score is not None] for name, runs in methods.items()}
    # A standing is decided first by whether any run failed, and then by the mean. Lower is better in both.
    sign = 1 if lower_is_better else -1
    merits = {}
    for name, values in scores.items():
        has_failed = len(values) < len(methods[name])
        signed_mean = round(sign * float(np.mean(values)), _EQUAL_DIGITS) if values else np.inf
        merits[name] = (has_failed, signed_mean)
    order = sorted(set(merits.values()))
    ranks = rankdata([order.index(merit) for merit in merits.values()])
    found = {}
    for (name, values), rank in zip(scores.items(), ranks, strict=True):
        found[name] = Standing(
            runs=len(methods[name]),
            failed=len(methods[name]) - len(values),
            mean=float(np.mean(values)) if values else None,
            sd=float(np.std(values, ddof=1)) if len(values) > 1 else None,
            rank=float(rank),
            best=bool(values) and merits[name] == order[0],
        )
    leader = next((name for name in found if found[name].best), None)
    if leader is None or leader in untested:
        return found
    # A method that is behind only for its failures is not tested: its mean is no worse.
    behind = [name for name in found if name not in untested and merits[name][1] > merits[leader][1]]
    tests = {name: p for name in behind if (p := paired_p(methods[leader], methods[name])) is not None}
    for name, adjusted_p in zip(tests, holm(list(tests.values())), strict=True):
        found[name] = replace(found[name], p=adjusted_p)
    return found


def paired_p(first: Repeats, second: Repeats) -> float | None:
    """The two-sided p-value of a paired t-test over the repeats that both finished; None with fewer than two."""
    from scipy.stats import ttest_1samp

    pairs = [(score, second.get(repeat)) for repeat, score in first.items()]
    gaps = np.round([a - b for a, b in pairs if a is not None and b is not None], _EQUAL_DIGITS)
    if len(gaps) < 2:
        return None
    if not np.ptp(gaps):
        return 0.0 if gaps[0] else 1.0
    return float(ttest_1samp(gaps, 0).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values after Holm's step-down correction."""
    from statsmodels.stats.multitest import multipletests

    return list(map(float, multipletests(p_values, method="holm")[1])) if p_values else []


def mean_ranks(problems: Sequence[Mapping[str, Standing]]) -> tuple[dict[str, float], int]:
    """Each method's mean rank, and the number of problems behind it: those that all ran and some finished."""
    methods = list(dict.fromkeys(name for problem in problems for name in problem))
    shared = [problem for problem in problems if len(problem) == len(methods)]
    finished = [problem for problem in shared if any(standing.best for standing in problem.values())]
    if not finished:
        return {}, 0
    means = {name: float(np.mean([problem[name].rank for problem in finished])) for name in methods}
    return means, len(finished)


@dataclass(frozen=True)
class Duel:
    """The data sets on which one method wins, ties and loses against another."""

    against: str
    wins: int
    ties: int
    losses: int
    p: float | None
    """Of Wilcoxon's signed-rank test, after Holm's correction; None for a method that enters no paired test."""


@dataclass(frozen=True)
class Ranks:
    """The methods' ranks over the data sets that all of them have a score for."""

    mean: dict[str, float]
    """The best method comes first."""
    datasets: int
    friedman_p: float | None
    """None for two methods, and where all scores are tied."""
    critical_difference: float
    """Two mean ranks that are further apart than this differ by Nemenyi's test."""

    @classmethod
    def of(cls, methods: Sequence[str], merits: Array) -> "Ranks":
        """``merits`` is data sets by methods, and higher is better."""
        from scipy import stats

        datasets, count = merits.shape
        ranks = stats.rankdata(-merits.round(_EQUAL_DIGITS), axis=1)
        friedman_p = None
        if count > 2 and np.ptp(ranks):
            friedman_p = float(stats.friedmanchisquare(*ranks.T).pvalue)
        studentized_range = stats.studentized_range.ppf(1 - SIGNIFICANCE, count, np.inf)
        critical_difference = studentized_range * np.sqrt(count * (count + 1) / (12 * datasets))
        means = sorted(zip(methods, ranks.mean(axis=0).tolist(), strict=True), key=lambda pair: pair[1])
        return cls(dict(means), datasets, friedman_p, float(critical_difference))

    def cliques(self) -> list[tuple[float, float]]:
        """The lowest and highest mean rank of each largest set of methods that the test cannot tell apart."""
        ranks = list(self.mean.values())
        is_significant = self.friedman_p is None or self.friedman_p < SIGNIFICANCE
        reach = self.critical_difference if is_significant else np.inf
        cliques, covered = [], 0
        for first, lowest in enumerate(ranks):
            last = max(at for at, rank in enumerate(ranks) if rank - lowest <= reach)
            if last > max(first, covered):
                cliques.append((lowest, ranks[last]))
                covered = last
        return cliques


def duels(leads: Mapping[str, Array], untested: Collection[str]) -> list[Duel]:
    """``leads`` has, for each other method, how far one method is ahead of it on each data set; 0 is a tie."""
    from scipy.stats import wilcoxon

    tested = {name: lead for name, lead in leads.items() if name not in untested and len(lead)}
    p_values = [float(wilcoxon(lead[lead != 0]).pvalue) if lead.any() else 1.0 for lead in tested.values()]
    corrected = dict(zip(tested, holm(p_values), strict=True))
    return [
        Duel(name, int((lead > 0).sum()), int((lead == 0).sum()), int((lead < 0).sum()), corrected.get(name))
        for name, lead in leads.items()
    ]
