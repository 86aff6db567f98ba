"""A dataset from arrays, sparse matrices or data frames that are already in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.data.checks import as_matrix
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.kind_names import parse_kinds
from bacdl_cli.core.data.kinds import settle
from bacdl_cli.core.io.common.assemble import DatasetBuilder, RawView, with_coverage_notices
from bacdl_cli.core.io.common.ids import require_distinct
from bacdl_cli.core.numeric.arrays import is_sparse
from bacdl_cli.core.utils.errors import InputError


def from_arrays(
    Xs: Iterable[Any] | Mapping[str, Any], is_new: bool = False, kinds: Mapping[str, str] | None = None
) -> Dataset:
    """Views with samples in rows and a row of NaN for a missing sample; data frames are joined by index.

    The kinds and rows of zeros of new samples are left for their model to settle.
    """
    builder = _of_annotated(Xs) if hasattr(Xs, "obs_names") else _of_matrices(Xs)
    dataset = replace(builder.finish(), given_kinds=parse_kinds(kinds))
    return with_coverage_notices(dataset if is_new else settle(dataset))


def _of_annotated(data: Any) -> DatasetBuilder:
    """A MuData's modalities, or an AnnData's types of feature, in the order of its ``obs_names``."""
    from bacdl_cli.core.io.arrays.modalities import Modalities, by_feature_type

    members = dict(data.mod) if hasattr(data, "mod") else by_feature_type("X0", data, data.var.get("feature_types"))
    file = Modalities(Path("data"), members, data.obs, getattr(data, "axis", 0) == 1).only(list(members))
    builder = DatasetBuilder("data", "the input")
    builder.parts = file.parts(list(members), None, None, builder.notices)
    for part in builder.parts:
        require_distinct(part.ids or (), part.where)
    builder.join(file.ids(None)[0])
    return builder


def _of_matrices(Xs: Any) -> DatasetBuilder:
    if getattr(Xs, "ndim", None) == 2 or not isinstance(Xs, Iterable):
        raise InputError("expected a list with one matrix per view; for a single view, pass [X]")
    named = Xs.items() if isinstance(Xs, Mapping) else ((f"X{r}", x) for r, x in enumerate(Xs))
    builder = DatasetBuilder("data", "the input", [_part(str(name), x) for name, x in named])
    indexed = [part.ids for part in builder.parts if part.ids is not None]
    if indexed and len(indexed) == len(builder.parts):
        for part in builder.parts:
            require_distinct(part.ids or (), part.where)
        builder.join()
    elif len(set(indexed)) > 1:
        raise InputError("the data frames' indexes differ, so a plain array cannot be matched to them")
    elif indexed:
        builder.ids = indexed[0]
    return builder


def _part(name: str, x: Any) -> RawView:
    where = f"view {name}"
    if hasattr(x, "columns") and hasattr(x, "index"):
        return RawView(name, where, _frame_values(x, where), tuple(map(str, x.columns)), tuple(map(str, x.index)))
    if np.ma.isMaskedArray(x):
        x = np.where(np.ma.getmaskarray(x), np.nan, np.ma.getdata(x))
    if not is_sparse(x):
        try:
            x = np.asarray(x)
            x = x.astype(np.float64) if x.dtype == object else x
        except (TypeError, ValueError) as error:
            raise InputError(f"{where} is not a matrix of numbers") from error
    return RawView(name, where, as_matrix(x, where))


def _frame_values(frame: Any, where: str) -> Any:
    for column, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise InputError(f"{where}: column {column!r} is not numeric; make IDs the index and drop labels")
    single = all(dtype == np.float32 for dtype in frame.dtypes)
    values = frame.to_numpy(np.float32 if single else np.float64, na_value=np.nan, copy=True)
    return as_matrix(np.ascontiguousarray(values), where)
