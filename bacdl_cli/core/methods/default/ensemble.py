"""Score the base partitions without true labels, weigh them, and form their consensus by BACDL's updates.

Every measure looks at each source alone, so none can reward a partition that follows the missing pattern. Let p_c be
cluster c's share of the samples, and q_c the share of its members' nearest neighbours that are members too. Then

    modularity  = sum_c p_c (q_c - p_c)
    cohesion    = mean_c (q_c - p_c) / (1 - p_c)
    information = I(one source's guess at a sample's cluster; another source's guess) / log k
    score       = (modularity + cohesion) / 2 + 1.5 information

In source r, a sample's X_r has two parts: its cluster in every base partition, weighted by that partition's score, and
the cluster that source r alone would give it. The shared prototypes P_r C begin on the first part, and the specific
prototypes C_r on the second.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array, indicators, one_hot, stochastic_columns, stochastic_rows
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.partitions import adjusted_rand_index, counts, entropy, means, numbered_by_size
from bacdl_cli.core.solvers.bacdl import Objective, Solver
from bacdl_cli.core.solvers.base import Block
from bacdl_cli.core.solvers.updates import Factors
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

INFORMATION_WEIGHT = 1.5
"""That two sources tell the same clusters is better evidence than that one source has tight clusters."""
MOST_PAIRS = 45
"""The information is averaged over at most so many pairs of sources, which are all pairs of ten."""

TEMPERATURE = 0.15
"""A partition whose score is this share below the best has 1 / e of its weight. Less would make the seed matter."""
MOST_COLUMNS = 600
"""The partitions take k columns each in the consensus. With many clusters, only the weightiest ones are kept."""

SOURCE_WEIGHT = 0.05
"""The weight of a source's own label beside the whole ensemble. It breaks ties, and shows how far the source agrees."""
TERM_SCALE = 0.2
"""The size of the reconstruction term when nothing is explained, and of the alienation term at its worst."""
MEMBERSHIP_UPDATES = 4
"""The times that equation 8 is applied in each iteration."""


@dataclass(frozen=True, eq=False)
class Measures:
    """Each measure has a value per partition, which is about 0 by chance and 1 at most."""

    modularity: Array
    cohesion: Array
    information: Array

    @property
    def score(self) -> Array:
        """What partitions with the same k are ranked by."""
        return np.asarray((self.modularity + self.cohesion) / 2 + INFORMATION_WEIGHT * self.information)


def measure(subsample: Subsample, partitions: Array, k: int) -> Measures:
    """Measure ``partitions`` (partitions by samples) by angles and by distances, and take the mean of the two."""

    def in_representation(name: str) -> Array:
        blocks = row_blocks(len(partitions), len(subsample) * k // 4)
        return np.hstack([_measure(subsample, name, partitions[block], k) for block in blocks])

    by_angles, by_distances = parallel_map(in_representation, ("angles", "distances"))
    return Measures(*(by_angles + by_distances) / 2)


def neighbours_kept(labels: Array, neighbours: Array, k: int) -> tuple[Array, Array]:
    """p_c and q_c in one source, each as partitions by clusters. ``labels`` is partitions by that source's samples."""
    sizes = counts(labels, k)
    is_same = labels[:, neighbours.T] == labels[:, None]
    same_per_sample = is_same.sum(axis=1, dtype=np.float32, keepdims=True)
    same_per_cluster = np.vecdot(indicators(labels, k), same_per_sample)
    return sizes / labels.shape[1], same_per_cluster / np.maximum(sizes, 1) / neighbours.shape[1]


def _measure(subsample: Subsample, representation: str, partitions: Array, k: int) -> Array:
    """The three measures by partitions, in one representation."""
    points = subsample.points[representation]
    used = [r for r in subsample.used.tolist() if len(points.rows[r]) > 1]
    if not used:
        return np.zeros((3, len(partitions)))
    modularities, cohesions, by_mean, by_neighbours = [], [], {}, {}
    for r in used:
        labels = partitions[:, points.rows[r]]
        neighbours = subsample.neighbours[representation][r]
        shares, kept = neighbours_kept(labels, neighbours, k)
        modularities.append(np.sum(shares * (kept - shares), axis=1))
        cohesions.append(np.mean((kept - shares) / (1 - shares + 1e-6), axis=1))
        if len(used) > 1:
            by_mean[r] = _guesses_by_nearest_mean(points.xs[r], labels, k)
            by_neighbours[r] = _guesses_by_neighbours(neighbours, labels, shares)

    weights = subsample.weights[used] * [len(points.rows[r]) for r in used]
    modularity = np.average(modularities, axis=0, weights=weights)
    cohesion = np.average(cohesions, axis=0, weights=weights)
    information = np.maximum(_information(subsample, by_mean, k), _information(subsample, by_neighbours, k))
    return np.array(np.broadcast_arrays(modularity, cohesion, information))


def _guesses_by_nearest_mean(x: Array, labels: Array, k: int) -> Array:
    """Partitions by samples: the cluster with the nearest mean, where a sample is left out of its own cluster."""
    partitions, samples = labels.shape
    sizes = counts(labels, k)
    centres = means(x, labels, k).reshape(-1, x.shape[1])
    distances = squared_distances(x, centres).reshape(samples, partitions, k)
    other_members = np.take_along_axis(sizes, labels, axis=1) - 1
    to_own_mean = (np.arange(samples), np.arange(partitions)[:, None], labels)
    distances[to_own_mean] *= (1 + 1 / (other_members + 1e-3)) ** 2
    distances[:, sizes == 0] = np.inf
    return np.asarray(distances.argmin(axis=2).T)


def _guesses_by_neighbours(neighbours: Array, labels: Array, shares: Array) -> Array:
    """Partitions by samples: the commonest cluster among the sample's neighbours. The larger one wins a tie."""
    k = shares.shape[1]
    labels_of_neighbours = labels[:, neighbours].reshape(-1, neighbours.shape[1])
    tallies = counts(labels_of_neighbours, k).reshape(*labels.shape, k)
    return np.asarray((tallies + shares[:, None] / 2).argmax(axis=2))


def _information(subsample: Subsample, guesses: Mapping[int, Array], k: int) -> Array:
    """The mutual information of two sources' guesses, over log k, as a weighted mean over pairs of sources."""
    rows = subsample.points["distances"].rows
    pairs = sorted(itertools.combinations(guesses, 2), key=lambda pair: pair[1] - pair[0])
    total = np.zeros(1)
    total_weight = 0.0
    for r, s in pairs[:MOST_PAIRS]:
        shared, in_first, in_second = np.intersect1d(rows[r], rows[s], assume_unique=True, return_indices=True)
        if len(shared) <= 3:
            continue
        first = guesses[r][:, in_first]
        second = guesses[s][:, in_second]
        joint_entropy = entropy(counts(first * k + second, k * k))
        information = entropy(counts(first, k)) + entropy(counts(second, k)) - joint_entropy
        weight = subsample.weights[r] * subsample.weights[s]
        total = total + weight * information
        total_weight += weight
    return np.asarray(total / max(total_weight, 1) / np.log(k))


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Partitions into k clusters, and their weights, which sum to 1."""

    partitions: Array
    """Partitions by samples."""
    weights: Array
    k: int

    @classmethod
    def weighted(cls, partitions: Array, scores: Array, k: int, copies: Array | int = 1) -> "Ensemble":
        """The ensemble of partitions with these scores, each of which was found ``copies`` times."""
        best = scores.max()
        weights = copies * np.exp((scores - best) / (TEMPERATURE * abs(best) + 1e-12))
        kept = np.argsort(-weights, kind="stable")[: max(MOST_COLUMNS // k, 1)]
        return cls(partitions[kept], weights[kept] / weights[kept].sum(), k)

    @classmethod
    def of_one(cls, labels: Array, k: int) -> "Ensemble":
        """An ensemble whose consensus is this partition."""
        return cls(numbered_by_size(labels, k)[None], np.ones(1), k)

    @cached_property
    def features(self) -> Array:
        """Samples by (partitions times k): the indicators of every cluster, times the root of its weight."""
        weighted = indicators(self.partitions, self.k) * np.sqrt(self.weights, dtype=np.float32)[:, None, None]
        return np.ascontiguousarray(weighted.reshape(-1, self.partitions.shape[1]).T)

    @cached_property
    def medoid(self) -> Array:
        """The partition that explains most of the variance in the ``features``."""
        centres = means(self.features, self.partitions, self.k)
        explained = np.vecdot(counts(self.partitions, self.k), np.vecdot(centres, centres))
        return np.asarray(self.partitions[explained.argmax()])


def build_ensemble(subsample: Subsample, partitions: Array, k: int) -> tuple[Ensemble, Array, float]:
    """Score and weigh ``partitions``, which is replicates by kinds of partition by samples.

    Returns the ensemble, the best score of each kind, and the agreement of the replicates. That is the mean adjusted
    Rand index between the medoids that each replicate would have given alone.
    """
    replicates, kinds, samples = partitions.shape
    distinct, number_of = _distinct(partitions.reshape(-1, samples), k)
    scores = measure(subsample, distinct, k).score
    ensemble = Ensemble.weighted(distinct, scores, k, copies=np.bincount(number_of))

    by_replicate = number_of.reshape(replicates, kinds)
    agreements = [1.0]
    if replicates > 1:
        medoids = [Ensemble.weighted(distinct[numbers], scores[numbers], k).medoid for numbers in by_replicate]
        tables = [indicators(a, k) @ indicators(b, k).T for a, b in itertools.combinations(medoids, 2)]
        agreements = [adjusted_rand_index(table) for table in tables]
    return ensemble, scores[by_replicate].max(axis=0), float(np.mean(agreements))


def _distinct(partitions: Array, k: int) -> tuple[Array, Array]:
    """The partitions that differ by more than their numbering, and each given partition's number among them."""
    numbers: dict[bytes, int] = {}
    number_of = []
    for labels in partitions:
        key = numbered_by_size(labels, k).astype(np.int16).tobytes()
        number_of.append(numbers.setdefault(key, len(numbers)))
    return np.array([np.frombuffer(key, np.int16) for key in numbers], np.int64), np.array(number_of)


def consensus_solver(subsample: Subsample, ensemble: Ensemble, settings: Settings) -> Solver:
    """A solver that begins at the ensemble's medoid, with the three terms of the loss scaled to one size."""
    k, medoid = ensemble.k, ensemble.medoid
    points = subsample.points["angles"]
    sources = len(points.xs)
    members = one_hot(medoid, k)
    # A multiplicative update cannot leave a zero, so every sample begins with some membership in every cluster.
    soft_members = stochastic_rows(members + 0.6 * members.mean(axis=0))
    # Beside a small cluster the weight is lower, or its prototype would gain more by splitting a large cluster.
    sizes = members.sum(axis=0)
    source_weight = SOURCE_WEIGHT * (sizes.min() + 1) / sizes.max()

    views, memberships, prototypes, scales = [], [], [], []
    for r, (rows, coordinates) in enumerate(points.by_view()):
        own_labels = squared_distances(coordinates, means(coordinates, medoid[rows], k)).argmin(axis=1)
        x = stochastic_rows(np.hstack([ensemble.features[rows], np.sqrt(source_weight) * one_hot(own_labels, k)]))
        block = Block.of(rows, x)
        mean = x.sum(axis=0, dtype=np.float64) / max(len(x), 1)
        total_squares = max(block.squares - len(x) * mean @ mean, 1e-12)
        views.append([block])
        memberships.append(soft_members * points.present[:, r, None])
        prototypes.append(stochastic_columns(x.T @ members[rows] + 1e-3 * mean[:, None] + 1e-12))
        scales.append(TERM_SCALE * sources / subsample.weights[r] / total_squares)

    lam, beta = settings.weights
    alienation_scale = TERM_SCALE / sum(np.vdot(prototype, prototype) for prototype in prototypes)
    shape = (sources, len(medoid), k)
    objective = Objective.of(lam, beta, settings.without, shape, np.array(scales), alienation_scale, MEMBERSHIP_UPDATES)
    return Solver(views, _initial_factors(prototypes, settings.without), memberships, objective)


def _initial_factors(prototypes: list[Array], without: tuple[str, ...]) -> Factors:
    """Factors whose product is about these prototypes: P_r mostly the ensemble's part, and C_r the source's own."""
    features, k = prototypes[0].shape
    is_ensembles = np.arange(features) < features - k
    share = 0.5 if {"shared", "specific"} & set(without) else 0.9
    shared_parts = [prototype * np.where(is_ensembles, share, 1 - share)[:, None] for prototype in prototypes]
    specific_parts = [prototype - shared for prototype, shared in zip(prototypes, shared_parts, strict=True)]
    shared_mass = np.mean([shared.sum(axis=0) for shared in shared_parts], axis=0)
    near_identity = stochastic_columns(np.eye(k) + 0.01 / k)
    # With many clusters, the products among the factors are most of the work.
    dtype = np.float32 if k > 64 else np.float64
    return Factors.neutral(
        P=[stochastic_columns(shared).astype(dtype) for shared in shared_parts],
        C=near_identity.astype(dtype),
        Cr=[stochastic_columns(specific).astype(dtype) for specific in specific_parts],
        D=np.vstack([near_identity * shared_mass, near_identity * (1 - shared_mass)]).astype(dtype),
    )
