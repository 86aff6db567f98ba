"""Write a .mat in the layout that the field's MATLAB code reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import savemat

from bacdl_cli.core.io.arrays.matfile import mat_io
from bacdl_cli.core.io.common.formats import FORMAT_VERSION
from bacdl_cli.core.io.writers.export import Export
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.limits import require_memory

_V7_BYTES = 2**31 - 2**24
"""MATLAB reads a larger variable from version 7.3 only."""


def write_mat(export: Export, path: Path) -> None:
    """The format of docs/preprocess.md."""
    dataset = export.dataset
    size = sum(
        12.0 * view.row_cost * dataset.samples if export.is_sparse(r) else 8.0 * dataset.samples * view.width
        for r, view in enumerate(dataset.views)
    )
    require_memory(3 * size, "writing a .mat file", "write an .npz instead")
    data = [
        sparse.csc_array(export.sparse(r).T, dtype=np.float64)
        if export.is_sparse(r)
        else np.concatenate(list(export.blocks(r)), dtype=np.float64).T
        for r in range(len(dataset.views))
    ]
    stored: dict[str, Any] = {
        "data": _cell(data),
        "index": _cell([np.flatnonzero(seen)[:, None] + 1.0 for seen in export.mask.T]),
        "view_meaning": _cell([view.name for view in dataset.views]),
        **{name: np.array([text]) for name, text in export.texts().items()},
        "bacdl_format": np.array([[float(FORMAT_VERSION)]]),
    }
    for r in filter(export.has_cell_mask, range(len(data))):
        stored[f"cell_mask_{r}"] = np.concatenate(list(export.cell_blocks(r))).T
    if dataset.labels is not None:
        stored["truelabel"] = _cell([np.where(dataset.labels < 0, np.nan, dataset.labels + 1)[:, None]] * len(data))
    texts = {"class_meaning": dataset.class_names, "ids": dataset.ids, "annotation_names": tuple(dataset.annotations)}
    stored |= {name: _cell(entries) for name, entries in texts.items() if entries}
    for at, column in enumerate(dataset.annotations.values()):
        stored[f"annotation_{at}"] = column[:, None] if column.dtype.kind == "f" else _cell(column.tolist())
    if any(view.features for view in dataset.views):
        stored["feature_names"] = _cell([_cell(view.features or ()) for view in dataset.views])
    if size < _V7_BYTES:
        savemat(path, stored, appendmat=False, do_compression=True)
    else:
        with mat_io(path) as matio:
            matio.save_to_mat(path, stored, version="v7.3")


def _cell(entries: Sequence[Any]) -> Array:
    cell = np.empty((1, len(entries)), object)
    for at, entry in enumerate(entries):
        cell[0, at] = np.array([entry]) if isinstance(entry, str) else entry
    return cell
