"""The bounded sample on which starts are built and scored, in each representation and with its graphs."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kinds import NARROW
from bacdl_cli.core.data.representations import Representation, fit_representation, represented
from bacdl_cli.core.data.sample import guiding_rows
from bacdl_cli.core.methods.default.sources import Sources
from bacdl_cli.core.methods.default.walk import Walk
from bacdl_cli.core.numeric.arrays import Array, row_squares
from bacdl_cli.core.numeric.linalg import dense, gram
from bacdl_cli.core.numeric.neighbours import nearest_neighbours
from bacdl_cli.core.numeric.points import Points
from bacdl_cli.core.numeric.sampling import POOL, draw
from bacdl_cli.core.utils.threads import parallel_map

SIZE = 3000
"""The graphs are quadratic in this. A large input gets half, since its fit goes on to the training samples."""
NEIGHBOURS = 10
"""Of a sample in one source. The walk takes half as many again."""
AGREES = 3.0
"""The standard deviations beyond chance from which two sources agree."""
NOISE_WEIGHT = 0.01
"""Of a source of noise: enough only to place a sample that has no other."""


@dataclass(frozen=True, eq=False)
class Subsample:
    """``rows`` are places among the sources' training samples. The dicts go by the representation's name."""

    sources: Sources
    rows: Array
    is_large: bool
    """Whether the input has more samples than are trained on."""
    representations: dict[str, list[Representation]]
    points: dict[str, Points]
    neighbours: dict[str, list[Array]]
    """Per source, each of its samples' nearest others in that source alone."""
    agreement: Array
    """Sources by sources, in standard deviations beyond chance; NaN where they share too few samples."""
    weights: Array

    @classmethod
    def of(cls, dataset: Dataset, k: int, seed: int, size: int | None = None) -> "Subsample":
        """Sample a dataset for about k clusters. With a ``size``, nothing beyond so many samples is trained on."""
        sources, is_large = Sources.of(dataset, k, size or POOL, seed), dataset.samples > POOL
        size = size or int(np.clip(30 * k, SIZE // 2 if is_large else SIZE, 2 * SIZE))
        rows = draw(sources.points.present, size, np.random.default_rng([seed, 1]))
        rows = np.union1d(rows, np.flatnonzero(np.isin(sources.rows, guiding_rows(dataset))))
        components, widths = sources.points[rows], sources.widths
        # Angles suit text and images, but lose the distance from the mean, in which ordered classes differ. With few
        # samples or few links, all but the leading components are noise.
        representations = {
            name: [fit_representation(x, width, *how) for x, width in zip(components.xs, widths, strict=True)]
            for name, how in {
                "first angles": (k + 1, True, True),
                "leading angles": (2 * k + 4, True, True),
                "angles": (None, True, True),
                "distances": (None, False, False),
                "flat distances": (None, True, False),
            }.items()
        }
        points, neighbours = _placed(components, representations, k)
        agreement = np.fmax(_agreement(points["angles"]), _agreement(_outlines(points["distances"])))
        # A few unrelated measurements can still show clusters. A code splits any samples cleanly, and shows nothing.
        has_code = np.array([_has_code(dataset.views[source[0]["view"]]) for source in sources.reducers])
        agrees_with_none = (agreement < AGREES).sum(1) == len(widths) - 1
        is_noise = (sources.signals == 0) & agrees_with_none & ((widths > NARROW) | has_code)
        weights = np.where(is_noise, NOISE_WEIGHT, 1) * (sources.parts @ [view.weight for view in dataset.views])
        weights = np.maximum(weights / (weights.max() or 1), NOISE_WEIGHT**2)
        return cls(sources, rows, is_large, representations, points, neighbours, agreement, weights)

    def redrawn(self, k: int, rng: np.random.Generator) -> "Subsample":
        """As many of the other training samples, on which nothing has been fitted."""
        unused = self.sources.points.present.copy()
        unused[self.rows] = False
        rows = draw(unused, len(self), rng)
        points, neighbours = _placed(self.sources.points[rows], self.representations, k)
        return replace(self, rows=rows, points=points, neighbours=neighbours)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def used(self) -> Array:
        """The sources that are neither noise nor set aside by ``--view-weights``."""
        return np.flatnonzero(self.weights > NOISE_WEIGHT)

    @property
    def has_signal(self) -> bool:
        """Whether any features, within a source or between two, are related at all."""
        return bool(self.sources.signals.any() or (self.agreement >= AGREES).any())

    def walks(self, names: Iterable[str], k: int, largest_k: int, rng: np.random.Generator) -> dict[str, Walk]:
        """The walks in these representations, with neighbours for about k clusters and directions for the largest."""
        names, count = list(names), _neighbour_count(len(self), k, NEIGHBOURS * 3 // 2)
        jobs = zip(names, rng.spawn(len(names)), strict=True)
        walks = parallel_map(lambda job: Walk.among(self.points[job[0]], self.weights, count, largest_k, job[1]), jobs)
        return dict(zip(names, walks, strict=True))


def _placed(
    components: Points, representations: dict[str, list[Representation]], k: int
) -> tuple[dict[str, Points], dict[str, list[Array]]]:
    points = {name: represented(components, each) for name, each in representations.items()}
    search = partial(nearest_neighbours, count=_neighbour_count(len(components), k, NEIGHBOURS))
    return points, {name: parallel_map(search, points[name].xs) for name in ("angles", "distances")}


def _neighbour_count(samples: int, k: int, most: int) -> int:
    """Fewer where an average cluster could not supply them."""
    return min(int(np.clip(0.7 * samples / k, 2, most)), samples - 1)


def _has_code(view: View) -> bool:
    """Whether one of the view's first features takes only a few values."""
    x = np.sort(dense(view.take(view.some_rows(100))[:, :NARROW]), axis=0)
    return bool(np.isin(np.count_nonzero(np.diff(x, axis=0), axis=0), (1, 2, 3)).any())


def _outlines(points: Points) -> Points:
    """The first three components and the distance from the centre, standardised and with their outliers tamed."""
    xs = [np.column_stack([x[:, :3], np.sqrt(row_squares(x))]) for x in points.xs]
    return points.with_coordinates([np.tanh((x - x.mean(0)) / (2 * x.std(0) + 1e-9)) if len(x) else x for x in xs])


def _agreement(points: Points) -> Array:
    """The squared covariance of each two sources, set against its distribution under shuffled rows."""
    scores = np.full((len(points.xs),) * 2, np.nan)
    for r, s in itertools.combinations(range(len(scores)), 2):
        both = np.flatnonzero(points.present[:, r] & points.present[:, s])
        # In a small study, the samples that two views share are few and yet most that there are.
        if len(both) >= np.clip(0.8 * len(points), 30, 35):
            x, y = (x - x.mean(0) for x in (points.joined[both, points.columns[one]] for one in (r, s)))
            xx, yy = gram(x), gram(y)
            chance = np.trace(xx) * np.trace(yy) + 1e-30
            ratio = np.sum((x.T @ y) ** 2) * (len(both) - 1) / chance
            # The cube root makes a sum of few squares nearly normal (Wilson and Hilferty).
            deviation = np.sqrt(2) * np.linalg.norm(xx) * np.linalg.norm(yy) / (3 * chance) + 1e-30
            scores[r, s] = scores[s, r] = (np.cbrt(ratio) - 1 + deviation**2) / deviation
    return scores
