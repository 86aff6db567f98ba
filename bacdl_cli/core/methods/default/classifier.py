"""Train the classifier that carries the subsample's clusters to any sample.

It is a Gaussian mixture's log-odds, plus the votes of the sample's neighbours where the mixture alone cannot follow the
clusters' shapes. ``predictors/classifier.py`` applies it.
"""

from collections.abc import Mapping

import numpy as np

from bacdl_cli.core.data.representations import Representation, fit_representation, represented
from bacdl_cli.core.methods.default import merging
from bacdl_cli.core.methods.default.groups import leading_components
from bacdl_cli.core.methods.default.mixture import Mixture, expectation_maximisation, shared_factors
from bacdl_cli.core.methods.default.scoring import measure
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.default.walk import Walk
from bacdl_cli.core.methods.predictors.classifier import Classifier, Voters, log_odds, scores
from bacdl_cli.core.numeric.arrays import Array, indicators, softmax
from bacdl_cli.core.numeric.lloyd import kmeans, means
from bacdl_cli.core.numeric.neighbours import lift, link, nearest_centre
from bacdl_cli.core.numeric.partitions import renumbered
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.utils.threads import parallel_map

VOTE_WEIGHTS = (0, 2, 4, 8, 16, 32, 64, 1024)
"""What a unanimous vote of the neighbours may add to the log-odds, from nothing to overruling the mixture."""
SAMPLES_PER_COMPONENT = 30
"""The samples in an average cluster that pay for one component beyond those that stand out from noise."""
CENTRES = 256
"""On a large input so many centres vote, since a search among all anchors would take most of the run."""


def train_classifier(
    subsample: Subsample,
    walks: Mapping[str, Walk],
    labels: Array,
    k: int,
    rng: np.random.Generator,
    *,
    follows_gaps: bool,
    is_guided: bool,
) -> Classifier:
    """The classifier of the subsample's labels, or a mixture of all training samples if that scores better.

    The score knows nothing of gaps or of a guide, so labels that follow either are kept.
    """
    classifier = _imitating(subsample, walks, labels, k, follows_gaps)
    training = subsample.sources.points
    if len(training) >= 2 * len(subsample) and not (follows_gaps or is_guided):
        candidates = [classifier, _of_all_training_samples(subsample, classifier, k, rng)]
        fresh = subsample.redrawn(k, rng)
        partitions = np.array([scores(candidate, training[fresh.rows]).argmax(axis=0) for candidate in candidates])
        classifier = candidates[measure(fresh, partitions, k).score.argmax()]
    if subsample.is_large and (voters := classifier["voters"]):
        classifier["voters"] = _with_centres(voters, represented(training, voters["representation"]), rng)
    return classifier


def _imitating(
    subsample: Subsample, walks: Mapping[str, Walk], labels: Array, k: int, follows_gaps: bool
) -> Classifier:
    """The mixture, and the least weight of the neighbours' votes, that give most of the subsample these labels."""

    def agreements(odds: Array) -> int:
        return int(np.count_nonzero(odds.argmax(axis=0) == labels))

    members = indicators(labels, k)
    components = subsample.sources.points[subsample.rows]
    candidates = []
    if follows_gaps:
        sources = zip(components.xs, subsample.sources.widths, leading_components(subsample.sources), strict=True)
        leading = [fit_representation(x, width, components=count) for x, width, count in sources]
        mixture = Mixture.fit(represented(components, leading), members, subsample.weights, shrinkage=1)
        candidates.append(Classifier(representation=leading, discriminant=mixture.discriminant(), voters=None))
    for name in ("flat distances", "angles"):
        discriminant = Mixture.fit(subsample.points[name], members, subsample.weights).discriminant()
        candidates.append(
            Classifier(representation=subsample.representations[name], discriminant=discriminant, voters=None)
        )
    classifier = max(candidates, key=lambda candidate: agreements(scores(candidate, components)))

    odds = scores(classifier, components)
    votes = {name: (walks[name].outward @ members.T).T for name in ("distances", "angles")}
    name = max(votes, key=lambda name: agreements(votes[name]))
    weight = max(VOTE_WEIGHTS, key=lambda weight: agreements(odds + weight * votes[name]))
    if weight:
        classifier["voters"] = Voters(
            representation=subsample.representations[name], anchors=walks[name].anchors, votes=weight * members.T
        )
    return classifier


def _of_all_training_samples(
    subsample: Subsample, classifier: Classifier, k: int, rng: np.random.Generator
) -> Classifier:
    """The likelier of two mixtures: by EM from the classifier's labels, and from merged small clusters.

    With many clusters, the subsample has only a few samples of each.
    """
    sources, weights = subsample.sources, subsample.weights
    odds = log_odds(classifier["discriminant"], represented(sources.points, classifier["representation"]))
    cluster_size = len(sources.points) // k
    representation = [
        _without_noise(of_source, x, signals, cluster_size)
        for of_source, x, signals in zip(classifier["representation"], sources.points.xs, sources.signals, strict=True)
    ]
    points = represented(sources.points, representation)

    def fit(from_classifier: bool) -> Mixture:
        memberships = (
            softmax(odds) if from_classifier else indicators(_merged_small_clusters(points, weights, k, rng), k)
        )
        return Mixture.fit(points, expectation_maximisation(points, memberships, weights), weights)

    mixture = max(parallel_map(fit, (True, False)), key=lambda mixture: float(mixture.log_likelihood(points)))
    return Classifier(representation=representation, discriminant=mixture.discriminant(), voters=None)


def _without_noise(representation: Representation, x: Array, signals: int, cluster_size: int) -> Representation:
    """Drop the components of noise, which blur the means of small clusters. A flat spectrum does not tell them."""
    variances = x.var(axis=0)
    if variances[:signals].sum() <= variances.sum() / 2:
        return representation
    count = signals + cluster_size // SAMPLES_PER_COMPONENT + 1
    return {**representation, "stretch": representation["stretch"][:count], "centre": representation["centre"][:count]}


def _merged_small_clusters(points: Points, weights: Array, k: int, rng: np.random.Generator) -> Array:
    count = 2 * k + 6
    widest = max(x.shape[1] for x in points.xs)
    factors = shared_factors(points, min(k + 2, widest), rng, steps=4)
    # Samples that lack sources are placed vaguely, so they join only after k-means.
    fuller = points.fullest(len(points) // 2)
    labels = kmeans(factors[fuller], count, rng, restarts=1, max_iter=5).labels
    memberships = Mixture.fit(points[fuller], indicators(labels, count), weights).memberships(points)
    labels = expectation_maximisation(points, memberships, weights).argmax(axis=0)
    return merging.by_likelihood(points, weights, renumbered(labels), k)


def _with_centres(voters: Voters, points: Points, rng: np.random.Generator) -> Voters:
    """Put k-means centres in the place of the anchors, each with the mean vote for its samples."""
    anchors = voters["anchors"]
    count = min(max(CENTRES, 2 * voters["votes"].shape[1]), len(points))
    fullest_first = np.lexsort((rng.random(len(points)), -points.present.sum(axis=1)))
    centres = [points.joined[fullest_first[:count], columns] for columns in points.columns]
    in_every_source = [np.arange(count)] * len(centres)
    for _ in range(4):
        lifted = lift(anchors["standards"], Points(count, in_every_source, centres), as_anchor=True)
        lifted = np.ascontiguousarray(lifted.T)
        nearest = nearest_centre(anchors["standards"], lifted, points)
        centres = [means(x, nearest[rows], count) for rows, x in points.by_view()]
    return Voters(
        representation=voters["representation"],
        anchors={**anchors, "lifted": lifted, "shares": np.zeros(0), "neighbours": 0},
        votes=means(link(anchors, points) @ voters["votes"], nearest, count),
    )
