"""The tables of the input files, each under a name of its own. A workbook or a file of R's may hold several."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from bacdl_cli.core.io.common.cells import counts_rows, is_number
from bacdl_cli.core.io.common.options import Input
from bacdl_cli.core.io.tables.edges import Edges
from bacdl_cli.core.io.tables.files import is_workbook, read_grids, stem
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE
from bacdl_cli.core.io.tables.selection import as_globs
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.wording import listed

ReadAlready = dict[tuple[object, ...], list[Grid]]
"""The grids that this command has read. So other flags can be tried without a second reading, which a pipe forbids."""


def input_grids(inputs: Sequence[Input], read_already: ReadAlready) -> list[Grid]:
    """A grid for each table that is a view, with the flags of its file."""
    for sheet in {entry.options.sheet for entry in inputs} - {()}:
        if not any(is_workbook(entry.path) for entry in inputs if entry.options.sheet == sheet):
            raise InputError("--sheet is for workbooks, and no input is one")
    found: list[tuple[Input, Grid]] = []
    for entry in inputs:
        options = entry.options
        key = entry.path, options.sheet, options.decimal if entry.path.is_file() else None
        if key not in read_already:
            read_already[key] = read_grids(entry.path, options.sheet, options.decimal)
        grids = [replace(grid, options=options, notices=list(grid.notices)) for grid in read_already[key]]
        grids = _views_among(grids, entry)
        for grid in grids:
            if entry.name:
                grid = replace(grid, name=entry.name if len(grids) == 1 else f"{entry.name}:{grid.name}")
            found.append((entry, grid))
    if max(Counter(grid.name for _, grid in found).values()) == 1:
        return [grid for _, grid in found]

    # Tables with one stem, as in rna/data.csv and protein/data.csv, go by their paths.
    root = os.path.commonpath([entry.path.absolute().parent for entry in inputs])
    renamed = []
    for entry, grid in found:
        path = entry.path.absolute().relative_to(root).as_posix()
        name = f"{path}:{grid.name}" if len(found) > len(inputs) else path
        renamed.append(grid if entry.name else replace(grid, name=name))
    return renamed


def _views_among(grids: list[Grid], entry: Input) -> list[Grid]:
    """Of one file's tables, those that have numbers for the samples, unless a flag chooses. The others are named."""
    is_book = is_workbook(entry.path)
    if entry.options.sheet if is_book else entry.options.views:
        return grids
    candidates = [grid for grid in grids if grid.is_view]
    if not candidates:
        raise InputError(f"{entry.path} holds no matrix or data frame, only {listed(grid.name for grid in grids)}")
    chosen = candidates
    if len(candidates) > 1:
        widths = {grid: _columns_of_numbers(grid) for grid in candidates}
        with_numbers = [grid for grid in candidates if widths[grid] >= min(2, max(widths.values()))]
        largest = max(with_numbers, key=lambda grid: (min(grid.cells.shape[0], widths[grid]), grid.cells.shape[0]))
        chosen = [grid for grid in with_numbers if grid is largest or _are_related(grid, largest)]
        if is_book and len(chosen) > 1:
            # A sheet may as well be a copy of another, or describe its features.
            sheets = [grid.name for grid in chosen]
            doubt = f"{entry.path} has several sheets of numbers ({listed(sheets)})"
            otherwise = {f"only {name} is wanted": {"--sheet": as_globs([name])} for name in (largest.name, *sheets)}
            raise Ambiguous(doubt, {"--sheet": as_globs(sheets)}, otherwise)
    if others := [grid.name for grid in grids if grid not in chosen]:
        flag = "--sheet" if is_book else "--views"
        notice = f"{entry.path}: read {listed(grid.name for grid in chosen)}, and not {listed(others)}; {flag} chooses"
        chosen[0].notices.append(notice)
    if is_book:
        return [replace(chosen[0], name=stem(entry.path), where=str(entry.path))]
    return chosen


def _columns_of_numbers(grid: Grid) -> int:
    """How many of the first columns hold numbers that do more than count the rows."""
    probe = grid.head(PROBE).pick(slice(1, None), slice(PROBE)).text().T.tolist()
    columns = [list(filter(None, cells)) for cells in probe]
    count = sum(2 * sum(map(is_number, cells)) > len(cells) and not counts_rows(cells) for cells in columns)
    return int(count * max(grid.cells.shape[1] / PROBE, 1))


def _are_related(grid: Grid, largest: Grid) -> bool:
    """Whether two tables share names on an edge, or lack names and are equally long."""
    ours, theirs = Edges.of(grid), Edges.of(largest)
    their_edges = [edge for edge in (theirs.side, theirs.top) if not edge.is_made_up]
    if any(edge.meets(their_edges) for edge in (ours.side, ours.top)):
        return True
    return ours.height == theirs.height and (ours.side.is_made_up or theirs.side.is_made_up)
