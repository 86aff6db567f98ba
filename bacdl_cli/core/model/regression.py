"""Regress features, in their own units, on scores: a blend of linear and kernel ridge regressions.

Every candidate's leave-one-out predictions come in closed form. They weigh the blend, and then shrink each feature's
estimates toward its mean as far as they proved wrong.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from bacdl_cli.core.model.reference import column_moments, fixed_subset
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import dense, gram, spectrum, squared_distances
from bacdl_cli.core.utils.parallel import row_blocks

FEWEST = 5
"""With fewer samples to learn from, the estimate is the mean."""
LANDMARKS = 200
BANDWIDTH = 0.7
"""Of the Gaussian kernel, as a share of the mean squared distance."""
PENALTIES = (0.3, 0.03, 0.003, 0.0003)
"""As shares of a basis's whole variance."""
BLEND_FEATURES = 200
LEAST_GAIN = 0.5
"""What the blend's weights must explain before they count, in samples' worth of variance."""
PRIOR = 4.0
"""The samples' worth of evidence that a feature is as predictable as the others."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Uncorrelated functions of the scores: linear ones, or Gaussian kernels about landmarks."""

    landmarks: Array | None
    bandwidth: float
    centre: Array
    rotation: Array
    variances: Array
    """Per function, its share of the variance."""

    @classmethod
    def fit(cls, x: Array, landmarks: Array | None = None, bandwidth: float = 1.0) -> "Basis":
        """The functions are orthonormal on these samples."""
        raw = _functions(x, landmarks, bandwidth)
        whitening = np.eye(raw.shape[1])
        if landmarks is not None:
            values, vectors = spectrum(_functions(landmarks, landmarks, bandwidth))
            whitening = vectors / np.sqrt(values + 1e-6 * values[0])
        centre = raw.mean(0)
        values, vectors = spectrum(gram((raw - centre) @ whitening))
        return cls(landmarks, bandwidth, centre, whitening @ vectors / np.sqrt(values), values / values.sum())

    def __call__(self, x: Array) -> Array:
        return np.asarray((_functions(x, self.landmarks, self.bandwidth) - self.centre) @ self.rotation, np.float32)


def _functions(x: Array, landmarks: Array | None, bandwidth: float) -> Array:
    x = x.astype(np.float64)
    return x if landmarks is None else np.exp(squared_distances(x, landmarks.astype(np.float64)) / -bandwidth)


@dataclass(frozen=True, eq=False)
class Regression:
    """From scores to estimates, which stay within the range that each feature was seen in."""

    bases: list[Basis]
    coefficients: Array
    """Functions by features, in standard deviations."""
    mean: Array
    spread: Array
    low: Array
    high: Array

    @classmethod
    def fit(cls, x: Array, known: Array, y: Matrix) -> "Regression":
        """``y`` may have gaps. Samples whose scores are not ``known`` count only toward its means and ranges."""
        counts, mean, variance = column_moments(y)
        spread = np.sqrt(variance)
        x = x[known]
        bases = _bases(x) if len(x) >= FEWEST and variance.any() else []
        functions = [basis(x) for basis in bases]
        coefficients = np.zeros((sum(u.shape[1] for u in functions), len(mean)), np.float32)
        low = mean.copy()
        high = mean.copy()
        share = np.maximum(counts, 1) / y.shape[0]

        def z_scores(block: Array, columns: Array | slice) -> Array:
            return np.asarray((block[known] - mean[columns]) / np.where(spread > 0, spread, 1)[columns], np.float32)

        if bases:
            columns, weights = _telling_features(variance)
            z = z_scores(dense(y[:, columns]), columns)
            blend = _Blend.fit(bases, functions, z, share[columns], weights, y.shape[0])
        for at in row_blocks(len(mean), y.shape[0]):
            block = dense(y[:, at])
            low[at] = np.fmin(np.fmin.reduce(block), mean[at])
            high[at] = np.fmax(np.fmax.reduce(block), mean[at])
            if bases:
                coefficients[:, at] = blend.coefficients(z_scores(block, at), share[at])
        return cls(bases, coefficients, mean, spread, low, high)

    def predict(self, x: Array, known: Array) -> Array:
        """Samples by features; the means for a sample whose scores are not ``known``."""
        z = np.zeros((len(x), len(self.mean)), np.float32)
        if self.bases:
            z[known] = np.hstack([basis(x[known]) for basis in self.bases]) @ self.coefficients
        return np.asarray(np.clip(self.mean + z * self.spread, self.low, self.high))


def _bases(x: Array) -> list[Basis]:
    distance = 2 * float(x.var(0).sum())
    if distance < 1e-9:
        return []
    landmarks = x[fixed_subset(np.arange(len(x)), LANDMARKS)]
    return [Basis.fit(x), Basis.fit(x, landmarks, BANDWIDTH * distance)]


def _telling_features(variance: Array) -> tuple[Array, Array]:
    """Some features to judge by, and their weights: half for every feature alike, half by its variance."""
    varying = np.flatnonzero(variance)
    drawn = fixed_subset(varying, BLEND_FEATURES)
    widest = varying[np.argsort(-variance[varying])[: BLEND_FEATURES // 2]]
    weights = np.zeros(len(variance))
    weights[drawn] += 0.5 / len(drawn)
    weights[widest] += 0.5 * variance[widest] / variance[widest].sum()
    return np.flatnonzero(weights), weights[weights > 0]


@dataclass(frozen=True, eq=False)
class _Ridge:
    """One candidate: a ridge regression on some of the functions, which are orthonormal."""

    functions: slice
    kept: Array
    """Per function, the part of its least-squares coefficient that the penalty leaves."""
    left_out: Array
    leverage: Array
    """A sample's leave-one-out prediction is ``left_out @ coefficients - leverage * z``."""


def _candidates(bases: list[Basis], functions: list[Array], samples: int) -> Iterator[_Ridge]:
    start = 0
    for basis, values in zip(bases, functions, strict=True):
        columns = slice(start, start + values.shape[1])
        start = columns.stop
        for penalty in PENALTIES:
            kept = basis.variances / (basis.variances + penalty)
            leverage = values**2 @ kept
            rest = np.maximum(1 - leverage - 1 / samples, 1e-3)
            # Leaving a sample out moves the mean away from it. That is no fault of the regression's.
            own_part = (1 / rest - 1) - 1 / (samples - 1)
            yield _Ridge(columns, kept, values * kept / rest[:, None], own_part)


@dataclass(frozen=True, eq=False)
class _Blend:
    """A weighted sum of the candidates, as one ridge regression on all functions: stacking (Breiman, 1996)."""

    functions: Array
    """Samples by functions. The other fields are those of a ``_Ridge``."""
    kept: Array
    left_out: Array
    leverage: Array

    @classmethod
    def fit(
        cls, bases: list[Basis], functions: list[Array], z: Array, share: Array, weights: Array, samples: int
    ) -> "_Blend":
        """The non-negative weights under which the leave-one-out predictions of ``z`` are best.

        ``z`` is samples by features. Each feature has a weight, and a ``share`` of samples in which it is known.
        """
        candidates = list(_candidates(bases, functions, samples))
        joined = np.hstack(functions)
        cell_weights = np.sqrt(weights) * ~np.isnan(z)
        z = np.nan_to_num(z)
        scaled = z / share
        coefficients = joined.T @ scaled
        predictions = []
        for ridge in candidates:
            predicted = ridge.left_out @ coefficients[ridge.functions] - ridge.leverage[:, None] * scaled
            predictions.append((predicted * cell_weights).ravel())

        # Non-negative least squares of z on the predictions, by way of the normal equations.
        design = np.stack(predictions)
        normal_matrix = design @ design.T
        normal_matrix += (1e-3 * np.diag(normal_matrix).max() + 1e-9) * np.eye(len(candidates))
        by_chance = LEAST_GAIN * np.sqrt(np.diag(normal_matrix) * np.sum(weights**2))
        gains = design @ (z * cell_weights).ravel() - by_chance
        factor = np.linalg.cholesky(normal_matrix)
        parts, _ = nnls(factor.T, np.linalg.solve(factor, gains))

        blend = cls(joined, np.zeros(joined.shape[1], np.float32), np.zeros_like(joined), np.zeros(len(z), np.float32))
        for part, ridge in zip(parts, candidates, strict=True):
            blend.kept[ridge.functions] += part * ridge.kept
            blend.left_out[:, ridge.functions] += part * ridge.left_out
            blend.leverage[:] += part * ridge.leverage
        return blend

    def coefficients(self, z: Array, share: Array) -> Array:
        """For these features, each shrunk by how well the blend predicts it."""
        seen = ~np.isnan(z)
        z = np.nan_to_num(z)
        scaled = z / share.astype(np.float32)
        projected = self.functions.T @ scaled
        predicted = (self.left_out @ projected - self.leverage[:, None] * scaled) * seen
        agreement = np.einsum("ij,ij->j", predicted, z)
        size = np.einsum("ij,ij->j", predicted, predicted)
        slopes = np.clip((agreement + PRIOR) / (size + PRIOR), 0, 1.5)
        return np.asarray(self.kept[:, None] * projected * slopes)
