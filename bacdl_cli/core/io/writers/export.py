"""Write a dataset, in blocks of rows, in the format that the output's suffix names."""

import json
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.normalize import PaperScaling
from bacdl_cli.core.io.common.options import require_extra
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.utils.atomic import atomic_write, check_replaceable, replacing, require_replaceable
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.parallel import row_blocks


@dataclass(frozen=True, eq=False)
class Export:
    """A dataset on its way to a file. Its views are read only by rows, so rows may be computed on demand."""

    dataset: Dataset
    measured: Dataset | None = None
    """Where ``dataset`` holds estimates: the same views as they were observed."""
    scalings: Sequence[PaperScaling] = ()
    """One per view, to normalise by."""
    record: Mapping[str, Any] = field(default_factory=dict)

    @property
    def mask(self) -> Array:
        """Samples by views, true where observed."""
        return (self.measured or self.dataset).mask

    def is_sparse(self, r: int) -> bool:
        """Whether view ``r`` is best written by ``sparse``."""
        return self.dataset.views[r].is_sparse and not self.scalings

    def dtype(self, r: int) -> np.dtype[Any]:
        """That of ``blocks``."""
        return np.result_type(np.float32 if self.scalings else self.dataset.views[r].values.dtype, np.float32)

    def blocks(self, r: int, edges: Sequence[slice] | None = None) -> Iterator[Array]:
        """The rows of view ``r``: dense, with NaN for a missing sample and in gaps. Normalising fills the gaps."""
        view = self.dataset.views[r]
        for at in edges or row_blocks(len(view.observed), view.width):
            seen = view.observed[at]
            block = np.full((len(seen), view.width), np.nan, self.dtype(r))
            rows = at.start + np.flatnonzero(seen)
            block[seen] = self.scalings[r].apply(view.take(rows)) if self.scalings else dense(view.raw(rows))
            yield block

    def sparse(self, r: int) -> Matrix:
        """The observed rows of a sparse view, and an empty row for each other sample."""
        view = self.dataset.views[r]
        rows = sparse.csr_array(view.raw(np.flatnonzero(view.observed)))
        edges = rows.indptr[np.append(0, np.cumsum(view.observed))]
        return sparse.csr_array((rows.data, rows.indices, edges), shape=view.values.shape)

    def has_cell_mask(self, r: int) -> bool:
        """Whether single cells of view ``r`` are estimates, which ``mask`` cannot say."""
        return self.measured is not None and self.measured.views[r].fill is not None

    def cell_blocks(self, r: int, edges: Sequence[slice] | None = None) -> Iterator[Array]:
        """Beside ``blocks``: true where a cell was observed."""
        view = (self.measured or self.dataset).views[r]
        for at in edges or row_blocks(len(view.observed), view.width):
            seen = view.observed[at]
            block = np.zeros((len(seen), view.width), bool)
            block[seen] = ~np.isnan(dense(view.raw(at.start + np.flatnonzero(seen))))
            yield block

    def per_sample(self) -> dict[str, Array]:
        """The arrays beside the views that have a row per sample, under their names in an .npz."""
        arrays = {"y": self.dataset.labels, "mask": self.mask, "ids": self.dataset.ids}
        arrays |= {f"annotation_{at}": column for at, column in enumerate(self.dataset.annotations.values())}
        return {name: _storable(value) for name, value in arrays.items() if value is not None}

    def names(self) -> dict[str, Array]:
        """The names of views, classes, features and annotations, under their names in an .npz."""
        lists = {
            "view_names": [view.name for view in self.dataset.views],
            "class_names": self.dataset.class_names,
            **{f"feature_names_{r}": view.features for r, view in enumerate(self.dataset.views)},
            "annotation_names": list(self.dataset.annotations),
        }
        return {name: np.array(entries, str) for name, entries in lists.items() if entries}

    def texts(self) -> dict[str, str]:
        """What was done to the values."""
        texts = {"normalized": "paper" if self.scalings else self.dataset.normalized, "record": json.dumps(self.record)}
        has_zero_rows = any((view.observed & view.all_zero).any() for view in self.dataset.views)
        return texts | ({"zero_rows": "observed"} if has_zero_rows else {})


def _storable(value: Any) -> Array:
    """Text of a fixed width, since NumPy would pickle any other."""
    array = np.asarray(value)
    return np.array(array.tolist(), str) if array.dtype.kind in "OT" else array


@dataclass(frozen=True)
class Writer:
    """An output format."""

    function: str
    """``module:function`` in this package, which takes an ``Export`` and the path to create."""
    folder: str | None = None
    """The noun for the output, where it is a folder. The function then gets that, empty."""
    extra: tuple[str, str] | None = None
    """The library that it needs, and the extra that brings it."""


WRITERS = {
    ".npz": Writer("arrays:write_npz"),
    ".mat": Writer("arrays:write_mat"),
    ".zarr": Writer("arrays:write_zarr", folder="zarr", extra=("zarr", "zarr")),
    ".h5mu": Writer("frames:write_h5mu", extra=("mudata", "h5mu")),
    "": Writer("frames:write_tables", folder="table"),
}


def check_target(target: Path, inputs: Sequence[Path], force: bool) -> None:
    """Refuse an output of another format, one that is an input, or one that exists without ``force``."""
    if str(target) == "-":
        raise InputError("-o cannot be standard output, as a dataset has several tables; name a file or a folder")
    writer = _writer(target)
    if writer.folder:
        check_replaceable(target, writer.folder, force, inputs)
    else:
        require_replaceable(target, force, inputs)
    if writer.extra:
        require_extra(*writer.extra, target)


def write_dataset(
    dataset: Dataset,
    target: Path,
    normalize: bool = False,
    record: Mapping[str, Any] | None = None,
    measured: Dataset | None = None,
    force: bool = False,
) -> None:
    """Write the observed values, whole or not at all. ``record`` is saved as JSON text.

    Where ``dataset`` holds estimates, ``measured`` has the same views as they were observed, and gives the mask.
    Call ``check_target`` first. A folder is checked again, and gives way only with ``force``.
    """
    scalings = [PaperScaling.fit(view) for view in dataset.views if normalize]
    writer = _writer(target)
    write = pkgutil.resolve_name(f"{__package__}.{writer.function}")
    with replacing(target, writer.folder, force) if writer.folder else atomic_write(target) as path:
        write(Export(dataset, measured, scalings, record or {}), path)


def _writer(target: Path) -> Writer:
    if (writer := WRITERS.get(target.suffix.lower())) is None:
        *first, last = filter(None, WRITERS)
        suffixes = f"{', '.join(first)} or {last}"
        raise InputError(f"-o takes a name that ends in {suffixes}, or a folder's name with no suffix; not {target}")
    return writer
