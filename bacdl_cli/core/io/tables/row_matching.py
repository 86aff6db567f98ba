"""Whether tables are joined on IDs or matched by position, and which of their rows are samples."""

import numpy as np

from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.ids import loose
from bacdl_cli.core.io.tables.header import is_unnamed
from bacdl_cli.core.io.tables.table import Table
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.wording import listed


def prefer_shared_ids(tables: list[Table]) -> None:
    """Where a table has several ID columns, such as a patient's and a sample's, use the one that others have."""
    for table in tables:
        if table.id_column is not None and table.other_ids and not table.numbered:
            keyed = [(other, other.id_column) for other in tables if other is not table]
            theirs = {loose(name) for other, at in keyed if at is not None for name in other.column(at)}
            columns = [table.id_column, *table.other_ids]
            table.id_column = max(columns, key=lambda at: len(theirs.intersection(map(loose, table.column(at)))))
            table.other_ids = [at for at in columns if at != table.id_column]
        table.annotations += [at for at in table.other_ids if not is_unnamed(table.name(at))]
        if table.other_ids:
            others = listed(map(table.title, table.other_ids))
            table.note(f"took {table.title(table.id_column or 0)} as the IDs; {others} gives no feature")


def match_rows(tables: list[Table], labels: Labels | None) -> bool:
    """Decide between joining on IDs and matching by position, and drop the empty rows that are no samples."""
    keyed = [table for table in tables if table.id_column is not None and not table.numbered]
    bare = [table for table in tables if table.id_column is None]
    if keyed and bare:
        doubt = f"{keyed[0].grid.where} has IDs ({keyed[0].title(keyed[0].id_column or 0)}) but "
        doubt += f"{bare[0].grid.where} has none; add them"
        # A column's number would leave out a feature of the other tables.
        columns = ",".join(dict.fromkeys(table.name(table.id_column or 0) for table in keyed))
        unnamed = any(table.grid.cells.transposed or not table.name(table.id_column or 0) for table in keyed)
        if unnamed or len({int(table.filled.sum()) for table in tables}) > 1:
            raise InputError(doubt)
        raise Ambiguous(f"{doubt}, unless the rows are in the same order", {"--ignore-columns": columns})
    for table in tables:
        if table.id_column is not None:
            table.keep(table.filled)
    if keyed:
        return True

    for table in bare:
        if table.grid.cells.transposed and table.grid.indented:
            raise InputError(f"{table.grid.where} starts with an empty column; delete it, or write NA in it")
    # A row of empty cells is a missing sample or mere spacing. The other tables' lengths tell which.
    lengths = [{len(table.filled), int(table.filled.sum()), _last(table)} for table in tables]
    agreed = set.intersection(*lengths)
    if labels and len(labels.codes) in agreed:
        agreed = {len(labels.codes)}
    agreed = {n for n in agreed if n <= max(map(_last, tables))} or agreed
    if len(agreed) > 1 and len(tables) > 1:
        agreed = {n for n in agreed if n >= max(map(_last, tables)) and _all_seen(tables, n)} or agreed
    if len(agreed) > 1:
        table = next(table for table in tables if not table.filled.all())
        raise InputError(
            f"{table.grid.place(int(table.filled.argmin()))} is empty, which could be spacing or a missing "
            "sample; delete it, or write NA in it"
        )
    if not agreed:
        sizes = listed(f"{table.grid.where} has {table.filled.sum()}" for table in tables)
        doubt = f"the tables disagree on the number of samples ({sizes})"
        if not bare:
            raise Ambiguous(f"{doubt}, so the unnamed first column may hold IDs", {"--id-column": "1"})
        if len({table.grid.cells.shape[1] for table in tables}) == 1 and not any(table.header for table in tables):
            raise Ambiguous(f"{doubt}, but have as many columns", {"--samples-in": "columns"})
        raise InputError(f"{doubt}; add an ID column to each")
    n = agreed.pop()
    for table in tables:
        table.keep(table.filled if table.filled.sum() == n else np.arange(len(table.filled)) < n)
        if table.id_column is not None:
            table.note("the unnamed first column only counts the rows")
            table.id_column = None
    return False


def _last(table: Table) -> int:
    return int(np.flatnonzero(table.filled)[-1]) + 1


def _all_seen(tables: list[Table], n: int) -> bool:
    return bool(np.any([table.filled[:n] for table in tables], axis=0).all())
