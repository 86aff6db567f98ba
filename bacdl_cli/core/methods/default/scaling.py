"""Tell what a view holds, and so how it is scaled."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.methods.default.knobs import K
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.numeric.sampling import draw, stream

NARROW = 8
"""Up to this many features, a view is a small table: its total is no depth, and a row's length is information."""
JUDGED_CELLS = 200_000
JUDGED_ROWS = 200
MOST_PANELS = 8
SCALINGS = {
    "sparse": "logarithm, idf, unit rows",
    "counts": "by depth, logarithm, by range",
    "amounts": "square root, by range",
    "signed": "by range",
}


@dataclass(frozen=True, eq=False)
class Content:
    """What a view holds."""

    kind: str
    """``sparse``: over nine in ten cells are zero. ``counts``: the features of a sample rise and fall with its
    total. ``amounts``: none is negative. ``signed``: the rest."""
    zero_is_missing: bool
    panels: list[Array]
    """Sets of features that the same samples lack; empty where there are no such blocks."""

    @classmethod
    def of(cls, view: View) -> "Content":
        """Judge a view by a sample of its rows."""
        size = max(JUDGED_ROWS, min(JUDGED_CELLS // view.row_cost, 5 * JUDGED_ROWS))
        rows = draw((view.observed & ~view.all_zero)[:, None], size, stream(0))
        if not len(rows):
            return cls("signed", False, [])
        x = view.raw(rows)
        values = x.data if sparse.issparse(x) else x
        filled = len(rows) * view.width - np.count_nonzero(np.isnan(values))
        zeros = 1 - np.count_nonzero(np.abs(values) > 0) / filled
        kind = "sparse" if zeros > K("zs", 0.9) and view.width > K("sw", 100) else _dense_kind(dense(x))
        missing = _zero_is_missing(x, zeros) if view.zero_rows is None else view.zero_rows == "missing"
        return cls(kind, missing, [] if view.fill is None or kind == "sparse" else _panels(np.isnan(dense(x))))


def _dense_kind(x: Array) -> str:
    # A few samples with a -999 or a slip of the sign do not make a view signed.
    if np.mean((x < 0).any(1)) > 0.01 + (len(x) >= 20) / len(x):
        return "signed"
    if K("rs", None) is not None:
        z = np.nan_to_num(x - np.nanmean(x, 0))
        z = z[:, z.std(0) > 0]
        z = z / z.std(0)
        if np.median((z**3).mean(0)) < K("rs", 0):
            return "signed"
    return "counts" if K("depth", 1) and x.shape[1] > NARROW and _has_depth(x) else "amounts"


def _has_depth(x: Array) -> bool:
    """Whether these are counts or intensities as measured, and neither logarithms, codes nor mixed units."""
    x = np.where(x > 0, x, 0 * x).astype(np.float64)
    means = np.nansum(x, axis=0) / np.maximum((~np.isnan(x)).sum(0), 1)
    x = np.where(np.isnan(x), means, x)[:, means > 0]
    whole = np.mean(x == x.round()) > 0.9
    x, means = x / x.max(), means[means > 0] / x.max()
    spread = x.std(0)
    skew = np.median((((x - means) / np.where(spread > 0, spread, np.inf)) ** 3).mean(0))
    # Scores, codes and logarithms stay within a few times their middle value.
    reach = x.max() / np.median(x[x > 0])
    # In mixed units the total is little more than the largest feature or two.
    shared_by = means.sum() ** 2 / (means @ means)
    return bool(reach > 5 and skew > 0.5 and shared_by > (3 if whole else 8) and (whole or x.shape[1] > 30))


def _zero_is_missing(x: Matrix, zeros: float) -> bool:
    """A row of zeros is a value where zeros are common, unless every other row is far from empty."""
    values = np.abs(x.data if sparse.issparse(x) else x)
    values = values[values > 0]
    events = np.ravel((abs(x) > 0).sum(axis=1))
    if values.min() == values.max() or x.shape[1] == 1:
        return bool(K("binmiss", 0) and np.median(events) < K("binmiss", 0) and x.shape[1] > 500)
    return bool(zeros < 0.05 or np.median(events) >= K("ev", 30))


def _panels(gaps: Array) -> list[Array]:
    """Groups of features whose gaps fall on nearly the same samples, and last the features that are in none."""
    samples, width = gaps.shape
    counts = gaps.sum(0)
    free = (counts >= max(0.1 * samples, 3)) & (counts < samples)
    found: list[Array] = []
    floats = gaps.astype(np.float32)
    for _ in range(4 * MOST_PANELS):
        if not free.any() or len(found) == MOST_PANELS:
            break
        first = np.flatnonzero(free)[free.sum() // 2]
        both = floats[:, first] @ floats
        # Gaps beyond those that two unrelated features would share.
        chance = counts * counts[first] / samples
        alike = free & (both - chance >= 0.7 * (np.maximum(counts, counts[first]) - chance))
        free &= ~alike
        if alike.sum() >= max(2, 0.05 * width):
            found.append(np.flatnonzero(alike))
    rest = np.setdiff1d(np.flatnonzero(counts < samples), np.concatenate([[], *found]))
    return found and found + [rest] * (len(rest) > 0)
