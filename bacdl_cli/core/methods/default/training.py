"""Train the classifier that carries the consensus from the subsample to any sample."""

from collections.abc import Callable, Mapping

import numpy as np

from bacdl_cli.core.data.representations import Representation, represented
from bacdl_cli.core.methods.default import merging
from bacdl_cli.core.methods.default.mixture import Mixture, expectation_maximisation, shared_factors
from bacdl_cli.core.methods.default.scoring import measure
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.default.walk import Walk
from bacdl_cli.core.methods.predictors.classifier import Classifier, Voters, log_odds, scores
from bacdl_cli.core.numeric.arrays import Array, indicators, softmax
from bacdl_cli.core.numeric.lloyd import kmeans, means
from bacdl_cli.core.numeric.neighbours import lift, link, nearest_centre
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.utils.threads import parallel_map

VOTE_WEIGHTS = (0, 2, 4, 8, 16, 32, 64, 1024)
"""What a unanimous vote of the neighbours may add to the log-odds, from nothing to overruling the mixture."""
SPARE = 30
"""The samples in an average cluster that pay for one component beyond those that stand out from noise."""
CENTRES = 256
"""On a large input so many centres vote, since a search among all anchors would take most of the run."""


def train(
    subsample: Subsample, walks: Mapping[str, Walk], labels: Array, k: int, rng: np.random.Generator, is_guided: bool
) -> Classifier:
    """The classifier of these labels; or a mixture of many more samples, if that scores better on fresh ones.

    That score knows nothing of a guide, so guided labels have no rival.
    """
    classifier, training = _imitating(subsample, walks, labels, k), subsample.sources.points
    if len(training) >= 2 * len(subsample) and not is_guided:
        odds = log_odds(classifier["discriminant"], represented(training, classifier["representation"]))
        sources = zip(classifier["representation"], training.xs, subsample.sources.signals, strict=True)
        leading = [_leading(*source, len(training) // k) for source in sources]
        mixture = _refitted(represented(training, leading), softmax(odds), subsample.weights, rng)
        rivals = [classifier, Classifier(representation=leading, discriminant=mixture.discriminant(), voters=None)]
        fresh = subsample.redrawn(k, rng)
        partitions = np.array([scores(rival, training[fresh.rows]).argmax(0) for rival in rivals])
        classifier = rivals[measure(fresh, partitions, k).score.argmax()]
    if subsample.is_large and (voters := classifier["voters"]):
        classifier["voters"] = _centres(voters, represented(training, voters["representation"]), rng)
    return classifier


def _imitating(subsample: Subsample, walks: Mapping[str, Walk], labels: Array, k: int) -> Classifier:
    """The mixture, and the least weight of the neighbours' votes, that give most of the subsample these labels."""

    def kept(odds: Array) -> int:
        return int(np.count_nonzero(odds.argmax(0) == labels))

    members, points, representations = indicators(labels, k), subsample.points, subsample.representations
    mixtures = {
        name: Mixture.fit(points[name], members, subsample.weights).discriminant()
        for name in ("flat distances", "angles")
    }
    odds = {name: log_odds(mixture, points[name]) for name, mixture in mixtures.items()}
    votes = {name: (walks[name].out @ members.T).T for name in ("distances", "angles")}
    mixed, linked = max(odds, key=lambda name: kept(odds[name])), max(votes, key=lambda name: kept(votes[name]))
    weight = max(VOTE_WEIGHTS, key=lambda weight: kept(odds[mixed] + weight * votes[linked]))
    voters = Voters(representation=representations[linked], anchors=walks[linked].anchors, votes=weight * members.T)
    return Classifier(
        representation=representations[mixed], discriminant=mixtures[mixed], voters=voters if weight else None
    )


def _leading(how: Representation, x: Array, signals: int, cluster_size: int) -> Representation:
    """Without the components of noise, which blur the means of small clusters. A flat spectrum does not tell them."""
    variances = x.var(0)
    count = signals + cluster_size // SPARE + 1 if variances[:signals].sum() > variances.sum() / 2 else None
    return Representation(stretch=how["stretch"][:count], unit=how["unit"], centre=how["centre"][:count])


def _refitted(points: Points, memberships: Array, weights: Array, rng: np.random.Generator) -> Mixture:
    """A mixture by EM from these memberships, or from the points' own small clusters, if that is likelier.

    The subsample can miss a rare class, and with many clusters it has few samples of each.
    """
    k = len(memberships)

    def merged() -> Array:
        factors = shared_factors(points, min(k + 2, max(x.shape[1] for x in points.xs)), rng, steps=4)
        # Samples that lack sources are placed vaguely, so they join only after k-means.
        fuller = np.flatnonzero((known := points.present.sum(1)) >= np.median(known))
        small = indicators(kmeans(factors[fuller], 2 * k + 6, rng, restarts=1, max_iter=5).labels, 2 * k + 6)
        small = Mixture.fit(points[fuller], small, weights).memberships(points)
        small = expectation_maximisation(points, small, weights).argmax(0)
        return indicators(merging.by_likelihood(points, weights, np.unique(small, return_inverse=True)[1], k), k)

    def fitted(start: Callable[[], Array]) -> Mixture:
        return Mixture.fit(points, expectation_maximisation(points, start(), weights), weights)

    mixtures = parallel_map(fitted, [lambda: memberships, merged])
    return max(mixtures, key=lambda mixture: float(mixture.log_likelihood(points)))


def _centres(voters: Voters, points: Points, rng: np.random.Generator) -> Voters:
    """k-means centres in the place of the anchors, each with the mean vote for its samples."""
    anchors, count = voters["anchors"], min(max(CENTRES, 2 * voters["votes"].shape[1]), len(points))
    seeds = np.lexsort((rng.random(len(points)), -points.present.sum(1)))[:count]
    everyone, centres = [np.arange(count)] * len(points.xs), [points.joined[seeds, at] for at in points.columns]
    for _ in range(4):
        lifted = np.ascontiguousarray(lift(anchors["standards"], Points(count, everyone, centres), True).T)
        nearest = nearest_centre(anchors["standards"], lifted, points)
        centres = [means(x, nearest[rows], count) for rows, x in points.by_view()]
    return Voters(
        representation=voters["representation"],
        anchors={**anchors, "lifted": lifted, "shares": np.zeros(0), "neighbours": 0},
        votes=means(link(anchors, points) @ voters["votes"], nearest, count),
    )
