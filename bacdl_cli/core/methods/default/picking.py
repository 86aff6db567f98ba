"""Judge partitions without labels.

Every measure judges a partition in each source alone, so none can reward following the missing pattern.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.methods.default.survey import HEARD, Survey
from bacdl_cli.core.numeric.arrays import Array, Matrix, one_hot
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.lloyd import means

INFORMATION_WEIGHT = 1.5
TOLERANCE = 0.1
"""A rival whose score falls short by this share has 1 / e of the winner's say."""
TIE = 0.3
"""The part of that tolerance within which scores tie."""
CENTRALITY = 0.4
"""The share of the best score that agreeing with all who tie is worth."""


@dataclass(frozen=True)
class Measures:
    """A partition's measures, each about 0 by chance and 1 at most."""

    modularity: float
    """How much more often than by chance a sample's neighbours in one source share its cluster."""
    cohesion: float
    """The same with every cluster counted alike, so that a small one matters."""
    agreement: float
    """How much more often than by chance two sources, each by itself, put a sample in the same cluster."""
    information: float
    """The mutual information of those two guesses, over log k. It allows a source to confuse some clusters."""
    leak: float
    """One less the cohesion, over the sources that are heard, in the shape where that is least."""
    handicap: float = 0.0

    @property
    def score(self) -> float:
        """What partitions of one k are ranked by."""
        return (self.modularity + self.cohesion) / 2 + INFORMATION_WEIGHT * self.information - self.handicap


def judge(survey: Survey, labels: Array, k: int) -> Measures:
    """The mean of the measures over the shapes that the survey has graphs for."""
    shares, measures, leaks = survey.weights * survey.points.present.sum(0), [], []
    for shape, graphs in survey.graphs.items():
        sources = zip(survey.shaped(shape).by_view(), graphs, strict=True)
        found = [_in_one_source(x, graph, labels[rows], k) for (rows, x), graph in sources]
        modularity, cohesion, by_mean, by_neighbours = zip(*found, strict=True)
        between = np.maximum(_between_sources(survey, by_mean, k), _between_sources(survey, by_neighbours, k))
        measures.append((np.average(modularity, weights=shares), np.average(cohesion, weights=shares), *between))
        leaks.append(1 - float(np.average(cohesion, weights=shares * (survey.weights >= HEARD))))
    modularity, cohesion, agreement, information = np.mean(measures, axis=0).tolist()
    return Measures(modularity, cohesion, agreement, information, min(leaks))


def is_disconnected(survey: Survey, verdict: Measures) -> bool:
    """Whether far fewer neighbours cross the clusters' borders than any cut through a plane would leave."""
    on_a_line = max(x.shape[1] for x in survey.points.xs) == 1
    return not on_a_line and bool(verdict.leak < 0.4 / np.sqrt(len(survey.points)))


def say(verdicts: Sequence[Measures]) -> Array:
    """The weight of each partition beside the first, up to the last that comes near enough to it to have one."""
    scores = np.array([verdict.score for verdict in verdicts])
    # The nearer the first is to perfect, the less a rival may fall short of it.
    tolerance = TOLERANCE * max(min(scores[0], 3 * verdicts[0].leak), 1e-3)
    says = np.exp(np.minimum(scores - scores[0], 0) / tolerance)
    return np.asarray(says[np.logical_and.accumulate(says >= 0.05)])


def most_central(partitions: Sequence[Array], ranked: Sequence[Measures], k: int) -> int:
    """Among partitions that all but tie with the first, the place of the one that is most like the others."""
    weights = say(ranked) ** (1 / TIE)
    tied = partitions[: len(weights)]
    likeness = np.array([[_adjusted_rand_index(a, b, k) for b in tied] for a in tied]) @ weights / weights.sum()
    scores = np.array([own.score for own in ranked[: len(weights)]])
    return int(np.argmax(scores + CENTRALITY * abs(scores[0]) * likeness))


def _adjusted_rand_index(first: Array, second: Array, k: int) -> float:
    both, rows, columns = (float(own @ (own - 1)) for own in map(np.bincount, (first * k + second, first, second)))
    chance = rows * columns / (len(first) * (len(first) - 1))
    return (both - chance) / max((rows + columns) / 2 - chance, 1e-9)


def _in_one_source(x: Array, graph: Matrix, labels: Array, k: int) -> tuple[float, float, Array, Array]:
    """Modularity, cohesion, and each sample's cluster by the nearest mean of the others and by its neighbours."""
    sizes, own = np.bincount(labels, minlength=k), (np.arange(len(labels)), labels)
    shares = sizes / max(len(labels), 1)
    votes = graph @ one_hot(labels, k)
    kept = np.bincount(labels, votes[own], k) / np.maximum(sizes, 1)
    cohesion = np.mean((kept - shares) / np.maximum(1 - shares, 1e-6))
    distances = squared_distances(x, means(x, labels, k))
    distances[own] *= (sizes / np.maximum(sizes - 1, 1e-3))[labels] ** 2
    distances[:, sizes == 0] = np.inf
    votes += 1e-3 * shares.astype(np.float32)
    return float(shares @ (kept - shares)), float(cohesion), distances.argmin(1), votes.argmax(1)


def _between_sources(survey: Survey, guesses: Sequence[Array], k: int) -> Array:
    """The agreement and the information. Pairs of little weight cannot make up for the lack of a better one."""
    total = np.zeros(2)
    for pair in survey.pairs:
        a, b = guesses[pair.first][pair.in_first], guesses[pair.second][pair.in_second]
        first, second, both = (np.bincount(own, minlength=k) / len(a) for own in (a, b, a * k + b))
        information = (_entropy(first) + _entropy(second) - _entropy(both)) / np.log(k)
        total += pair.weight * np.array([np.mean(a == b) - first @ second, information])
    return total / max(sum(pair.weight for pair in survey.pairs), 1.0)


def _entropy(shares: Array) -> float:
    shares = shares[shares > 0]
    return float(-shares @ np.log(shares))
