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
class Standardised:
    """Some new samples in one view, on the features by which they are judged."""

    given: Array
    """Samples by features: the values as they were given, with NaN where one is missing."""
    z: Array
    """The same, as clipped z-scores."""

    def __getitem__(self, rows: Array) -> "Standardised":
        return Standardised(self.given[rows], self.z[rows])


@dataclass(frozen=True, eq=False)
class FittedSpread:
    """One view of the reference, on the features that the new samples have."""

    scaler: ZScaler
    fitted: Array
    """Some of the reference, as it was given."""
    landmarks: Array
    """The same, as z-scores."""
    usual: float
    """The distance to the nearest other landmark that few of them exceed."""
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

    def standardised(self, rows: Matrix) -> Standardised:
        """These rows of the view, as they were given."""
        x = self.scaler.picked(rows)
        return Standardised(x, self.z_scores(x))

    def remoteness(self, samples: Standardised) -> Array:
        """Each sample's distance to the nearest fitted sample, in usual distances; ``far`` for any that is nearer."""
        far = self.limits["far"]
        first_landmarks = self.landmarks[fixed_subset(np.arange(len(self.landmarks)), FIRST_LOOK)]
        least, _ = nearest(samples.z, first_landmarks)
        unsure = np.flatnonzero(least > far * self.usual)
        for block in row_blocks(len(unsure), len(self.landmarks)):
            least[unsure[block]], _ = nearest(samples.z[unsure[block]], self.landmarks)
        return np.where(has_values(samples.given), np.maximum(least.astype(float) / self.usual, far), far)

    def objection(self, rows: Matrix) -> str | None:
        """How most of these rows differ from the fitted ones, if they do. The depth of counts is no difference."""
        tail, larger, shifted, common = itemgetter("tail", "larger", "shifted", "common")(self.limits)
        x = self.scaler.picked(rows)
        x = x[has_values(x)]
        samples = Standardised(x, self.z_scores(x))
        old = self._measures(self.fitted)
        new = self._measures(x)
        # The range is widened to each row's nearest fitted sample, which may be of a rare cluster in its tail.
        _, neighbours = nearest(samples.z, self.landmarks)
        low = {name: np.minimum(np.quantile(values, tail), values[neighbours]) for name, values in old.items()}
        high = {name: np.maximum(np.quantile(values, 1 - tail), values[neighbours]) for name, values in old.items()}

        signs = {"it has negative values": (new["negative"] > common) & (high["negative"] < common / 10)}
        if self.scaler.depth is not None:
            signs["its values are too even for counts, as if logged or shifted"] = self._too_even(x, neighbours)
        else:
            sizes = ("size", "peak")
            signs["its values are larger"] = np.any([new[name] > high[name] * larger for name in sizes], axis=0)
            signs["its values are smaller"] = np.any([new[name] < low[name] / larger for name in sizes], axis=0)
        signs["its values are higher"] = new["level"] > high["level"] + shifted
        signs["its values are lower"] = new["level"] < low["level"] - shifted
        signs["it has no zeros"] = (new["zeros"] == 0) & (low["zeros"] > max(common, 3 / x.shape[1]))
        signs["it is centred or z-scored"] = np.full(len(x), _standardised_anew(self.fitted, x, shifted, larger))
        signs["it lies far from all of them"] = self.remoteness(samples) > self.limits["far"]
        return next((sign for sign, shows in signs.items() if np.count_nonzero(shows) > len(x) / 2), None)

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

    def _too_even(self, x: Array, neighbours: Array) -> Array:
        """Per row of counts. Shallow whole numbers say too little; fractions for whole numbers are suspect already."""
        tail = self.limits["tail"]
        larger = self.limits["larger"]
        old = _contrast(self.fitted)
        new = _contrast(x)
        fractions = (x % 1 > 0).any(1)
        lower = new < np.minimum(np.quantile(old, tail), old[neighbours]) / larger**2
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
    # The first cell settles nearly all rows.
    found = np.asarray((np.abs(x[:, :1]) > 0).any(axis=1))
    found[~found] = (np.abs(x[~found]) > 0).any(axis=1)
    return found


def _clipped(scaler: ZScaler, x: Array, limits: Limits) -> Array:
    z = scaler.z_scores(x)
    return np.clip(z, -limits["clip"], limits["clip"], out=z).astype(np.float32)


def distances(z: Array, landmarks: Array) -> Array:
    """Rows by landmarks: the root mean square of the differences, over the cells that a row has."""
    varying, own_squares, cells = _squared_differences(z, landmarks)
    return np.asarray(np.sqrt(np.maximum(varying + own_squares[:, None], 0) / cells[:, None]))


def nearest(z: Array, landmarks: Array) -> tuple[Array, Array]:
    """For each row, the least of its ``distances``, and the landmark at that distance."""
    varying, own_squares, cells = _squared_differences(z, landmarks)
    chosen = varying.argmin(axis=1)
    least = varying[np.arange(len(z)), chosen] + own_squares
    return np.sqrt(np.maximum(least, 0) / cells), chosen


def _squared_differences(z: Array, landmarks: Array) -> tuple[Array, Array, Array]:
    """|z - l|² over a row's known cells, as |l|² - 2 z·l (rows by landmarks) and |z|²; and the number of cells."""
    own_squares = row_squares(z)
    if np.isnan(own_squares).any():
        is_known = ~np.isnan(z)
        z = np.where(is_known, z, 0)
        own_squares = row_squares(z)
        of_landmarks = is_known.astype(np.float32) @ (landmarks**2).T
        cells = np.maximum(is_known.sum(axis=1), 1)
    else:
        of_landmarks = row_squares(landmarks)
        cells = np.full(len(z), max(z.shape[1], 1))
    varying = z @ (-2 * landmarks.T)
    varying += of_landmarks
    return varying, own_squares, cells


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
    _, old_mean, old_variance = column_moments(fitted)
    _, mean, variance = column_moments(x)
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
