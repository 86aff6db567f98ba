"""Kaplan-Meier curves of the clusters, and the log-rank test between them."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import stats

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError

FEW_EVENTS = 5
"""Where a cluster's share of the events would be under this, the log-rank test's chi-square gives too low a p."""
PERMUTED_CELLS, MOST_PERMUTATIONS, FEWEST_PERMUTATIONS = 10_000_000, 19_999, 999


@dataclass(frozen=True, eq=False)
class Curve:
    """One cluster's follow-up, and its Kaplan-Meier estimate."""

    cluster: int
    times: Array
    events: Array
    steps: Array
    """The times at which the estimate is given, rising from 0."""
    surviving: Array
    band: Array
    """Two rows: the pointwise 95% interval, by Greenwood's variance on the log-log scale; NaN where it has none."""

    @classmethod
    def of(cls, cluster: int, times: Array, events: Array) -> "Curve":
        """``events`` is false for a censored sample."""
        estimate = stats.ecdf(stats.CensoredData.right_censored(times, ~events)).sf
        with warnings.catch_warnings(action="ignore"):
            interval = estimate.confidence_interval(method="log-log")
        band = np.array([np.r_[1, end.probabilities] for end in (interval.low, interval.high)])
        return cls(cluster, times, events, np.r_[0, estimate.quantiles], np.r_[1, estimate.probabilities], band)

    @property
    def median(self) -> float | None:
        """The first time by which half have had the event, if there is one."""
        reached = self.steps[self.surviving <= 0.5 + 1e-12]
        return float(reached[0]) if len(reached) else None

    def at(self, times: Array) -> Array:
        """The estimate at these times."""
        surviving: Array = self.surviving[np.searchsorted(self.steps, times, "right") - 1]
        return surviving

    def at_risk(self, time: float) -> int:
        """The samples still followed at this time."""
        return int((self.times >= time).sum())


@dataclass(frozen=True, eq=False)
class Survival:
    """The clusters' curves, and whether they differ."""

    curves: list[Curve]
    samples: int
    events: int
    test: str
    p: float | None
    """None where no event happens while two clusters are followed."""


def compare_survival(times: Array, events: Array, labels: Array) -> Survival:
    """Samples with a time of NaN or the label -1 are left out."""
    rows = ~np.isnan(times) & (labels >= 0)
    if not rows.any():
        raise InputError("--survival: no clustered sample has both a time and an event status")
    times, events, labels = times[rows], events[rows].astype(bool), labels[rows]
    curves = [Curve.of(int(c), times[labels == c], events[labels == c]) for c in np.unique(labels)]
    return Survival(curves, len(times), int(events.sum()), *_log_rank(times, events, labels))


def _log_rank(times: Array, events: Array, labels: Array) -> tuple[str, float | None]:
    from statsmodels.duration.survfunc import survdiff

    # A sample that leaves before the first event says nothing, and a cluster of such makes the test singular.
    rows = times >= times[events].min(initial=np.inf)
    times, events = times[rows], events[rows]
    _, groups, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
    if len(sizes) < 2 or (events.all() and not np.ptp(times)):
        return "log-rank", None
    p = float(stats.chi2.sf(survdiff(times, events, groups)[0], len(sizes) - 1))
    if events.mean() * sizes.min() < FEW_EVENTS:
        permutations = min(max(PERMUTED_CELLS // len(times), FEWEST_PERMUTATIONS), MOST_PERMUTATIONS)
        permuted = _permuted(times, events, groups, sizes, permutations)
        # Where no permutation comes up to the data, permuting cannot say how low p is.
        if permuted > 1.5 / permutations:
            return "log-rank, by permutation", permuted
    return "log-rank", p


def _permuted(times: Array, events: Array, groups: Array, sizes: Array, permutations: int) -> float:
    """A sample's log-rank score is its event less the hazard that it has been through."""
    at_risk = len(times) + 1 - stats.rankdata(times, "min")
    order = np.argsort(times)
    hazard = np.cumsum((events / at_risk)[order])[np.searchsorted(times[order], times, "right") - 1]
    weights = np.eye(len(sizes))[groups] / np.sqrt(sizes)
    result = stats.permutation_test(
        (events - hazard,),
        lambda scores, axis: ((scores @ weights) ** 2).sum(axis),
        permutation_type="pairings",
        n_resamples=permutations,
        batch=200,
        alternative="greater",
        rng=np.random.default_rng(0),
    )
    return float(result.pvalue)
