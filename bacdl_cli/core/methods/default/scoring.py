"""Score partitions without true labels.

Every measure looks at each source alone, so none can reward a partition that follows the missing pattern. Let p_c be
cluster c's share of the samples, and q_c the share of its members' nearest neighbours that are members too. Then

    modularity  = sum_c p_c (q_c - p_c)
    cohesion    = mean_c (q_c - p_c) / (1 - p_c)
    information = I(one source's guess at a sample's cluster; another source's guess) / log k
    score       = (modularity + cohesion) / 2 + 1.5 information
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.numeric.arrays import Array, indicators
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.lloyd import means
from bacdl_cli.core.numeric.partitions import counts, entropy
from bacdl_cli.core.utils.threads import parallel_map, row_blocks

INFORMATION_WEIGHT = 1.5
"""That two sources tell the same clusters is better evidence than that one source has tight clusters."""
MOST_PAIRS = 45
"""The information is averaged over at most so many pairs of sources, which are all pairs of ten."""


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
        labels, neighbours = partitions[:, points.rows[r]], subsample.neighbours[representation][r]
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
    total, total_weight = np.zeros(1), 0.0
    for r, s in pairs[:MOST_PAIRS]:
        shared, in_first, in_second = np.intersect1d(rows[r], rows[s], assume_unique=True, return_indices=True)
        if len(shared) <= 3:
            continue
        first, second = guesses[r][:, in_first], guesses[s][:, in_second]
        joint_entropy = entropy(counts(first * k + second, k * k))
        information = entropy(counts(first, k)) + entropy(counts(second, k)) - joint_entropy
        weight = subsample.weights[r] * subsample.weights[s]
        total = total + weight * information
        total_weight += weight
    return np.asarray(total / max(total_weight, 1) / np.log(k))
