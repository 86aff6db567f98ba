"""The dataset that every reader produces and every method consumes, and its digest.

It is a hash of the hashes of fixed blocks of samples, so each chunk of an input can work out its own part.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import xxhash
from scipy import sparse

from bacdl_cli.core.data.kind_names import Kind
from bacdl_cli.core.numeric.arrays import Array, Matrix, draw, is_sparse, stream
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

CROSSED = " & "
"""Joins a sample's levels in several groupings into the name of its batch."""

BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class View:
    """One description of the samples.

    ``values`` has a row for every sample, in any real dtype, and may be mapped from disk. Rows that are not
    ``observed`` may hold anything, so read through ``take``. Observed rows are finite but for scattered NaN
    cells, which ``take`` fills.
    """

    name: str
    values: Matrix
    observed: Array
    all_zero: Array
    """Per sample: read as zero in every feature. ``zero_rows`` says whether that is observed."""
    features: tuple[str, ...] | None = None
    fill: Array | None = None
    """Per feature, what a NaN cell becomes. None where the observed rows have no such cell."""
    samples_in: str = "rows"
    """Where the file has its samples. ``values`` always has them in rows."""
    order: Array | None = None
    """Per sample, its row of ``values``, after ``reordered``. A reader never sets it."""
    zero_rows: str | None = None
    """What a row of zeros is: ``observed`` or ``missing``. None in new samples, until a model says."""
    kind: Kind = "signed"
    weight: float = 1.0
    """The factor of ``--view-weights``."""

    @property
    def width(self) -> int:
        """The number of features."""
        return int(self.values.shape[1])

    @property
    def is_sparse(self) -> bool:
        """Whether ``take`` returns sparse rows."""
        return bool(is_sparse(self.values))

    @cached_property
    def row_cost(self) -> int:
        """Stored cells per observed row, for sizing blocks. Hidden cells must not move the blocks' edges."""
        if not is_sparse(self.values):
            return self.width
        cells = np.diff(self.values.indptr)[self._stored(np.flatnonzero(self.observed))]
        return int(cells.sum()) // max(len(cells), 1) + 1

    def feature_name(self, column: int) -> str:
        """A feature without a name goes by its column, from 0."""
        return self.features[column] if self.features else f"column {column}"

    def scalable(self, rows: Array | slice = slice(None)) -> Array:
        """Per row, whether it is observed and can be scaled. Counts are shares of their total, which zeros have not."""
        return self.observed[rows] & ~self.all_zero[rows] if self.kind == "counts" else self.observed[rows]

    def some_rows(self, size: int) -> Array:
        """Up to ``size`` of the observed samples, in their order, and always the same ones."""
        return draw(self.observed[:, None], size, stream(0))

    def with_zero_rows(self, zero_rows: str) -> "View":
        """The view with its rows of zeros settled, unless they are already."""
        if self.zero_rows or zero_rows == "observed" or not self.all_zero.any():
            return replace(self, zero_rows=self.zero_rows or zero_rows)
        hidden = replace(self, zero_rows=zero_rows, observed=self.observed & ~self.all_zero)
        return hidden if self.fill is None else replace(hidden, fill=hidden.feature_means())

    def reordered(self, order: Array) -> "View":
        """The same samples in another order, without a copy of the values."""
        return replace(self, observed=self.observed[order], all_zero=self.all_zero[order], order=self._stored(order))

    def _stored(self, rows: Array) -> Array:
        return rows if self.order is None else self.order[rows]

    def raw(self, rows: Array) -> Matrix:
        """A fresh copy of these observed rows, with NaN in their gaps: float32 where that is exact, else float64."""
        return self.values[self._stored(rows)].astype(np.result_type(self.values.dtype, np.float32), copy=False)

    def read(self, rows: Array) -> Matrix:
        """``raw`` for a reader that changes nothing. Where the rows are all that is stored, they are not copied."""
        is_all = isinstance(self.values, np.ndarray) and self.values.dtype in (np.float32, np.float64)
        return (
            self.values
            if is_all and np.array_equal(self._stored(rows), np.arange(len(self.values)))
            else self.raw(rows)
        )

    def take(self, rows: Array) -> Matrix:
        """``raw``, with the gaps filled."""
        block = self.raw(rows)
        if self.fill is not None:
            if is_sparse(block):
                np.copyto(block.data, self.fill[block.indices], where=np.isnan(block.data))
            else:
                np.copyto(block, self.fill, where=np.isnan(block))
        return block

    def feature_means(self) -> Array:
        """Per feature, the mean of its observed cells that are not NaN; 0 where there is none."""
        rows = self._stored(np.flatnonzero(self.observed))
        sums = np.zeros(self.width)
        counts = np.full(self.width, len(rows))
        for at in row_blocks(len(rows), self.row_cost):
            block = self.values[rows[at]].astype(np.float64)
            if is_sparse(block):
                gaps = np.isnan(block.data)
                sums += np.bincount(block.indices[~gaps], block.data[~gaps], self.width)
                counts -= np.bincount(block.indices[gaps], minlength=self.width)
            else:
                sums += np.nansum(block, axis=0)
                counts -= np.isnan(block).sum(0)
        means: Array = sums / np.maximum(counts, 1)
        return means


@dataclass(frozen=True, eq=False)
class Dataset:
    """Views of the same samples, and what the input said about them."""

    views: tuple[View, ...]
    name: str = "data"
    suffix: str = ""
    """The input's file type, such as ``.mat``."""
    labels: Array | None = None
    """True classes as numbers from 0, with -1 for unknown. They never reach a fit."""
    class_names: tuple[str, ...] | None = None
    ids: tuple[str, ...] | None = None
    normalized: str = "none"
    """``paper`` where ``preprocess`` has applied the paper's normalisation already."""
    notices: tuple[str, ...] = ()
    """What the user should know about how the input was read."""
    roles: dict[str, str] = field(default_factory=dict)
    """Which variable, file or column served as what."""
    annotations: dict[str, Array] = field(default_factory=dict)
    """Columns that describe the samples and are no features: floats with NaN, or text with "", where unknown."""
    annotation_files: tuple[str, ...] = ()
    """The input files that have annotations, as absolute paths. A run keeps these, and none of the values."""
    batches: Array | None = None
    """Per sample, the name of the group that ``--batch`` puts it in, as text; "" where unknown."""
    guide: Array | None = None
    """Per sample, the class that ``--guide`` gives it, as text; "" for none. No other label reaches a fit."""
    given_kinds: dict[str, Kind] = field(default_factory=dict)
    """The kinds that ``--kind`` gives some views, by name, in place of the guess."""

    @property
    def guided(self) -> Array:
        """The rows of the samples that the guide gives a class."""
        return np.zeros(0, np.int64) if self.guide is None else np.flatnonzero(self.guide != "")

    @property
    def samples(self) -> int:
        """The number of samples."""
        return len(self.views[0].observed)

    @cached_property
    def mask(self) -> Array:
        """Samples by views, true where observed."""
        return np.column_stack([view.observed for view in self.views])

    @property
    def classes(self) -> int | None:
        """The number of true classes, if there are labels."""
        return None if self.labels is None else len(np.unique(self.labels[self.labels >= 0]))

    def named_labels(self) -> Array | None:
        """Per sample, the name of its true class; "" where unknown."""
        return None if self.labels is None else np.array([*(self.class_names or ()), ""])[self.labels]

    def without_labels(self) -> "Dataset":
        """The dataset as a fit may see it."""
        return replace(self, labels=None, class_names=None, annotations={})


def crossed(groupings: Sequence[Array]) -> Array:
    """Per sample, the name of its batch, from its levels as text; "" where all are unknown."""
    return np.array([CROSSED.join(levels) if any(levels) else "" for levels in zip(*groupings, strict=True)], str)


def is_known(annotation: Array) -> Array:
    """Per sample, whether the annotation has a value."""
    return np.asarray(np.isfinite(annotation) if annotation.dtype.kind == "f" else annotation != "")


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
