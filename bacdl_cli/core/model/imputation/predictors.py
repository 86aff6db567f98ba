"""What an estimate is made from: the leading directions of the views that a sample has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.model.z_scores import ZScaler
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import top_directions

FEATURES = 2000
CLIP = 5.0
"""In standard deviations. A stray value must not carry an estimate with it."""
LINK_PENALTY = 3.0


@dataclass(frozen=True, eq=False)
class Components:
    """From a view's rows to their scores, whose variances sum to about 1."""

    scaler: ZScaler
    basis: Array

    @classmethod
    def fit(cls, rows: Matrix, scale: str, usable: Array, directions: int) -> "Components":
        """Learn from these rows, and from the ``usable`` features only."""
        scaler = ZScaler.fit(rows, scale, usable, FEATURES)
        if not len(scaler.columns):
            return cls(scaler, np.zeros((0, 0), np.float32))
        z = _z_scores(scaler, rows)
        values, vectors = top_directions(z, directions, np.random.default_rng(0))
        return cls(scaler, vectors * np.float32(np.sqrt(len(z) / (np.sum(values**2) or 1))))

    def scores(self, rows: Matrix) -> Array:
        """Rows by directions."""
        if not self.basis.size:
            return np.zeros((rows.shape[0], 0), np.float32)
        return np.asarray(_z_scores(self.scaler, rows) @ self.basis)


def _z_scores(scaler: ZScaler, rows: Matrix) -> Array:
    """With 0 in the gaps, and the depth of counts as one more feature."""
    x = scaler.picked(rows)
    z = np.nan_to_num(np.clip(scaler.z_scores(x), -CLIP, CLIP))
    # A row with gaps would else look more average than it is.
    z /= np.sqrt(np.maximum(1 - np.isnan(x).mean(1, keepdims=True), 0.25))
    if scaler.depth is not None:
        depth = np.log(np.clip(scaler.depths(x) / scaler.depth, 0.05, 20))
        z = np.column_stack([z, depth * np.sqrt(z.shape[1]) / 4])
    return np.asarray(z, np.float32)


@dataclass(frozen=True, eq=False)
class Scores:
    """Samples in the directions of every view."""

    values: list[Array]
    """Per view, a row per sample; zeros where it is absent."""
    present: Array

    @classmethod
    def of(cls, views: Sequence[Components], rows: Sequence[Matrix], present: Array) -> "Scores":
        """From each view's rows of the samples that are ``present`` in it."""
        values = []
        for components, block, seen in zip(views, rows, present.T, strict=True):
            values.append(np.zeros((len(seen), components.basis.shape[1]), np.float32))
            values[-1][seen] = components.scores(block)
        return cls(values, present & [components.basis.size > 0 for components in views])

    def __getitem__(self, rows: Array) -> "Scores":
        return Scores([x[rows] for x in self.values], self.present[rows])

    def only(self, kept: Array) -> "Scores":
        """Without the views that ``kept``, per view or per sample and view, leaves out."""
        present = self.present & kept
        return Scores([x * seen[:, None] for x, seen in zip(self.values, present.T, strict=True)], present)

    def with_view(self, r: int, components: Components, rows: Matrix, seen: Array) -> "Scores":
        """With other scores for view ``r``."""
        replacement, present = Scores.of([components], [rows], seen[:, None]), self.present.copy()
        present[:, r] = replacement.present[:, 0]
        return Scores([*self.values[:r], *replacement.values, *self.values[r + 1 :]], present)

    def links(self) -> Array:
        """The ridge regression of each view's scores on each other view's, as one square matrix."""
        edges = np.cumsum([0, *(x.shape[1] for x in self.values)])
        joined, links = np.hstack(self.values), np.zeros((edges[-1], edges[-1]), np.float32)
        for r in np.flatnonzero(self.present.any(0)):
            given, x = slice(*edges[r : r + 2]), self.values[r]
            # An absent view is zeros, so only the squares need to be told which samples have both.
            squares = np.tensordot(self.present.T.astype(np.float32), x[:, :, None] * x[:, None], 1)
            inverses, products = np.linalg.inv(squares + LINK_PENALTY * np.eye(x.shape[1])), x.T @ joined
            for s, wanted in enumerate(map(slice, edges, edges[1:])):
                links[given, wanted] = inverses[s] @ products[:, wanted] * (s != r)
        return links

    def completed(self, links: Array) -> tuple[Array, Array]:
        """The joined scores, with the mean of the linked estimates for each absent view; and who has any view."""
        joined = np.hstack(self.values)
        absent = np.repeat(~self.present, [x.shape[1] for x in self.values], axis=1)
        estimates = joined @ links / np.maximum(self.present.sum(1, keepdims=True), 1)
        return np.where(absent, estimates, joined).astype(np.float32), self.present.sum(1) > 0
