"""Choose the number of clusters without labels.

At each k a few starts are judged as those of a fit are. The best is scored by how well each source bears it out
and how far apart its clusters lie on the walk. That score suits classes that overlap. Where some k has clusters
that are plainly separate, as ordered classes or rings are, that k overrules it.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.default.candidates import mixture_start
from bacdl_cli.core.methods.default.doubts import structure
from bacdl_cli.core.methods.default.graphs import neighbour_count
from bacdl_cli.core.methods.default.mixture import Mixture
from bacdl_cli.core.methods.default.partition import direction_count, join_by_likeness, join_by_links
from bacdl_cli.core.methods.default.picking import judge
from bacdl_cli.core.methods.default.survey import Survey
from bacdl_cli.core.methods.default.walk import Walk
from bacdl_cli.core.numeric.arrays import Array, one_hot, row_squares, unit_rows
from bacdl_cli.core.numeric.linalg import inverse_root, squared_distances
from bacdl_cli.core.numeric.lloyd import kmeans, restart_count
from bacdl_cli.core.utils.threads import parallel_map

SAMPLE = 2500
CANDIDATES = (*range(2, 13), 14, 16, 20, 25, 30, 40, 50, 64, 80, 100, 128)
SMALLEST_CLUSTER = 5
"""k stays so low that an average cluster has this many of the sample."""
PROVISIONAL = 6
"""The k for which the survey is made."""
THOROUGH = 12
"""Up to this k, the starts that find ordered and curved classes are tried too."""
SILHOUETTE_POWER, LEAST_SILHOUETTE = 0.3, 0.25
"""Below this, the silhouette is that of a walk that follows the missing pattern, and says nothing of the clusters."""
LUCK = 30
"""The score is divided by k to the power of this over n: in a small sample, many clusters fit by chance."""
APART = 4.5
"""The separation from which two clusters hardly overlap. The halves of one Gaussian have 2.7."""
HALVES = 2.8
DROP = 1.8
"""How many times further apart plain clusters lie than those of the next finer cuts."""


@dataclass(frozen=True)
class Evidence:
    """One candidate."""

    k: int
    modularity: float
    agreement: float
    silhouette: float
    separation: float
    gap: float
    cohesion: float
    score: float

    DECISIVE: ClassVar = ("modularity", "agreement", "silhouette", "separation")


@dataclass(frozen=True)
class Choice:
    """The chosen k, its tightness beside that of chance, whether it is clearly the greater, and all candidates."""

    k: int
    tightness: float
    chance: float
    clear: bool
    evidence: list[Evidence]

    @property
    def reason(self) -> str:
        """Why this k, in words that follow ``k = 3``."""
        if max(self.evidence, key=lambda row: row.score).k == self.k:
            return "has the best score"
        return "is the number of groups that are plainly separate"

    @property
    def comparison(self) -> str:
        """The clusters beside those of structureless data, in words."""
        return f"the clusters' tightness is {self.tightness:.2f}; structureless data reach {self.chance:.2f}"


@dataclass(frozen=True, eq=False)
class _Trial:
    evidence: Evidence
    labels: Array
    smallest: int
    crossings: float
    """About how many samples' neighbours lie across a border."""


class _Trials:
    """The survey's walks, ready to be cut at any k up to ``most``."""

    def __init__(self, survey: Survey, most: int) -> None:
        n = len(survey.points)
        # With under 7 neighbours, the graph of a small sample falls apart by chance.
        neighbours = max(neighbour_count(n, PROVISIONAL), min(7, n // 3))

        def walk(shape: str, k: int) -> tuple[Walk, Array]:
            own = Walk.among(survey.shaped(shape), survey.weights, neighbours)
            return own, own.embedding(direction_count(k), np.random.default_rng(0))

        self.survey = survey
        (_, self.angles), (self.walk, self.distances) = parallel_map(
            lambda job: walk(*job), [("flat angles", most), ("distances", 2 * THOROUGH)]
        )
        self.spreads = np.sort(row_squares(self.angles.T))[::-1]

    def gap(self, k: int) -> float:
        """The log of how much more the k-th widest direction spreads than the next."""
        return float(np.log(self.spreads[k - 1] / self.spreads[k])) if k < len(self.spreads) else 0.0

    def at(self, k: int) -> _Trial:
        survey, rng, leading = self.survey, np.random.default_rng(k), unit_rows(self.angles[:, : k + 1])
        partitions = [kmeans(leading, k, rng, restart_count(k)).labels]
        if k <= 3 * THOROUGH:
            partitions.append(mixture_start(survey, survey.shaped("leading flat angles"), "flat angles", k, k + 2, rng))
        if k <= THOROUGH:
            partitions.append(join_by_likeness(survey.shaped("distances"), self.distances, k, rng))
            partitions.append(join_by_links(self.walk, self.distances, k, rng))
        labels, verdict = max(((own, judge(survey, own, k)) for own in partitions), key=lambda pair: pair[1].score)
        some = slice(None, None, 1 + len(labels) // 700)
        n, apart = len(labels), silhouette(leading[some], labels[some])
        borne_out = max(verdict.modularity + verdict.agreement, 0.0)
        score = borne_out * max(apart, LEAST_SILHOUETTE) ** SILHOUETTE_POWER * k ** (-LUCK / n)
        evidence = Evidence(
            k,
            verdict.modularity,
            verdict.agreement,
            apart,
            separation(survey, labels, k),
            self.gap(k),
            verdict.cohesion,
            score,
        )
        return _Trial(evidence, labels, int(np.bincount(labels, minlength=k).min()), verdict.leak * n)


def silhouette(x: Array, labels: Array) -> float:
    """The mean silhouette; 0 for a sample alone in its cluster. Quadratic, so for a bounded sample only.

    scikit-learn's takes longer to import than a small file takes to cluster.
    """
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    own = (np.arange(len(x)), labels)
    sums = np.sqrt(squared_distances(x, x)) @ one_hot(labels, len(sizes))
    inside = sums[own] / np.maximum(sizes[labels] - 1, 1)
    sums[own] = np.inf
    outside = (sums / sizes).min(1)
    return float(np.mean((outside - inside) / np.maximum(np.maximum(outside, inside), 1e-9) * (sizes[labels] > 1)))


def separation(survey: Survey, labels: Array, k: int) -> float:
    """The Mahalanobis distance of the two nearest clusters, in the source that sets them furthest apart."""
    points = survey.shaped("distances")
    mixture, squares = Mixture.fit(points, one_hot(labels, k), survey.weights), np.zeros((k, k))
    for rows, means, covariance, weight in zip(
        points.rows, mixture.means, mixture.covariances, survey.weights, strict=True
    ):
        whitened = means @ inverse_root(covariance)[0]
        counts = np.bincount(labels[rows], minlength=k)
        # A cluster that all but lacks the source has only strays in it, whose mean says nothing.
        counts[counts < 0.25 * mixture.shares * len(rows)] = 0
        luck = means.shape[1] / np.maximum(counts, 1e-9)
        squares = np.maximum(squares, weight * (squared_distances(whitened, whitened) - luck - luck[:, None]))
    return float(np.sqrt(squares[np.triu_indices(k, 1)].min()))


def choose_k(dataset: Dataset) -> Choice:
    """Try the candidates on a bounded sample, then close in on the best. The answer depends on no seed."""
    survey = Survey.of(dataset, PROVISIONAL, 0, SAMPLE)
    ks = [k for k in CANDIDATES if k <= max(2, len(survey.points) // SMALLEST_CLUSTER)]
    trials = _Trials(survey, ks[-1])
    # A gap in the spectrum is a spike at one k, which the coarse candidates would step over.
    ks += sorted(set(range(2, ks[-1])) - set(ks), key=trials.gap)[-2:]
    tried: dict[int, _Trial] = {}
    while ks:
        tried |= zip(ks, parallel_map(trials.at, ks), strict=True)
        best = max(tried, key=lambda k: tried[k].evidence.score)
        below, above = (
            max((k for k in tried if k < best), default=best),
            min((k for k in tried if k > best), default=best),
        )
        ks = sorted({(below + best) // 2, (above + best + 1) // 2} - set(tried))
    ordered = [tried[k] for k in sorted(tried)]
    k = _overruled(tried[best].evidence, ordered).k
    found = structure(survey, k, lambda: tried[k].labels)
    return Choice(k, found.tightness, found.chance, found.clear, [trial.evidence for trial in ordered])


def _overruled(best: Evidence, trials: list[_Trial]) -> Evidence:
    """The largest k whose clusters are plainly separate, unless ``best`` is finer and has something to show for it."""

    def is_plain(i: int) -> bool:
        own, finer = trials[i], trials[i + 1 : i + 3]
        # A few outliers are separate from all else, and are no class.
        if own.smallest < max(3, min(0.02, 0.2 / own.evidence.k) * len(own.labels)):
            return False
        next_best = max((trial.evidence.separation for trial in finer), default=APART)
        needed = max(APART * (1 + 3 / own.smallest), DROP * max(next_best, HALVES))
        cut_off = bool(finer) and own.crossings <= 1.5 < finer[0].crossings
        return cut_off or own.evidence.separation >= needed

    plain = next((trials[i].evidence for i in reversed(range(len(trials))) if is_plain(i)), best)
    borne_out = best.separation >= APART or (best.separation >= HALVES and best.agreement > plain.agreement)
    return best if best.k > plain.k and borne_out else plain
