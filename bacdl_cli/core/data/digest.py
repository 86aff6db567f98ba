"""A fingerprint of what a fit can see of a dataset: observed values, mask, shapes, IDs, names and batches.

It is a hash of the hashes of fixed blocks of samples, so each chunk of an input can work out its own part.
"""

import hashlib
import json
from functools import partial

import numpy as np
import xxhash
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.utils.threads import parallel_map, row_blocks

BLOCK_ROWS = 2048


def digest(dataset: Dataset) -> str:
    """The fingerprint. True labels and hidden values do not move it."""
    return combined(dataset, block_digests(dataset))


def block_digests(dataset: Dataset) -> bytes:
    """A chunk's part of the fingerprint. The chunk must begin at a multiple of ``BLOCK_ROWS``."""
    blocks = [slice(start, start + BLOCK_ROWS) for start in range(0, dataset.samples, BLOCK_ROWS)]
    return b"".join(parallel_map(partial(_block, dataset), blocks))


def combined(dataset: Dataset, blocks: bytes) -> str:
    """The fingerprint of an input, from any of its samples and all its chunks' ``block_digests`` in turn."""
    outline = [(view.name, view.width, view.features, view.is_sparse) for view in dataset.views]
    given_kinds = [dataset.given_kinds] if dataset.given_kinds else []
    return hashlib.sha256(json.dumps([outline, dataset.normalized, *given_kinds]).encode() + blocks).hexdigest()


def _block(dataset: Dataset, at: slice) -> bytes:
    ids = dataset.ids and dataset.ids[at]
    batches = None if dataset.batches is None else dataset.batches[at].tolist()
    block = xxhash.xxh3_128(
        json.dumps([ids, batches, *([] if dataset.guide is None else [dataset.guide[at].tolist()])]).encode()
    )
    for view in dataset.views:
        observed = view.observed[at]
        block.update(observed.tobytes())
        rows = at.start + np.flatnonzero(observed)
        if view.is_sparse:
            cells = sparse.csr_array(view.raw(rows))
            for array in (cells.indptr.astype(np.int64), cells.indices.astype(np.int64), cells.data):
                block.update(np.ascontiguousarray(array).data)
        else:
            for some in row_blocks(len(rows), view.width):
                block.update(np.ascontiguousarray(view.raw(rows[some])).data)
    return block.digest()
