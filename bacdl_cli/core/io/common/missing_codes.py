"""Numbers that stand for a missing value, such as -999."""

from collections import Counter
from dataclasses import replace

import numpy as np

from bacdl_cli.core.io.common.builder import RawView
from bacdl_cli.core.io.common.cells import is_number
from bacdl_cli.core.io.common.options import items
from bacdl_cli.core.numeric.arrays import Array, is_sparse
from bacdl_cli.core.utils.errors import Ambiguous

ROWS, FEATURES = 1000, 100
"""Codes are looked for among so many of each."""


def without_codes(part: RawView, na: str | None) -> RawView:
    """The view with NaN for the numbers that ``--na`` lists, in its annotations too."""
    if not (codes := [float(word) for word in items(na) if is_number(word) and not word.isalpha()]):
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


def require_no_code(part: RawView) -> None:
    """Refuse one exact value that recurs in several features, far outside their other values."""
    if is_sparse(part.values):
        return
    x = part.values[:: len(part.values) // ROWS + 1, :: part.values.shape[1] // FEATURES + 1]
    for extremes in (np.fmin.reduce(x), np.fmax.reduce(x)):
        for code, count in Counter(extremes[np.isfinite(extremes)].tolist()).most_common(2):
            if count > 1 and code % 1 == 0 and _stands_apart(x[~((x == code) | np.isnan(x)).all(1)], code):
                raise Ambiguous(
                    f"{part.where} has {code:g} in several features, far from their other values, so it seems to mean "
                    "missing (if it is a measurement, pass --na none)",
                    {"--na": f"{code:.15g}"},
                )


def _stands_apart(x: Array, code: float) -> bool:
    is_code = x == code
    rest = np.where(is_code, np.nan, x)[:, is_code.any(0)]
    if is_code.sum() < 3 or rest.shape[1] < 2 or is_code.mean() > 0.5 or np.isnan(rest).all():
        return False
    if code == 0:
        # A zero among counts, or below values that reach down to it, is a value.
        values = rest[np.isfinite(rest)]
        low, high = np.quantile(values, [0.002, 0.998]) if len(values) else (0, 1)
        return bool((values % 1).any() and len(np.unique(values)) > 20 and low > (high - low) / 2)
    gaps, ranges = np.fmin.reduce(np.abs(rest - code)), np.fmax.reduce(rest) - np.fmin.reduce(rest)
    is_far = (gaps >= np.maximum(ranges, 3)) & (ranges > 0)
    return bool(is_far.sum() > 1 and is_far.mean() > 0.6)
