"""A fingerprint of what a fit can see of a dataset."""

import hashlib
import json
from functools import partial

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.threads import parallel_map, row_blocks


def digest(dataset: Dataset) -> str:
    """SHA-256 of the observed values, the mask, shapes, IDs and names; not of labels or hidden values."""
    outline = [(view.name, view.values.shape, view.features, view.is_sparse) for view in dataset.views]
    whole = hashlib.sha256(json.dumps([outline, dataset.ids, dataset.normalized]).encode())
    for view in dataset.views:
        whole.update(np.packbits(view.observed).tobytes())
        rows = np.flatnonzero(view.observed)
        for part in parallel_map(partial(_block, view), [rows[at] for at in row_blocks(len(rows), view.row_cost)]):
            whole.update(part)
    return whole.hexdigest()


def _block(view: View, rows: Array) -> bytes:
    block = view.take(rows)
    arrays = [block]
    if view.is_sparse:
        arrays = [block.indptr.astype(np.int64), block.indices.astype(np.int64), block.data]
    part = hashlib.sha256()
    for array in arrays:
        part.update(np.ascontiguousarray(array).data)
    return part.digest()
