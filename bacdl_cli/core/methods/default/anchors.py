"""Link each sample to the anchors that resemble it most, over all the views that the two share.

In one view, similarity is the negated squared distance, standardised over all pairs. The joint similarity is the
sum over the shared views divided by the root of their number, so it is standardised again. A neighbour must thus
be near in every shared view, and two classes that one view confuses stay apart.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bacdl_cli.core.methods.default.reduce import Points
from bacdl_cli.core.numeric.arrays import Array, Matrix, largest, row_squares, stochastic_rows
from bacdl_cli.core.numeric.linalg import gram
from bacdl_cli.core.utils.threads import parallel_map, row_blocks

NEIGHBOURS = 15


def neighbour_count(anchors: int, k: int) -> int:
    """``NEIGHBOURS``, or fewer where an average cluster has few anchors."""
    return min(int(np.clip(0.7 * anchors / k, 2, NEIGHBOURS)), anchors - 1)


@dataclass(frozen=True, eq=False)
class Standard:
    """What standardises one view's similarities."""

    centre: Array
    gain: float
    mean_square: float

    @classmethod
    def fit(cls, x: Array, trust: float) -> "Standard":
        centre = x.sum(0) / max(len(x), 1)
        covariance = gram(x - centre) / max(len(x), 1)
        spread = np.linalg.norm(covariance)
        gain = float(np.sqrt(trust / spread)) if spread > 0 else 0.0
        return cls(centre, gain, gain**2 * float(np.trace(covariance)))

    def lift(self, x: Array, present: Array, as_anchor: bool) -> Array:
        """Rows such that a sample's times an anchor's is their similarity, or 0 if either is absent."""
        x = (x - self.centre) * self.gain
        ends: list[Array] = [np.ones(len(x), np.float32), (self.mean_square - row_squares(x)) / 2]
        lifted: Array = np.column_stack([x, *(ends[::-1] if as_anchor else ends)]) * present[:, None]
        return lifted


@dataclass(frozen=True, eq=False)
class Anchors:
    """The samples that all others are described by."""

    standards: list[Standard]
    lifted: Array
    """Dimensions by anchors."""
    shares: Array
    """Views by anchors: the squared trust in each view that the anchor has."""
    neighbours: int

    @classmethod
    def fit(cls, points: Points, trust: Array, neighbours: int) -> "Anchors":
        """Make these points the anchors. ``trust`` weighs each view, from 0 to 1."""
        standards = [Standard.fit(x, weight) for (_, x), weight in zip(points.by_view(), trust, strict=True)]
        lifted = np.ascontiguousarray(_lift(standards, points, True).T)
        return cls(standards, lifted, (points.present * trust**2).T.astype(np.float32), neighbours)

    def link(self, points: Points) -> Matrix:
        """Z, samples by anchors: each row spreads a weight of 1 over its nearest, by lead over the next one."""
        anchors, count = self.lifted.shape[1], self.neighbours
        columns = np.empty((len(points), count), np.int32)
        weights = np.empty((len(points), count), np.float32)
        patterns, pattern_of = np.unique(np.packbits(points.present, axis=1), axis=0, return_inverse=True)
        patterns = np.unpackbits(patterns, axis=1, count=len(self.shares)).astype(np.float32)
        order = np.argsort(pattern_of, kind="stable")

        def fill(at: slice) -> None:
            rows = order[at]
            scores = _lift(self.standards, points[rows], False) @ self.lifted
            kinds, starts = np.unique(pattern_of[rows], return_index=True)
            # Below 1 there is only a distrusted view, which must not be scaled back up.
            norms = 1 / np.sqrt(np.maximum(patterns[kinds] @ self.shares, 1))
            for same, norm in zip(np.split(scores, starts[1:]), norms, strict=True):
                same *= norm
            top, scores = largest(scores, count + 1)
            # An anchor finds itself first, by a lead that would leave little for its neighbours.
            scores[:, 0] = scores[:, 1]
            columns[rows] = top[:, :count]
            weights[rows] = stochastic_rows(scores[:, :count] - scores[:, count:] + 1e-9)

        parallel_map(fill, row_blocks(len(points), anchors))
        weights[~points.present.any(1)] = 0
        ends = np.arange(0, weights.size + 1, count)
        return sparse.csr_array((weights.ravel(), columns.ravel(), ends), shape=(len(points), anchors))


def _lift(standards: list[Standard], points: Points, as_anchor: bool) -> Array:
    views = zip(standards, points.values, points.present.T, strict=True)
    return np.hstack([standard.lift(x, seen, as_anchor) for standard, x, seen in views])
