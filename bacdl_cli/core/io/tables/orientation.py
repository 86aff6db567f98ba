"""Whether each of several tables has its samples in rows or in columns.

What is known from outside settles it. Next comes what a table says of itself, and last the names that the tables
share. Where these disagree, nothing is guessed.
"""

import re
from collections.abc import Collection, Sequence

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.ids import suggest_pattern
from bacdl_cli.core.io.common.options import samples_in
from bacdl_cli.core.io.tables.accessions import are_features, are_samples
from bacdl_cli.core.io.tables.grid import TableFile
from bacdl_cli.core.io.tables.header import PROBE
from bacdl_cli.core.io.tables.margins import Edge, Edges, edges_of
from bacdl_cli.core.utils.errors import Ambiguous
from bacdl_cli.core.utils.wording import listed

Sides = dict[Edges, bool]
"""For the tables where it is told, whether the samples are in columns."""
Doubts = dict[Edges, str]
"""For the tables whose side is only guessed, why."""


def in_columns(
    sources: Sequence[TableFile],
    given: Sequence[bool | None],
    known_ids: Sequence[Sequence[str]],
    widths: Sequence[int] | None,
    features: Collection[str],
) -> list[bool]:
    """Per table. ``widths`` and ``features`` are those of a fitted run."""
    if None not in given:
        return [bool(side) for side in given]
    edges = [edges_of(source) for source in sources]
    known, fitted = [Edge(id_list) for id_list in known_ids if id_list], Edge(list(features))
    told: Sides = {}
    claims: dict[Edges, str] = {}
    doubts: Doubts = {}
    for source, table, side in zip(sources, edges, given, strict=True):
        side = _settled(source, table, known, fitted) if side is None else side
        if side is None and (claim := _claim(table, doubts)):
            side, claims[table] = claim
        if side is None:
            side = _by_shape(table, widths)
        if side is not None:
            told[table] = side
    for table, reason in () if doubts else claims.items():
        _require_agreement(table, reason, edges, told)

    sides = [told[table] if table in told else _by_sharing(table, edges, told, doubts) for table in edges]
    if doubts:
        flipped = [side != (table in doubts) for table, side in zip(edges, sides, strict=True)]
        otherwise = {"it is the other way round": {"--samples-in": samples_in(flipped)}}
        raise Ambiguous(next(iter(doubts.values())), {"--samples-in": samples_in(sides)}, otherwise)
    turned = [table.where for table, asked, side in zip(edges, given, sides, strict=True) if side and asked is None]
    unsure = [
        table.where
        for table, side in zip(edges, sides, strict=True)
        if not side and table not in told and _is_unconfirmed(table, edges, widths)
    ]
    for tables, taken, other in ((turned, "the columns", "rows"), (unsure, "rows", "columns")):
        if tables:
            sources[0].grid.notices.append(
                f"{listed(tables)}: took {taken} as samples; if not, pass --samples-in {other}"
            )
    return sides


def _which(table: Edges, others: Sequence[Edge]) -> bool | None:
    """Whether it is the top that has these names, if just one edge has."""
    if not any(map(len, others)):
        return None
    top = table.top.meets(others)
    return top if top != table.side.meets(others) else None


def _settled(source: TableFile, table: Edges, known: list[Edge], fitted: Edge) -> bool | None:
    if source.grid.gct:
        return True
    if (side := _which(table, known)) is not None:
        return side
    side = None if fitted.is_made_up and fitted.is_numbers else _which(table, [fitted])
    return None if side is None else not side


def _claim(table: Edges, doubts: Doubts) -> tuple[bool, str] | None:
    """What a table's own names say, and how."""
    if not table.top or not table.side:
        return None
    top, side = (f"such as {edge.names[0]!r}" for edge in (table.top, table.side))
    first = table.side.names[0]
    signs = [
        (True, f"its corner cell {table.corner!r}", names.is_feature_axis(table.corner)),
        (True, f"features down its side, {side}", are_features(table.side.names)),
        (True, f"samples along its top, {top}", are_samples(table.top.names)),
        (True, f"its row {first!r}", names.is_label(first) and len(first) > 3),
        (True, "--id-pattern", _fits_pattern(table.top) and not _fits_pattern(table.side)),
        (False, f"features along its top, {top}", are_features(table.top.names)),
        (False, f"samples down its side, {side}", are_samples(table.side.names)),
    ]
    reasons = {turned: reason for turned, reason, holds in reversed(signs) if holds}
    # UCSC Xena's matrices have "sample" in the corner, for the row that it begins.
    if names.is_sample_axis(table.corner) and not (table.corner.lower() == "sample" and True in reasons):
        reasons[False] = f"its corner cell {table.corner!r}"
    if True in reasons and not names.is_feature_axis(table.corner) and (label := _label_column(table)):
        reasons[False] = f"its column {label!r}"
    if len(reasons) > 1:
        doubts[table] = f"{table.where} has its samples in columns by {reasons[True]}, but in rows by {reasons[False]}"
        return table.shape[0] > table.shape[1], ""
    return next(iter(reasons.items()), None)


def _label_column(table: Edges) -> str | None:
    return next(filter(names.is_label, table.top.names), None) if len(table.top) > 1 and table.side else None


def _fits_pattern(edge: Edge) -> bool:
    probe = edge.names[:PROBE]
    return bool(edge.pattern) and 2 * sum(bool(re.search(str(edge.pattern), name)) for name in probe) > len(probe)


def _by_shape(table: Edges, widths: Sequence[int] | None) -> bool | None:
    """By the shape of a fitted view, or by a column of labels."""
    if widths and (table.shape[0] in widths) != (table.shape[1] in widths):
        # ID and label columns widen a table, so only a table that cannot be read by rows is turned.
        spare = any(names.is_label_column(name) or names.is_id(name) for name in table.top.names)
        return table.shape[0] in widths and not spare
    return False if _label_column(table) else None


def _require_agreement(table: Edges, reason: str, edges: list[Edges], told: Sides) -> None:
    """Refuse a table that shares with the others no sample, but what would be its features."""
    others = [other for other in edges if other is not table]
    samples, features = table.samples(told[table]), table.samples(not told[table])
    theirs = [other.samples(side) for other in others for side in (False, True) if told.get(other, side) == side]
    if not others or samples.touches(theirs):
        return
    every = [edge for other in others for edge in (other.top, other.side)]
    if (features.meets(every) and not features.is_made_up) or (samples.meets(every) and not samples.is_made_up):
        side, edge = ("columns", "down its side") if told[table] else ("rows", "along its top")
        raise Ambiguous(
            f"{table.where} has its samples in {side} by {reason}, but shares the names {edge} and hardly an ID "
            f"(such as {samples.names[0]!r}) with the other tables (if they are views, spell each sample alike, or "
            "see --samples-in)",
            {"--id-pattern": pattern}
            if (pattern := _pattern(samples, theirs))
            else {"--stack": "", "--samples-in": side},
        )


def _pattern(samples: Edge, others: Sequence[Edge]) -> str | None:
    ours, *theirs = (list(dict.fromkeys(edge.names)) for edge in (samples, *others))
    return next(filter(None, (suggest_pattern(ours, other) for other in theirs if other and not samples.pattern)), None)


def _by_sharing(table: Edges, edges: list[Edges], told: Sides, doubts: Doubts) -> bool:
    if (side := _which(table, [other.samples(turned) for other, turned in told.items()])) is not None:
        return side
    if not table.side:
        return False
    features = [other.samples(not turned) for other, turned in told.items()]
    if (side := _which(table, [edge for edge in features if not edge.is_made_up])) is not None:
        return not side
    others = [other for other in edges if other is not table and other not in told]
    if not others:
        return False
    tops = [other.top for other in others if other.side]
    by_rows = table.side.meets(other.side for other in others)
    by_columns = table.top.meets(tops) and not table.top.is_made_up
    if not by_rows and not by_columns:
        return _is_crossed(table, others, doubts)
    if not by_columns:
        if not table.corner and not table.top.is_made_up and (pattern := _pattern(table.top, tops)):
            raise Ambiguous(
                f"{table.where} shares its row names with the other tables, and the beginnings of its column names "
                f"such as {table.top.names[0]!r} (if those are no samples, see --samples-in)",
                {"--id-pattern": pattern},
            )
        return False
    if by_rows and names.is_id(table.corner):
        return False
    counted_side = all(map(names.is_counted_feature, table.side.names)) and not table.side.is_numbers
    # Batches of samples have the same features, while views seldom have just the same samples.
    batches = names.is_id(table.corner) and all(table.top.keys == other.top.keys for other in others)
    if counted_side or not (by_rows or batches):
        return True
    if by_rows and table.side.is_numbers:
        return False
    if not by_rows:
        doubt = f"{table.where} and the other tables share column names but hardly an ID"
        raise Ambiguous(doubt, {"--stack": ""}, {"the samples run along the top": {"--samples-in": "columns"}})
    doubts[table] = f"{table.where} and the other tables share both their row names and their column names"
    return table.shape[0] > table.shape[1]


def _is_crossed(table: Edges, others: list[Edges], doubts: Doubts) -> bool:
    """One table's top may be another's side; then a corner must say which of them has the samples."""
    crossed = [other for other in others if table.top.meets([other.side]) and not table.top.is_made_up]
    if not crossed or names.is_id(table.corner) or table.side.meets(other.top for other in crossed):
        return False
    if len(crossed) == 1 and not names.is_id(crossed[0].corner):
        doubt = f"the names along the top of {table.where} run down the side of another table"
        doubts |= {table: doubt, crossed[0]: doubt}
    return True


def _is_unconfirmed(table: Edges, edges: list[Edges], widths: Sequence[int] | None) -> bool:
    """Whether a table looks as it would with samples along its top, and nothing says that it has not."""
    if not table.top:
        return set(table.shape) <= set(widths or ())
    others = [other for other in edges if other is not table]
    same_top = table.top.meets(other.top for other in others) and not table.top.is_made_up
    if not table.side:
        return same_top and table.shape[1] > table.shape[0]
    if table.side.is_numbers:
        return False
    shared = table.side.meets(edge for other in others for edge in (other.side, other.top))
    return same_top or not (names.is_id(table.corner) or shared)
