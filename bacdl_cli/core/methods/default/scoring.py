"""Score partitions without labels.

Every measure looks at each source alone, so none can reward following the missing pattern. With p_c cluster c's share
of the samples, and q_c the share of its members' nearest neighbours that are members too:

    modularity  = sum_c p_c (q_c - p_c)
    cohesion    = mean_c (q_c - p_c) / (1 - p_c)
    information = I(one source's guess at a sample's cluster; another's) / log k
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.methods.default.mixture import SPHERE, Mixture
from bacdl_cli.core.methods.default.subsample import NEIGHBOURS, Subsample
from bacdl_cli.core.methods.default.valleys import Valleys
from bacdl_cli.core.numeric.arrays import Array, indicators
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.lloyd import means
from bacdl_cli.core.numeric.partitions import counts, entropy
from bacdl_cli.core.utils.threads import parallel_map, row_blocks

INFORMATION_WEIGHT = 1.5
"""That two sources tell the same clusters is better evidence than that one has tight ones."""
LEAK = 1.0
"""The leak under which clusters are separate. A cut through one group leaves 2 or more."""
APART = 6.0
"""The Mahalanobis distance from which two clusters do not overlap. The halves of a Gaussian have 2.7."""


@dataclass(frozen=True, eq=False)
class Measures:
    """Per partition. The first three are about 0 by chance and 1 at most."""

    modularity: Array
    """How much more often than by chance a sample's neighbours in one source share its cluster."""
    cohesion: Array
    """The same with every cluster counted alike, so that a small one matters."""
    information: Array
    """The mutual information, over log k, of two sources' guesses at a sample's cluster."""
    leak: Array
    """The greatest share of a cluster's neighbours outside it, over h min(h, 0.1).

    Halving a cluster parts the share h. A small h asks more, since a curve has thin places by chance."""

    @property
    def score(self) -> Array:
        """What partitions of one k are ranked by."""
        return np.asarray((self.modularity + self.cohesion) / 2 + INFORMATION_WEIGHT * self.information)


def measure(subsample: Subsample, partitions: Array, k: int) -> Measures:
    """The mean in both representations; but the leak in distances, since at unit length any gradient falls in two."""

    def in_blocks(name: str) -> Array:
        blocks = row_blocks(len(partitions), len(subsample) * k // 4)
        return np.hstack([_measure(subsample, name, partitions[at], k) for at in blocks])

    angles, distances = parallel_map(in_blocks, ("angles", "distances"))
    modularity, cohesion, information, _ = (angles + distances) / 2
    return Measures(modularity, cohesion, information, distances[3])


def best_separate(subsample: Subsample, partitions: Array, leaks: Array, k: int, or_apart: bool = False) -> int | None:
    """Among the partitions into k separate clusters, the one with the largest sum of squares between them.

    Clusters that do not leak are separate in every source. With ``or_apart``, being far apart in any one will do.
    """
    points, found = subsample.points["distances"], []
    for at in np.flatnonzero((leaks < LEAK) | or_apart).tolist():
        # A few outliers are separate from all else, and are no class.
        if np.bincount(partitions[at], minlength=k).min() < max(3, len(subsample) / (100 * k)):
            continue
        members = indicators(partitions[at], k)
        mixture, round_ones = (Mixture.fit(points, members, subsample.weights, sphere) for sphere in (SPHERE, 1e9))
        # A yes/no column has no spread inside its halves, so they must also be apart by the spread of all columns.
        is_apart = np.minimum(_distances(mixture), _distances(round_ones)) >= APART
        # A cluster of fewer samples than a neighbourhood may be a chance clique.
        is_sealed = leaks[at] < LEAK and (is_apart | (mixture.sizes.max(1) >= NEIGHBOURS + 1)).all()
        if is_sealed or (or_apart and is_apart.all() and Valleys.of(subsample, partitions[at], k).are_empty):
            found.append(at)
    return max(found, key=lambda at: between_squares(subsample, partitions[at], k), default=None)


def between_squares(subsample: Subsample, labels: Array, k: int) -> float:
    """The sum of squares between the clusters."""
    mixture = Mixture.fit(subsample.points["distances"], indicators(labels, k), subsample.weights)
    squares = np.column_stack([np.vecdot(centres, centres) for centres in mixture.means])
    return float((mixture.sizes * squares).sum(0) @ subsample.weights)


def _distances(mixture: Mixture) -> Array:
    """Per cluster, the Mahalanobis distance to the nearest other, less what sampling alone would give."""
    squares = np.diag(np.full(len(mixture.shares), np.inf))
    for centres, sizes, weight in zip(mixture.whitened_means(), mixture.sizes.T, mixture.weights, strict=True):
        luck = weight * centres.shape[1] / sizes
        squares += np.maximum(squared_distances(centres, centres) - luck - luck[:, None], 0)
    return np.asarray(np.sqrt(squares.min(1)))


def _measure(subsample: Subsample, name: str, partitions: Array, k: int) -> Array:
    points, measures, by_mean, by_neighbours = subsample.points[name], [], {}, {}
    used = [r for r in subsample.used.tolist() if len(points.rows[r]) > 1]
    for r in used:
        labels, x, nearest = partitions[:, points.rows[r]], points.xs[r], subsample.neighbours[name][r]
        sizes, members = counts(labels, k), indicators(labels, k)
        shares, others = sizes / len(x), np.take_along_axis(sizes, labels, 1) - 1
        theirs = labels[:, nearest.T]
        same = theirs == labels[:, None]
        centres, sizes_or_1 = means(x, labels, k), np.maximum(sizes, 1)
        upper = x[:, 0] > np.take_along_axis(centres[..., 0], labels, 1)
        # Only as many of the nearest count as the cluster could supply, or a small one would always leak.
        counted = np.arange(nearest.shape[1])[:, None] < others[:, None]
        pairs = same, counted & ~same, counted & same & (upper[:, nearest.T] != upper[:, None])
        kept, outside, halved = (
            np.vecdot(members, pair.sum(1, np.float32, keepdims=True)) / sizes_or_1 for pair in pairs
        )
        kept, supplied = kept / nearest.shape[1], np.clip(sizes - 1, 1, nearest.shape[1])
        excess = kept - shares
        measures.append((shares * excess, excess / (1 - shares + 1e-6), outside / supplied, halved / supplied))

        distances = squared_distances(x, centres.reshape(-1, x.shape[1])).reshape(len(x), -1, k)
        # The distance to the mean of its cluster's other members.
        distances[np.arange(len(x)), np.arange(len(labels))[:, None], labels] *= (1 + 1 / (others + 1e-3)) ** 2
        distances[:, sizes == 0] = np.inf
        by_mean[r] = distances.argmin(2).T
        votes = counts(theirs.mT.reshape(-1, nearest.shape[1]), k).reshape(len(labels), len(x), k)
        by_neighbours[r] = (votes + shares[:, None] / 2).argmax(2)
    weights = subsample.weights[used] * [len(points.rows[r]) for r in used]
    per_cluster = np.average(measures, 0, weights) if used else np.ones((4, len(partitions), k))
    modularity, cohesion, outside, halved = per_cluster
    information = np.maximum(*(_information(subsample, guesses, k) for guesses in (by_mean, by_neighbours)))
    leak = (outside.max(1) + 1e-9) / (halved.mean(1) * np.minimum(halved.mean(1), 0.1) + 1e-9)
    return np.array(np.broadcast_arrays(modularity.sum(1), cohesion.mean(1), information, leak))


def _information(subsample: Subsample, guesses: Mapping[int, Array], k: int) -> Array:
    """The weighted mean over pairs of sources; over all pairs of ten sources at most, to bound the cost."""
    rows, total, weights = subsample.points["distances"].rows, np.zeros(1), 0.0
    for r, s in sorted(itertools.combinations(guesses, 2), key=lambda pair: pair[1] - pair[0])[:45]:
        _, first, second = np.intersect1d(rows[r], rows[s], assume_unique=True, return_indices=True)
        if len(first) > 3:
            a, b, weight = guesses[r][:, first], guesses[s][:, second], subsample.weights[[r, s]].prod()
            total = total + weight * (entropy(counts(a, k)) + entropy(counts(b, k)) - entropy(counts(a * k + b, k * k)))
            weights += weight
    return np.asarray(total / max(weights, 1) / np.log(k))
