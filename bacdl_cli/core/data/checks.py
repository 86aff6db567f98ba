"""Scan a view's values for missing samples and bad cells, and check that a dataset can be clustered."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse, row_squares
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import require_memory, require_shape
from bacdl_cli.core.utils.messages import counted, listed, sized
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

_BYTES_PER_SIDE = 128
"""What each sample and feature takes to be read and fitted, even if no value is stored."""

LINKS_PER_CLUSTER, LINKED_SHARE = 5, 0.04
"""Two groups of views need so many shared samples for each cluster, or this share of the smaller group's."""


@dataclass(frozen=True, eq=False)
class Rows:
    """What each row of a matrix holds."""

    nans: Array
    """The number of NaN cells."""
    blank: Array
    """NaN throughout."""
    infinite: Array
    zero: Array


def as_matrix(values: Any, where: str) -> Matrix:
    """``values`` as a real matrix, dense or CSR. The original is never changed, and seldom copied."""
    if values.dtype.kind == "c":
        raise InputError(f"{where} holds complex numbers; save their magnitudes or their two parts instead")
    if values.dtype.kind not in "biuf":
        raise InputError(f"{where} holds text or other objects, not numbers")
    if values.ndim != 2:
        shape = sized(values.shape) or "one number"
        raise InputError(f"{where} is not a matrix of samples by features: its size is {shape}")
    require_shape(values.shape, where)
    if not values.shape[1]:
        raise InputError(f"{where} has no features")
    if not is_sparse(values):
        return values.astype(np.float64) if values.dtype.itemsize > 8 else values
    require_memory(_BYTES_PER_SIDE * sum(values.shape), where, "is its declared size right?")
    values = sparse.csr_array(values.astype(np.float32) if values.dtype == np.float16 else values)
    if not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    return values


def scan(values: Matrix) -> Rows:
    """Describe every row. Nothing is refused here, since a mask may yet hide the row."""
    n, width = values.shape
    nans = np.zeros(n, np.int32)
    infinite = np.zeros(n, bool)
    zero = np.zeros(n, bool)

    def dense(at: slice) -> None:
        block = values[at]
        if block.dtype.kind != "f":
            zero[at] = ~block.any(axis=1)
            return
        with np.errstate(all="ignore"):
            squares = row_squares(block)
        small = np.flatnonzero(squares == 0)
        odd = np.flatnonzero(~np.isfinite(squares))
        zero[at][small] = ~block[small].any(axis=1)
        gaps = np.isnan(block[odd])
        whole = gaps.all(axis=1)
        nans[at][odd[whole]] = width
        nans[at][odd[~whole]] = gaps[~whole].sum(axis=1)
        infinite[at][odd[~whole]] = np.isinf(block[odd[~whole]]).any(axis=1)

    def stored(values: sparse.csr_array, at: slice) -> None:
        edges = values.indptr[at.start : at.stop + 1]
        cells = values.data[edges[0] : edges[-1]]

        def per_row(hits: Array) -> Array:
            counts: Array = np.diff(np.searchsorted(np.flatnonzero(hits), edges - edges[0]))
            return counts

        nans[at] = per_row(np.isnan(cells))
        infinite[at] = per_row(np.isinf(cells)) > 0
        zero[at] = per_row(cells == 0) == np.diff(edges)

    if is_sparse(values):
        parallel_map(partial(stored, values), row_blocks(n, values.nnz // max(n, 1) + 1))
    else:
        parallel_map(dense, row_blocks(n, width))
    return Rows(nans, nans == width, infinite, zero)


def overlap(mask: Array) -> Array:
    """Views by views: the number of samples observed in both."""
    counts = np.zeros((mask.shape[1], mask.shape[1]), np.int64)
    for at in row_blocks(*mask.shape):
        block = mask[at].astype(np.float32)
        counts += (block.T @ block).astype(np.int64)
    return counts


@dataclass(frozen=True, eq=False)
class Coverage:
    """How the views cover the samples. That of an input is the sum of its chunks'."""

    overlap: Array
    firsts: Array
    """Per view, the number of samples that are in it and in no earlier view."""

    @classmethod
    def of(cls, dataset: Dataset) -> "Coverage":
        """Count a dataset's samples."""
        seen = np.zeros(dataset.samples, bool)
        running = [0]
        for view in dataset.views:
            seen |= view.observed
            running.append(int(np.count_nonzero(seen)))
        return cls(overlap(dataset.mask), np.diff(running))

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(self.overlap + other.overlap, self.firsts + other.firsts)

    @property
    def observed(self) -> Array:
        """Per view, its number of samples."""
        return np.diag(self.overlap)

    @property
    def seen(self) -> int:
        """The number of samples that are in some view."""
        return int(self.firsts.sum())

    def links(self) -> list[tuple[int, int]]:
        """The pairs of views that join all others to the first by the most samples: a maximum spanning tree."""
        views = len(self.overlap)
        joined = np.arange(views) == 0
        partner = np.zeros(views, int)
        pairs: list[tuple[int, int]] = []
        while (shared := np.where(joined, 0, self.overlap[partner, np.arange(views)])).any():
            r = int(shared.argmax())
            pairs.append((int(partner[r]), r))
            joined[r] = True
            partner[self.overlap[r] > shared] = r
        return pairs


def check_clusterable(dataset: Dataset, coverage: Coverage | None = None) -> None:
    """Refuse a view with no sample, a single sample, and groups of samples that share no view.

    Where ``dataset`` is a part of an input, ``coverage`` is that of the whole.
    """
    coverage = coverage or Coverage.of(dataset)
    for view, observed in zip(dataset.views, coverage.observed, strict=True):
        if not observed:
            raise InputError(f"view {view.name} has no observed sample; leave it out, or pick others with --views")
    if coverage.seen < 2:
        raise InputError(f"{dataset.name} has only one observed sample; if it is transposed, pass --samples-in")
    group = np.isin(np.arange(len(dataset.views)), [0, *(r for _, r in coverage.links())])
    if not group.all():
        sides = [
            f"{counted(int(coverage.firsts[side].sum()), 'sample')} only in "
            + listed(dataset.views[r].name for r in np.flatnonzero(side))
            for side in (group, ~group)
        ]
        cure = "check the IDs' spelling and --samples-in, or " if dataset.ids else ""
        raise InputError(
            f"two groups of samples share no view ({'; '.join(sides)}), so their clusters cannot be "
            f"matched; {cure}cluster each group alone"
        )


def check_linked(dataset: Dataset, k: int) -> None:
    """Refuse two groups of views that so few samples join that their IDs may be equal by accident."""
    pairs = Coverage.of(dataset).links()
    for cut, (_, first) in enumerate(pairs):
        side = np.arange(len(dataset.views)) == first
        for parent, child in pairs[cut + 1 :]:
            side[child] = side[parent]
        one = dataset.mask[:, side].any(1)
        other = dataset.mask[:, ~side].any(1)
        links = np.count_nonzero(one & other)
        fewer = min(np.count_nonzero(one), np.count_nonzero(other))
        if links < min(LINKS_PER_CLUSTER * k, LINKED_SHARE * fewer):
            names = [listed(dataset.views[r].name for r in np.flatnonzero(views)) for views in (~side, side)]
            raise InputError(
                f"only {counted(int(links), 'sample')} of {np.count_nonzero(one | other):,} link {names[0]} with "
                f"{names[1]}, too few to align {k} clusters; if the inputs are batches of one view, pass --stack, and "
                "if they name the same samples differently, --id-pattern"
            )
