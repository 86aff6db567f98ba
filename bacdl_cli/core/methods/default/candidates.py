"""Starts of different kinds. Each is right on some data where the others fail together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bacdl_cli.core.methods.default.graphs import neighbour_count
from bacdl_cli.core.methods.default.mixture import expectation_maximisation, shared_factors
from bacdl_cli.core.methods.default.partition import direction_count, join_by_likeness, join_by_links
from bacdl_cli.core.methods.default.survey import HEARD, Survey
from bacdl_cli.core.methods.default.walk import Walk, step_count
from bacdl_cli.core.numeric.arrays import Array, one_hot, unit_rows
from bacdl_cli.core.numeric.lloyd import kmeans, restart_count
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.utils.threads import parallel_map

MOST_CLUSTERS = {"links": 20, "likeness": 200}
"""Beyond these, a cut costs more than it is likely to find."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A partition of the survey."""

    name: str
    labels: Array
    shape: str
    """The shape that its graph or its mixture is in."""
    walk: Walk | None = None

    @property
    def is_walk(self) -> bool:
        """Whether it follows a graph, and so needs the search among anchors for every sample."""
        return self.walk is not None


def candidates(survey: Survey, k: int, rng: np.random.Generator) -> list[Candidate]:
    """Every kind of start."""
    kinds: list[Callable[[Survey, int, np.random.Generator], list[Candidate]]] = [
        partial(_walks, "flat angles", ("k-means", "likeness")),
        partial(_walks, "angles", ("likeness",)),
        partial(_walks, "leading flat angles", ("mixture",)),
        partial(_walks, "distances", ("mixture", "likeness", "links")),
    ]
    kinds.insert(0, _mixtures)
    found = parallel_map(lambda job: job[0](survey, k, job[1]), zip(kinds, rng.spawn(len(kinds)), strict=True))
    return [replace(own, labels=_by_size(own.labels, k)) for some in found for own in some]


def _by_size(labels: Array, k: int) -> Array:
    """Numbered from the largest cluster."""
    ranks: Array = np.argsort(np.argsort(-np.bincount(labels, minlength=k), kind="stable"))
    return np.asarray(ranks[labels])


def _walks(shape: str, cuts: tuple[str, ...], survey: Survey, k: int, rng: np.random.Generator) -> list[Candidate]:
    points = survey.shaped(shape)
    walk = Walk.among(points, survey.weights, neighbour_count(len(points), k))
    embedding = walk.embedding(direction_count(k), rng, step_count(len(points), k))
    found = []
    for cut in (cut for cut in cuts if k <= MOST_CLUSTERS.get(cut, k)):
        if cut == "likeness":
            labels = join_by_likeness(points, embedding, k, rng)
        elif cut == "links":
            labels = join_by_links(walk, embedding, k, rng)
        else:
            labels = kmeans(unit_rows(embedding[:, : k + 1]), k, rng, restart_count(k)).labels
        if cut == "mixture":
            labels = _polished(survey, "flat distances" if shape == "distances" else "flat angles", one_hot(labels, k))
        found.append(Candidate(f"walk on {shape}, cut by {cut}", labels, shape, walk))
    return found


def _mixtures(survey: Survey, k: int, rng: np.random.Generator) -> list[Candidate]:
    # The shape that the factors are found in, the shape that the mixture is fitted in, and the factors beyond k.
    kinds = (
        ("flat distances", "flat distances", 2),
        ("leading angles", "flat angles", 2),
        ("leading flat angles", "flat angles", 2),
        ("first flat angles", "leading flat angles", 1),
        ("neighbourhoods", "flat angles", 1),
    )
    found = []
    for name, shape, more in kinds if k <= MOST_CLUSTERS["links"] else (kinds[0], kinds[2], kinds[4]):
        points = survey.diffused if name == "neighbourhoods" else survey.shaped(name)
        found.append(Candidate(f"mixture on {name}", mixture_start(survey, points, shape, k, k + more, rng), shape))
    return found


def mixture_start(survey: Survey, points: Points, shape: str, k: int, factors: int, rng: np.random.Generator) -> Array:
    """k-means on the directions of the shared factors of these points, then a mixture in this shape."""
    heard = np.flatnonzero(survey.weights >= HEARD)
    points = Points(len(points), [points.rows[r] for r in heard], [points.xs[r] for r in heard])
    shared = unit_rows(shared_factors(points, factors, rng))
    return _polished(survey, shape, one_hot(kmeans(shared, k, rng, restart_count(k)).labels, k))


def _polished(survey: Survey, shape: str, memberships: Array) -> Array:
    labels: Array = expectation_maximisation(survey.shaped(shape), memberships, survey.weights).argmax(1)
    return labels
