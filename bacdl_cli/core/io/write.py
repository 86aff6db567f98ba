"""Write a dataset as our .npz, or as a .mat for the field's MATLAB code."""

import json
import struct
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.normalize import PaperScaling
from bacdl_cli.core.io.arrays.npzfile import SPARSE_FIELDS
from bacdl_cli.core.io.arrays.variables import FORMAT_VERSION
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import require_memory
from bacdl_cli.core.utils.storage import atomic_write, require_replaceable
from bacdl_cli.core.utils.threads import row_blocks

_MAT_V7_BYTES = 2**31 - 2**24
"""MATLAB reads a larger variable from version 7.3 only."""
_ZIP_HEADER_BYTES = 30 + 20 + 4
"""A member's local header, its ZIP64 sizes, and the start of the padding field."""
_PADDING_FIELD = 0xD935


def check_target(target: Path, inputs: Sequence[Path], force: bool) -> None:
    """Refuse an output of another format, one that is an input, or one that exists without ``force``."""
    require_replaceable(target, force, inputs)
    if target.suffix.lower() not in (".npz", ".mat"):
        raise InputError(f"-o takes a file name that ends in .npz or .mat, not {target}")


def write_dataset(
    dataset: Dataset, target: Path, normalize: bool = False, record: Mapping[str, Any] | None = None
) -> None:
    """Write the observed values, gaps filled, whole or not at all. ``record`` is saved as JSON text."""
    scalings = [PaperScaling.fit(view) if normalize else None for view in dataset.views]
    texts = {"normalized": "paper" if normalize else dataset.normalized, "record": json.dumps(record or {})}
    write = _write_mat if target.suffix.lower() == ".mat" else _write_npz
    with atomic_write(target) as path:
        write(dataset, scalings, texts, path)


def _dtype(view: View, scaling: PaperScaling | None) -> np.dtype[Any]:
    return np.dtype(np.float32) if scaling else np.result_type(view.values.dtype, np.float32)


def _dense_blocks(view: View, scaling: PaperScaling | None) -> Iterator[Array]:
    for at in row_blocks(len(view.observed), view.width):
        seen = view.observed[at]
        block = np.full((len(seen), view.width), np.nan, _dtype(view, scaling))
        rows = view.take(at.start + np.flatnonzero(seen))
        block[seen] = scaling.apply(rows) if scaling else rows
        yield block


def _sparse(view: View) -> Matrix:
    """The observed rows, and an empty row for each other sample."""
    rows = view.take(np.flatnonzero(view.observed))
    edges = rows.indptr[np.append(0, np.cumsum(view.observed))]
    return sparse.csr_array((rows.data, rows.indices, edges), shape=view.values.shape)


def _write_npz(dataset: Dataset, scalings: Sequence[PaperScaling | None], texts: dict[str, str], path: Path) -> None:
    small: dict[str, Any] = {
        "y": dataset.labels,
        "mask": dataset.mask,
        "ids": dataset.ids,
        "view_names": [view.name for view in dataset.views],
        "class_names": dataset.class_names,
        **{f"feature_names_{r}": view.features for r, view in enumerate(dataset.views)},
        **texts,
        "bacdl_format": FORMAT_VERSION,
    }
    with path.open("wb") as raw, zipfile.ZipFile(raw, "w") as archive:

        def member(name: str) -> IO[bytes]:
            # Pad the header, so that the values are aligned when they are mapped from disk.
            info = zipfile.ZipInfo(f"{name}.npy")
            padding = -(raw.tell() + _ZIP_HEADER_BYTES + len(info.filename)) % 64
            info.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
            return archive.open(info, "w", force_zip64=True)

        def save(name: str, value: Any) -> None:
            with member(name) as file:
                npy.write_array(file, np.asarray(value), allow_pickle=False)

        for r, (view, scaling) in enumerate(zip(dataset.views, scalings, strict=True)):
            if view.is_sparse and not scaling:
                matrix = _sparse(view)
                for field in SPARSE_FIELDS:
                    save(f"X{r}_{field}", getattr(matrix, field))
                continue
            with member(f"X{r}") as file:
                header = {
                    "descr": _dtype(view, scaling).str,
                    "fortran_order": False,
                    "shape": view.values.shape,
                }
                npy.write_array_header_1_0(file, header)
                for block in _dense_blocks(view, scaling):
                    file.write(block.tobytes())
        for name, value in small.items():
            if value is not None:
                save(name, value)


def _cell(entries: Sequence[Any]) -> Array:
    cell = np.empty((1, len(entries)), object)
    for at, entry in enumerate(entries):
        cell[0, at] = np.array([entry]) if isinstance(entry, str) else entry
    return cell


def _write_mat(dataset: Dataset, scalings: Sequence[PaperScaling | None], texts: dict[str, str], path: Path) -> None:
    import matio

    pairs = list(zip(dataset.views, scalings, strict=True))
    size = sum(
        12.0 * view.values.nnz if view.is_sparse and not scaling else 8.0 * dataset.samples * view.width
        for view, scaling in pairs
    )
    require_memory(3 * size, "writing a .mat file", "write an .npz instead")
    data = [
        sparse.csc_array(_sparse(view).T, dtype=np.float64)
        if view.is_sparse and not scaling
        else np.concatenate(list(_dense_blocks(view, scaling)), dtype=np.float64).T
        for view, scaling in pairs
    ]
    stored: dict[str, Any] = {
        "data": _cell(data),
        "index": _cell([np.flatnonzero(view.observed)[:, None] + 1.0 for view in dataset.views]),
        "view_meaning": _cell([view.name for view in dataset.views]),
        **{name: np.array([text]) for name, text in texts.items()},
        "bacdl_format": np.array([[float(FORMAT_VERSION)]]),
    }
    if dataset.labels is not None:
        stored["truelabel"] = _cell([np.where(dataset.labels < 0, np.nan, dataset.labels + 1)[:, None]] * len(data))
    if dataset.class_names:
        stored["class_meaning"] = _cell(dataset.class_names)
    if dataset.ids:
        stored["ids"] = _cell(dataset.ids)
    if any(view.features for view in dataset.views):
        stored["feature_names"] = _cell([_cell(view.features or ()) for view in dataset.views])
    matio.save_to_mat(path, stored, version="v7" if size < _MAT_V7_BYTES else "v7.3")
