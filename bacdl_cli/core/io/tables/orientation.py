"""Whether each of several tables has its samples in rows or in columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from bacdl_cli.core.io import names
from bacdl_cli.core.io.tables.cells import counts_rows, mostly_words
from bacdl_cli.core.io.tables.columns import PROBE, has_header, is_unnamed
from bacdl_cli.core.io.tables.text import Grid
from bacdl_cli.core.utils.errors import InputError


@dataclass(frozen=True)
class _Edges:
    """The names along a table's top and down its side."""

    corner: str
    top: frozenset[str]
    side: frozenset[str]
    shape: tuple[int, int]
    """Of the values."""


def _edges(grid: Grid, header: bool | None) -> _Edges:
    cells = grid.filled().cells
    try:
        headed = has_header(grid, header)
    except InputError:
        headed = True
    first, corner = cells.column(0)[int(headed) :], cells.row(0)[0]
    named = headed and (is_unnamed(corner) or names.is_id(corner) or names.is_feature_axis(corner))
    keyed = mostly_words(first[:PROBE]) or (named and all(map(str.isdigit, first)) and len(set(first)) == len(first))
    return _Edges(
        corner if headed and keyed else "",
        frozenset(cells.row(0)[int(keyed) :] if headed else ()),
        frozenset(first if keyed else ()),
        (len(first), cells.shape[1] - keyed),
    )


def _meets(own: frozenset[str], others: Sequence[frozenset[str]]) -> bool:
    return any(4 * len(own & other) > min(len(own), len(other)) for other in others)


def _made_up(keys: frozenset[str]) -> bool:
    """Whether names only count. Bare numbers with gaps, or from 1001, are someone's IDs."""
    if not any(map(str.isalpha, "".join(keys))):
        return counts_rows(sorted(keys, key=lambda key: (len(key), key)))
    return all(map(names.is_counted_feature, keys))


def in_columns(
    grids: Sequence[Grid], header: bool | None, known_ids: Sequence[str], widths: Sequence[int] | None
) -> list[bool]:
    """Per table: rows, unless its corner, the fitted widths, or the names that tables share say columns."""
    edges = [_edges(grid, header) for grid in grids]
    known = [frozenset(known_ids)]
    sides = [_alone(own, [other for other in edges if other is not own], known, widths) for own in edges]
    known += [own.top if side else own.side for own, side in zip(edges, sides, strict=True) if side is not None]
    result = []
    for grid, own, side in zip(grids, edges, sides, strict=True):
        others = [other for other, told in zip(edges, sides, strict=True) if other is not own and told is None]
        if side is None:
            side = _among(grid, own, others, known)
            either_way = not own.top and set(own.shape) <= set(widths or ())
            if not side and (either_way or _unconfirmed(own, edges)):
                grid.notices.append(f"{grid.where}: took rows as samples; if not, pass --samples-in columns")
        if side:
            grid.notices.append(f"{grid.where}: took the columns as samples; if not, pass --samples-in rows")
        result.append(side)
    return result


def _unconfirmed(own: _Edges, edges: list[_Edges]) -> bool:
    """Whether a table looks as it would with samples along its top, and nothing says that it has not."""
    others = [other for other in edges if other is not own]
    same_top = _meets(own.top, [other.top for other in others]) and not _made_up(own.top)
    if not own.side:
        return same_top and own.shape[1] > own.shape[0]
    if not own.top or all(map(str.isdigit, own.side)):
        return False
    if same_top or names.is_feature_axis(own.corner):
        return True
    return not names.is_id(own.corner) and not _meets(own.side, [other.side | other.top for other in others])


def _alone(own: _Edges, others: list[_Edges], known: list[frozenset[str]], widths: Sequence[int] | None) -> bool | None:
    if _meets(own.side, known) != _meets(own.top, known):
        return _meets(own.top, known)
    if widths and (own.shape[0] in widths) != (own.shape[1] in widths):
        # ID and label columns widen a table, so only a table that cannot be read by rows is turned.
        spare = any(names.is_label_column(name) or names.is_id(name) for name in own.top)
        return own.shape[0] in widths and not spare
    if names.is_feature_axis(own.corner):
        # Genes may be the samples where it is they that the tables share.
        shared = [other.side | other.top for other in others]
        return True if _meets(own.top, shared) or not _meets(own.side, shared) else None
    return False if any(map(names.is_label, own.top)) and len(own.top) > 1 and own.side else None


def _among(grid: Grid, own: _Edges, others: list[_Edges], known: list[frozenset[str]]) -> bool:
    if _meets(own.side, known) != _meets(own.top, known):
        return _meets(own.top, known)
    if not own.side:
        return False
    by_rows = _meets(own.side, [other.side for other in others])
    by_columns = _meets(own.top, [other.top for other in others if other.side]) and not _made_up(own.top)
    if not by_rows and not by_columns:
        # One table's top may be another's side; then the corner must say which of them has the samples.
        crossed = [other for other in others if _meets(own.top, [other.side]) and not _made_up(own.top)]
        if crossed and not names.is_id(own.corner) and not any(_meets(own.side, [o.top]) for o in crossed):
            if any(names.is_id(other.corner) for other in crossed) or len(crossed) > 1:
                return True
            raise InputError(
                f"the names along the top of {grid.where} run down the side of another table; "
                "pass --samples-in with rows or columns for each table, such as rows,columns"
            )
    if not by_columns or (by_rows and names.is_id(own.corner)):
        return False
    counted_side = all(map(names.is_counted_feature, own.side)) and not all(map(str.isdigit, own.side))
    # Batches of samples have the same features, while views seldom have just the same samples.
    batches = names.is_id(own.corner) and all(own.top == other.top for other in others)
    if counted_side or not (by_rows or batches):
        return True
    if by_rows and all(map(str.isdigit, own.side)):
        return False
    shared = "both their row names and their column names" if by_rows else "column names but hardly an ID"
    raise InputError(
        f"{grid.where} and the other tables share {shared}; pass --samples-in columns if the samples run "
        "along the top, or else --samples-in rows"
    )
