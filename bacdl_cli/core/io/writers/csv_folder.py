"""A folder with a CSV table per view, as ``load`` reads them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.io.writers.export import Export
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.spreadsheet import as_text

NAME_BYTES = 200


def write_tables(export: Export, folder: Path) -> None:
    """VIEW.csv for each view. What describes them goes in about/, so that ``FOLDER/*.csv`` is just the views."""
    dataset, about = export.dataset, folder / "about"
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
    start, header = 0, list(map(as_text, columns))
    with path.open("w", encoding="utf-8", newline="") as file:
        for block in blocks:
            # A float32 is written with all the digits that give it back when it is read as a float64.
            values = block.astype(np.float64) if block.dtype.kind == "f" else block
            frame = pd.DataFrame(values, samples[start : start + len(block)], header)
            frame.to_csv(file, header=not start, lineterminator="\n")
            start += len(block)
