"""R's .rds and .rda files: each matrix or data frame in them is a table, and each vector may describe the samples.

rdata parses the file. Its own conversion is not used, since it drops list entries whose names are empty or repeated,
and gives dates and 64-bit integers as the doubles in which R keeps them.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rdata.parser import CharFlags, RObjectType, parse_file
from scipy import sparse

from bacdl_cli.core.io.tables.frames import frame_grid
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_memory
from bacdl_cli.core.utils.messages import listed

_VECTORS = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL, RObjectType.STR)
_CODE = ("clo", "lang", "sym", "env", "builtin", "terms", "formula")
"""A workspace holds functions and calls beside its data. They are not worth a word."""
_HOW_TO_EXPORT = {
    "Seurat": 'LayerData(x, "counts")',
    "SummarizedExperiment": "assay(x)",
    "SingleCellExperiment": "counts(x)",
    "DESeqDataSet": "counts(x)",
    "ExpressionSet": "exprs(x)",
    "MSnSet": "exprs(x)",
    "MultiAssayExperiment": "as.list(assays(x))",
    "phyloseq": 'as(otu_table(x), "matrix")',
}
"""For the classes that wrap a matrix, the call that takes it out."""

MOST_LAYERS = 20

RObject = Any
Entry = tuple[str, "pd.DataFrame | pd.Series | str"]
"""An object's name, and its table, its vector, or the name of a class that cannot be read."""


def read_r(path: Path) -> list[Grid]:
    """The tables and vectors, under their names in the file or in its lists."""
    # rdata cannot parse compiled functions, which a DESeqDataSet or a fitted model holds.
    with reading(path, "file of R's with only data in it, and no functions"):
        entries = list(_entries(parse_file(path, extension=path.suffix.lower()).object, ""))
    grids, unread = [], {}
    for name, value in entries:
        where = f"{path}:{name}" if name else str(path)
        if isinstance(value, str):
            unread[name or path.stem] = value
        elif isinstance(value, pd.Series):
            grids.append(
                replace(frame_grid(value.to_frame(name or path.stem), name or path.stem, where), is_view=False)
            )
        elif value.size:
            grids.append(frame_grid(value, name or path.stem, where))
    if any(grid.is_view for grid in grids):
        unread = {name: r_class for name, r_class in unread.items() if r_class not in _CODE}
    if unread:
        calls = [call for r_class in unread.values() for key, call in _HOW_TO_EXPORT.items() if key in r_class]
        objects = listed(f"{name} (of class {r_class})" for name, r_class in unread.items())
        message = (
            f'{path}: cannot read {objects}; in R, export one with saveRDS({[*calls, "as.matrix(x)"][0]}, "x.rds")'
        )
        if not any(grid.is_view for grid in grids):
            raise InputError(message)
        for grid in grids:
            grid.notices.append(message)
    if not grids:
        raise InputError(f"{path} holds no matrix or data frame")
    return grids


def _entries(value: RObject, name: str) -> Iterator[Entry]:
    value = _resolved(value)
    attributes = _pairs(value.attributes)
    r_classes = _strings(attributes.get("class")) or [value.info.type.name.lower()]
    if "data.frame" in r_classes and value.info.type is RObjectType.VEC:
        yield name, _data_frame(value, attributes)
    elif value.info.type in (RObjectType.VEC, RObjectType.LIST):
        for key, member in _members(value, attributes).items():
            yield from _entries(member, f"{name}.{key}" if name else key)
    elif value.info.type in _VECTORS and len(_shape(attributes)) <= 2:
        yield name, _matrix(value, attributes) if len(_shape(attributes)) == 2 else _vector(value, attributes)
    elif value.info.type in _VECTORS and _is_stack(_shape(attributes)):
        yield from _layers(value, attributes, name)
    elif r_classes[0] in ("dgCMatrix", "dgRMatrix", "dgTMatrix", "dgeMatrix", "lgCMatrix"):
        yield name, _named(_from_matrix_package(attributes, name), attributes.get("Dimnames"))
    elif value.info.type is not RObjectType.NILVALUE:
        yield name, "array" if value.info.type in _VECTORS else str(r_classes[0])


def _resolved(value: RObject) -> RObject:
    return value.referenced_object if value.info.type is RObjectType.REF else value


def _pairs(pairlist: RObject) -> dict[str, RObject]:
    """The entries of a pairlist, in which R keeps attributes and the objects of an .rda."""
    entries: dict[str, RObject] = {}
    while pairlist is not None and pairlist.info.type is RObjectType.LIST:
        key = _text(_resolved(pairlist.tag).value) if pairlist.tag else None
        entry, pairlist = pairlist.value
        entries[key or str(len(entries) + 1)] = _resolved(entry)
    return entries


def _members(value: RObject, attributes: dict[str, RObject]) -> dict[str, RObject]:
    """The entries of a list. One without a name goes by its number, and a repeated name gets its number added."""
    if value.info.type is RObjectType.LIST:
        return _pairs(value)
    keys = _strings(attributes.get("names")) or [None] * len(value.value)
    members = {}
    for number, (key, member) in enumerate(zip(keys, value.value, strict=True), 1):
        key = key or str(number)
        members[f"{key}.{number}" if key in members else key] = _resolved(member)
    return members


def _text(value: RObject) -> str | None:
    if value.value is None:
        return None
    return str(value.value.decode("latin-1" if value.info.gp & CharFlags.LATIN1 else "utf-8", "backslashreplace"))


def _strings(value: RObject) -> list[str | None]:
    is_text = value is not None and _resolved(value).info.type is RObjectType.STR
    return [_text(item) for item in _resolved(value).value] if is_text else []


def _shape(attributes: dict[str, RObject]) -> list[int]:
    return list(attributes["dim"].value) if "dim" in attributes else []


def _values(value: RObject, attributes: dict[str, RObject]) -> Any:
    """A vector's values, as its class means them."""
    if value.info.type is RObjectType.STR:
        return np.array(_strings(value), object)
    r_classes = _strings(attributes.get("class"))
    if "integer64" in r_classes:
        whole = np.ascontiguousarray(value.value, np.float64).view(np.int64)
        return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
    x = np.ma.filled(value.value.astype(np.float64, copy=False), np.nan)
    # R's NA is a signalling NaN, on which NumPy would warn.
    x = np.where(np.isnan(x), np.nan, x)
    if "factor" in r_classes:
        levels = np.array([*_strings(attributes["levels"]), None], object)
        return pd.Categorical(levels[np.nan_to_num(x).astype(int) - 1], ordered="ordered" in r_classes)
    if "Date" in r_classes or "POSIXct" in r_classes:
        return pd.to_datetime(x, unit="D" if "Date" in r_classes else "s", errors="coerce").array
    return x


def _vector(value: RObject, attributes: dict[str, RObject]) -> pd.Series:
    return pd.Series(_values(value, attributes), _strings(attributes.get("names")) or None)


def _matrix(value: RObject, attributes: dict[str, RObject]) -> pd.DataFrame:
    values = np.asarray(_values(value, attributes)).reshape(_shape(attributes), order="F")
    return _named(values, attributes.get("dimnames"))


def _is_stack(shape: list[int]) -> bool:
    """Whether an array is a few matrices, such as samples by features at each of some visits."""
    return len(shape) == 3 and shape[2] <= min(shape[0], MOST_LAYERS)


def _layers(value: RObject, attributes: dict[str, RObject], name: str) -> Iterator[Entry]:
    values = np.asarray(_values(value, attributes)).reshape(_shape(attributes), order="F")
    dimnames = attributes.get("dimnames")
    keys = _edge_names(dimnames, 2)
    for at in range(values.shape[2]):
        key = keys[at] if keys else at + 1
        yield f"{name}.{key}" if name else str(key), _named(values[:, :, at], dimnames)


def _edge_names(dimnames: RObject, axis: int) -> list[str | None]:
    has_names = dimnames is not None and dimnames.info.type is RObjectType.VEC
    return _strings(dimnames.value[axis]) if has_names else []


def _named(values: Any, dimnames: RObject) -> pd.DataFrame:
    rows = _edge_names(dimnames, 0)
    columns = _edge_names(dimnames, 1)
    frame = pd.DataFrame(values, rows or None, columns or [f"V{at}" for at in range(values.shape[1])])
    # The name of the first dimension, such as "gene", serves as the corner cell.
    dimensions = _strings(_pairs(dimnames.attributes).get("names")) if rows else []
    return frame.rename_axis(dimensions[0]) if dimensions and dimensions[0] else frame


def _from_matrix_package(slots: dict[str, RObject], name: str) -> Any:
    """A matrix of R's Matrix package. Tables are dense, so a sparse one is filled in."""
    shape = tuple(slots["Dim"].value)
    cells = _values(slots["x"], {})
    cure = "write it as a 10x folder with Matrix::writeMM, which stays sparse"
    require_memory(24.0 * shape[0] * shape[1], name or "the matrix", cure)
    if "p" in slots:
        layout = sparse.csc_array if "i" in slots else sparse.csr_array
        matrix = layout((cells, slots["i" if "i" in slots else "j"].value, slots["p"].value), shape)
        matrix.check_format(full_check=True)
        return matrix.toarray()
    if "i" in slots:
        return sparse.coo_array((cells, (slots["i"].value, slots["j"].value)), shape).toarray()
    return cells.reshape(shape, order="F")


def _data_frame(value: RObject, attributes: dict[str, RObject]) -> pd.DataFrame:
    """A column that is itself a matrix or a data frame gives several."""
    columns = {}
    for name, column in _members(value, attributes).items():
        of_column = _pairs(column.attributes)
        if column.info.type in _VECTORS and len(_shape(of_column)) < 2:
            columns[name] = _values(column, of_column)
        elif "dim" in of_column or "row.names" in of_column:
            for _, inner in _entries(column, name):
                if isinstance(inner, pd.DataFrame):
                    columns |= {f"{name}.{key}": values.array for key, values in inner.items()}
        else:
            columns[name] = "a list"
    row_names = attributes["row.names"]
    index = _strings(row_names) or None
    if row_names.info.type is RObjectType.INT and not np.ma.is_masked(row_names.value):
        # These are what is left of the numbers once rows were dropped or sorted, so they still say which rows remain.
        numbers = np.asarray(row_names.value)
        index = None if np.array_equal(numbers, np.arange(1, len(numbers) + 1)) else list(numbers)
    return pd.DataFrame(columns, index)
