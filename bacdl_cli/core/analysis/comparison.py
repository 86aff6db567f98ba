"""Methods compared over repeated runs of the same problems: the best, paired tests against it, and mean ranks."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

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


def standings(methods: Mapping[str, Repeats], lower_is_better: bool = False, test: bool = True) -> dict[str, Standing]:
    """The methods on one problem.

    A mean over the runs that happened to succeed flatters, so a method with a failed run ranks behind those without.
    """
    from scipy.stats import rankdata

    scores = {name: [score for score in runs.values() if score is not None] for name, runs in methods.items()}
    sign = 1 if lower_is_better else -1
    merits = {
        name: (
            len(values) < len(methods[name]),
            round(sign * float(np.mean(values)), _EQUAL_DIGITS) if values else np.inf,
        )
        for name, values in scores.items()
    }
    order = sorted(set(merits.values()))
    ranks = rankdata([order.index(merit) for merit in merits.values()])
    found = {
        name: Standing(
            runs=len(methods[name]),
            failed=len(methods[name]) - len(values),
            mean=float(np.mean(values)) if values else None,
            sd=float(np.std(values, ddof=1)) if len(values) > 1 else None,
            rank=float(rank),
            best=bool(values) and merits[name] == order[0],
        )
        for (name, values), rank in zip(scores.items(), ranks, strict=True)
    }
    leader = next((name for name in found if found[name].best), None)
    if leader is None or not test:
        return found
    # A method that is behind only for its failures is not tested: its mean is no worse.
    behind = [name for name in found if merits[name][1] > merits[leader][1]]
    tests = {name: p for name in behind if (p := paired_p(methods[leader], methods[name])) is not None}
    return found | {name: replace(found[name], p=p) for name, p in zip(tests, holm(list(tests.values())), strict=True)}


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
    whole = [each for each in problems if len(each) == len(methods) and any(values.best for values in each.values())]
    return {name: float(np.mean([each[name].rank for each in whole])) for name in methods if whole}, len(whole)
