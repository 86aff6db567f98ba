"""Write a dataset as a folder of CSV tables, or as a MuData file."""

import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.io.common.options import require_extra
from bacdl_cli.core.io.writers.export import Export
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.atomic import require_room
from bacdl_cli.core.utils.spreadsheet import as_text

NAME_BYTES = 200

OVERHEAD, TEXT = 100_000, 100
"""The bytes allowed for a modality's structure, and for a name."""


def write_tables(export: Export, folder: Path) -> None:
    """VIEW.csv for each view. What describes them goes in about/, so that ``FOLDER/*.csv`` is just the views."""
    dataset = export.dataset
    about = folder / "about"
    about.mkdir()
    samples = pd.Index(list(map(as_text, dataset.ids)) if dataset.ids else range(dataset.samples), name="sample")
    names = [view.name for view in dataset.views]
    for r, (view, file) in enumerate(zip(dataset.views, _file_names(names), strict=True)):
        features = view.features or [f"{view.name}_{j}" for j in range(view.width)]
        _write(folder / f"{file}.csv", samples, features, export.blocks(r))
        if export.has_cell_mask(r):
            cells = (block.view(np.uint8) for block in export.cell_blocks(r))
            _write(about / f"cell_mask_{file}.csv", samples, features, cells)
    _write(about / "mask.csv", samples, names, [export.mask.view(np.uint8)])
    if columns := sample_columns(dataset):
        table = pd.DataFrame({as_text(name): column for name, column in columns.items()}, samples)
        table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell).to_csv(about / "samples.csv")
    (about / "record.json").write_text(export.texts()["record"] + "\n", encoding="utf-8")


def sample_columns(dataset: Dataset) -> dict[str, Array]:
    """The annotations, and the true classes by name as ``label``."""
    if dataset.labels is None:
        return dataset.annotations
    names = dataset.class_names or list(map(str, range(dataset.labels.max() + 1)))
    return dataset.annotations | {"label": np.array([*names, ""])[dataset.labels]}


def _file_names(names: Sequence[str]) -> list[str]:
    """Names that every file system takes, and that differ by more than case."""
    files: list[str] = []
    for name in names:
        file = re.sub(r"^\.|[^\w .+-]", "_", name).encode()[:NAME_BYTES].decode(errors="ignore")
        while file.casefold() in map(str.casefold, files):
            file += "_"
        files.append(file)
    return files


def _write(path: Path, samples: pd.Index, columns: Sequence[str], blocks: Iterable[Array]) -> None:
    start = 0
    header = list(map(as_text, columns))
    with path.open("w", encoding="utf-8", newline="") as file:
        for block in blocks:
            # A float32 is written with all the digits that give it back when it is read as a float64.
            values = block.astype(np.float64) if block.dtype.kind == "f" else block
            frame = pd.DataFrame(values, samples[start : start + len(block)], header)
            frame.to_csv(file, header=not start, lineterminator="\n")
            start += len(block)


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
    import h5py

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
        read = read + len(block)
        written = written + len(rows)
