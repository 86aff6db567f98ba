"""Detect that new samples are in other units than the fitted ones, and bring them to the fitted distribution.

Every measure is taken per sample, and held against the range of the fitted samples rather than their average. So a
batch of one cluster passes, and a batch in other units does not.
"""

from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np

from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.model.align import At, float_type, map_cells, mapped
from bacdl_cli.core.model.reference import Limits, ZScaler, column_moments, fixed_subset
from bacdl_cli.core.numeric.arrays import Array, Matrix, row_squares
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.utils.parallel import row_blocks

FIRST_LOOK = 32
"""Most samples are near one of this many landmarks, and need no search among the others."""

CELLS = 10_000_000
FEWEST, MOST = 300, 5000
"""The samples of a batch that are ranked: as many as ``CELLS`` stored cells allow, within these bounds."""


@dataclass(frozen=True, eq=False)
class FittedSpread:
    """One view of the reference, on the features that the new samples have."""

    scaler: ZScaler
    fitted: Array
    """Some of the reference, as it was given."""
    landmarks: Array
    """The same, as z-scores."""
    usual: float
    limits: Limits

    @classmethod
    def fit(cls, rows: Matrix, scale: str, usable: Array, limits: Limits) -> "FittedSpread | None":
        """None where the reference is too poor to judge by."""
        scaler = ZScaler.fit(rows, scale, usable, limits["features"])
        x = scaler.picked(rows[fixed_subset(np.arange(rows.shape[0]), limits["landmarks"])])
        x = x[has_values(x)]
        if len(x) < 3:
            return None
        z = _clipped(scaler, x, limits)
        landmarks = np.nan_to_num(z)
        between = distances(z, landmarks)
        np.fill_diagonal(between, np.inf)
        usual = max(float(np.quantile(between.min(1), limits["usual"])), limits["least_usual"])
        return cls(scaler, x, landmarks, usual, limits)

    def z_scores(self, x: Array) -> Array:
        """Of rows that the scaler has picked."""
        return _clipped(self.scaler, x, self.limits)

    def relative_size(self, x: Array) -> float:
        """The factor by which the cells of these picked rows are typically larger than the fitted ones."""
        return float(np.exp(np.log(self._measures(x)["size"]).mean()))

    def remoteness(self, rows: Matrix) -> Array:
        """Per row, its distance to the nearest fitted sample, in usual distances; ``far`` for any nearer."""
        x = self.scaler.picked(rows)
        z = self.z_scores(x)
        nearest = distances(z, self.landmarks[fixed_subset(np.arange(len(self.landmarks)), FIRST_LOOK)]).min(1)
        far = self.limits["far"]
        unsure = np.flatnonzero(nearest > far * self.usual)
        for at in row_blocks(len(unsure), len(self.landmarks)):
            nearest[unsure[at]] = distances(z[unsure[at]], self.landmarks).min(1)
        return np.where(has_values(x), np.maximum(nearest.astype(float) / self.usual, far), far)

    def objection(self, rows: Matrix) -> str | None:
        """How most of these rows differ from the fitted ones, if they do. The depth of counts is no difference."""
        x = self.scaler.picked(rows)
        telling = has_values(x)
        x = x[telling]
        tail, larger, shifted, common = itemgetter("tail", "larger", "shifted", "common")(self.limits)
        old = self._measures(self.fitted)
        new = self._measures(x)
        # The range is widened to each row's nearest fitted sample, which may be of a rare cluster in its tail.
        nearest = distances(self.z_scores(x), self.landmarks).argmin(1)
        low = {name: np.minimum(np.quantile(measure, tail), measure[nearest]) for name, measure in old.items()}
        high = {name: np.maximum(np.quantile(measure, 1 - tail), measure[nearest]) for name, measure in old.items()}
        if self.scaler.depth is not None:
            sizes = {"its values are too even for counts, as if logged or shifted": self._too_even(x, nearest)}
        else:
            sizes = {
                "its values are larger": (new["size"] > high["size"] * larger) | (new["peak"] > high["peak"] * larger),
                "its values are smaller": (new["size"] < low["size"] / larger) | (new["peak"] < low["peak"] / larger),
            }
        off = {
            "it has negative values": (new["negative"] > common) & (high["negative"] < common / 10),
            **sizes,
            "its values are higher": new["level"] > high["level"] + shifted,
            "its values are lower": new["level"] < low["level"] - shifted,
            "it has no zeros": (new["zeros"] == 0) & (low["zeros"] > max(common, 3 / x.shape[1])),
            "it is centred or z-scored": np.full(len(x), _standardised_anew(self.fitted, x, shifted, larger)),
            "it lies far from all of them": self.remoteness(rows)[telling] > self.limits["far"],
        }
        return next((how for how, hits in off.items() if 2 * np.count_nonzero(hits) > len(x)), None)

    def other_depth(self, rows: Matrix) -> float | None:
        """For counts whose median depth is outside the fitted range, its ratio to the fitted median."""
        x = self.scaler.picked(rows)
        if self.scaler.depth is None or not has_values(x).any():
            return None
        tail = self.limits["tail"]
        larger = self.limits["larger"]
        low, high = np.quantile(self.scaler.depths(self.fitted), [tail, 1 - tail])
        depth = float(np.median(self.scaler.depths(x[has_values(x)])))
        return None if low / larger <= depth <= high * larger else depth / self.scaler.depth

    def _too_even(self, x: Array, nearest: Array) -> Array:
        """Per row of counts. Shallow whole numbers say too little; fractions for whole numbers are suspect already."""
        tail = self.limits["tail"]
        larger = self.limits["larger"]
        old = _contrast(self.fitted)
        new = _contrast(x)
        fractions = (x % 1 > 0).any(1)
        lower = new < np.minimum(np.quantile(old, tail), old[nearest]) / larger**2
        if not (self.fitted % 1 > 0).any():
            lower |= fractions & (new < np.quantile(old, 0.25) / larger)
        return np.asarray(lower & (fractions | (self.scaler.depths(x) > self.scaler.depth)))

    def _measures(self, x: Array) -> dict[str, Array]:
        """Per row. ``size`` is a geometric mean, which every cell moves; ``peak`` follows the largest cells."""
        known = np.count_nonzero(~np.isnan(x), axis=1)
        relative = _log_sizes(x) - column_moments(_log_sizes(self.fitted))[1]
        return {
            "size": np.exp(np.nanmean(relative, axis=1)),
            "peak": np.sqrt(np.nanmean(x**2, axis=1)),
            "level": np.nanmean(self.z_scores(x), axis=1),
            "negative": (x < 0).sum(1) / known,
            "zeros": (x == 0).sum(1) / known,
        }


def nearness(remoteness: Array, limits: Limits) -> Array:
    """The factor on a sample's confidence: 1 until it is far, and then falling to 0."""
    return np.asarray(np.exp(-((np.maximum(remoteness - limits["far"], 0) / limits["fading"]) ** 2)))


def has_values(x: Array) -> Array:
    """The rows that hold something other than zeros and gaps."""
    return np.asarray((np.abs(x) > 0).any(1))


def _clipped(scaler: ZScaler, x: Array, limits: Limits) -> Array:
    return np.asarray(np.clip(scaler.z_scores(x), -limits["clip"], limits["clip"]), np.float32)


def distances(z: Array, landmarks: Array) -> Array:
    """Rows by landmarks: the root mean square of the differences, over the cells that a row has."""
    known = ~np.isnan(z)
    if known.all():
        squares = row_squares(landmarks)
    else:
        z = np.where(known, z, 0)
        squares = known.astype(np.float32) @ (landmarks**2).T
    squares = squares + row_squares(z)[:, None] - 2 * z @ landmarks.T
    return np.asarray(np.sqrt(np.maximum(squares, 0) / np.maximum(known.sum(1, keepdims=True), 1)))


def _contrast(x: Array) -> Array:
    """Per row of counts, its squared coefficient of variation without Poisson's part: the same at any depth."""
    one_count = np.where((x % 1 > 0).any(1), np.min(x, axis=1, where=x > 0, initial=np.inf), 1)
    mean = np.nanmean(np.abs(x), axis=1)
    return np.asarray(np.maximum(np.nanvar(x, axis=1) - one_count * mean, 0) / mean**2)


def _log_sizes(x: Array) -> Array:
    """NaN for a zero."""
    return np.asarray(np.log(np.abs(x), out=np.full_like(x, np.nan), where=x != 0))


def _standardised_anew(fitted: Array, x: Array, shifted: float, larger: float) -> bool:
    """Whether the features have means of 0, too exactly for chance, and so left the fitted centre or spread.

    With few features such a batch can lie within the range of the fitted samples.
    """
    (_, old_mean, old_variance) = column_moments(fitted)
    (_, mean, variance) = column_moments(x)
    varies = (variance > 0) & (old_variance > 0)
    if len(x) < 3 or not varies.any() or (mean[varies] ** 2 > 1e-5 * variance[varies]).any():
        return False
    moved = np.mean(old_mean[varies] ** 2 / old_variance[varies]) > shifted**2
    z_scored = np.allclose(variance[varies], 1, atol=1.5 / len(x) + 0.01)
    return bool(moved or (z_scored and np.median(np.abs(np.log(old_variance[varies]))) > 2 * np.log(larger)))


@dataclass(frozen=True, eq=False)
class QuantileMap:
    """For one view, as batches by features by knots: the values of a batch, and the fitted ones of the same rank."""

    given: Array
    fitted: Array

    @classmethod
    def fit(cls, view: View, groups: Array, batches: int, reference: Matrix, knots: int) -> "QuantileMap":
        """A batch that lacks the view keeps the fitted values."""
        most = int(np.clip(CELLS // view.row_cost, FEWEST, MOST))
        members = [fixed_subset(np.flatnonzero(view.observed & (groups == batch)), most) for batch in range(batches)]
        shape = batches, view.width, min(knots, max(2, *map(len, members)))
        whole = cls(np.empty(shape, float_type(view)), np.empty(shape, np.result_type(reference.dtype, np.float32)))
        for batch, rows in enumerate(members):
            block = view.raw(rows) if len(rows) else reference
            for at in row_blocks(view.width, block.shape[0] + reference.shape[0]):
                pair = _knots(dense(block[:, at]), dense(reference[:, at]), shape[2])
                whole.given[batch, at], whole.fitted[batch, at] = pair
        return whole

    def apply(self, view: View, groups: Array) -> View:
        """The view in the fitted units. The zeros that a sparse view does not store stay zeros."""
        return mapped(view, groups, partial(_interpolate, self.given, self.fitted))

    def restore(self, block: Array, groups: Array) -> Array:
        """Rows in the fitted units, in those of their batches."""
        restored: Array = map_cells(block, groups, partial(_interpolate, self.fitted, self.given))
        return restored


def _knots(given: Array, fitted: Array, count: int) -> tuple[Array, Array]:
    """Features by knots. Equal values share their middle rank; gaps have none."""
    from scipy.stats import rankdata

    known, fitted_known = (np.maximum((~np.isnan(x)).sum(0), 1) for x in (given, fitted))
    given = np.sort(given, axis=0)
    fitted = np.sort(fitted, axis=0)
    places = np.rint(np.linspace(0, known - 1, count)).astype(int)
    ranks = np.take_along_axis(rankdata(np.where(np.isnan(given), np.inf, given), axis=0), places, 0)
    alike = np.minimum(((ranks - 0.5) / known * fitted_known).astype(int), fitted_known - 1)
    given = np.take_along_axis(given, places, 0)
    fitted = np.nan_to_num(np.take_along_axis(fitted, alike, 0))
    return np.where(np.isnan(given), fitted, given).T, fitted.T


def _interpolate(xs: Array, ys: Array, cells: Array, at: At) -> Array:
    """``numpy.interp`` of each cell on the knots of its batch and feature, by bisection."""
    batches, width, knots = xs.shape
    low = knots * np.arange(batches * width).reshape(batches, width)[at]
    high = low + knots - 1
    xs = xs.ravel()
    ys = ys.ravel()
    for _ in range((knots - 2).bit_length()):
        middle = (low + high) // 2
        beyond = cells > xs[middle]
        low = np.where(beyond, middle, low)
        high = np.where(beyond, high, middle)
    gap = xs[high] - xs[low]
    part = np.clip(np.where(gap > 0, (cells - xs[low]) / gap, 0), 0, 1)
    return np.where(np.isnan(cells), np.nan, ys[low] + part * (ys[high] - ys[low]))
