"""The ensemble: the distinct base partitions, each weighted by its score."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bacdl_cli.core.methods.default.scoring import measure
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.numeric.arrays import Array, indicators
from bacdl_cli.core.numeric.lloyd import means
from bacdl_cli.core.numeric.partitions import adjusted_rand_index, counts, numbered_by_size

TEMPERATURE = 0.15
"""A partition whose score is this share below the best has 1 / e of its weight. Less would make the seed matter."""
MOST_COLUMNS = 600
"""The partitions take k columns each in the consensus. With many clusters, only the weightiest ones are kept."""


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
