"""Choose the number of clusters without labels.

Each candidate's partition is scored by how well it holds the walk, how far its clusters lie apart and how sharply
the walk's spectrum falls after k directions. The winner is then set against a structureless twin of the data: one
Gaussian per view, with the same spread and the same missing views.
"""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.default.anchors import neighbour_count
from bacdl_cli.core.methods.default.partition import partition, piece_count
from bacdl_cli.core.methods.default.reduce import GRAPH_DIMENSIONS, NARROW, Points, sample_points
from bacdl_cli.core.methods.default.trust import trust_in_views
from bacdl_cli.core.methods.default.walk import Walk
from bacdl_cli.core.numeric.arrays import Array, divide_rows, one_hot, row_squares, unit_rows
from bacdl_cli.core.numeric.linalg import gram, spectrum, squared_distances
from bacdl_cli.core.utils.threads import parallel_map

SAMPLE = 2500
JUDGED = 1000
"""The samples whose silhouettes are averaged."""
CANDIDATES = (*range(2, 21), 24, 30, 40, 50, 64, 80, 100, 128)
SMALLEST_CLUSTER = 5
"""k stays so low that an average cluster has this many of the sample."""
PROVISIONAL = 6
"""The k at which the views are weighed and the neighbours counted."""
GAP_FLOOR, GAP_POWER = 0.1, 0.3
"""How the gap is damped in the score. Alone it mostly says 2, and a gap near 0 is mostly luck."""
CLEAR = 0.06
"""The lead over chance from which structure counts as clear, plus 1 / sqrt(n) for luck."""
SEALED = 0.99
"""The share of the greatest possible cohesion from which clusters count as cut off from one another."""
LEAST_NEIGHBOURS = 7
"""With fewer, the graph of a small sample falls apart by chance."""


@dataclass(frozen=True)
class Evidence:
    """One candidate."""

    k: int
    modularity: float
    silhouette: float
    gap: float
    cohesion: float
    score: float

    @property
    def tightness(self) -> float:
        """What is set against the twin. Unlike the score, it does not depend on the clusters' sizes."""
        return self.cohesion * self.silhouette

    @property
    def is_disconnected(self) -> bool:
        """Whether the walk all but never leaves a cluster."""
        return self.cohesion >= SEALED * (1 - 1 / self.k)


@dataclass(frozen=True)
class Choice:
    """The chosen k, its tightness beside the twin's, whether it is clearly the greater, and all candidates."""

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
        return "is the number of groups that are cut off from one another, and no finer cut beats chance"

    @property
    def comparison(self) -> str:
        """The clusters beside the twin's, in words."""
        return f"the clusters' tightness is {self.tightness:.2f}; structureless data reach {self.chance:.2f}"


def cohesion(flows: Array) -> float:
    """The walk's modularity, with every cluster counted alike so that a small one matters."""
    sizes = flows.sum(1)
    stays = np.diag(divide_rows(flows, sizes))
    return float(np.mean((stays - sizes) / np.maximum(1 - sizes, 1e-6)) * (1 - 1 / len(sizes)))


def silhouette(x: Array, labels: Array) -> float:
    """The mean silhouette; 0 for a sample alone in its cluster. Quadratic, so for a bounded sample only."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    own = (np.arange(len(x)), labels)
    sums = np.sqrt(squared_distances(x, x)) @ one_hot(labels, len(sizes))
    inside = sums[own] / np.maximum(sizes[labels] - 1, 1)
    sums[own] = np.inf
    outside = (sums / sizes).min(1)
    return float(np.mean((outside - inside) / np.maximum(np.maximum(outside, inside), 1e-9) * (sizes[labels] > 1)))


@dataclass(frozen=True, eq=False)
class Survey:
    """A bounded sample and its weighed views, for judging partitions at any k."""

    rows: Array
    points: Points
    trust: Array
    neighbours: int

    @classmethod
    def of(cls, dataset: Dataset, rng: np.random.Generator) -> "Survey":
        _, rows, points = sample_points(dataset, SAMPLE, rng)
        points, k = points.leading(GRAPH_DIMENSIONS), min(PROVISIONAL, _most_clusters(len(rows)))
        neighbours = max(neighbour_count(len(rows), k), min(LEAST_NEIGHBOURS, len(rows) // 3))
        return cls(rows, points, trust_in_views(points, k, rng), neighbours)


def _most_clusters(samples: int) -> int:
    return max(2, samples // SMALLEST_CLUSTER)


@dataclass(frozen=True, eq=False)
class _Graph:
    """The walk over the survey's points or a twin's, ready to be cut at any k up to ``most``."""

    points: Points
    walk: Walk
    embedding: Array
    spreads: Array
    """Of the embedding's directions, the widest first."""
    judged: Array
    seed: int

    @classmethod
    def of(cls, points: Points, survey: Survey, most: int, seed: int) -> "_Graph":
        rng, walk = np.random.default_rng(seed), Walk.among(points, survey.trust, survey.neighbours)
        embedding = walk.embedding(piece_count(most), rng)
        spreads = np.sort(row_squares(embedding.T))[::-1]
        return cls(points, walk, embedding, spreads, rng.permutation(len(points))[:JUDGED], seed)

    def cut(self, k: int) -> Array:
        return partition(self.points, self.embedding, k, np.random.default_rng([self.seed, k]), restarts=1)

    def gap(self, k: int) -> float:
        """The log of how much more the k-th widest direction spreads than the next."""
        return float(np.log(self.spreads[k - 1] / self.spreads[k])) if k < len(self.spreads) else 1.0

    def judge(self, k: int) -> Evidence:
        labels = self.cut(k)
        flows = self.walk.flows(labels, k)
        held = max(float(np.trace(flows) - np.sum(flows.sum(1) ** 2)), 0.0)
        apart = max(silhouette(unit_rows(self.embedding[self.judged, : k + 1]), labels[self.judged]), 0.0)
        gap = self.gap(k)
        return Evidence(k, held, apart, gap, max(cohesion(flows), 0.0), held * apart * (gap + GAP_FLOOR) ** GAP_POWER)


def choose_k(dataset: Dataset, seed: int) -> Choice:
    """Try the candidates on a bounded sample, then close in on the best."""
    rng = np.random.default_rng(seed)
    survey = Survey.of(dataset, rng)
    n = len(survey.rows)
    candidates = [k for k in CANDIDATES if k <= _most_clusters(n)]
    real = _Graph.of(survey.points, survey, candidates[-1], seed)
    # A gap is a spike at one k, which the coarse candidates would step over.
    candidates += sorted(set(range(2, candidates[-1])) - set(candidates), key=real.gap)[-3:]
    tried: dict[int, Evidence] = {}
    while candidates:
        tried |= zip(candidates, parallel_map(real.judge, candidates), strict=True)
        best = max(tried.values(), key=lambda row: row.score)
        below = max((k for k in tried if k < best.k), default=best.k)
        above = min((k for k in tried if k > best.k), default=best.k)
        candidates = sorted({(below + best.k) // 2, (above + best.k + 1) // 2} - set(tried))

    def chance(k: int, groups: Array) -> float:
        return _Graph.of(gaussian_null(survey.points, groups, dataset, rng), survey, k, seed).judge(k).tightness

    needed = CLEAR + n**-0.5
    sealed = max((k for k in tried if tried[k].is_disconnected), default=0)
    # Any blob of few dimensions can be cut cleanly, so finer clusters must beat a twin that keeps the sealed ones.
    if sealed and (
        best.k <= sealed or best.tightness - chance(best.k, real.cut(sealed)) < needed * (1 - (sealed - 1) / best.k)
    ):
        best = tried[sealed]
    twin = chance(best.k, np.zeros(n, int))
    clear = best.tightness - twin >= needed or (sealed > 0 and best.tightness > twin)
    return Choice(best.k, best.tightness, twin, clear, [tried[k] for k in sorted(tried)])


def gaussian_null(points: Points, groups: Array, dataset: Dataset, rng: np.random.Generator) -> Points:
    """Per view and group, a Gaussian with the group's mean and covariance."""
    values = [np.zeros_like(x) for x in points.values]
    for view, twin, (rows, x) in zip(dataset.views, values, points.by_view(), strict=True):
        for group in np.unique(groups[rows]):
            inside = groups[rows] == group
            mean = x[inside].mean(0)
            variances, axes = spectrum(gram(x[inside] - mean) / inside.sum())
            noise = mean + (rng.standard_normal((inside.sum(), len(variances))) * np.sqrt(variances)) @ axes.T
            twin[rows[inside]] = noise if view.width <= NARROW else unit_rows(noise)
    return Points(values, points.present)
