"""Reasons to doubt that a dataset has k clusters, whichever method is asked to find them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.default.candidates import candidates
from bacdl_cli.core.methods.default.mixture import Mixture, expectation_maximisation, shared_factors
from bacdl_cli.core.methods.default.picking import is_disconnected, judge
from bacdl_cli.core.methods.default.scaling import NARROW
from bacdl_cli.core.methods.default.survey import HEARD, Survey
from bacdl_cli.core.numeric.arrays import Array, one_hot
from bacdl_cli.core.numeric.linalg import gram
from bacdl_cli.core.numeric.lloyd import kmeans
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.numeric.sampling import stream
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed

TESTED = 1000
MOST_TESTED = 20
"""Structure at a larger k shows at this one too."""
CLEAR = 0.06
"""The lead over a single Gaussian, in log-likelihood per sample, from which clusters count as clear."""
CLEAR_ALONE = 0.2
"""The same where nothing else speaks for a signal. A skewed or flat distribution alone gains nearly this."""
AGREES = 3.0
"""The standard deviations by which two views must agree."""


@dataclass(frozen=True)
class Structure:
    """How much better than one Gaussian k clusters describe the data, and data that are one Gaussian."""

    tightness: float
    chance: float
    clear: bool
    signal: bool
    """Whether any features, within a view or between views, are related at all."""


def structure(survey: Survey, k: int, winner: Callable[[], Array] | None = None) -> Structure:
    """A quick mixture decides. Only where it finds nothing is the winning start built, or asked for, and heard."""
    rng, points = stream(0), survey.shaped("distances")
    rows, tested = np.sort(rng.permutation(len(points))[:TESTED]), min(k, MOST_TESTED)
    points = _leading(points[rows], tested)
    gain, chance = (_gain(own, tested, survey.weights, rng) for own in (points, gaussian_null(points, rng)))
    signal = bool((survey.agreement >= AGREES).any()) or any(survey.sources.correlated)
    # A small sample gets the benefit of the doubt where there is a signal, and none where there is not.
    needed = CLEAR - 4 / len(rows) if signal else CLEAR_ALONE * min(float(survey.weights.sum()), 2) + 6 / len(rows)
    if gain - chance >= needed:
        return Structure(gain, chance, True, signal)
    labels = winner() if winner else _best_labels(survey, k, rng)
    if k == tested:
        gain = max(gain, _gain(points, k, survey.weights, rng, labels[rows]))
    return Structure(gain, chance, gain - chance >= needed or is_disconnected(survey, judge(survey, labels, k)), signal)


def _best_labels(survey: Survey, k: int, rng: np.random.Generator) -> Array:
    return max((own.labels for own in candidates(survey, k, rng)), key=lambda own: judge(survey, own, k).score)


def _leading(points: Points, k: int) -> Points:
    xs = [x[:, : max(k + 1, 4)] for x in points.xs]
    return points.with_coordinates([x - x.sum(0) / max(len(x), 1) for x in xs])


def _gain(points: Points, k: int, weights: Array, rng: np.random.Generator, labels: Array | None = None) -> float:
    """The log-likelihood per sample of a mixture of k over that of a mixture of one."""
    if labels is None:
        heard = points.with_coordinates([x * np.float32(weight) for x, weight in zip(points.xs, weights, strict=True)])
        labels = kmeans(shared_factors(heard, k + 1, rng, 5), k, rng, 2).labels
    both = expectation_maximisation(points, one_hot(labels, k), weights, 5), np.ones((len(points), 1), np.float32)
    many, one = (Mixture.fit(points, own, weights).log_likelihood(points) for own in both)
    return (many - one) / len(points)


def gaussian_null(points: Points, rng: np.random.Generator) -> Points:
    """A single Gaussian with the points' covariances, within and between views, and their missing views."""
    x, present = np.hstack(points.values), points.present.astype(np.float32)
    owner = np.repeat(np.arange(len(points.xs)), [own.shape[1] for own in points.xs])
    variances, axes = np.linalg.eigh(gram(x) / np.maximum(present.T @ present, 1)[np.ix_(owner, owner)])
    drawn = ((rng.standard_normal(x.shape) * np.sqrt(np.maximum(variances, 0))) @ axes.T).astype(np.float32)
    return _leading(
        points.with_coordinates([drawn[np.ix_(at, owner == r)] for r, at in enumerate(points.rows)]), x.size
    )


def disagreeing(survey: Survey) -> list[int]:
    """The views that have a structure of their own, and share none of it with any other view."""
    within = survey.sources.parts > 0
    rng, found = np.random.default_rng(0), []
    for view, own in enumerate(within.T):
        between = survey.agreement[np.ix_(own, ~own)]
        # A partner that shares too few samples to be judged may be the one that agrees.
        if (
            between.size
            and (between < AGREES).all()
            and any(_stands_alone(survey, s, rng) for s in np.flatnonzero(own).tolist())
        ):
            found.append(view)
    others = (
        [s for s in np.flatnonzero(~within[:, found].any(1)).tolist() if _stands_alone(survey, s, rng)] if found else []
    )
    # Beside nothing but noise, there is nothing to disagree with.
    if len(found) < 2 and not others:
        return []
    # Where some of them have been set aside, those are the ones to look at.
    return [view for view in found if survey.view_weights[view] < HEARD] or found


def _stands_alone(survey: Survey, source: int, rng: np.random.Generator) -> bool:
    if survey.sources.widths[source] > NARROW:
        content = survey.sources.contents[survey.sources.reducers[source][0]["view"]]
        return survey.sources.correlated[source] and not content.few_events
    x = survey.shaped("distances").xs[source][:TESTED]
    alone = _leading(Points(len(x), [np.arange(len(x))], [x]), NARROW)
    return _gain(alone, 4, np.ones(1), rng) >= CLEAR_ALONE + 6 / len(x)


def doubts(dataset: Dataset, survey: Survey, k: int, found: Structure) -> list[str]:
    """The warnings about the data."""
    said = []
    if not found.clear:
        said.append(f"no clear structure: the {k} clusters are not clearly tighter than chance, and may be arbitrary")
    if views := [dataset.views[r].name for r in disagreeing(survey)]:
        who = f"view {views[0]} agrees" if len(views) == 1 else f"views {listed(views)} agree"
        said.append(
            f"views disagree: {who} with no other view more than by chance; check that the rows are the same samples"
        )
    return said


def doubts_about(dataset: Dataset, k: int, seed: int) -> list[str]:
    """``doubts``, for a method that has made no survey of its own."""
    try:
        survey = Survey.of(dataset, min(k, MOST_TESTED), seed, TESTED)
    except InputError:
        return ["no clear structure: no feature varies between the samples"]
    return doubts(dataset, survey, k, structure(survey, min(k, MOST_TESTED)))
