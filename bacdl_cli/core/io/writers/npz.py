"""Write an .npz in blocks, uncompressed and aligned, so that it can be mapped from disk."""

import struct
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from bacdl_cli.core.io.arrays.csr import SPARSE_FIELDS
from bacdl_cli.core.io.common.formats import FORMAT_VERSION
from bacdl_cli.core.io.writers.export import Export
from bacdl_cli.core.numeric.arrays import Array

_ZIP_HEADER_BYTES = 30 + 20 + 4
"""A member's local header, its ZIP64 sizes, and the start of the padding field."""
_PADDING_FIELD = 0xD935


def write_npz(export: Export, path: Path) -> None:
    """The format of docs/preprocess.md."""
    with path.open("wb") as raw, zipfile.ZipFile(raw, "w") as archive:

        def member(name: str) -> IO[bytes]:
            info = zipfile.ZipInfo(f"{name}.npy")
            padding = -(raw.tell() + _ZIP_HEADER_BYTES + len(info.filename)) % 64
            info.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
            return archive.open(info, "w", force_zip64=True)

        def save(name: str, value: Any) -> None:
            with member(name) as file:
                npy.write_array(file, np.asarray(value), allow_pickle=False)

        def save_blocks(name: str, shape: tuple[int, int], dtype: np.dtype[Any], blocks: Iterable[Array]) -> None:
            with member(name) as file:
                npy.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
                for block in blocks:
                    file.write(block.tobytes())

        for r, view in enumerate(export.dataset.views):
            shape = export.dataset.samples, view.width
            if export.is_sparse(r):
                matrix = export.sparse(r)
                for field in SPARSE_FIELDS:
                    save(f"X{r}_{field}", getattr(matrix, field))
            else:
                save_blocks(f"X{r}", shape, export.dtype(r), export.blocks(r))
            if export.has_cell_mask(r):
                save_blocks(f"cell_mask_{r}", shape, np.dtype(bool), export.cell_blocks(r))
        for name, value in {**export.per_sample(), **export.names(), **export.texts()}.items():
            save(name, value)
        save("bacdl_format", FORMAT_VERSION)
