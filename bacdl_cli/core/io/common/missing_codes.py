"""Numbers that stand for a missing value, such as -999."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bacdl_cli.core.data.kinds import zero_share
from bacdl_cli.core.io.common.builder import RawView
from bacdl_cli.core.io.common.cells import is_number
from bacdl_cli.core.io.common.options import NONE
from bacdl_cli.core.numeric.arrays import Array, is_sparse
from bacdl_cli.core.utils.errors import Finding

ROWS, FEATURES = 1000, 100
"""Codes are looked for among so many of each."""
_ENDS = sorted(itertools.product(range(4), repeat=2), key=sum, reverse=True)[:-1]
"""The numbers of codes that a feature may have below its values and above them, the most first."""


def without_codes(part: RawView, na: Sequence[str]) -> RawView:
    """The view with NaN for the numbers that ``--na`` lists, in its annotations too."""
    if not (codes := [float(word) for word in na if is_number(word) and not word.isalpha()]):
        return part

    def cleared(x: Array, codes: list[float]) -> Array:
        return np.where(np.isin(x, np.array(codes, x.dtype if x.dtype.kind == "f" else float)), np.nan, x)

    if is_sparse(values := part.values):
        values = values.astype(np.float64)
        values.data = cleared(values.data, codes)
    else:
        values = cleared(values, codes)
    # Among annotations, 0 is an event that did not happen.
    numeric = {name: column for name, column in part.annotations.items() if column.dtype.kind == "f"}
    annotations = {name: cleared(column, list(filter(None, codes))) for name, column in numeric.items()}
    return replace(part, values=values, annotations=part.annotations | annotations)


def find_codes(part: RawView) -> Finding | None:
    """Exact values that recur far outside their features' other values."""
    if is_sparse(part.values):
        return None
    x = part.values[:: len(part.values) // ROWS + 1, :: part.values.shape[1] // FEATURES + 1]
    far = Counter(code for column in x.T for code in _far_values(column))
    codes = [code for code, features in far.most_common(10) if code and _is_code(x, code, features, far.total())]
    if not codes and not _lacks_low_values(x):
        return None
    spelled = ",".join(f"{code:.15g}" for code in sorted(codes or [0.0]))
    doubt = f"{part.where} has {spelled} again and again, far from the other values, so it seems to mean missing"
    return Finding(doubt, {"--na": spelled}, {"it is a measurement": {"--na": NONE}})


def _far_values(column: Array) -> list[float]:
    """The few distinct values at either end that lie further from the rest than it ranges, or below scores from 1."""
    values = np.unique(column[np.isfinite(column)]).astype(np.float64)
    for low, high in _ENDS:
        if len(rest := values[low : max(len(values) - high, 0)]) > 1:
            ends = np.concatenate([values[:low], values[len(values) - high :]])
            below_scores = (
                len(rest) > 2 and ends.max() < 0 < rest[0] and not (values % 1).any() and np.mean(column < 0) < 0.2
            )
            if below_scores or np.abs(ends[:, None] - rest[[0, -1]]).min() >= max(np.ptp(rest), 3):
                return list(ends.tolist())
    return []


def _is_code(x: Array, code: float, far_in: int, all_far: int) -> bool:
    """A code is far out in most of the features that have it: in several, unless it is all nines."""
    cells, is_nines = x == code, re.fullmatch(r"-?9(\.?9)+", f"{code:.7g}") is not None
    # In long tails, and in counts that are nearly all zero, two features share an outlier by chance.
    recurs = is_nines or (far_in > max(1, all_far / 6) and code % 1 == 0 and (code < 0 or zero_share(x) < 0.8))
    # A small number is a code only at the top of its digits.
    is_memorable = code < 0 or code >= 66 or code in (7, 8, 9) or is_nines
    return bool(recurs and is_memorable and 2 < cells.sum() <= cells.size / 2 and far_in > 0.6 * cells.any(0).sum())


def _lacks_low_values(x: Array) -> bool:
    """Whether zeros lie far below decimals. Counts on another scale do too, but each sample's least one recurs."""
    x = x[((x != 0) & ~np.isnan(x)).any(1)]
    rest = np.where(x == 0, np.nan, x)
    values = rest[:, (x == 0).any(0)]
    if (x == 0).sum() < 3 or values.shape[1] < 2 or (x == 0).mean() > 0.5 or not np.isfinite(values).any():
        return False
    low, high = np.quantile(values := values[np.isfinite(values)], [0.002, 0.998])
    ties = np.median((rest == np.nanmin(rest, 1, keepdims=True)).sum(1))
    return bool((values % 1).any() and len(np.unique(values)) > 20 and low > (high - low) / 2 and ties < 2)
