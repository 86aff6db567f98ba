"""Tell what a view holds, and so how it is scaled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import dense, noise_edge, top_directions
from bacdl_cli.core.numeric.sampling import draw, stream
from bacdl_cli.core.utils.threads import parallel_map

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
    """``sparse``: wide, and over nine in ten cells are zero, as in text. ``counts``: the features of a sample rise
    and fall with its total. ``amounts``: none is negative. ``signed``: the rest."""
    zero_is_missing: bool
    few_events: bool
    """Nearly all cells are zero, and a sample has under ten others: too few to show a structure by themselves."""
    panels: list[Array]
    """Sets of features that the same samples lack; empty where there are no such blocks."""


def contents_of(dataset: Dataset) -> list[Content]:
    """Judge each view by a sample of its rows."""
    return parallel_map(lambda view: _content(view, dataset.views), dataset.views)


def _content(view: View, views: Sequence[View]) -> Content:
    size = max(JUDGED_ROWS, min(JUDGED_CELLS // view.row_cost, 5 * JUDGED_ROWS))
    rows = draw((view.observed & ~view.all_zero)[:, None], size, stream(0))
    if not len(rows):
        return Content("signed", False, False, [])
    x = view.raw(rows)
    events = np.ravel((abs(x) > 0).sum(axis=1))
    gaps = np.count_nonzero(np.isnan(x.data if sparse.issparse(x) else x))
    zeros = 1 - events.sum() / (len(rows) * view.width - gaps)
    missing = view.zero_rows == "missing" if view.zero_rows else _zero_is_missing(x, zeros, events, view, views)
    # Rows of unit length have no place for "no events", which may be a group of its own.
    has_empty_group = not missing and view.all_zero.mean() >= 0.1 and np.median(events) >= 5 and view.width <= 10_000
    few_events = bool(zeros > 0.9 and events.mean() < 10)
    if zeros > 0.9 and view.width > 100 and not has_empty_group:
        return Content("sparse", missing, few_events, [])
    x = dense(x)
    return Content(_dense_kind(x), missing, few_events, _panels(np.isnan(x)) if gaps else [])


def _zero_is_missing(x: Matrix, zeros: float, events: Array, view: View, views: Sequence[View]) -> bool:
    """A row of zeros is a value where zeros are common, unless it lies as a missing sample would."""
    others = [own for own in views if own is not view and own.all_zero.any()]
    # Missing samples are in several views, other samples in each, and every sample keeps a view.
    in_turn = any(own.all_zero[view.all_zero & own.observed].sum() < 0.9 * view.all_zero.sum() for own in others)
    in_turn = in_turn and bool(np.any([own.observed & ~own.all_zero for own in views], axis=0).all())
    if in_turn and np.quantile(events, 0.05) >= 3:
        return True
    values = np.abs(x.data if sparse.issparse(x) else x)
    if view.width == 1 or np.ptp(values[values > 0]) == 0:
        return False
    # Among documents or libraries that are all far from empty, an empty one was not measured.
    far_from_empty = np.median(events) >= (30 if others or view.all_zero.mean() < 0.05 else 100)
    return bool(zeros < 0.05 or far_from_empty)


def _dense_kind(x: Array) -> str:
    # A few samples with a -999 or a slip of the sign do not make a view signed.
    if np.mean((x < 0).any(1)) > 0.01 + (len(x) >= 20) / len(x):
        return "signed"
    x = np.where(x > 0, x, 0 * x).astype(np.float64)
    means = np.nansum(x, axis=0) / np.maximum((~np.isnan(x)).sum(0), 1)
    whole = bool(np.mean((x == x.round()) | np.isnan(x)) > 0.9)
    x = np.where(np.isnan(x), means, x)[:, means > 0]
    return "counts" if x.shape[1] > NARROW and _has_depth(x, whole) and not _total_is_the_signal(x) else "amounts"


def _has_depth(x: Array, whole: bool) -> bool:
    """Whether these are counts or intensities as measured, and neither logarithms, codes nor mixed units."""
    top = x.max()
    x = x / top
    means, spreads, totals = x.mean(0), x.std(0), x.sum(1)
    # Histograms and proportions have been divided by their total already.
    if totals.std() < 0.02 * totals.mean():
        return False
    # In mixed units the total is little more than the largest feature or two.
    if means.sum() ** 2 / (means @ means) <= (3 if whole else 8) or not (whole or x.shape[1] > 30):
        return False
    # Scores, codes and logarithms stay within a few times their middle value, and pixels pile up at their limit.
    skew = np.median((((x - means) / np.where(spreads > 0, spreads, np.inf)) ** 3).mean(0))
    long_tailed = np.median(x[x > 0]) < 0.2 and skew > 0.5
    unbounded = whole and top >= 20 and np.mean(x > 0.95) < 0.002
    return bool(long_tailed or (unbounded and totals.std() > 0.25 * totals.mean()))


def _total_is_the_signal(x: Array) -> bool:
    """Whether the totals fall into a few plain groups, as doses make them, and nothing else sets samples apart."""
    x = x[x.any(1)] / x.max()
    totals = np.sort(np.log(x.sum(1)))
    steps = np.diff(totals)[len(x) // 20 : -1 - len(x) // 20]
    if len(x) < 40 or np.sort(steps)[-6:].sum() < 0.4 * steps.sum():
        return False
    expected = np.sqrt(np.outer(x.sum(1), x.sum(0) / x.sum()))
    residuals = np.sqrt(x) - expected
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-30
    residuals -= residuals.mean(0)
    return bool(top_directions(residuals, 1, stream(0))[0].max(initial=0) < noise_edge(residuals))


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
