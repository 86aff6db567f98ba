"""A sparse view stored as the four arrays of its CSR form."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import require_shape

SPARSE_FIELDS = ("data", "indices", "indptr", "shape")


@dataclass(frozen=True, eq=False)
class StoredCsr:
    """Arrays on disk, of which a slice of rows reads only its own part."""

    data: Any
    indices: Any
    indptr: Any
    shape: tuple[int, ...]

    def __getitem__(self, rows: slice) -> Matrix:
        start, stop, _ = rows.indices(self.shape[0])
        edges = self.indptr[start : stop + 1]
        cells = slice(int(edges[0]), int(edges[-1]))
        fields = self.data[cells], self.indices[cells], edges - edges[0]
        matrix = sparse.csr_array(tuple(map(for_scipy, fields)), shape=(stop - start, *self.shape[1:]))
        matrix.check_format()
        return matrix


def for_scipy(array: Array) -> Array:
    """SciPy's compiled routines know neither half floats nor another byte order, and copy what is not aligned."""
    native = array.dtype.newbyteorder("=")
    return np.require(array, np.float32 if native == np.float16 else native, "A")


def with_sparse(arrays: dict[str, Any], path: Path) -> dict[str, Any]:
    """The arrays, with ``X0_data``, ``X0_indices``, ``X0_indptr`` and ``X0_shape`` as one ``X0``."""
    arrays = dict(arrays)
    for name in [key.removesuffix("_indptr") for key in arrays if key.endswith("_indptr")]:
        if lacking := [field for field in SPARSE_FIELDS if f"{name}_{field}" not in arrays]:
            raise InputError(f"{path}: the sparse view {name} lacks {name}_{lacking[0]}")
        data, indices, indptr, size = (arrays.pop(f"{name}_{field}") for field in SPARSE_FIELDS)
        shape = tuple(size[:].tolist())
        require_shape(shape, f"{path}:{name}")
        if indptr.shape != (shape[0] + 1,):
            raise InputError(f"{path} is damaged: {name}_indptr is not for {shape[0]} rows")
        arrays[name] = StoredCsr(data, indices, indptr, shape)
    return arrays
