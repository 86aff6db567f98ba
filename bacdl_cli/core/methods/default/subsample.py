"""The bounded sample on which the base partitions are built and scored, and the random walks on its graphs.

One step goes from a sample to one of its neighbours, and from there back to another sample that has this neighbour.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.kinds import NARROW
from bacdl_cli.core.data.pca import Representation, fit_representation, project, represented
from bacdl_cli.core.data.sampling import guiding_rows
from bacdl_cli.core.methods.default.groups import MOST_GROUPS, Groups, find_groups, groups_from_partition
from bacdl_cli.core.methods.default.sources import Sources
from bacdl_cli.core.methods.predictors import PREDICTED_AT_ONCE
from bacdl_cli.core.numeric.arrays import POOL, Array, Matrix, by_group, draw, row_squares, stochastic_rows, unit_rows
from bacdl_cli.core.numeric.linalg import dense, gram, top_directions
from bacdl_cli.core.numeric.neighbours import Anchors, Points, fit_anchors, link, nearest_neighbours
from bacdl_cli.core.utils.parallel import parallel_map

STEPS = 4
"""Enough to cross a cluster of a few hundred samples, and too few to leave it."""
TARGETS = 1000
"""A walk is described by its chances of ending at so many samples. Fewer make the result depend on the seed."""
POWER = 0.4
"""The chances are raised to this power. Without it, a few tight cliques take all the leading directions."""

SIZE = 3000
"""The graphs take time in the square of this. A large input gets half, since its fit goes on to more samples."""
PER_GROUP = 20
"""The subsample holds at least so many samples of each separated group, or all that there are."""
NEIGHBOURS = 10
"""A sample's neighbours in one source. The walk takes half as many again."""
AGREES = 3.0
"""The standard deviations beyond chance from which two sources agree."""
NOISE_WEIGHT = 0.01
"""The weight of a source of noise. It is only enough to place a sample that has no other source."""

DONOR_WEIGHT = 0.8


def embedding_width(k: int) -> int:
    """The number of directions of the embedding that serve k clusters."""
    return min(2 * k + 6, k + 30, 200)


@dataclass(frozen=True, eq=False)
class Walk:
    """The walk among some samples. Each of them is also an anchor, to which new samples can be linked."""

    anchors: Anchors
    outward: Matrix
    backward: Matrix
    """The transition probabilities of the two halves of a step, samples by samples."""
    embedding: Array
    """Samples by directions, the leading ones first. Two samples are close if their walks end in the same places."""

    @classmethod
    def among(cls, points: Points, weights: Array, neighbours: int, k: int, rng: np.random.Generator) -> "Walk":
        """The walk over these points, embedded for up to k clusters. ``weights`` are those of the sources."""
        anchors = fit_anchors(points, weights, neighbours)
        outward = link(anchors, points)
        degrees = outward.sum(axis=0)
        backward = sparse.csr_array(sparse.diags_array(1 / np.where(degrees > 0, degrees, 1)) @ outward.T)

        targets = rng.permutation(len(points))[:TARGETS]
        chances = (backward @ outward[:, targets]).toarray()
        for _ in range(STEPS - 1):
            chances = backward @ (outward @ chances)
        chances = stochastic_rows(chances) ** POWER
        singular_values, directions = top_directions(chances, embedding_width(k), rng)
        of_anchors = chances @ (directions / np.sqrt(singular_values).astype(np.float32))
        return cls(anchors, outward, backward, outward @ of_anchors)


@dataclass(frozen=True, eq=False)
class Subsample:
    """Some of the training samples. The dicts have an entry for each representation, by its name."""

    sources: Sources
    groups: Groups
    rows: Array
    """The positions of these samples among the training samples."""
    is_large: bool
    """Whether the input has more samples than are trained on."""
    representations: dict[str, list[Representation]]
    points: dict[str, Points]
    neighbours: dict[str, list[Array]]
    """For each source, the nearest neighbours of each of its samples in that source alone."""
    agreement: Array
    """Sources by sources, in standard deviations beyond chance; NaN where two share too few samples."""
    weights: Array
    """The weight of each source, from 0 to 1."""

    @classmethod
    def of(cls, dataset: Dataset, k: int, seed: int, size: int | None = None) -> "Subsample":
        """Reduce a dataset, search it for separated groups, and draw about ``size`` samples for about k clusters."""
        is_large = dataset.samples > POOL
        size = size or int(np.clip(30 * k, SIZE // 2 if is_large else SIZE, 2 * SIZE))
        sources = Sources.of(dataset, k, POOL, seed)
        groups = find_groups(sources, k, np.random.default_rng([seed, 4]))

        rows = _draw_with_every_group(sources, groups, size, np.random.default_rng([seed, 1]))
        rows = np.union1d(rows, np.flatnonzero(np.isin(sources.rows, guiding_rows(dataset))))
        components = sources.points[rows]
        representations = _fit_representations(components, sources.widths, k)
        points, neighbours = _points_and_neighbours(components, representations, k)
        agreement = np.fmax(_agreement(points["angles"]), _agreement(_outlines(points["distances"])))
        weights = _source_weights(dataset, sources, groups, agreement)
        return cls(sources, groups, rows, is_large, representations, points, neighbours, agreement, weights)

    def redrawn(self, k: int, rng: np.random.Generator) -> "Subsample":
        """As many of the other training samples, to which no base partition has been fitted."""
        unused = self.sources.points.present.copy()
        unused[self.rows] = False
        rows = draw(unused, len(self), rng)
        points, neighbours = _points_and_neighbours(self.sources.points[rows], self.representations, k)
        return replace(self, rows=rows, points=points, neighbours=neighbours)

    def searched_again(self, labels: Array) -> "Subsample":
        """The subsample with the groups that a search from these clusters finds, if they are more than before."""
        if not self.groups.count <= labels.max() < MOST_GROUPS:
            return self
        groups = groups_from_partition(self.sources, self.rows, labels)
        return replace(self, groups=groups) if groups.count > self.groups.count else self

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def group_labels(self) -> Array:
        """The separated group of each of these samples."""
        return np.asarray(self.groups.labels[self.rows])

    @property
    def used(self) -> Array:
        """The numbers of the sources that are neither noise nor set aside by ``--view-weights``."""
        return np.flatnonzero(self.weights > NOISE_WEIGHT)

    @property
    def view_weights(self) -> Array:
        """For each view, the greatest weight among its sources; 0 for a view that does not vary."""
        return np.asarray((self.weights[:, None] * (self.sources.view_shares > 0)).max(axis=0))

    @property
    def has_signal(self) -> bool:
        """Whether any features, within a source or between two, are related at all."""
        return bool(self.sources.signals.any() or (self.agreement >= AGREES).any())

    def walks(self, names: Iterable[str], k: int, largest_k: int, rng: np.random.Generator) -> dict[str, Walk]:
        """The walks in these representations, with neighbours for about k clusters and directions for the largest k."""
        names = list(names)
        streams = dict(zip(names, rng.spawn(len(names)), strict=True))
        neighbours = _neighbour_count(len(self), k, NEIGHBOURS * 3 // 2)

        def walk(name: str) -> Walk:
            return Walk.among(self.points[name], self.weights, neighbours, largest_k, streams[name])

        return dict(zip(names, parallel_map(walk, names), strict=True))


def _draw_with_every_group(sources: Sources, groups: Groups, size: int, rng: np.random.Generator) -> Array:
    rows = draw(sources.points.present, size, rng)
    # The drawn samples come first, so that a group that has enough of them gets no more.
    others = np.setdiff1d(np.arange(len(groups.labels)), rows, assume_unique=True)
    candidates, turns = by_group(np.concatenate([rows, rng.permutation(others)]), groups.labels)
    return np.union1d(rows, candidates[turns < PER_GROUP])


def _fit_representations(components: Points, widths: Array, k: int) -> dict[str, list[Representation]]:
    """Angles suit text and images, but lose the distance from the mean, in which ordered classes differ.

    With few samples, or few that link the views, all but the first components are noise.
    """
    options: dict[str, dict[str, Any]] = {
        "first angles": {"components": k + 1, "flatten": True, "unit": True},
        "leading angles": {"components": 2 * k + 4, "flatten": True, "unit": True},
        "angles": {"flatten": True, "unit": True},
        "distances": {},
        "flat distances": {"flatten": True},
    }
    return {
        name: [fit_representation(x, width, **chosen) for x, width in zip(components.xs, widths, strict=True)]
        for name, chosen in options.items()
    }


def _points_and_neighbours(
    components: Points, representations: dict[str, list[Representation]], k: int
) -> tuple[dict[str, Points], dict[str, list[Array]]]:
    points = {name: represented(components, of_sources) for name, of_sources in representations.items()}
    search = partial(nearest_neighbours, count=_neighbour_count(len(components), k, NEIGHBOURS))
    return points, {name: parallel_map(search, points[name].xs) for name in ("angles", "distances")}


def _neighbour_count(samples: int, k: int, most: int) -> int:
    """``most``, or fewer where a cluster of average size could not supply them."""
    return min(int(np.clip(0.7 * samples / k, 2, most)), samples - 1)


def _source_weights(dataset: Dataset, sources: Sources, groups: Groups, agreement: Array) -> Array:
    """All sources count alike, except those of noise: no component stands out, none agrees, and it shows no gap."""
    agrees_with_none = (agreement < AGREES).sum(axis=1) == len(agreement) - 1
    # A few unrelated measurements can still show clusters. A code splits any samples cleanly, and shows nothing.
    has_code = np.array([_has_code(dataset.views[source[0]["view"]]) for source in sources.reducers])
    can_be_noise = (sources.widths > NARROW) | has_code
    shows_gap = groups.told_apart.any(axis=(1, 2))
    is_noise = can_be_noise & (sources.signals == 0) & agrees_with_none & ~shows_gap
    weights = np.where(is_noise, NOISE_WEIGHT, 1) * sources.user_weights
    return np.asarray(np.maximum(weights / (weights.max() or 1), NOISE_WEIGHT**2))


def _has_code(view: View) -> bool:
    """Whether one of the view's first features takes from two to four values."""
    ordered = np.sort(dense(view.take(view.some_rows(100))[:, :NARROW]), axis=0)
    distinct_values = 1 + np.count_nonzero(np.diff(ordered, axis=0), axis=0)
    return bool(np.isin(distinct_values, (2, 3, 4)).any())


def _outlines(points: Points) -> Points:
    """The first three components and the distance from the centre, standardised and with their outliers tamed."""
    outlines = []
    for x in points.xs:
        x = np.column_stack([x[:, :3], np.sqrt(row_squares(x))])
        outlines.append(np.tanh((x - x.mean(axis=0)) / (2 * x.std(axis=0) + 1e-9)) if len(x) else x)
    return points.with_coordinates(outlines)


def _agreement(points: Points) -> Array:
    """Sources by sources: their squared covariance, as a z-score against its distribution under shuffled rows."""
    z_scores = np.full((len(points.xs), len(points.xs)), np.nan)
    # In a small study, the samples that two views share are few and yet most that there are.
    fewest_shared = np.clip(0.8 * len(points), 30, 35)
    for r, s in itertools.combinations(range(len(z_scores)), 2):
        shared = np.flatnonzero(points.present[:, r] & points.present[:, s])
        if len(shared) < fewest_shared:
            continue
        x = points.joined[shared, points.columns[r]]
        y = points.joined[shared, points.columns[s]]
        x = x - x.mean(axis=0)
        y = y - y.mean(axis=0)
        xx = gram(x)
        yy = gram(y)
        total_squares = np.trace(xx) * np.trace(yy) + 1e-30
        ratio_to_chance = np.sum((x.T @ y) ** 2) * (len(shared) - 1) / total_squares
        # The cube root of a sum of few squares is nearly normal (Wilson and Hilferty, 1931).
        deviation = np.sqrt(2) * np.linalg.norm(xx) * np.linalg.norm(yy) / (3 * total_squares) + 1e-30
        z_scores[r, s] = z_scores[s, r] = (np.cbrt(ratio_to_chance) - 1 + deviation**2) / deviation
    return z_scores


def joint_embedding(dataset: Dataset, k: int) -> Array:
    """Samples by directions: where each sample's random walk ends, at unit length.

    A sample that lacks a view would lie at the mean of all that the view could show, together with the others that
    lack it. So it is drawn towards a donor, as in hot-deck imputation: a random neighbour that has more views.
    """
    subsample = Subsample.of(dataset, k, 0)
    walk = subsample.walks(["angles"], k, k, np.random.default_rng(0))["angles"]
    anchor_positions = unit_rows(walk.outward @ walk.embedding)
    anchor_source_counts = subsample.points["angles"].present.sum(axis=1)

    def place(start: int) -> Array:
        rows = np.arange(start, min(start + PREDICTED_AT_ONCE, dataset.samples))
        points = project(dataset, subsample.sources.reducers, rows)
        links = link(walk.anchors, represented(points, subsample.representations["angles"]))
        source_counts = points.present.sum(axis=1, keepdims=True)
        can_donate = dense(links > 0) & (anchor_source_counts > source_counts)
        donors = (can_donate * np.random.default_rng(start).random(links.shape, np.float32)).argmax(axis=1)
        weights = DONOR_WEIGHT * can_donate.any(axis=1, keepdims=True)
        positions = (1 - weights) * unit_rows(links @ walk.embedding) + weights * anchor_positions[donors]
        return unit_rows(positions * (source_counts > 0))

    return np.concatenate(parallel_map(place, range(0, dataset.samples, PREDICTED_AT_ONCE)), dtype=np.float32)
