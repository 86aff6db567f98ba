"""From described tables to views: match their rows, and turn their columns into features and annotations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bacdl_cli.core.data.dataset import is_known
from bacdl_cli.core.io.common.assemble import RawView
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.ids import cut, loose
from bacdl_cli.core.io.common.options import NONE
from bacdl_cli.core.io.tables.grid import spelled
from bacdl_cli.core.io.tables.roles import Context
from bacdl_cli.core.io.tables.selection import as_lines
from bacdl_cli.core.io.tables.spec import ANNOTATIONS, Role, TableSpec, annotation_columns
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.limits import require_memory
from bacdl_cli.core.utils.messages import listed

_NOT_WORTH_TELLING = (Role.CATEGORY, Role.ID, Role.ROW_NUMBER, Role.EMPTY)


def with_shared_ids(spec: TableSpec, others: Sequence[TableSpec]) -> TableSpec:
    """Where a table has several ID columns, such as a patient's and a sample's, use the one that the others have."""
    candidates = [*spec.having(Role.ID), *spec.having(Role.OTHER_ID)]
    if not spec.has_real_ids or len(candidates) == 1 or not others:
        return spec
    theirs = {loose(name) for other in others if other.id_column is not None for name in other.column(other.id_column)}
    best = max(candidates, key=lambda at: len(theirs.intersection(map(loose, spec.column(at)))))
    return spec.with_roles(dict.fromkeys(candidates, Role.OTHER_ID) | {best: Role.ID})


def matched(specs: Sequence[TableSpec], labels: Labels | None) -> list[TableSpec]:
    """The tables without the empty rows that are no samples. Either all of them have IDs, or none has."""
    specs = [spec if spec.id_column is None else spec.with_rows(spec.grid.occupied) for spec in specs]
    if not any(spec.has_real_ids for spec in specs):
        count = _sample_count(specs, labels)
        return [_by_position(spec, count) for spec in specs]
    if without_ids := [spec for spec in specs if spec.id_column is None]:
        raise _ids_in_only_some(specs, without_ids[0])
    return specs


def _ids_in_only_some(specs: Sequence[TableSpec], without_ids: TableSpec) -> InputError:
    id_columns = {spec: at for spec in specs for at in spec.having(Role.ID)}
    first, at = next(iter(id_columns.items()))
    doubt = f"{first.grid.where} has IDs ({first.title(at)}) but {without_ids.grid.where} has none; add them"
    # A column's number would leave out a feature of the other tables.
    has_no_name = any(spec.is_transposed or not spec.name(at) for spec, at in id_columns.items())
    if has_no_name or len({int(spec.grid.occupied.sum()) for spec in specs}) > 1:
        return InputError(doubt)
    columns = ",".join(dict.fromkeys(spec.name(at) for spec, at in id_columns.items()))
    return Ambiguous(f"{doubt}, unless the rows are in the same order", {"--ignore-columns": columns})


def _by_position(spec: TableSpec, count: int) -> TableSpec:
    occupied = spec.grid.occupied
    spec = spec.with_rows(occupied if occupied.sum() == count else np.arange(len(occupied)) < count)
    return spec.with_roles(dict.fromkeys(spec.having(Role.ROW_NUMBER), Role.EMPTY))


def _sample_count(specs: Sequence[TableSpec], labels: Labels | None) -> int:
    """A row of empty cells is a missing sample or mere spacing. The lengths of the other tables tell which."""
    for spec in specs:
        if spec.id_column is None and spec.is_transposed and spec.grid.indented:
            raise InputError(f"{spec.grid.where} starts with an empty column; delete it, or write NA in it")
    occupied = [spec.grid.occupied for spec in specs]
    ends = [int(np.flatnonzero(rows)[-1]) + 1 for rows in occupied]
    counts = set.intersection(*({len(rows), int(rows.sum()), end} for rows, end in zip(occupied, ends, strict=True)))
    if not counts:
        raise _different_lengths(specs)
    if labels and len(labels.codes) in counts:
        return len(labels.codes)
    counts = {count for count in counts if count <= max(ends)} or counts
    if len(counts) > 1 and len(specs) > 1:
        covered = {count for count in counts if np.any([rows[:count] for rows in occupied], axis=0).all()}
        counts = {count for count in covered if count >= max(ends)} or counts
    if len(counts) == 1 or NONE in specs[0].grid.options.ignore_rows:
        return max(counts)

    grid, end = next((spec.grid, end) for spec, end in zip(specs, ends, strict=True) if not spec.grid.occupied.all())
    empty_rows = np.flatnonzero(~grid.occupied[:end]).tolist() or [end]
    doubt = f"{grid.place(empty_rows[0])} is empty, which could be a sample without values or mere spacing"
    raise Ambiguous(doubt, {"--ignore-rows": NONE}, {"it is spacing": {"--ignore-rows": as_lines(grid, empty_rows)}})


def _different_lengths(specs: Sequence[TableSpec]) -> InputError:
    sizes = listed(f"{spec.grid.where} has {spec.grid.occupied.sum()}" for spec in specs)
    doubt = f"the tables disagree on the number of samples ({sizes})"
    if all(spec.id_column is not None for spec in specs):
        return Ambiguous(f"{doubt}, so the unnamed first column may hold IDs", {"--id-column": "1"})
    if len({spec.grid.cells.shape[1] for spec in specs}) == 1 and not any(spec.header for spec in specs):
        return Ambiguous(f"{doubt}, but have as many columns", {"--samples-in": "columns"})
    return InputError(f"{doubt}; add an ID column to each")


def wide_view(spec: TableSpec, context: Context) -> RawView:
    """The features, and after them an indicator for each level of each category."""
    grid, options = spec.grid, spec.grid.options
    blocks = [spec.numbers(spec.features)] if spec.features else []
    features = [spec.name(at) for at in spec.features]
    for name, column in annotation_columns(spec, spec.having(Role.CATEGORY)).items():
        levels, indicators = _indicators(column, context.levels(name), f"{grid.where}:{name}")
        blocks.append(indicators)
        features += [f"{name}={level}" for level in levels]
    if not features:
        raise InputError(f"{grid.where} has no features (a file of labels goes after --labels)")
    # How the left-out columns are spelled is no news, since it changes no feature.
    without_notes = replace(spec, grid=replace(grid, notices=[]))
    return RawView(
        grid.name,
        grid.where,
        blocks[0] if len(blocks) == 1 else np.hstack(blocks),
        tuple(features) if spec.header else None,
        sample_ids(spec),
        samples_in="columns" if spec.is_transposed else "rows",
        annotations=annotation_columns(without_notes, spec.having(*ANNOTATIONS)),
        zero_rows=options.zero_rows,
        left_out=left_out(spec),
    )


def sample_ids(spec: TableSpec) -> tuple[str, ...] | None:
    """Each row's ID, cut to ``--id-pattern``."""
    options = spec.grid.options
    ids = spec.ids()
    return cut(ids, options.id_pattern, spec.grid.where, may_merge=bool(options.repeats)) if ids else None


def left_out(spec: TableSpec) -> dict[str, list[str]]:
    """The names of the columns that give no feature, by the reason."""
    found = {"about the features": list(spec.descriptors)} if spec.descriptors else {}
    for role in Role:
        if role not in _NOT_WORTH_TELLING and (columns := spec.having(role)):
            found[role.value] = [spec.name(at) or spec.title(at) for at in columns]
    return found


def _indicators(column: Array, fitted: list[str], where: str) -> tuple[list[str], Array]:
    """The levels, those of a fitted run included, and samples by levels with NaN where the level is unknown."""
    known = is_known(column)
    distinct, codes = np.unique(column[known], return_inverse=True)
    found = [spelled(level) for level in distinct.tolist()]
    levels = sorted({*found, *fitted})
    require_memory(16.0 * len(column) * len(levels), where, "it has too many levels for --categorical")
    places = {level: at for at, level in enumerate(levels)}
    indicators = np.where(known[:, None], np.zeros(len(levels)), np.nan)
    indicators[known, np.array([places[level] for level in found], int)[codes]] = 1
    return levels, indicators
