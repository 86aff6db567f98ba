"""A Gaussian mixture over the sources, and the factor analysis that can initialise it.

Given its cluster, a sample's sources are independent, so a missing source simply drops out of its posterior. All
clusters share one covariance per source. Memberships are clusters by samples. A stack of them fits many mixtures at
once.
"""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.methods.predictors import Discriminant, log_odds
from bacdl_cli.core.numeric.arrays import Array, softmax, unit_rows
from bacdl_cli.core.numeric.linalg import gram, top_directions
from bacdl_cli.core.numeric.neighbours import Points

SHRINKAGE = 5
"""Each covariance is shrunk towards a multiple of the identity, which counts as so many samples per dimension."""
EM_STEPS = 6
"""More steps gain nothing. They only let a mixture drift from what its initialisation has found."""


@dataclass(frozen=True, eq=False)
class Mixture:
    """The parameters of a mixture. The lists have an entry for each source."""

    means: list[Array]
    """Clusters by components."""
    covariances: list[Array]
    sizes: Array
    """Clusters by sources: the number of samples that each mean rests on."""
    proportions: Array
    weights: Array
    """For each source, the power to which its likelihood is raised."""

    @classmethod
    def fit(cls, points: Points, memberships: Array, weights: Array, shrinkage: float = SHRINKAGE) -> "Mixture":
        """The M step."""
        sums = memberships @ points.joined
        sizes = memberships @ points.present.astype(np.float32) + 1e-3
        means, covariances = [], []
        for r, (x, columns, scatter) in enumerate(zip(points.xs, points.columns, points.scatters, strict=True)):
            samples = max(len(x), 1)
            dimensions = x.shape[1]
            centres = sums[..., columns] / sizes[..., r, None].astype(np.float64)
            within = (scatter - centres.mT @ sums[..., columns]) / samples
            prior_share = shrinkage * dimensions / (samples + shrinkage * dimensions)
            # Clusters of duplicates have no spread, so a little of the total variance stands in for it.
            prior_trace = prior_share * np.linalg.trace(within) + 1e-4 * np.trace(scatter) / samples
            ridge = prior_trace / dimensions + 1e-12
            means.append(centres)
            covariances.append((1 - prior_share) * within + ridge[..., None, None] * np.eye(dimensions))
        totals = memberships.sum(axis=-1) + 0.1
        return cls(means, covariances, sizes, totals / totals.sum(axis=-1, keepdims=True), weights)

    def memberships(self, points: Points) -> Array:
        """The E step: the posterior probability of each cluster for each sample."""
        return softmax(log_odds(self.discriminant(), points))

    def discriminant(self) -> Discriminant:
        """The log-odds as a linear function of a sample's coordinates."""
        slopes, offsets = [], []
        for means, covariance, weight in zip(self.means, self.covariances, self.weights, strict=True):
            slopes.append(weight * np.linalg.solve(covariance, means.mT).mT)
            offsets.append(-np.vecdot(means, slopes[-1]) / 2)
        return Discriminant(
            slopes=np.concatenate(slopes, axis=-1, dtype=np.float32),
            offsets=np.stack(offsets, axis=-1, dtype=np.float32),
            prior=np.log(self.proportions, dtype=np.float32)[..., None],
        )

    def whitened_means(self) -> list[Array]:
        """For each source, the means in coordinates whose squared distances are Mahalanobis' times its weight."""
        return [
            np.linalg.solve(np.linalg.cholesky(covariance / weight), means.mT).mT
            for means, covariance, weight in zip(self.means, self.covariances, self.weights, strict=True)
        ]


def expectation_maximisation(points: Points, memberships: Array, weights: Array) -> Array:
    """The posteriors after ``EM_STEPS`` steps from these memberships."""
    for _ in range(EM_STEPS):
        memberships = Mixture.fit(points, memberships, weights).memberships(points)
    return memberships


def shared_factors(points: Points, count: int, rng: np.random.Generator, steps: int = 10) -> Array:
    """The factor scores of all sources together: samples by factors, each row at unit length.

    This is factor analysis by EM (Rubin and Thayer, 1982), started from the principal components. A sample's scores
    are its posterior means, given the sources that it has.
    """
    x = points.joined
    singular_values, directions = top_directions(x, min(count, 60), rng)
    loadings = directions * singular_values / np.sqrt(len(x))
    identity = np.eye(len(singular_values))
    dimensions = [coordinates.shape[1] for coordinates in points.xs]
    samples_per_column = np.repeat(np.maximum(points.present.sum(axis=0), 1), dimensions)
    variances = np.einsum("ij,ij->j", x, x) / samples_per_column + 1e-9
    noise = variances

    # With the samples sorted by their missing pattern, each pattern's posterior is one product on a slice.
    patterns, members = points.patterns()
    patterns = patterns.astype(np.float64)
    order = np.concatenate(members)
    pattern_sizes = np.array([len(rows) for rows in members])
    x = x[order]
    present = points.present[order]

    for _ in range(steps + 1):
        weighted_loadings = loadings / noise[:, None]
        precisions = [loadings[columns].T @ weighted_loadings[columns] for columns in points.columns]
        covariances = np.linalg.inv(identity + np.tensordot(patterns, precisions, 1))
        factors = x @ weighted_loadings.astype(np.float32)
        for of_pattern, covariance in zip(np.split(factors, np.cumsum(pattern_sizes)[:-1]), covariances, strict=True):
            of_pattern[:] = of_pattern @ covariance.astype(np.float32)

        cross_products = x.T @ factors
        uncertainties = np.tensordot(patterns.T * pattern_sizes, covariances, 1) + 1e-9 * identity
        blocks = []
        for is_present, uncertainty, columns in zip(present.T, uncertainties, points.columns, strict=True):
            second_moments = gram(factors[is_present]) + uncertainty
            blocks.append(np.linalg.solve(second_moments, cross_products[columns].T).T)
        loadings = np.vstack(blocks)
        explained = (loadings * cross_products).sum(axis=1) / samples_per_column
        noise = np.maximum(variances - explained, 0.05 * variances)
    return unit_rows(factors[np.argsort(order)])
