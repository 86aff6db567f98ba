"""A Gaussian mixture over the views, and the shared factors that start it.

Given its cluster, a sample's views are independent, so a missing view is simply absent from its posterior. The
clusters share one covariance per view.
"""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.methods.predictors.memberships import Posterior, log_odds
from bacdl_cli.core.numeric.arrays import Array, row_maxima, softmax
from bacdl_cli.core.numeric.linalg import gram, top_directions
from bacdl_cli.core.numeric.points import Points

MOST_FACTORS = 60
SPHERE = 5
"""The samples per dimension that the sphere in a covariance is worth."""


def shared_factors(points: Points, count: int, rng: np.random.Generator, steps: int = 10) -> Array:
    """Samples by factors: the posterior means of a factor analysis of centred views, by EM from their components."""
    x, (patterns, members) = np.hstack(points.values), points.patterns()
    edges = np.cumsum([own.shape[1] for own in points.xs])[:-1]
    observed = np.repeat(np.maximum(points.present.sum(0), 1), [own.shape[1] for own in points.xs])
    spreads, directions = top_directions(x[:: max(len(x) // 3000, 1)], min(count, MOST_FACTORS), rng)
    loadings, variance = (
        directions * spreads / np.sqrt(len(x[:: max(len(x) // 3000, 1)])),
        np.einsum("ij,ij->j", x, x) / observed + 1e-9,
    )
    noise, sizes = variance, np.array(list(map(len, members)))
    # With the samples sorted by pattern, a pattern's posterior is one product on a slice.
    order, ends = np.concatenate(members), np.cumsum(sizes)
    x, present, patterns = x[order], points.present[order], patterns.astype(np.float64)
    for step in range(steps + 1):
        weighted = loadings / noise[:, None]
        precisions = [a.T @ b for a, b in zip(np.split(loadings, edges), np.split(weighted, edges), strict=True)]
        covariances = np.linalg.inv(np.eye(len(spreads)) + np.tensordot(patterns, precisions, 1))
        factors = x @ weighted.astype(np.float32)
        for part, covariance in zip(np.split(factors, ends[:-1]), covariances.astype(np.float32), strict=True):
            part[:] = part @ covariance
        if step < steps:
            products = x.T @ factors
            unsure = np.tensordot(patterns.T * sizes, covariances, 1) + 1e-9 * np.eye(len(spreads))
            views = zip(present.T, unsure, np.split(products, edges), strict=True)
            loadings = np.vstack([np.linalg.solve(gram(factors[at]) + more, own.T).T for at, more, own in views])
            noise = np.maximum(variance - (loadings * products).sum(1) / observed, 0.05 * variance)
    return np.asarray(factors[np.argsort(order)])


@dataclass(frozen=True, eq=False)
class Mixture:
    """Per view, the clusters' means and their shared covariance; and the clusters' shares."""

    means: list[Array]
    covariances: list[Array]
    shares: Array
    weights: Array
    """Per view, the power of its likelihood."""

    @classmethod
    def fit(
        cls,
        points: Points,
        memberships: Array,
        weights: Array,
        scatters: list[Array] | None = None,
        prior: float = SPHERE,
    ) -> "Mixture":
        """The M step. The fewer the samples, the nearer to a sphere a covariance is kept."""
        means, covariances = [], []
        for (rows, x), scatter in zip(points.by_view(), scatters or map(gram, points.xs), strict=True):
            own, (n, d) = memberships[rows], x.shape
            sizes = own.sum(0) + 1e-3
            means.append(own.T @ x / sizes[:, None])
            within = (scatter - (means[-1].T * sizes) @ means[-1]) / max(n, 1)
            shrinkage = prior * d / (n + prior * d + 1e-9)
            # Clusters of duplicates have no spread, so a little of the total stands in.
            sphere = (shrinkage * np.trace(within) + 1e-4 * np.trace(scatter) / max(n, 1)) / max(d, 1) + 1e-12
            covariances.append((1 - shrinkage) * within + sphere * np.eye(d))
        return cls(means, covariances, (memberships.sum(0) + 0.1) / (len(points) + 0.1 * len(sizes)), weights)

    def posterior(self, shape: str = "") -> Posterior:
        """The log-odds, for points in this shape."""
        views = zip(self.means, self.covariances, self.weights, strict=True)
        slopes = [weight * np.linalg.solve(covariance, means.T) for means, covariance, weight in views]
        offsets = [-np.einsum("ij,ji->i", means, own) / 2 for means, own in zip(self.means, slopes, strict=True)]
        return Posterior(
            shape=shape,
            slopes=[own.astype(np.float32) for own in slopes],
            offsets=[own.astype(np.float32) for own in offsets],
            prior=np.log(self.shares).astype(np.float32),
        )

    def memberships(self, points: Points) -> Array:
        """The E step: samples by clusters."""
        return softmax(log_odds(self.posterior(), points))

    def log_likelihood(self, points: Points) -> float:
        """Of all these points, up to a constant."""
        odds = log_odds(self.posterior(), points)
        total = np.sum(row_maxima(odds) - np.log(row_maxima(softmax(odds))), dtype=np.float64)
        for x, covariance, weight in zip(points.xs, self.covariances, self.weights, strict=True):
            spread = np.trace(np.linalg.solve(covariance, gram(x))) + len(x) * np.linalg.slogdet(covariance)[1]
            total -= weight * spread / 2
        return float(total)


def expectation_maximisation(points: Points, memberships: Array, weights: Array, steps: int = 6) -> Array:
    """Samples by clusters: the posteriors after some steps from these memberships."""
    scatters = list(map(gram, points.xs))
    for _ in range(steps):
        memberships = Mixture.fit(points, memberships, weights, scatters).memberships(points)
    return memberships
