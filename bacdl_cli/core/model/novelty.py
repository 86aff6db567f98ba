"""Find the new samples that are unlike every fitted one, such as those of a subtype that the fit never saw.

Among many features, the distance to the nearest fitted sample is mostly noise. So the fitted samples are averaged into
a few prototypes, and a sample is judged by its distance to the nearest of those. The logarithm of that distance becomes
a z-score among the fitted samples' own, and the z-scores of a sample's views are combined by Stouffer's method.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.model.reference import column_moments
from bacdl_cli.core.model.shift import FittedSpread, Standardised, distances, has_values, nearest
from bacdl_cli.core.numeric.arrays import Array, Matrix, indicators, row_sums
from bacdl_cli.core.numeric.partitions import kmeans
from bacdl_cli.core.utils.messages import counted

FEWEST_FITTED = 20
"""Fewer fitted samples do not show how far a sample usually lies."""
SAMPLES_PER_PROTOTYPE, USUAL_PROTOTYPES, MOST_PROTOTYPES = 30, 10, 32
UNLIKE, FADING = 2.8, 0.6
"""A sample's confidence is halved at the first z-score, and begins to fade so much below it."""
MANY_FEATURES = 20
"""Among so many, one stray cell is no reason to call a sample unlike."""
BY_CHANCE = 0.01
"""The share of ordinary samples that may count as unlike. A warning needs significantly more."""


@dataclass(frozen=True, eq=False)
class Prototypes:
    """The means of small groups of one view's fitted samples, and how far those samples lie from them."""

    spread: FittedSpread
    within: Array
    """Each feature's standard deviation around the prototypes. Distances are in these units."""
    means: Array
    median: float
    deviation: float
    """The median and the spread of the fitted samples' log distances."""
    of_landmarks: Array
    """The z-score of each of ``spread.landmarks``."""

    @classmethod
    def fit(cls, spread: FittedSpread) -> "Prototypes | None":
        """None where the fitted samples are too few."""
        z = spread.landmarks
        samples = len(spread.landmarks)
        if samples < FEWEST_FITTED:
            return None
        count = min(max(samples // SAMPLES_PER_PROTOTYPE, min(samples // 6, USUAL_PROTOTYPES)), MOST_PROTOTYPES)
        groups = kmeans(z, count, np.random.default_rng(0), restarts=2, max_iter=10).labels
        groups = np.unique(groups, return_inverse=True)[1]
        sizes = np.bincount(groups)
        means = (indicators(groups, len(sizes)) @ z / sizes[:, None]).astype(np.float32)
        # The floor keeps a feature that is constant within the prototypes from deciding alone.
        within = np.sqrt((z - means[groups]).var(axis=0) + 0.2).astype(np.float32)

        # Each fitted sample is left out of its own prototype, as a new sample is.
        to_means = distances(spread.z_scores(spread.fitted) / within, means / within)
        own_sizes = sizes[groups]
        to_means[np.arange(samples), groups] *= own_sizes / np.maximum(own_sizes - 1, 1)
        to_means[own_sizes == 1, groups[own_sizes == 1]] = np.inf
        logs = np.log(to_means.min(axis=1) + 0.05)
        median, upper, highest = np.quantile(logs, [0.5, 0.95, 0.99])
        deviation = max((upper - median) / 1.64, (highest - median) / 2.33, 0.02)
        return cls(spread, within, means, float(median), float(deviation), (logs - median) / deviation)

    def oddness(self, z: Array) -> Array:
        """For standardised rows, the z-score of the log distance to the nearest prototype."""
        distance, _ = nearest(z / self.within, self.means / self.within)
        return np.asarray((np.log(distance + 0.05) - self.median) / self.deviation)

    def novelty(self, samples: Standardised, closely: bool) -> Array:
        """``oddness``, with NaN for a row without values. ``closely`` discounts what has an innocent explanation."""
        z = samples.z
        scores = self._discounted(samples) if closely else self.oddness(z)
        # A sample that lacks many features varies more by chance.
        incomplete = np.flatnonzero(np.isnan(row_sums(z)))
        if len(incomplete):
            known_shares = np.mean(~np.isnan(z[incomplete]), axis=1)
            usual_share = np.mean(~np.isnan(self.spread.fitted))
            scores[incomplete] *= np.sqrt(np.minimum(known_shares / usual_share, 1))
        return np.where(has_values(samples.given), scores, np.nan)

    def _discounted(self, samples: Standardised) -> Array:
        z = samples.z
        to_landmark, landmarks = nearest(z, self.spread.landmarks)
        if z.shape[1] >= MANY_FEATURES:
            _, prototypes = nearest(z / self.within, self.means / self.within)
            residuals = np.nan_to_num(np.abs(z - self.means[prototypes]) / self.within)
            is_stray = residuals.max(axis=1) > 2 * UNLIKE
            # The row is standardised anew, since a stray count also inflates the depth of its sample.
            without_stray = samples.given.copy()
            without_stray[is_stray, residuals.argmax(axis=1)[is_stray]] = np.nan
            z = self.spread.z_scores(without_stray)
        # A fitted sample is no news, nor is one beside the members of a class too rare to have a prototype.
        of_nearest = self.of_landmarks[landmarks]
        scores = self.oddness(z) - np.where(of_nearest > UNLIKE, of_nearest, 0)
        return np.where(to_landmark < 0.01, 0, scores)

    def other_unit(self, rows: Matrix) -> float | None:
        """A factor by which these rows seem to be larger than the fitted ones: divided by it, they look more usual."""
        x = self.spread.scaler.picked(rows)
        x = x[has_values(x)]
        if len(x) < 2:
            return None
        if factor := _common_factor(self.spread.fitted, x):
            return factor

        def misfit(factor: float) -> float:
            oddness = self.oddness(self.spread.z_scores(x / factor))
            return abs(float(np.mean(np.clip(oddness, -UNLIKE, 2 * UNLIKE))))

        # The overall size also follows the mix of clusters, so it is only one of the factors that are tried.
        best = min((self.spread.relative_size(x), 2.0, 0.5), key=misfit)
        is_more_usual = misfit(best) < misfit(1) - max(0.5, 3 / np.sqrt(len(x)))
        return best if is_more_usual and abs(np.log(best)) > np.log(1.3) else None


@dataclass(frozen=True, eq=False)
class Novelty:
    """The prototypes of each view that can be judged."""

    views: list[Prototypes | None]
    correlation: float = 0.0
    """Between two views' z-scores. A poor specimen is noisy in all of its views."""

    @classmethod
    def fit(cls, spreads: Sequence[FittedSpread | None], rows: Sequence[Matrix], present: Array) -> "Novelty":
        """``rows`` and ``present`` are those of the model's reference."""
        novelty = cls([Prototypes.fit(spread) if spread else None for spread in spreads])
        scores = novelty._by_view(standardised(spreads, rows), present)
        known = ~np.isnan(scores)
        scores = np.nan_to_num(scores).clip(-UNLIKE, UNLIKE)
        products = (scores.sum(axis=1) ** 2 - (scores**2).sum(axis=1)).sum()
        pairs = (known.sum(axis=1) * (known.sum(axis=1) - 1)).sum()
        return replace(novelty, correlation=float(np.clip(products / max(pairs, 1), 0, 1)))

    def factors(self, views: Sequence[Standardised | None], present: Array) -> Array:
        """For each sample, a factor for its confidence: 1 for an ordinary one, and under 1/2 if it is unlike."""
        scores = self._combined(self._by_view(views, present))
        is_suspect = scores > UNLIKE - FADING
        of_suspects = [view and view[is_suspect[seen]] for view, seen in zip(views, present.T, strict=True)]
        scores[is_suspect] = self._combined(self._by_view(of_suspects, present[is_suspect], closely=True))
        excess = np.maximum(scores - UNLIKE + FADING, 0) / FADING
        return np.asarray(0.5 ** np.square(excess))

    def _by_view(self, views: Sequence[Standardised | None], present: Array, closely: bool = False) -> Array:
        """Samples by views, with NaN where a sample is not judged."""
        scores = np.full(present.shape, np.nan)
        for r, (prototypes, samples) in enumerate(zip(self.views, views, strict=True)):
            if prototypes and samples and present[:, r].any():
                scores[present[:, r], r] = prototypes.novelty(samples, closely)
        return scores

    def _combined(self, scores: Array) -> Array:
        views = np.maximum(np.count_nonzero(~np.isnan(scores), axis=1), 1)
        return np.asarray(np.nansum(scores, axis=1) / np.sqrt(views + views * (views - 1) * self.correlation))


def standardised(spreads: Sequence[FittedSpread | None], rows: Sequence[Matrix]) -> list[Standardised | None]:
    """The rows of each view that can be judged."""
    return [spread.standardised(x) if spread else None for spread, x in zip(spreads, rows, strict=True)]


def _common_factor(fitted: Array, x: Array) -> float | None:
    """A factor on both the size and the spread of the features. A batch of one high cluster has a smaller spread."""
    _, old_means, old_variances = column_moments(fitted)
    _, means, variances = column_moments(x)
    varies = (old_variances > 0) & (variances > 0)
    if len(x) < FEWEST_FITTED or not varies.any():
        return None
    of_sizes = np.log((means**2 + variances)[varies] / (old_means**2 + old_variances)[varies]) / 2
    of_spreads = np.log(variances[varies] / old_variances[varies]) / 2
    log_factor = np.median(of_sizes)
    is_common = np.mean(np.abs(of_sizes - log_factor) < abs(log_factor) / 2) > 0.7
    keeps_shape = abs(np.median(of_spreads) - log_factor) < 0.15
    # Without a level, a tight cluster cannot be told from a smaller unit.
    has_level = np.median(old_means[varies] ** 2 / old_variances[varies]) > 0.1
    is_large = abs(log_factor) > np.log(1.5)
    if is_large and is_common and keeps_shape and has_level:
        return float(np.exp(log_factor))
    return None


def unlike_warnings(unlike: int, samples: int) -> list[str]:
    """A warning, if more of the samples are unlike the fitted ones than chance explains."""
    expected = BY_CHANCE * samples
    if unlike <= expected + 3 * np.sqrt(expected):
        return []
    return [
        f"{unlike:,} of {counted(samples, 'sample')} resemble none of the fitted ones, and have a low confidence; they "
        "may be of a kind that the fit never saw"
    ]
