"""A long table's rows as a matrix.

``DataFrame.pivot`` is not used, since it gives no sparse matrix and does not say which rows repeat a pair.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.assemble import RawView
from bacdl_cli.core.io.tables.spec import TableSpec
from bacdl_cli.core.io.tables.views import sample_ids
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.limits import MAX_VIEWS, require_memory
from bacdl_cli.core.utils.messages import counted

DENSE_CELLS = 1_000_000
"""A larger matrix is kept sparse, if three quarters of it are zeros that have no row."""


def long_rows(spec: TableSpec, feature: int, value: int | None, view: int | None) -> pd.DataFrame:
    """Each row's ``id``, ``sample`` (a number from 0), ``feature``, ``view`` and ``value``, which is 1 for an event."""
    rows = pd.DataFrame({"id": sample_ids(spec)})
    rows["sample"] = pd.factorize(rows["id"])[0]
    rows["feature"] = ["" if name == "NA" else name for name in spec.levels(feature, spec.keys(feature), False)]
    rows["view"] = spec.grid.name if view is None else spec.levels(view, spec.column(view))
    rows["value"] = 1.0 if value is None else spec.numbers([value])[:, 0]
    # A row with neither feature nor value lists a sample that has no event.
    unplaced = (rows["feature"] == "") & rows["value"].notna() & (value is not None)
    for kind, lacking in (("view", rows["view"] == ""), ("feature", unplaced)):
        if lacking.any():
            raise InputError(f"{spec.grid.place(lacking.idxmax())} names no {kind}")
    if (count := rows["view"].nunique()) > MAX_VIEWS:
        raise InputError(f"{spec.grid.where} has {count} views; the limit is {MAX_VIEWS}")
    return rows


def pivot(
    rows: pd.DataFrame, name: str, where: str, spec: TableSpec, fitted: Mapping[str, Sequence[str]], are_events: bool
) -> RawView:
    """One view's rows as samples by features, both in order of first appearance."""
    ids = pd.Index(rows["id"].unique())
    rows = rows[rows["feature"] != ""]
    if rows.empty:
        raise InputError(f"{where} has no features")
    rows = rows if are_events else _without_repeats(rows, spec, spec.grid.options.repeats)
    columns, found = pd.factorize(rows["feature"])
    values = rows["value"].to_numpy()
    absent = len(ids) * len(found) - len(rows)
    zeros = are_events or _leave_out_zeros(values, absent)
    if zeros and not are_events:
        spec.grid.notices.append(
            f"{where}: took {counted(absent, 'pair')} with no row as 0, since no row has a 0; "
            "if they are gaps, add a row with NA"
        )
    features = (*found, *(_unlisted(name, found, fitted) if zeros else ()))
    matrix = _matrix(values, (ids.get_indexer(rows["id"]), columns), (len(ids), len(features)), zeros, where)
    return RawView(name, where, matrix, features, tuple(ids))


def _without_repeats(rows: pd.DataFrame, spec: TableSpec, how: str | None) -> pd.DataFrame:
    """A measurement may be listed again, but not with another value, unless ``--repeats`` says what to do."""
    if how:
        values = rows.groupby(["sample", "feature"])["value"]
        merged = values.transform(how).where(values.transform("count") > 0)
        return rows.assign(value=merged).drop_duplicates(["sample", "feature"])
    distinct = rows.drop_duplicates(["sample", "feature", "value"])
    if (again := distinct.duplicated(["sample", "feature"])).any():
        row = distinct.loc[again.idxmax()]
        before = ((rows["sample"] == row["sample"]) & (rows["feature"] == row["feature"])).idxmax()
        raise Ambiguous(
            f"{spec.grid.place(row.name)} gives {row['id']!r} another value of {row['feature']!r} than line "
            f"{spec.grid.lines[before]} (a column that tells them apart can be the VIEW of --long)",
            {"--repeats": "mean"},
        )
    if repeats := len(rows) - len(distinct):
        spec.grid.note(f"skipped {counted(repeats, 'repeated row')}")
    return distinct


def _leave_out_zeros(values: Array, absent: int) -> bool:
    """Whether the ``absent`` pairs are the zeros of counts or abundances, and not gaps."""
    if not absent or not (np.isfinite(values) & (values > 0)).all():
        return False
    if values.min() != 1 or (values % 1).any():
        return absent > 9 * len(values)
    # Unlike scores from 1, counts thin out towards their largest value, and are 0 about as often as 1.
    ones = (values == 1).sum()
    thin_out = 4 * (values == values.max()).sum() < ones
    return bool(absent > len(values) or (thin_out and ones / 10 <= absent <= 10 * ones))


def _unlisted(name: str, features: Sequence[str], fitted: Mapping[str, Sequence[str]]) -> list[str]:
    """The features of the fitted view that no new sample has. They count as 0, and are no gaps."""
    present = set(features)

    def likeness(view: str) -> tuple[bool, float]:
        share = len(present.intersection(fitted[view])) / len(fitted[view])
        return names.plain(name).endswith(names.plain(view)), share

    best = max((view for view in fitted if present.intersection(fitted[view])), key=likeness, default=None)
    return [] if best is None else [feature for feature in fitted[best] if feature not in present]


def _matrix(values: Array, places: tuple[Array, Array], shape: tuple[int, int], zeros: bool, where: str) -> Matrix:
    cells = shape[0] * shape[1]
    if zeros:
        matrix = sparse.csr_array((values, places), shape)
        return matrix if cells > max(DENSE_CELLS, 4 * matrix.nnz) else matrix.toarray()
    require_memory(8.0 * cells, where, "a pair with no row is a gap, and gaps are stored")
    dense = np.full(shape, np.nan)
    dense[places] = values
    return dense
