"""A table with samples in columns, as expression matrices have them."""

from dataclasses import replace

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.cells import counts_rows, is_empty, is_word, mostly_words
from bacdl_cli.core.io.common.options import NONE
from bacdl_cli.core.io.tables.column_types import text_columns
from bacdl_cli.core.io.tables.data_block import is_corner
from bacdl_cli.core.io.tables.diagnostics import long_form
from bacdl_cli.core.io.tables.grid import TableFile
from bacdl_cli.core.io.tables.header import PROBE, is_unnamed
from bacdl_cli.core.io.tables.roles import Context, read_table
from bacdl_cli.core.io.tables.selection import selected
from bacdl_cli.core.io.tables.table import Table
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed


def with_corner(source: TableFile) -> TableFile:
    """Bring a column such as ``gene`` to the front, if it stands behind row numbers or behind the samples."""
    top, last = source.top, len(source.top) - 1
    at = 1 if is_unnamed(top[0]) else last
    if last < 2 or not names.is_feature_axis(top[at]) or any(map(is_corner, top[:at][:PROBE])):
        return source
    probe = source.grid.head(PROBE).pick(slice(1, None))
    first, side = probe.column(0), probe.column(at)
    if not mostly_words(side) or len(set(side)) < 0.9 * len(side) or mostly_words(first):
        return source
    if at == 1 and not counts_rows(first):
        return source
    return replace(source, grid=source.grid.columns(slice(1, None) if at == 1 else [last, *range(last)]))


def read_turned(source: TableFile, context: Context) -> Table:
    """The transposed table, without the columns that only describe its features."""
    grid, options, top = source.grid.filled(), source.options, source.top
    left_out, chosen = selected(top, options.ignore_columns), selected(top, options.columns)
    asked = options.id_column
    naming = top.index(asked) if asked in top else min(set(range(len(top))) - left_out, default=0)
    columns = [at for at in range(len(top)) if at != naming and at not in left_out and (not chosen or at in chosen)]
    described = _describing(source, columns, naming)
    if described:
        grid.notices.append(f"{grid.where}: left out {listed(top[at] or at + 1 for at in described)}, as no samples")
    samples = np.setdiff1d(columns, described).astype(int).tolist()
    _require_samples(source, samples, described)
    # Without names down the side, the first column is a sample like the others.
    bare = chosen and naming not in chosen and asked not in top
    bare = bare and not any(map(is_word, grid.head(PROBE).column(naming)[1:]))
    bare = bare and not (names.is_feature_axis(top[naming]) or names.is_id(top[naming]) or is_unnamed(top[naming]))
    turned = grid.columns(samples if bare else [naming, *samples]).transpose()

    asked = asked if asked in (None, NONE, *top) or _names_a_row(source, str(asked)) else None
    # The column that names the features has become the header, whatever it holds.
    header = True if asked in top and options.header is None else options.header
    table = read_table(turned, replace(options, id_column=asked, header=header), context)
    if table.header and described and any(is_empty(table.header[at]) for at in table.features):
        # cBioPortal knows some genes only by their Entrez ID.
        spare = grid.cells.column(described[0])
        for at in table.features:
            table.header[at] = spare[at] if is_empty(table.header[at]) and spare[at] else table.header[at]
    return table


def _names_a_row(source: TableFile, name: str) -> bool:
    return name.isdecimal() or name in source.grid.cells.column(0)


def _describing(source: TableFile, columns: list[int], naming: int) -> list[int]:
    """The columns of text, and those with a descriptor's name before the first sample or after the last."""
    grid, top = source.grid.filled(), source.top
    body = grid.cells.pick(slice(1 + (grid.gct.rows if grid.gct else 0), None))
    found = set(text_columns(body, columns))
    if source.options.categorical and len(found) == len(columns):
        found = set()
    found |= {at for at in columns if (at == 0 and naming) or (grid.gct and at <= grid.gct.columns)}
    # At the end of a time course, "end" is a sample.
    for edge, sample in ((columns, ()), (columns[::-1], ("start", "end", "stop"))):
        for at in edge:
            if at not in found and (top[at].lower().startswith(sample) or not names.describes_features(top[at])):
                break
            found.add(at)
    return sorted(found)


def _require_samples(source: TableFile, samples: list[int], described: list[int]) -> None:
    """Refuse a long table."""
    where, top = source.grid.where, source.top
    if keys := [top[at] for at in described if names.is_sample_axis(top[at])]:
        values = [top[at] for at in samples] if len(samples) == 1 else []
        raise long_form(where, [keys[0], top[0], *values])
    if not samples and described:
        raise InputError(f"{where} has no column of numbers for a sample; see --samples-in and --long")
