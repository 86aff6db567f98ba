"""What every method provides.

``prepare(dataset, k, seed, progress)`` does all the work that no other setting touches, and the result's
``fit(settings, progress)`` does the rest. A sweep calls the first once and the second many times.
"""

import importlib
import mmap
import tempfile
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, cast

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.predictors import Prediction, Predictor, Transform, in_blocks, nearest
from bacdl_cli.core.methods.settings import METHODS, Settings
from bacdl_cli.core.numeric.arrays import POOL, Array, Matrix, draw
from bacdl_cli.core.numeric.linalg import squared_distances
from bacdl_cli.core.numeric.partitions import kmeans
from bacdl_cli.core.solvers.base import Block, History, Views
from bacdl_cli.core.utils.messages import Progress
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

HELD_BYTES = 1 << 30


@dataclass(frozen=True, eq=False)
class Outcome:
    """A method's fit."""

    prediction: Prediction
    predictor: Predictor[Any] | None = None
    """None for a method that cannot label new samples."""
    history: History = field(default_factory=History)
    """Without steps for a method that has no loss."""
    cluster_weights: Array | None = None
    """BACDL's b."""
    details: dict[str, Any] = field(default_factory=dict)
    """Values that the method worked out, for the record."""
    warnings: list[str] | None = None
    """Reasons to doubt that the data have k clusters; None if the method has not looked."""
    groups: Array | None = None
    """Each sample's separated group, or -1 if it was not searched; None for a method that makes no such search."""


class Prepared(Protocol):
    """A dataset made ready for one method, k and seed."""

    def fit(self, settings: Settings, progress: Progress) -> Outcome:
        """Fit with these effective settings. It leaves this object as it was."""


def prepare(method: str, dataset: Dataset, k: int, seed: int, progress: Progress) -> Prepared:
    """Do the work that no setting but k and the seed touches."""
    prepared: Prepared = importlib.import_module(METHODS[method].module).prepare(dataset, k, seed, progress)
    return prepared


def view_blocks(dataset: Dataset, transform: Transform) -> Views:
    """Every view's observed samples, in blocks. Past ``HELD_BYTES``, dense ones go to a temporary file."""
    spill = sum(4 * view.width * view.observed.sum() for view in dataset.views if not view.is_sparse) > HELD_BYTES

    def block(r: int, rows: Array, store: Array | None, at: slice) -> Block:
        x = transform(r, dataset.views[r].take(rows[at]))
        if store is not None:
            store[at] = x
        return Block.of(rows[at], x if store is None else store[at])

    views = []
    for r, view in enumerate(dataset.views):
        rows = np.flatnonzero(view.observed)
        store = _on_disk(len(rows), view.width) if spill and len(rows) and not view.is_sparse else None
        views.append(parallel_map(partial(block, r, rows, store), row_blocks(len(rows), view.row_cost)))
        _release(view.values)
    return views


def _release(values: Matrix) -> None:
    """Give back the memory of a file that is mapped for reading. Any later access reads it from the cache again."""
    owner = values
    while isinstance(getattr(owner, "base", None), np.ndarray):
        owner = owner.base
    if isinstance(owner, np.memmap) and owner.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
        cast(mmap.mmap, owner.base).madvise(mmap.MADV_DONTNEED)


def _on_disk(rows: int, width: int) -> Array:
    with tempfile.TemporaryFile() as file:
        # Written out first: on a full disk, a write through the map would kill the process with no message.
        for at in row_blocks(rows, width):
            file.write(bytes(4 * width * (at.stop - at.start)))
        file.flush()
        return np.asarray(np.memmap(file, np.float32, "r+", shape=(rows, width)))


def cluster_embedding(embedding: Array, mask: Array, k: int, rng: np.random.Generator) -> tuple[Array, Prediction]:
    """The k-means centres of a bounded sample of the rows, and every row placed at its nearest."""
    embedding = embedding.astype(np.float32, copy=False)
    centres = kmeans(embedding[draw(mask, POOL, rng)], k, rng).centres

    def block(rows: Array) -> Prediction:
        return nearest(squared_distances(embedding[rows], centres), embedding[rows])

    return centres, in_blocks(len(embedding), embedding.shape[1], block)
