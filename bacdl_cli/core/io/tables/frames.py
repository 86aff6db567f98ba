"""A data frame as a grid. Its numbers stay numbers; only the cells that are looked at become text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.records import Cells, spelled
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError


def frame_grid(frame: pd.DataFrame, name: str, where: str) -> Grid:
    """The frame's columns, after its index unless that only counts the rows."""
    if frame.columns.nlevels > 1:
        raise InputError(f"{where} has {frame.columns.nlevels} levels of column names; keep one")
    indexed = frame.index.name is not None and frame.index.is_unique
    if frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame))):
        index = pd.DataFrame({at: frame.index.get_level_values(at) for at in range(frame.index.nlevels)})
        index.columns = [level or "" for level in frame.index.names]
        frame = pd.concat([index, frame.set_axis(index.index)], axis=1)
    if not frame.shape[1]:
        raise InputError(f"{where} is empty")
    rows = np.arange(len(frame) + 1)
    cells = Cells(_Frame(frame), rows, np.arange(frame.shape[1]))
    factors = frozenset(at for at, dtype in enumerate(frame.dtypes) if _is_factor(dtype))
    return Grid(name, where, cells, np.ones(len(rows), bool), rows + 1, headed=True, indexed=indexed, factors=factors)


def _is_factor(dtype: Any) -> bool:
    """Whether a column's values would mislead as numbers. Those of an indicator or an ordered scale would not."""
    return isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered and len(dtype.categories) > 2


class _Frame:
    """A data frame as records, the first of which holds its column names."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.size = frame.shape[1]
        self.names = frame.columns.to_numpy(object)
        self.numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])

    def cells(self, records: Array, fields: Array) -> list[str]:
        cells, below = np.empty((len(records), len(fields)), object), records > 0
        cells[~below] = self.names[fields]
        cells[below] = self._pick(records[below], fields).astype(object).to_numpy()
        cells[pd.isna(cells)] = None
        return list(map(spelled, cells.flat))

    def may_hold(self, mark: str, records: Array, fields: Array) -> bool:
        return not self.numeric[fields].all()

    def numbers(self, records: Array, fields: Array, mark: str, na: Sequence[str]) -> Array | None:
        if not self.numeric[fields].all() or not records.all():
            return None
        values: Array = self._pick(records, fields).to_numpy(np.float64, na_value=np.nan)
        return values

    def _pick(self, records: Array, fields: Array) -> pd.DataFrame:
        if len(fields) * len(self.frame) < len(records) * self.size:
            return self.frame.take(fields, axis=1).take(records - 1)
        return self.frame.take(records - 1).take(fields, axis=1)
