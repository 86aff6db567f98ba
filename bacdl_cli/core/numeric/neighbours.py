"""Samples as points in a few dimensions for each view, and their nearest neighbours.

A view's similarity is the negated squared distance, standardised over all pairs. The joint similarity is the sum over
the shared views divided by the root of their number, so it is standardised again. A neighbour must thus be near in
every shared view, and two classes that one view confuses stay apart.
"""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, Matrix, largest, row_squares, stochastic_rows
from bacdl_cli.core.numeric.linalg import gram
from bacdl_cli.core.utils.parallel import cached_property, parallel_map, row_blocks


@dataclass(frozen=True, eq=False)
class Points:
    """Per view, the rising ``rows`` of the samples in it and their coordinates ``xs``."""

    samples: int
    rows: list[Array]
    xs: list[Array]

    def __len__(self) -> int:
        return self.samples

    def __getitem__(self, chosen: Array) -> "Points":
        """These samples, which may repeat, numbered from 0."""
        rows = [np.flatnonzero(seen[chosen]) for seen in self.present.T]
        xs = [
            x[np.searchsorted(view_rows, chosen[at])] for (view_rows, x), at in zip(self.by_view(), rows, strict=True)
        ]
        return Points(len(chosen), rows, xs)

    def by_view(self) -> list[tuple[Array, Array]]:
        """Per view, its rows and its coordinates."""
        return list(zip(self.rows, self.xs, strict=True))

    def with_coordinates(self, xs: list[Array]) -> "Points":
        """The same samples in the same views, placed otherwise."""
        return Points(self.samples, self.rows, xs)

    def weighted(self, weights: Array) -> "Points":
        """With each view's squared distances multiplied by its weight."""
        return self.with_coordinates([x * np.float32(np.sqrt(w)) for x, w in zip(self.xs, weights, strict=True)])

    def in_views(self, views: Array) -> "Points":
        """The same samples in these views alone."""
        return Points(self.samples, [self.rows[r] for r in views], [self.xs[r] for r in views])

    @cached_property
    def present(self) -> Array:
        """Samples by views."""
        present = np.zeros((len(self.rows), self.samples), bool)
        for seen, rows in zip(present, self.rows, strict=True):
            seen[rows] = True
        return present.T

    @cached_property
    def columns(self) -> list[slice]:
        """Per view, its columns of ``joined``."""
        edges = np.cumsum([0, *(x.shape[1] for x in self.xs)]).tolist()
        return list(map(slice, edges, edges[1:]))

    @cached_property
    def joined(self) -> Array:
        """The views side by side, with zeros where a sample is absent."""
        joined = np.zeros((self.samples, self.columns[-1].stop), np.float32)
        for columns, (rows, x) in zip(self.columns, self.by_view(), strict=True):
            joined[rows, columns] = x
        return joined

    @cached_property
    def scatters(self) -> list[Array]:
        """Per view, ``x.T @ x``."""
        return list(map(gram, self.xs))

    def fullest(self, count: int) -> Array:
        """The ``count`` samples that are in the most views, and all others that are in as many."""
        view_counts = self.present.sum(axis=1)
        fewest_views = np.sort(view_counts)[-max(count, 1) :][0]
        return np.flatnonzero(view_counts >= fewest_views)

    def patterns(self) -> tuple[Array, list[Array]]:
        """The distinct rows of ``present``, and the samples that have each."""
        order = np.lexsort(self.present.T)
        ordered = self.present[order]
        starts = np.flatnonzero(np.append(True, (ordered[1:] != ordered[:-1]).any(1)))
        return ordered[starts], np.split(order, starts[1:])


class Standard(TypedDict):
    """What standardises one view's similarities."""

    centre: Array
    gain: float
    mean_square: float


class Anchors(TypedDict):
    """The samples that all others are described by."""

    standards: list[Standard]
    lifted: Array
    """Dimensions by anchors."""
    shares: Array
    """Views by anchors: the squared weight of each view that the anchor has."""
    neighbours: int


def nearest_neighbours(x: Array, count: int) -> Array:
    """Per row, its ``count`` nearest others, the nearest first. Quadratic, so for a bounded sample only."""
    n = len(x)
    count = min(count, len(x) - 1)
    if count < 1:
        return np.zeros((n, 0), np.int64)
    # Faint noise breaks ties. Equal rows would all have the same few neighbours, and so favour one cluster.
    faint = 0.01 * (float(np.sqrt(x.var(0).sum())) or 1.0)
    x = np.hstack([x - x.mean(0), faint * np.random.default_rng(0).standard_normal((n, 2), np.float32)])
    left = np.column_stack([x, np.ones(n, np.float32)])
    right = np.vstack([x.T, -row_squares(x) / 2])
    nearest = []
    for at in row_blocks(n, 2 * n):
        scores = left[at] @ right
        np.fill_diagonal(scores[:, at], -np.inf)
        nearest.append(largest(scores, count)[0])
    return np.vstack(nearest)


def fit_anchors(points: Points, weights: Array, neighbours: int) -> Anchors:
    """Make these points the anchors. ``weights`` are the views', from 0 to 1."""
    standards = []
    for x, weight in zip(points.xs, weights, strict=True):
        centre = x.sum(0) / max(len(x), 1)
        covariance = gram(x - centre) / max(len(x), 1)
        spread = np.linalg.norm(covariance)
        gain = float(np.sqrt(weight / spread)) if spread > 0 else 0.0
        standards.append(Standard(centre=centre, gain=gain, mean_square=gain**2 * float(np.trace(covariance))))
    lifted = np.ascontiguousarray(lift(standards, points, as_anchor=True).T)
    shares = (points.present * weights**2).T.astype(np.float32)
    return Anchors(standards=standards, lifted=lifted, shares=shares, neighbours=neighbours)


def lift(standards: list[Standard], points: Points, as_anchor: bool = False) -> Array:
    """Rows such that a sample's times an anchor's is the sum of their similarities in the views that both have.

    In one view, the similarity of x and y is x·y + (m - |x|²) / 2 + (m - |y|²) / 2, where m is the mean square. So a
    sample gets two more columns, 1 and its own term, and an anchor gets the same two in the other order.
    """
    edges = np.cumsum([0, *(x.shape[1] + 2 for x in points.xs)])
    lifted = np.zeros((len(points), edges[-1]), np.float32)
    for r, (standard, (rows, x)) in enumerate(zip(standards, points.by_view(), strict=True)):
        x = (x - standard["centre"]) * standard["gain"]
        ones = np.ones(len(x), np.float32)
        own_terms = (standard["mean_square"] - row_squares(x)) / 2
        columns = [x, own_terms, ones] if as_anchor else [x, ones, own_terms]
        lifted[rows, edges[r] : edges[r + 1]] = np.column_stack(columns)
    return lifted


def nearest_centre(standards: list[Standard], lifted: Array, points: Points) -> Array:
    """Each sample's most similar centre. A centre has every view, so its similarities need no further scaling."""
    centres: Array = (lift(standards, points) @ lifted).argmax(1)
    return centres


def link(anchors: Anchors, points: Points) -> Matrix:
    """Samples by anchors: each row spreads a weight of 1 over its nearest, by their lead over the next one."""
    anchor_count = anchors["lifted"].shape[1]
    count = anchors["neighbours"]
    columns = np.empty((len(points), count), np.int32)
    weights = np.empty((len(points), count), np.float32)
    lifted = lift(anchors["standards"], points)
    # Samples with one missing pattern share the same views with each anchor, so they are taken in a row.
    patterns, members = points.patterns()
    by_pattern = np.concatenate(members)
    pattern_numbers = np.repeat(np.arange(len(members)), [len(rows) for rows in members])

    def link_block(block: slice) -> None:
        rows = by_pattern[block]
        similarities = lifted[rows] @ anchors["lifted"]
        in_block, starts = np.unique(pattern_numbers[block], return_index=True)
        shared_weights = patterns[in_block].astype(np.float32) @ anchors["shares"]
        # Below 1 there is only a view of little weight, which must not be scaled back up.
        factors = 1 / np.sqrt(np.maximum(shared_weights, 1))
        for of_pattern, factor in zip(np.split(similarities, starts[1:]), factors, strict=True):
            of_pattern *= factor

        nearest, similarities = largest(similarities, count + 1)
        # An anchor finds itself first, by a lead that would leave little for its neighbours.
        similarities[:, 0] = similarities[:, 1]
        leads = similarities[:, :count] - similarities[:, count:]
        columns[rows] = nearest[:, :count]
        weights[rows] = stochastic_rows(leads + 1e-9)

    parallel_map(link_block, row_blocks(len(points), anchor_count))
    weights[~points.present.any(axis=1)] = 0
    row_starts = np.arange(0, weights.size + 1, count)
    return sparse.csr_array((weights.ravel(), columns.ravel(), row_starts), shape=(len(points), anchor_count))
