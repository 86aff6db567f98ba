"""A MuData file, with a modality per view."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from bacdl_cli.core.io.common.formats import require_extra
from bacdl_cli.core.io.writers.csv_folder import sample_columns
from bacdl_cli.core.io.writers.export import Export
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.storage import require_room

OVERHEAD, TEXT = 100_000, 100
"""The bytes allowed for a modality's structure, and for a name."""


def write_h5mu(export: Export, path: Path) -> None:
    """A modality has the samples that have values. Of estimates, its ``obs`` and a layer say what was ``observed``."""
    mudata, anndata = (require_extra(module, "h5mu", path) for module in ("mudata", "anndata"))
    require_room(path, _size(export))
    dataset, modalities = export.dataset, {}
    samples = pd.Index(dataset.ids or map(str, range(dataset.samples)), dtype=object)
    keys = [view.name.replace("/", "_") for view in dataset.views]
    with warnings.catch_warnings(action="ignore"):
        for r, (view, key) in enumerate(zip(dataset.views, keys, strict=True)):
            features = pd.Index(view.features or [f"{view.name}_{j}" for j in range(view.width)], dtype=object)
            obs = pd.DataFrame({"observed": export.mask[:, r]} if export.measured else {}, samples)[view.observed]
            x = export.sparse(r)[view.observed] if export.is_sparse(r) else None
            modalities[key] = anndata.AnnData(x, obs=obs, var=pd.DataFrame(index=features))
        data = mudata.MuData(modalities)
        for name, column in sample_columns(dataset).items():
            data.obs[name.replace("/", "_")] = pd.Series(column, samples)
        data.uns["bacdl"] = export.texts()
        data.write(path)
    with h5py.File(path, "r+") as file:
        for r, (view, key) in enumerate(zip(dataset.views, keys, strict=True)):
            group = file["mod"][key]
            if not export.is_sparse(r):
                _stream(group, "X", view.observed, view.width, export.dtype(r), export.blocks(r))
            if export.has_cell_mask(r):
                _stream(group["layers"], "observed", view.observed, view.width, np.dtype(bool), export.cell_blocks(r))


def _size(export: Export) -> int:
    """The file's bytes at most."""
    dataset = export.dataset
    size = OVERHEAD * (len(dataset.views) + 1) + TEXT * dataset.samples * (len(dataset.annotations) + 2)
    for r, view in enumerate(dataset.views):
        row = 16 * view.row_cost if export.is_sparse(r) else export.dtype(r).itemsize * view.width
        row += TEXT + view.width * export.has_cell_mask(r)
        size += row * int(view.observed.sum()) + 2 * TEXT * view.width
    return size


def _stream(group: Any, name: str, kept: Array, width: int, dtype: np.dtype[Any], blocks: Iterable[Array]) -> None:
    """Write the ``kept`` rows as a dense array of AnnData's, which its own writer would need whole."""
    group.pop(name, None)
    array = group.create_dataset(name, (np.count_nonzero(kept), width), dtype)
    array.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    read = written = 0
    for block in blocks:
        rows = block[kept[read : read + len(block)]]
        array[written : written + len(rows)] = rows
        read, written = read + len(block), written + len(rows)
