"""Which starts vote in the consensus, and with what weight."""

import itertools
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.methods.default.scoring import best_separate, between_squares, measure
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.default.valleys import has_clear_structure
from bacdl_cli.core.numeric.arrays import Array, indicators
from bacdl_cli.core.numeric.lloyd import means
from bacdl_cli.core.numeric.partitions import adjusted_rand_index, counts

TEMPERATURE = 0.15
"""A start whose score falls short of the best by this share has 1 / e of its weight. Less makes the seed matter."""
COLUMNS = 600
"""The most columns that the starts take in X_r. With many clusters, only the weightiest starts vote."""


@dataclass(frozen=True, eq=False)
class Ballot:
    """The distinct starts that vote, and their weights, which sum to 1."""

    partitions: Array
    weights: Array
    k: int
    is_separate: bool = False
    """Whether one start has separate clusters, and so votes alone."""

    @classmethod
    def weighted(cls, partitions: Array, scores: Array, k: int, copies: Array | int = 1) -> "Ballot":
        """The ballot of starts with these scores."""
        weights = copies * np.exp((scores - scores.max()) / (TEMPERATURE * abs(scores.max()) + 1e-12))
        voting = np.argsort(-weights, kind="stable")[: max(COLUMNS // k, 1)]
        return cls(partitions[voting], weights[voting] / weights[voting].sum(), k)

    def votes(self) -> Array:
        """Samples by starts times clusters."""
        weighted = indicators(self.partitions, self.k) * np.sqrt(self.weights, dtype=np.float32)[:, None, None]
        return np.ascontiguousarray(weighted.reshape(-1, self.partitions.shape[1]).T)

    def medoid(self) -> Array:
        """The start that explains most of all the starts' votes."""
        centres = means(self.votes(), self.partitions, self.k)
        explained = np.vecdot(counts(self.partitions, self.k), np.vecdot(centres, centres))
        labels: Array = self.partitions[explained.argmax()]
        return labels


def elect(subsample: Subsample, starts: Array, k: int) -> tuple[Ballot, Array, float]:
    """From replicates by starts by samples: the ballot, each start's best score, and how far the replicates agree.

    That is the mean adjusted Rand index between the partitions that each replicate alone would have begun from.
    """
    numbered = [by_size(labels, k).astype(np.int16) for replicate in starts for labels in replicate]
    places: dict[bytes, int] = {}
    which = np.array([places.setdefault(labels.tobytes(), len(places)) for labels in numbered])
    distinct = np.array([np.frombuffer(key, np.int16) for key in places], np.int64)
    measures, replicates = measure(subsample, distinct, k), which.reshape(starts.shape[:2])
    scores, leaks = measures.score, measures.leak

    ballot = Ballot.weighted(distinct, scores, k, np.bincount(which))
    medoid = ballot.medoid()
    is_clear = has_clear_structure(subsample, medoid, k)
    winner = best_separate(subsample, distinct, leaks, k, or_apart=not is_clear)
    if winner is not None and is_clear and scores[winner] < (1 - TEMPERATURE) * scores.max():
        # Cliques of near-duplicates are separate too. To displace k clear classes, they must explain far more.
        ours, theirs = (between_squares(subsample, labels, k) for labels in (distinct[winner], medoid))
        winner = winner if ours >= k / 2 * theirs else None

    if winner is None:
        alone = [Ballot.weighted(distinct[at], scores[at], k).medoid() for at in replicates]
    else:
        ballot = Ballot(distinct[[winner]], np.ones(1), k, is_separate=True)
        found = [(at, best_separate(subsample, distinct[at], leaks[at], k)) for at in replicates]
        alone = [distinct[at[best]] for at, best in found if best is not None]
    tables = [indicators(a, k) @ indicators(b, k).T for a, b in itertools.combinations(alone, 2)]
    return ballot, scores[replicates].max(0), float(np.mean(list(map(adjusted_rand_index, tables)) or 1))


def by_size(labels: Array, k: int) -> Array:
    """Numbered from the largest cluster, and among equals by first appearance."""
    first = np.full(k, len(labels))
    first[labels[::-1]] = np.arange(len(labels))[::-1]
    return np.asarray(np.argsort(np.lexsort((first, -np.bincount(labels, minlength=k))))[labels])
