"""A mixture of all training samples, for an input that has far more of them than the subsample.

With so many samples, a mixture needs little help to find compact classes. If each of its clusters is one mode of the
density, they are plainly the answer, and no ensemble is built. Otherwise the mixture competes with the ensemble's
consensus, which it usually beats where the clusters are many.
"""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.pca import Representation, represented
from bacdl_cli.core.methods.default import partitions
from bacdl_cli.core.methods.default.groups import count_modes
from bacdl_cli.core.methods.default.mixture import Mixture, expectation_maximisation, shared_factors
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.predictors import Classifier, log_odds
from bacdl_cli.core.numeric.arrays import Array, indicators, softmax
from bacdl_cli.core.numeric.neighbours import Points
from bacdl_cli.core.numeric.partitions import kmeans, numbered_by_size, renumbered

SAMPLES_PER_COMPONENT = 30
"""The samples in an average cluster that pay for one component beyond those that stand out from noise."""
JUDGED = 6000
"""The samples in which the modes are counted."""


@dataclass(frozen=True, eq=False)
class WholeMixture:
    """The mixture that EM reaches from small clusters, once those have been merged into k."""

    classifier: Classifier
    labels: Array
    small_clusters: Array
    """Both have an entry for each training sample."""

    @classmethod
    def fit(cls, subsample: Subsample, k: int, rng: np.random.Generator) -> "WholeMixture":
        """Fit all training samples, of which the ``subsample`` gives only the weights and the representation."""
        training, weights = subsample.sources.points, subsample.weights
        representation = _without_noise(subsample, subsample.representations["flat distances"], k)
        points = represented(training, representation)
        small_clusters = _small_clusters(points, weights, k, rng)
        merged = partitions.by_likelihood(points, weights, small_clusters, k)
        classifier = _after_em(points, representation, indicators(numbered_by_size(merged, k), k), weights)
        labels = log_odds(classifier["discriminant"], points).argmax(axis=0)
        return cls(classifier, labels, small_clusters)

    def has_one_mode_each(self, subsample: Subsample, k: int) -> bool:
        """Whether valleys part all k clusters, and part the small clusters no further, as they do along a curve."""
        sources = subsample.sources
        rows = sources.points.fullest(JUDGED)
        rows = rows[:: max(len(rows) // JUDGED, 1)]
        if count_modes(sources, rows, self.labels[rows]) < k:
            return False
        return count_modes(sources, rows, self.small_clusters[rows]) <= k


def refined(classifier: Classifier, subsample: Subsample, k: int) -> Classifier:
    """The mixture that EM reaches on all training samples, from the mixture of a classifier of the subsample."""
    training = subsample.sources.points
    odds = log_odds(classifier["discriminant"], represented(training, classifier["representation"]))
    representation = _without_noise(subsample, classifier["representation"], k)
    return _after_em(represented(training, representation), representation, softmax(odds), subsample.weights)


def _after_em(points: Points, representation: list[Representation], memberships: Array, weights: Array) -> Classifier:
    memberships = expectation_maximisation(points, memberships, weights)
    mixture = Mixture.fit(points, memberships, weights)
    return Classifier(representation=representation, discriminant=mixture.discriminant(), voters=None)


def _without_noise(subsample: Subsample, representations: list[Representation], k: int) -> list[Representation]:
    """Drop the components of noise, which blur the means of small clusters. A flat spectrum does not tell them."""
    sources = subsample.sources
    affordable = len(sources.points) // k // SAMPLES_PER_COMPONENT + 1
    kept = []
    for representation, x, signals in zip(representations, sources.points.xs, sources.signals, strict=True):
        variances = x.var(axis=0)
        if variances[:signals].sum() > variances.sum() / 2:
            count = signals + affordable
            stretch = representation["stretch"][:count]
            centre = representation["centre"][:count]
            representation = Representation(stretch=stretch, unit=representation["unit"], centre=centre)
        kept.append(representation)
    return kept


def _small_clusters(points: Points, weights: Array, k: int, rng: np.random.Generator) -> Array:
    count = 2 * k + 6
    widest = max(x.shape[1] for x in points.xs)
    factors = shared_factors(points, min(k + 2, widest), rng, steps=4)
    # Samples that lack sources are placed vaguely, so they join only after k-means.
    fuller = points.fullest(len(points) // 2)
    labels = kmeans(factors[fuller], count, rng, restarts=1, max_iter=5).labels
    memberships = Mixture.fit(points[fuller], indicators(labels, count), weights).memberships(points)
    labels = expectation_maximisation(points, memberships, weights).argmax(axis=0)
    return renumbered(labels)
