"""Whether clusters are modes of the density, or only cuts through one group or gradient."""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.methods.default.mixture import Mixture
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.predictors.classifier import log_odds
from bacdl_cli.core.numeric.arrays import Array, indicators
from bacdl_cli.core.numeric.linalg import squared_distances

SIGNIFICANT = 3.5
"""The standard errors from which a dip is real. Clustering seeks out sparse places, so chance alone reaches 3."""
DEEP, SHALLOW = 0.9, 0.6
"""The dips between two Gaussians that overlap by 3% and by 4.5%. A uniform sample hardly ever shows the first."""


@dataclass(frozen=True, eq=False)
class Valleys:
    """Clusters by clusters: how far the log-density dips between the two, and the standard error of that.

    Two clusters' members are projected on their discriminant axis, and counted around each mean and half way between.
    In a Gaussian, an even gradient or any log-concave density, the middle count is at least the geometric mean of the
    other two. Only the leading components are used: among many of noise, any clusters have a gap.
    """

    dips: Array
    errors: Array
    are_empty: bool
    """Whether between any two clusters there is under a tenth of the lesser one's density."""

    @classmethod
    def of(cls, subsample: Subsample, labels: Array, k: int) -> "Valleys":
        """Between the clusters that have members."""
        points, members = subsample.points["distances"], indicators(labels, k)
        kept = np.maximum(subsample.sources.signals, k + 1)
        points = points.with_coordinates([x[:, :count] for x, count in zip(points.xs, kept, strict=True)])
        members = members[members.any(1)]
        mixture = Mixture.fit(points, members, subsample.weights)
        discriminant = mixture.discriminant()
        odds, squares = log_odds(discriminant, points) - discriminant["prior"], np.zeros(members.T.shape)
        for rows, means in zip(points.rows, mixture.whitened_means(), strict=True):
            squares[rows] += members.T[rows] @ squared_distances(means, means)
        # Samples by other clusters: 1/2 at the mean of the sample's own, and -1/2 at that of the other.
        place = ((odds * members).sum(0) - odds).T / np.maximum(squares, 1e-9)
        home, middle, away = (members @ (abs(place - at) < 1 / 6) for at in (0.5, 0, -0.5))
        peak, middle = home + away.T + 1, middle + middle.T + 1
        are_empty = bool(((10 * middle <= peak) | np.eye(len(peak), dtype=bool)).all())
        errors = np.sqrt(1 / middle + 0.25 / peak + 0.25 / peak.T)
        return cls(np.log(np.sqrt(peak * peak.T) / middle), errors, are_empty)

    def modes(self, also: Array | bool = False) -> int:
        """The groups that remain when all clusters are joined but across a significant dip, or ``also`` these."""
        joined = (~((self.dips > SIGNIFICANT * self.errors) | also) | np.eye(len(self.dips), dtype=bool)) * 1.0
        for _ in range(len(joined).bit_length()):
            joined = np.sign(joined @ joined)
        return len(np.unique(joined.argmax(1)))


def has_clear_structure(subsample: Subsample, labels: Array, k: int) -> bool:
    """Whether the clusters show more than one mode. The richer the signal, the more a small sample is trusted."""
    valleys, signals = Valleys.of(subsample, labels, k), subsample.sources.signals
    if signals.max() > 2:
        return valleys.modes(also=valleys.dips + 2 * valleys.errors > SHALLOW) > 1
    return valleys.modes(also=(valleys.dips > DEEP) & subsample.has_signal) > 1
