"""Data frames as grids, and the formats that are read into them: Parquet, and the files of Weka, Stata and SPSS."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyarrow.parquet import read_metadata

from bacdl_cli.core.io.common.options import require_extra
from bacdl_cli.core.io.tables.grid import Cells, Grid, spelled
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_memory

_BYTES_PER_PARQUET_CELL = 24
"""Arrow's table, the data frame and the view."""

_BYTES_PER_CELL = 40
"""A Python object for each cell while it is read, the data frame, and the view."""
_ATTRIBUTE = re.compile(r"""^([ \t]*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)(\{.*\}|\w+).*""", re.I | re.M)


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
        cells = np.empty((len(records), len(fields)), object)
        below = records > 0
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


def read_parquet(path: Path) -> Grid:
    """The columns of a file or of a folder of parts, after the index that pandas stored."""
    with reading(path, "Parquet file"):
        parts = [read_metadata(file) for file in (path.glob("[!._]*.parquet") if path.is_dir() else [path])]
        unpacked = sum(part.row_group(at).total_byte_size for part in parts for at in range(part.num_row_groups))
        cells = sum(part.num_rows * part.num_columns for part in parts)
        require_memory(max(_BYTES_PER_PARQUET_CELL * cells, 3 * unpacked), str(path))
        if any(part.schema.names != parts[0].schema.names for part in parts):
            raise InputError(
                f"the files in {path} have different columns, so they are not parts of one table; give each as an input"
            )
        frame = pd.read_parquet(path.absolute(), engine="pyarrow")
    return frame_grid(frame, path.stem, str(path))


def read_arff(path: Path) -> Grid:
    """Weka's format, dense or sparse."""
    import arff

    require_memory(_BYTES_PER_CELL * path.stat().st_size / 2, str(path))
    with reading(path, "file of Weka's"):
        text = path.read_text("utf-8-sig")
        require_memory(float(_BYTES_PER_CELL) * text.count("\n{") * text.lower().count("@attribute"), str(path))
        stored = arff.loads(_ATTRIBUTE.sub(_plain_attribute, text))
        frame = pd.DataFrame(stored["data"], columns=[name for name, _ in stored["attributes"]])
        nominal = {name: "category" for name, kind in stored["attributes"] if isinstance(kind, list)}
    return replace(frame_grid(frame.astype(nominal), path.stem, str(path)), expects_samples_in_rows=True)


def _plain_attribute(declaration: re.Match[str]) -> str:
    """liac-arff knows no dates, and takes nothing after a type, such as a range or a comment."""
    start, kind = declaration.groups()
    return start + ("string" if kind.lower() == "date" else kind)


def read_labelled(path: Path) -> Grid:
    """Stata's .dta or SPSS's .sav. A scale with labels only at some of its values stays a column of numbers."""
    pyreadstat = require_extra("pyreadstat", "statistics", path)
    is_stata = path.suffix.lower() == ".dta"
    read = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    with reading(path, "file of Stata's" if is_stata else "file of SPSS's"):
        _, about = read(str(path), metadataonly=True)
        require_memory(float(_BYTES_PER_CELL) * (about.number_rows or 0) * about.number_columns, str(path))
        frame, about = read(str(path))
    for name, labels in about.variable_value_labels.items():
        if frame[name].dropna().isin(labels).all():
            frame[name] = frame[name].map(labels).astype("category")
    return replace(frame_grid(frame, path.stem, str(path)), expects_samples_in_rows=True)
