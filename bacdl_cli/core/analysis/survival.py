"""Kaplan-Meier curves of the clusters, and the log-rank test between them."""

import warnings
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats

from bacdl_cli.core.analysis.ranksum import benjamini_hochberg
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.threads import row_blocks

FEW_EVENTS = 5
"""Where a cluster's share of the events would be under this, the log-rank test's chi-square gives too low a p."""
PERMUTED_CELLS, MOST_PERMUTATIONS, FEWEST_PERMUTATIONS = 10_000_000, 19_999, 999
MOST_PAIRED = 20
"""The largest clusters that are tested in pairs."""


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
        """The time by which half have had the event. Where the curve stays at one half, the middle of that stretch."""
        return _first_half(self.steps, self.surviving)

    @property
    def median_interval(self) -> tuple[float | None, float | None]:
        """The median's 95% interval, where the two edges of the band fall to one half (Brookmeyer and Crowley)."""
        lower_edge = np.where(self.surviving == 0, 0, self.band[0])
        return _first_half(self.steps, lower_edge), _first_half(self.steps, self.band[1])

    def at(self, times: Array) -> Array:
        """The estimate at these times."""
        surviving: Array = self.surviving[np.searchsorted(self.steps, times, "right") - 1]
        return surviving

    def at_risk(self, time: float) -> int:
        """The samples still followed at this time."""
        return int((self.times >= time).sum())


def _first_half(steps: Array, curve: Array) -> float | None:
    reached = steps[curve <= 0.5 + 1e-9]
    below = steps[curve < 0.5 - 1e-9]
    if len(reached) == 0:
        return None
    return float((reached[0] + below[0]) / 2 if len(below) else reached[0])


@dataclass(frozen=True)
class Pair:
    """The log-rank test of two clusters."""

    clusters: tuple[int, int]
    test: str
    p: float
    p_adjusted: float
    """By Benjamini and Hochberg's method, over all pairs."""


@dataclass(frozen=True, eq=False)
class Survival:
    """The clusters' curves, and whether they differ."""

    curves: list[Curve]
    samples: int
    events: int
    test: str
    p: float | None
    """None where no event happens while two clusters are followed."""
    pairs: list[Pair]


def compare_survival(times: Array, events: Array, labels: Array) -> Survival:
    """Samples with a time of NaN or the label -1 are left out."""
    rows = ~np.isnan(times) & (labels >= 0)
    if not rows.any():
        raise InputError("--survival: no clustered sample has both a time and an event status")
    times, events, labels = times[rows], events[rows].astype(bool), labels[rows]
    curves = [Curve.of(int(c), times[labels == c], events[labels == c]) for c in np.unique(labels)]
    return Survival(curves, len(times), int(events.sum()), *_log_rank(times, events, labels), _pairs(curves))


def largest_curves(curves: list[Curve], count: int) -> list[Curve]:
    """Those of the largest clusters, in the clusters' order."""
    by_size = sorted(curves, key=lambda curve: -len(curve.times))
    return sorted(by_size[:count], key=lambda curve: curve.cluster)


def _pairs(curves: list[Curve]) -> list[Pair]:
    pairs = list(combinations(largest_curves(curves, MOST_PAIRED), 2))
    tested = []
    for first, second in pairs:
        times, events = np.concatenate([first.times, second.times]), np.concatenate([first.events, second.events])
        is_second = np.arange(len(times)) >= len(first.times)
        test, p = _log_rank(times, events, is_second, PERMUTED_CELLS // len(pairs))
        if p is not None:
            tested.append(((first.cluster, second.cluster), test, p))
    adjusted = benjamini_hochberg(np.array([p for *_, p in tested])).tolist()
    return [Pair(*test, p_adjusted) for test, p_adjusted in zip(tested, adjusted, strict=True)]


def _log_rank(times: Array, events: Array, labels: Array, budget: int = PERMUTED_CELLS) -> tuple[str, float | None]:
    """The name of the test, and its p-value. ``budget`` bounds the permutations times the samples and groups."""
    # A sample that leaves before the first event says nothing, and a cluster of such makes the test singular.
    rows = np.flatnonzero(times >= times[events].min(initial=np.inf))
    rows = rows[np.argsort(times[rows], kind="stable")]
    times, events = times[rows], events[rows]
    _, groups, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
    if len(sizes) < 2 or (events.all() and not np.ptp(times)):
        return "log-rank", None
    observed = _statistics(times, events, groups[None])[0]
    p = float(stats.chi2.sf(observed, len(sizes) - 1))
    if events.mean() * sizes.min() >= FEW_EVENTS:
        return "log-rank", p

    cells, rng = len(times) * len(sizes), np.random.default_rng(0)
    permutations = int(np.clip(budget // cells, FEWEST_PERMUTATIONS, MOST_PERMUTATIONS))
    as_extreme = 0
    for at in row_blocks(permutations, 4 * cells):
        permuted = rng.permuted(np.tile(groups, (at.stop - at.start, 1)), axis=1)
        as_extreme += int(np.count_nonzero(_statistics(times, events, permuted) >= observed - 1e-9))
    by_permutation = (as_extreme + 1) / (permutations + 1)
    # Where no permutation comes up to the data, permuting cannot say how low p is.
    return ("log-rank", p) if as_extreme == 0 and p < by_permutation else ("log-rank, by permutation", by_permutation)


def _statistics(times: Array, events: Array, groupings: Array) -> Array:
    """The log-rank chi-square of each grouping (groupings by samples, in the order of the rising ``times``).

    It is written here so that thousands of permutations take one call.
    """
    event_times, deaths = np.unique(times[events], return_counts=True)
    first_at_risk = np.searchsorted(times, event_times)
    at_risk = len(times) - first_at_risk
    # One group is left out, since the others determine it.
    members = groupings[:, None] == np.arange(groupings.max())[:, None]
    shares = np.cumsum(members[..., ::-1], axis=2)[..., ::-1][..., first_at_risk] / at_risk
    excess = members[..., events].sum(axis=2) - shares @ deaths
    weighted = shares * (deaths * (at_risk - deaths) / np.maximum(at_risk - 1, 1))
    covariance = weighted.sum(axis=2)[..., None] * np.eye(members.shape[1]) - weighted @ shares.mT
    return np.asarray(np.einsum("pi,pij,pj->p", excess, np.linalg.pinv(covariance, hermitian=True), excess))
