"""Read the follow-up, estimate the clusters' Kaplan-Meier curves, and compare them by log-rank tests."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats

from bacdl_cli.core.analysis.associations import Column
from bacdl_cli.core.analysis.ranksum import benjamini_hochberg
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import counted, listed
from bacdl_cli.core.utils.parallel import row_blocks

OUTCOMES = {
    **dict.fromkeys(("dead", "deceased", "died", "death", "event", "failed", "failure"), True),
    **dict.fromkeys(("relapse", "relapsed", "recurred", "recurrence", "progressed", "progression"), True),
    **dict.fromkeys(("alive", "living", "censored", "noevent", "diseasefree", "progressionfree"), False),
}
"""Words that say what happened, without their case, spaces and hyphens."""
ANSWERS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n"), False),
}
"""Words that only answer the column's name."""
_OPPOSITE = re.compile(r"cens|cnsr|alive|living|survived", re.I)
"""In the name of a column whose 1 may well stand for no event."""

FEW_EVENTS = 5
"""Where a cluster's share of the events would be under this, the log-rank test's chi-square gives too low a p."""
PERMUTED_CELLS, MOST_PERMUTATIONS, FEWEST_PERMUTATIONS = 10_000_000, 19_999, 999
MOST_PAIRED = 20
"""The largest clusters that are tested in pairs."""


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Per sample, the time to its event or to its last contact, and which it was; NaN where either is unknown."""

    time_name: str
    event_name: str
    columns: tuple[str, ...]
    """The annotations that it was read from."""
    times: Array
    events: Array
    notices: list[str]


def read_follow_up(asked: str, annotations: Mapping[str, Array]) -> FollowUp:
    """``asked`` is ``TIME,EVENT``. TIME may be ``A/B``, the first that is known, and EVENT may be ``COLUMN=VALUE``."""
    time, event = _halves(asked, annotations)
    time_columns = [time] if time in annotations else [name.strip() for name in time.split("/")]
    event_column, _, value = (event, "", "") if event in annotations else map(str.strip, event.partition("="))
    for name in (*time_columns, event_column):
        if name not in annotations:
            raise InputError(
                f"--survival: the annotations have no column {name!r}; they have {listed(annotations, 30)}"
            )

    times = np.full(len(annotations[event_column]), np.nan)
    for name in time_columns:
        if annotations[name].dtype.kind != "f":
            raise InputError(f"--survival takes TIME,EVENT, and column {name!r} holds text, not times")
        times = np.where(np.isfinite(times), times, annotations[name])
    events = _events(Column(event_column, annotations[event_column]), value, time)

    for kind, which in ((0, "without"), (1, "with")):
        if (is_kind := events == kind).sum() > 1 and np.isfinite(times[is_kind]).mean() < 0.2:
            raise InputError(
                f"--survival: {np.isnan(times[is_kind]).sum()} of the {is_kind.sum()} samples {which} an event "
                f"have no {time}; if another column has their times, give both: {time}/OTHER,{event}"
            )
    notices = []
    if negative := int((times < 0).sum()):
        notices.append(f"--survival leaves out {counted(negative, 'sample')} whose {time} is negative")
    known = np.isfinite(times) & (times >= 0) & ~np.isnan(events)
    times = np.where(known, times, np.nan)
    events = np.where(known, events, np.nan)
    return FollowUp(time, event, (*time_columns, event_column), times, events, notices)


def _halves(asked: str, annotations: Mapping[str, Array]) -> tuple[str, str]:
    """A column's name may hold a comma itself."""
    splits = [(asked[: comma.start()].strip(), asked[comma.end() :].strip()) for comma in re.finditer(",", asked)]
    if not splits:
        raise InputError(f"--survival takes two columns, TIME,EVENT, not {asked!r}")
    return max(splits, key=lambda split: sum(name in annotations for name in split))


def _events(column: Column, value: str, time: str) -> Array:
    words, codes = column.categories(len(column.values))
    if value:
        meanings: list[bool | None] = [word.casefold() == value.casefold() for word in words]
        if not any(meanings):
            raise InputError(f"--survival: no sample has {value!r} in {column.name}, which holds {listed(words)}")
    else:
        meanings = [_meaning(word, column.name) for word in words]
    if None in meanings:
        raise InputError(
            f"--survival: {column.name} holds {listed(words)}, and it is unclear which is the event; "
            f"name it, as in --survival {time},{column.name}=VALUE"
        )
    events: Array = np.array([*meanings, np.nan], float)[codes]
    return events


def _meaning(word: str, column: str) -> bool | None:
    """Whether the word stands for an event; None where that is unclear. cBioPortal writes ``1:DECEASED``."""
    parts = [re.sub(r"[\s_]|(?<=[a-z])-", "", part) for part in re.split("[:/]", word.casefold())]
    if len(parts) == 1 and parts[0] in ANSWERS:
        return None if _OPPOSITE.search(column) else ANSWERS[parts[0]]
    meanings = {OUTCOMES[part] for part in parts if part in OUTCOMES}
    if parts[0] in ("0", "1") and word[1:].lstrip().startswith(":"):
        meanings.add(parts[0] == "1")
    return meanings.pop() if len(meanings) == 1 else None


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
    times = times[rows]
    events = events[rows].astype(bool)
    labels = labels[rows]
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
        times = np.concatenate([first.times, second.times])
        events = np.concatenate([first.events, second.events])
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
    times = times[rows]
    events = events[rows]
    _, groups, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
    if len(sizes) < 2 or (events.all() and not np.ptp(times)):
        return "log-rank", None
    observed = _statistics(times, events, groups[None])[0]
    p = float(stats.chi2.sf(observed, len(sizes) - 1))
    if events.mean() * sizes.min() >= FEW_EVENTS:
        return "log-rank", p

    cells = len(times) * len(sizes)
    rng = np.random.default_rng(0)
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
