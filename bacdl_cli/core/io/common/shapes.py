"""What shape a file's variable has."""

from typing import Any

import numpy as np

from bacdl_cli.core.numeric.arrays import cells_of, is_sparse


def is_numeric(value: Any) -> bool:
    """Whether this is an array of numbers, dense or sparse."""
    return (isinstance(value, np.ndarray) or is_sparse(value)) and value.dtype.kind in "biufc"


def is_vector(value: Any) -> bool:
    """Whether this is a row, a column or nothing, of numbers."""
    return is_numeric(value) and (0 in value.shape or sum(side > 1 for side in value.shape) <= 1)


def is_binary(value: Any) -> bool:
    """Whether this is an array of zeros and ones."""
    if not is_numeric(value):
        return False
    cells = cells_of(value)
    # The first rows settle nearly every case without reading a large array.
    return all(((part == 0) | (part == 1)).all() for part in (np.atleast_1d(cells)[:4], cells))
