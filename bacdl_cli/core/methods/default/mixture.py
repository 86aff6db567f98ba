"""A Gaussian mixture over the sources, and the factor analysis that starts it.

Given its cluster, a sample's sources are independent, so a missing one is simply absent from its posterior. The
clusters share one covariance per source. Memberships are clusters by samples, or a stack of those for many mixtures.
"""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.methods.predictors.classifier import Discriminant, log_odds
from bacdl_cli.core.numeric.arrays import Array, softmax, unit_rows
from bacdl_cli.core.numeric.linalg import gram, top_directions
from bacdl_cli.core.numeric.points import Points

SPHERE = 5
"""The samples per dimension that the sphere in a covariance is worth, so that few samples fit no noise."""
EM_STEPS = 6
"""More gain nothing: they only let a mixture drift from what its start has found."""


@dataclass(frozen=True, eq=False)
class Mixture:
    """Per source, the clusters' means and their shared covariance."""

    means: list[Array]
    covariances: list[Array]
    sizes: Array
    """Clusters by sources: the samples that each mean rests on."""
    shares: Array
    weights: Array
    """Per source, the power of its likelihood."""

    @classmethod
    def fit(cls, points: Points, memberships: Array, weights: Array, sphere: float = SPHERE) -> "Mixture":
        """The M step."""
        sums, sizes = memberships @ points.joined, memberships @ points.present.astype(np.float32) + 1e-3
        means, covariances = [], []
        for r, (x, columns, scatter) in enumerate(zip(points.xs, points.columns, points.scatters, strict=True)):
            n, d = max(len(x), 1), x.shape[1]
            means.append(sums[..., columns] / sizes[..., r, None].astype(np.float64))
            within, shrinkage = (scatter - means[-1].mT @ sums[..., columns]) / n, sphere * d / (n + sphere * d)
            # Clusters of duplicates have no spread, so a little of the total stands in.
            spread = (shrinkage * np.linalg.trace(within) + 1e-4 * np.trace(scatter) / n) / d + 1e-12
            covariances.append((1 - shrinkage) * within + spread[..., None, None] * np.eye(d))
        totals = memberships.sum(-1) + 0.1
        return cls(means, covariances, sizes, totals / totals.sum(-1, keepdims=True), weights)

    def discriminant(self) -> Discriminant:
        """The log-odds as a linear function."""
        sources = zip(self.means, self.covariances, self.weights, strict=True)
        slopes = [weight * np.linalg.solve(covariance, means.mT).mT for means, covariance, weight in sources]
        offsets = [-np.vecdot(means, slope) / 2 for means, slope in zip(self.means, slopes, strict=True)]
        return Discriminant(
            slopes=np.concatenate(slopes, -1, dtype=np.float32),
            offsets=np.stack(offsets, -1, dtype=np.float32),
            prior=np.log(self.shares, dtype=np.float32)[..., None],
        )

    def memberships(self, points: Points) -> Array:
        """The E step."""
        return softmax(log_odds(self.discriminant(), points))

    def whitened_means(self) -> list[Array]:
        """Per source, means whose distances are Mahalanobis distances, times the root of its weight."""
        sources = zip(self.means, self.covariances, self.weights, strict=True)
        return [np.linalg.solve(np.linalg.cholesky(cov / weight), means.mT).mT for means, cov, weight in sources]

    def log_likelihood(self, points: Points) -> Array:
        """Of all these points, up to a constant."""
        odds = log_odds(self.discriminant(), points)
        total = np.sum(odds.max(-2) - np.log(softmax(odds).max(-2)), -1, np.float64)
        for x, scatter, cov, weight in zip(points.xs, points.scatters, self.covariances, self.weights, strict=True):
            total -= weight * (np.linalg.trace(np.linalg.solve(cov, scatter)) + len(x) * np.linalg.slogdet(cov)[1]) / 2
        return np.asarray(total)


def expectation_maximisation(points: Points, memberships: Array, weights: Array) -> Array:
    """The posteriors after ``EM_STEPS`` from these memberships."""
    for _ in range(EM_STEPS):
        memberships = Mixture.fit(points, memberships, weights).memberships(points)
    return memberships


def shared_factors(points: Points, count: int, rng: np.random.Generator, steps: int = 10) -> Array:
    """Samples by factors, at unit length: the posterior means of a factor analysis, by EM from the components."""
    x, (patterns, members) = points.joined, points.patterns()
    observed = np.repeat(np.maximum(points.present.sum(0), 1), [view.shape[1] for view in points.xs])
    spreads, directions = top_directions(x, min(count, 60), rng)
    loadings = directions * spreads / np.sqrt(len(x))
    noise = variance = np.einsum("ij,ij->j", x, x) / observed + 1e-9
    # With the samples sorted by pattern, a pattern's posterior is one product on a slice.
    order, sizes, identity = np.concatenate(members), np.array(list(map(len, members))), np.eye(len(spreads))
    x, present, patterns = x[order], points.present[order], patterns.astype(np.float64)
    for _ in range(steps + 1):
        weighted = loadings / noise[:, None]
        precisions = [loadings[columns].T @ weighted[columns] for columns in points.columns]
        covariances = np.linalg.inv(identity + np.tensordot(patterns, precisions, 1))
        factors = x @ weighted.astype(np.float32)
        for part, covariance in zip(np.split(factors, np.cumsum(sizes)[:-1]), covariances, strict=True):
            part[:] = part @ covariance.astype(np.float32)
        products = x.T @ factors
        unsure = np.tensordot(patterns.T * sizes, covariances, 1) + 1e-9 * identity
        views = zip(present.T, unsure, points.columns, strict=True)
        loadings = np.vstack([np.linalg.solve(gram(factors[at]) + more, products[j].T).T for at, more, j in views])
        noise = np.maximum(variance - (loadings * products).sum(1) / observed, 0.05 * variance)
    return unit_rows(factors[np.argsort(order)])
