"""Decide whether a gap separates two clusters.

The clusters form a Gaussian mixture with hard labels and one covariance per source. Two of them have a gap if their
means are at least 5.5 apart in Mahalanobis distance, and almost no samples lie in a band between them. Squared
distances add up over the sources that a sample has.
"""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.methods.default.mixture import Mixture
from bacdl_cli.core.numeric.arrays import Array, indicators, row_squares
from bacdl_cli.core.numeric.linalg import spectrum, squared_distances
from bacdl_cli.core.numeric.neighbours import Points
from bacdl_cli.core.numeric.partitions import renumbered
from bacdl_cli.core.utils.parallel import cached_property

APART = 5.5
"""The least distance across a gap. The halves of a Gaussian are 2.7 apart, and those of a uniform sample 3.5."""
TELLS_APART = 4.0
"""A sample counts in the test for a gap only if the two means are this far apart in the sources that it has."""
MOST_IN_GAP = 0.1
"""The samples that may lie in a gap, as a share of the smaller cluster."""
ROUNDING_ONLY = 1
"""Noise with the variance of rounding breaks the ties of a discrete feature, and leaves its levels visible."""
NO_RIPPLE = 3
"""Noise with this many times the variance of rounding makes neighbouring values of a discrete feature one mode."""
LITTLE_RIPPLE = 2.5
"""With this many times, one category no longer looks like classes, while several related yes/no features still do."""
BEYOND_DOUBT = 3.0
"""The standard errors from which a valley is real. Clustering seeks out sparse places, so chance gives nearly that."""
BANDWIDTH = 0.15
"""Of the density estimate along the axis between two means, as a share of their distance."""


@dataclass(frozen=True, eq=False)
class Clusters:
    """A mixture with hard labels. The lists have an entry for each source."""

    points: Points
    rounding: list[Array]
    """The least covariance that a cluster can have. It keeps a pile of equal values from looking like a cluster."""
    labels: Array
    sizes: Array
    counts: Array
    """Clusters by sources: the members that have the source."""
    whitenings: list[Array]
    """Matrices that turn Mahalanobis distances into Euclidean ones."""
    means: list[Array]
    """Clusters by whitened components."""
    log_likelihood: float

    @classmethod
    def fit(cls, points: Points, rounding: list[Array], labels: Array) -> "Clusters":
        """The mixture of these labels. Empty clusters are dropped."""
        labels = renumbered(labels)
        sizes = np.bincount(labels)
        mixture = Mixture.fit(points, indicators(labels, len(sizes)), np.ones(len(points.xs)), shrinkage=1)
        counts = np.rint(mixture.sizes)
        whitenings, means = [], []
        log_likelihood = sizes @ np.log(sizes / len(labels))
        for r, samples in enumerate(map(len, points.rows)):
            degrees_of_freedom = max(samples - int(np.count_nonzero(counts[:, r])), 1)
            covariance = mixture.covariances[r] * max(samples / degrees_of_freedom, 1)
            whitening = _whitening(covariance, rounding[r])
            log_likelihood += samples * np.linalg.slogdet(whitening)[1]
            whitenings.append(whitening.astype(np.float32))
            means.append((mixture.means[r] @ whitening).astype(np.float32))
        return cls(points, rounding, labels, sizes, counts, whitenings, means, float(log_likelihood))

    def relabelled(self, labels: Array) -> "Clusters":
        """The mixture of the same samples under other labels."""
        return Clusters.fit(self.points, self.rounding, labels)

    def after_em(self, steps: int) -> "Clusters":
        """The mixture after at most so many steps of classification EM (Celeux and Govaert, 1992)."""
        clusters = self
        for _ in range(steps):
            labels = clusters.likeliest(clusters.held_out_distances)
            if np.array_equal(labels, clusters.labels):
                break
            clusters = clusters.relabelled(labels)
        return clusters

    def likeliest(self, distances: Array) -> Array:
        """Each sample's most probable cluster, from its squared ``distances`` (clusters by samples)."""
        log_sizes = np.log(self.sizes, dtype=np.float32)
        return np.asarray((distances - 2 * log_sizes[:, None]).argmin(axis=0))

    def distances_to(self, points: Points) -> Array:
        """Clusters by samples: the squared distance of any samples from each mean."""
        return np.asarray(sum(self._distances_in(r, points) for r in range(len(points.xs))))

    @cached_property
    def held_out_distances(self) -> Array:
        """``distances_to`` the fitted samples, each of which is left out of its own cluster's mean."""
        to_own_mean = (self.labels, np.arange(len(self.labels)))
        total = np.zeros((len(self.sizes), len(self.labels)), np.float32)
        for r, counts in enumerate(self.counts.T):
            distances = self._distances_in(r, self.points)
            distances[to_own_mean] *= ((counts + 1) / np.maximum(counts - 1, 0.5))[self.labels]
            total += distances
        return total

    @cached_property
    def separations_by_source(self) -> Array:
        """Sources by clusters by clusters: the squared distances between the means, less what sampling would give."""
        dimensions = np.array([means.shape[1] for means in self.means])
        sampling_errors = (dimensions / np.maximum(self.counts, 1)).T
        return np.asarray(np.maximum(self._between_means - sampling_errors[:, None] - sampling_errors[..., None], 0))

    @property
    def separations(self) -> Array:
        """Clusters by clusters: the distance between the means, over all sources."""
        return np.asarray(np.sqrt(self.separations_by_source.sum(axis=0)))

    def have_gap(self) -> Array:
        """Clusters by clusters: whether a gap separates the two.

        The nearly empty band is a quarter of the way between the means. It may lie off the middle, since one cluster
        can be larger or more spread than the other.
        """
        can_tell = self._between_as_seen > TELLS_APART**2
        positions = self._positions
        members = indicators(self.labels, len(self.sizes))

        def members_below(position: float) -> Array:
            return np.asarray(members @ (can_tell & (positions < position)).astype(np.float32))

        within_eighth = members_below(1 / 8)
        within_quarter = members_below(1 / 4)
        in_gap = np.minimum(within_eighth + within_eighth.T, np.minimum(within_quarter, within_quarter.T))
        counted = members_below(np.inf)
        counted = np.minimum(counted, counted.T)
        is_empty = in_gap <= MOST_IN_GAP * counted
        # Means can be far apart because of the few members that have some source. Most members must bear them out.
        is_borne_out = 2 * members @ (self._margins >= APART**2).astype(np.float32) > self.sizes[:, None]
        return np.asarray((self.separations >= APART) & is_borne_out & is_borne_out.T & is_empty)

    def count_modes(self, standard_errors: float = 0) -> int:
        """The number of parts into which valleys divide the clusters.

        In a valley the density midway is lower than at either mean, by more than so many standard errors.
        """
        from scipy.sparse.csgraph import connected_components

        members = indicators(self.labels, len(self.sizes))
        positions = self._positions

        def density(position: float) -> Array:
            """Clusters by other clusters: a kernel estimate from the members of both."""
            of_own = members @ np.exp(-(((positions - position) / BANDWIDTH) ** 2) / 2)
            of_other = members @ np.exp(-(((positions + position) / BANDWIDTH) ** 2) / 2)
            return np.asarray(of_own + of_other.T + 0.5)

        at_mean = density(0.5)
        midway = density(0)
        at_lower_mean = np.minimum(at_mean, at_mean.T)
        depths = np.log(at_lower_mean / midway)
        errors = np.sqrt((1 / at_lower_mean + 1 / midway) / np.sqrt(2))
        are_joined = depths <= standard_errors * errors
        return int(connected_components(are_joined, directed=False)[0])

    @cached_property
    def _margins(self) -> Array:
        """Samples by clusters: how much farther, in squared distance, the cluster is than the sample's own."""
        distances = self.held_out_distances.T
        return np.asarray(distances - distances[np.arange(len(distances)), self.labels, None])

    @cached_property
    def _between_as_seen(self) -> Array:
        """Samples by clusters: the squared distance from the sample's own mean, in the sources that the sample has."""
        present = self.points.present.astype(np.float32)
        return np.asarray(np.einsum("ir,ric->ic", present, self._between_means[:, self.labels]))

    @property
    def _positions(self) -> Array:
        """Samples by clusters: the place on the axis between the means, from 1/2 at its own to -1/2 at the other."""
        return np.asarray(self._margins / (2 * np.maximum(self._between_as_seen, 1e-9)))

    @cached_property
    def _between_means(self) -> Array:
        """Sources by clusters by clusters: the squared distances; 0 where one of the two lacks the source."""
        squares = np.array([squared_distances(means, means) for means in self.means])
        has_source = (self.counts > 0).T
        return np.asarray(squares * (has_source[:, None] & has_source[..., None]))

    def _distances_in(self, r: int, points: Points) -> Array:
        """Clusters by samples, in one source; 0 for a sample that lacks it."""
        z = points.joined[:, points.columns[r]] @ self.whitenings[r]
        means = self.means[r]
        counts = np.maximum(self.counts[:, r], 1)
        # |z - m|² = -2 m·z + |m|² + |z|², written as one product.
        of_clusters = np.column_stack([-2 * means, row_squares(means), np.ones_like(counts)])
        of_samples = np.column_stack([z, points.present[:, r], row_squares(z)])
        # The error of a mean of few members widens their cluster.
        of_clusters *= (counts / (counts + 1))[:, None]
        return np.asarray(of_clusters @ of_samples.T)


def dithered(points: Points, rounding: list[Array], rng: np.random.Generator) -> Points:
    """The points with noise of these covariances added, which spreads each discrete value over its step."""
    xs = []
    for x, covariance in zip(points.xs, rounding, strict=True):
        variances, directions = spectrum(covariance)
        noise = rng.standard_normal((len(x), len(variances))) * np.sqrt(variances)
        xs.append(x + (noise @ directions.T).astype(np.float32))
    return points.with_coordinates(xs)


def _whitening(covariance: Array, least: Array) -> Array:
    """The whitening matrix of a covariance that is raised, in every direction, to at least that of ``least``."""
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    if not least.any():
        return whitening
    ratios, directions = np.linalg.eigh(whitening.T @ least @ whitening)
    return np.asarray(whitening @ directions / np.sqrt(np.maximum(ratios, 1)))
