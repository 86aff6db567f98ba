"""Train the classifier that carries the consensus from the subsample to any sample."""

from collections.abc import Mapping

import numpy as np

from bacdl_cli.core.data.representations import represented
from bacdl_cli.core.methods.default import merging
from bacdl_cli.core.methods.default.mixture import Mixture, expectation_maximisation, shared_factors
from bacdl_cli.core.methods.default.scoring import measure
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.default.walk import Walk
from bacdl_cli.core.methods.predictors.classifier import Classifier, Voters, log_odds, scores
from bacdl_cli.core.numeric.arrays import Array, indicators, softmax
from bacdl_cli.core.numeric.lloyd import means
from bacdl_cli.core.numeric.neighbours import lift, link, nearest_centre
from bacdl_cli.core.numeric.points import Points

VOTE_WEIGHTS = (0, 2, 4, 8, 16, 32, 64, 1024)
"""What a unanimous vote of the neighbours may add to the log-odds, from nothing to overruling the mixture."""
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
        points = represented(training, classifier["representation"])
        mixture = _refitted(points, softmax(log_odds(classifier["discriminant"], points)), subsample.weights, rng)
        rivals: list[Classifier] = [classifier, {**classifier, "discriminant": mixture.discriminant(), "voters": None}]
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


def _refitted(points: Points, memberships: Array, weights: Array, rng: np.random.Generator) -> Mixture:
    """A mixture by EM from these memberships, or from the points' own small clusters, if that is likelier.

    The subsample can miss a rare class, and with many clusters it has few samples of each.
    """
    k = len(memberships)
    [small] = merging.small_clusters(shared_factors(points, k + 2, rng, steps=4), 2 * k + 6, k, 1, rng)
    starts = memberships, indicators(merging.by_likelihood(points, weights, small, k), k)
    mixtures = [Mixture.fit(points, expectation_maximisation(points, start, weights), weights) for start in starts]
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
