"""Train the classifier that carries the subsample's clusters to all samples, and calibrate its confidence.

It is a Gaussian mixture's log-odds, plus the votes of the sample's neighbours where the mixture alone cannot follow the
clusters' shapes. ``methods/predictors.py`` applies it.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bacdl_cli.core.data.pca import fit_representation, represented
from bacdl_cli.core.methods.default.ensemble import measure
from bacdl_cli.core.methods.default.groups import leading_components
from bacdl_cli.core.methods.default.large import refined
from bacdl_cli.core.methods.default.mixture import (
    EM_STEPS,
    SHRINKAGE,
    Mixture,
)
from bacdl_cli.core.methods.default.subsample import Subsample, Walk
from bacdl_cli.core.methods.predictors import Classifier, Voters, scores
from bacdl_cli.core.numeric.arrays import Array, best_and_margin, indicators, softmax
from bacdl_cli.core.numeric.neighbours import Points, lift, link, nearest_centre
from bacdl_cli.core.numeric.partitions import means

VOTE_WEIGHTS = (0, 2, 4, 8, 16, 32, 64, 1024)
"""What a unanimous vote of the neighbours may add to the log-odds, from nothing to overruling the mixture."""
CENTRES = 256
"""On a large input so many centres vote, since a search among all anchors would take most of the run."""

FOLDS = 4
"""Each posterior then comes from three quarters of the samples, which is nearly as many as the fit had."""
DESCRIBED = 0.8
"""The share of the labels that a mixture must reproduce for its posteriors to speak for them."""


def train_classifier(
    subsample: Subsample,
    walks: Mapping[str, Walk],
    labels: Array,
    k: int,
    rng: np.random.Generator,
    *,
    follows_gaps: bool,
    rival: Classifier | None,
) -> Classifier:
    """The classifier of the subsample's labels, or a mixture of all training samples if that scores better.

    ``rival`` is such a mixture, which was found without the labels. Without it, the labels are kept.
    """
    classifier = _imitating(subsample, walks, labels, k, follows_gaps)
    training = subsample.sources.points
    if rival:
        candidates = [classifier, refined(classifier, subsample, k), rival]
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

    if not walks:
        return classifier
    odds = scores(classifier, components)
    votes = {name: (walks[name].outward @ members.T).T for name in ("distances", "angles")}
    name = max(votes, key=lambda name: agreements(votes[name]))
    weight = max(VOTE_WEIGHTS, key=lambda weight: agreements(odds + weight * votes[name]))
    if weight:
        classifier["voters"] = Voters(
            representation=subsample.representations[name], anchors=walks[name].anchors, votes=weight * members.T
        )
    return classifier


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


def calibrate(
    subsample: Subsample, classifier: Classifier, k: int, *, is_clear: bool, are_separated: bool
) -> tuple[Array, Array]:
    """Rising margins from 0, and for each the chance that a label with this margin is right."""
    odds = scores(classifier, subsample.sources.points[subsample.rows])
    labels, margins = best_and_margin(odds)
    posteriors = None
    if not (is_clear or subsample.has_signal):
        posteriors = np.full_like(odds, 1 / k)
    elif not are_separated:
        posteriors = _cross_fitted(subsample.points["distances"], labels, k, subsample.weights)
    if posteriors is None:
        posteriors = softmax(odds)
    return _rising_curve(margins, posteriors[labels, np.arange(len(labels))], k)


def _cross_fitted(points: Points, labels: Array, k: int, weights: Array) -> Array | None:
    """Clusters by samples: the posteriors under mixtures that were fitted to the other samples.

    A fit to all samples is too sure of each, since each has pulled its own cluster towards itself. The result is None
    where the clusters have shapes that a mixture cannot follow.
    """
    memberships = indicators(labels, k)
    reproduced = Mixture.fit(points, memberships, weights).memberships(points).argmax(axis=0) == labels
    if reproduced.mean() < DESCRIBED:
        return None
    folds = []
    for fold in range(FOLDS):
        is_held_out = np.arange(len(points)) % FOLDS == fold
        folds.append((is_held_out, points[np.flatnonzero(is_held_out)], points[np.flatnonzero(~is_held_out)]))
    for _ in range(EM_STEPS):
        for is_held_out, held_out, others in folds:
            of_others = memberships[:, ~is_held_out]
            # These covariances are shrunk more than a base partition's, so that they fit less noise.
            mixture = Mixture.fit(others, of_others, weights, 6 * SHRINKAGE)
            memberships[:, is_held_out] = _with_shrunk_means(mixture, others, of_others).memberships(held_out)
    return memberships


def _with_shrunk_means(mixture: Mixture, points: Points, memberships: Array) -> Mixture:
    """Draw the means together by the part of their spread that sampling alone would give (James and Stein, 1961)."""
    variances_of_means = memberships**2 @ points.present / mixture.sizes**2
    shrunk = []
    for r, (centres, covariance) in enumerate(zip(mixture.means, mixture.covariances, strict=True)):
        spread = mixture.proportions @ np.vecdot(centres, np.linalg.solve(covariance, centres.T).T)
        variance_of_overall_mean = 1 / max(len(points.rows[r]), 1)
        by_chance = centres.shape[1] * max(mixture.proportions @ variances_of_means[:, r] - variance_of_overall_mean, 0)
        shrunk.append(centres * max(1 - by_chance / max(spread, 1e-12), 0.05))
    return replace(mixture, means=shrunk)


def _rising_curve(margins: Array, chances: Array, k: int) -> tuple[Array, Array]:
    """The mean margin and the mean chance in bins of the margin, smoothed so that the chance never falls."""
    bins = np.array_split(np.argsort(margins), int(np.clip(len(margins) // 10, 1, 25)))
    knots = np.array([0, *(margins[members].mean() for members in bins)])
    means = np.array([chances[members].mean() for members in bins], np.float64)
    least_rising_above = np.maximum.accumulate(means)
    greatest_rising_below = np.minimum.accumulate(means[::-1])[::-1]
    curve = np.clip((least_rising_above + greatest_rising_below) / 2, 1 / k, 1)
    return knots, np.append(min(curve[0], 0.5), curve)
