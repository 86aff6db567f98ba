"""A bounded sample on which starts are built and judged, and the weight that each source deserves."""

import itertools
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.default.graphs import diffusion, nearest_neighbours, neighbour_count
from bacdl_cli.core.methods.default.reduce import dimension_count, fit_shapes
from bacdl_cli.core.methods.default.scaling import NARROW
from bacdl_cli.core.methods.default.sources import Sources
from bacdl_cli.core.methods.predictors.projection import Shape, shaped
from bacdl_cli.core.numeric.arrays import Array, Matrix, row_squares
from bacdl_cli.core.numeric.linalg import gram
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.numeric.sampling import POOL, draw
from bacdl_cli.core.utils.threads import parallel_map

SIZE = 3000
"""The survey's samples: half as many where the input is large and time matters, and more for a large k."""
LINKS = 35
"""The samples that two sources must share before their agreement is judged."""
CHANCE = 2.5
"""The agreement that unrelated sources seldom pass."""
LEAST_WEIGHT = 0.1
HEARD = 0.25
"""The weight from which a source has a part in the shared factors."""
MOST_PAIRS = 45


class Pair(NamedTuple):
    """Two sources, the places in each of the samples that they share, and how much their agreement counts."""

    first: int
    second: int
    in_first: Array
    in_second: Array
    weight: float


@dataclass(frozen=True, eq=False)
class Survey:
    """``rows`` are places in the sources' sample."""

    sources: Sources
    rows: Array
    points: Points
    shapes: dict[str, list[Shape]]
    forms: dict[str, Points]
    graphs: dict[str, list[Matrix]]
    """Per shape that the starts are judged in, each source's own neighbour graph."""
    diffused: Points
    agreement: Array
    """Sources by sources: by how many standard deviations they agree more than by chance; NaN with few links."""
    weights: Array

    @classmethod
    def of(cls, dataset: Dataset, k: int, seed: int, pool: int | None = None) -> "Survey":
        """Survey a dataset for about k clusters."""
        sources = Sources.of(dataset, dimension_count(k), pool or POOL, seed)
        rng = np.random.default_rng([seed, 1])
        size = min(max(SIZE // 2 if sources.is_sample else SIZE, 30 * k), 2 * SIZE)
        rows = draw(sources.points.present, size, rng)
        points, count = sources.points[rows], min(10, neighbour_count(len(rows), k))
        shapes = shapes_of(sources, k)
        forms, judged = {name: shaped(points, own) for name, own in shapes.items()}, ("flat angles", "distances")
        found = iter(
            parallel_map(lambda x: nearest_neighbours(x, count), [x for name in judged for x in forms[name].xs])
        )
        graphs = {name: [next(found) for _ in points.xs] for name in judged}
        jobs = zip(graphs["flat angles"], rng.spawn(len(points.xs)), strict=True)
        dimensions = min(k + 2, 2 * dimension_count(k))
        diffused = points.with_coordinates(parallel_map(lambda job: diffusion(job[0], dimensions, job[1]), jobs))
        leading = points.with_coordinates(list(map(_bounded_outline, forms["distances"].xs)))
        agreement = np.fmax.reduce([_agreement(own) for own in (forms["flat angles"], diffused, leading)])
        weights = _weights(sources, agreement) * (sources.parts @ [view.weight for view in dataset.views])
        return cls(
            sources, rows, points, shapes, forms, graphs, diffused, agreement, np.maximum(weights / weights.max(), 1e-4)
        )

    def shaped(self, name: str) -> Points:
        """The survey's points in one of its shapes."""
        return self.forms[name]

    @property
    def view_weights(self) -> Array:
        """Per view, the greatest weight among its sources; 0 for one that does not vary."""
        return np.asarray((self.weights[:, None] * (self.sources.parts > 0)).max(0))

    @cached_property
    def pairs(self) -> list[Pair]:
        """The weightiest pairs of sources that share samples and may agree."""
        rows = self.points.rows
        found: list[Pair] = []
        weights = np.outer(self.weights, self.weights) * _backing(self.agreement)
        for r, s in sorted(itertools.combinations(range(len(rows)), 2), key=lambda pair: -weights[pair]):
            if weights[r, s] > 0 and len(found) < MOST_PAIRS:
                _, first, second = np.intersect1d(rows[r], rows[s], assume_unique=True, return_indices=True)
                found += [Pair(r, s, first, second, weights[r, s])] * (len(first) > 3)
        return found


def shapes_of(sources: Sources, k: int) -> dict[str, list[Shape]]:
    """The ways to measure that the starts are built in: by name, a shape per source.

    Unit rows suit text and images, but throw away the distance from the mean, which ordered classes differ in. With
    few samples or few links, all but the leading directions are noise.
    """
    most = dimension_count(k)
    leading, first = min(2 * k + 4, most), min(k + 1, most)
    fit = partial(fit_shapes, sources.points, sources.widths)
    return {
        "distances": fit(most, flatten=False, unit=False),
        "flat distances": fit(most, flatten=True, unit=False),
        "angles": fit(most, flatten=False, unit=True),
        "leading angles": fit(leading, flatten=False, unit=True),
        "flat angles": fit(most, flatten=True, unit=True),
        "leading flat angles": fit(leading, flatten=True, unit=True),
        "first flat angles": fit(first, flatten=True, unit=True),
    }


def _bounded_outline(x: Array) -> Array:
    """The first three directions and the distance from the centre, with their outliers tamed."""
    x = np.column_stack([x[:, :3], np.sqrt(row_squares(x))])
    x -= x.sum(0) / max(len(x), 1)
    return np.asarray(np.tanh(x / (2 * np.sqrt(row_squares(x.T) / max(len(x), 1)) + 1e-9)))


def _agreement(points: Points) -> Array:
    """The squared covariance of each two views, set against its distribution under shuffled rows."""
    scores = np.full((len(points.xs),) * 2, np.nan)
    for r, s in itertools.combinations(range(len(scores)), 2):
        both = np.flatnonzero(points.present[:, r] & points.present[:, s])
        # In a small study, the samples that two views share are few and yet most that there are.
        if len(both) >= np.clip(0.8 * len(points), 20, LINKS):
            x, y = (own - own.mean(0) for own in (points.values[r][both], points.values[s][both]))
            xx, yy = gram(x), gram(y)
            chance, spread = np.trace(xx) * np.trace(yy), np.sqrt(2) * np.linalg.norm(xx) * np.linalg.norm(yy)
            # The cube root makes a sum of few squares nearly normal (Wilson and Hilferty).
            ratio, deviation = (
                np.sum((x.T @ y) ** 2) * (len(both) - 1) / (chance + 1e-30),
                spread / (3 * chance + 1e-30),
            )
            scores[r, s] = scores[s, r] = (np.cbrt(ratio) - 1 + deviation**2) / (deviation + 1e-30)
    return scores


def _backing(agreement: Array) -> Array:
    """From 0 for the agreement of chance to 1 for a sure one. Where it could not be judged, it is taken on trust."""
    return np.where(np.isnan(agreement), 1, np.clip((agreement - CHANCE) / 2, 0, 1))


def _weights(sources: Sources, agreement: Array) -> Array:
    """Less for a source that is tiny, and much less for one that agrees with no other."""
    backed = _backing(np.fmax.reduce(agreement))
    size = np.minimum(np.array(sources.widths) / (NARROW + 1), 1)
    if backed.max() >= 0.5:
        return np.asarray(np.maximum(backed / backed.max(), LEAST_WEIGHT) * size**0.5)
    # Nothing agrees, so each source must stand on a structure of its own.
    stands = np.array(sources.correlated) | (np.array(sources.widths) <= NARROW)
    return np.asarray(np.where(stands, size**1.5, LEAST_WEIGHT / 5))
