"""A table with samples in columns, as expression matrices have them."""

from dataclasses import replace

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.cells import counts_rows, is_empty, is_word, mostly_words
from bacdl_cli.core.io.common.options import NONE
from bacdl_cli.core.io.tables.checks import long_form
from bacdl_cli.core.io.tables.column_types import text_columns
from bacdl_cli.core.io.tables.data_block import is_corner
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE, is_unnamed
from bacdl_cli.core.io.tables.roles import Context, describe
from bacdl_cli.core.io.tables.selection import ignored, selected
from bacdl_cli.core.io.tables.spec import TableSpec
from bacdl_cli.core.utils.errors import InputError, require_none


def with_corner(grid: Grid) -> Grid:
    """Bring a column such as ``gene`` to the front, if it stands behind row numbers or behind the samples."""
    top, last = grid.top, len(grid.top) - 1
    at = 1 if is_unnamed(top[0]) else last
    if last < 2 or not names.is_feature_axis(top[at]) or any(map(is_corner, top[:at][:PROBE])):
        return grid
    probe = grid.head(PROBE).pick(slice(1, None))
    first, side = probe.column(0), probe.column(at)
    if not mostly_words(side) or len(set(side)) < 0.9 * len(side) or mostly_words(first):
        return grid
    if at == 1 and not counts_rows(first):
        return grid
    return grid.columns(slice(1, None) if at == 1 else [last, *range(last)])


def describe_transposed(grid: Grid, context: Context) -> TableSpec:
    """The description of the transposed table. The flags that choose columns act here, on the file as it lies."""
    grid = with_corner(_without_ignored(grid.filled()))
    options, top = grid.options, grid.top
    chosen = selected(top, options.columns)
    naming = top.index(options.id_column) if options.id_column in top else _naming_column(grid)
    columns = [at for at in range(len(top)) if at != naming and (not chosen or at in chosen)]
    descriptors = _descriptors(grid, columns, naming)
    samples = [at for at in columns if at not in descriptors]
    if keys := [top[at] for at in sorted(descriptors) if names.is_sample_axis(top[at])]:
        # The corner names the features, but another column names the samples.
        values = [top[samples[0]]] if len(samples) == 1 else []
        require_none([long_form(grid.where, [keys[0], top[naming], *values])])
    if descriptors and not samples:
        raise InputError(f"{grid.where} has no column of numbers for a sample; see --samples-in and --long")

    id_column, header = options.id_column, options.header
    if id_column in top or naming > 0:
        # The column that names the features becomes the header, whatever it holds.
        header = True if header is None else header
    elif id_column not in (None, NONE) and not (str(id_column).isdecimal() or id_column in grid.cells.column(0)):
        id_column = None
    is_unchosen_sample = chosen and naming not in chosen and options.id_column not in top and _is_sample(grid, naming)
    transposed = grid.columns(samples if is_unchosen_sample else [naming, *samples]).transpose()
    options = replace(options, id_column=id_column, header=header, columns=(), ignore_columns=())
    spec = describe(replace(transposed, options=options), context)
    spec = replace(spec, descriptors=[top[at] or f"column {at + 1}" for at in sorted(descriptors)])
    return _with_spare_names(spec, grid, min(descriptors)) if descriptors else spec


def _without_ignored(grid: Grid) -> Grid:
    """The column that names the features goes only by its own name or number, and not by a glob meant for samples."""
    globs = grid.options.ignore_columns
    left_out = ignored(grid.top, globs)
    if is_corner(grid.top[0]) and not {grid.top[0], "1"} & set(globs):
        left_out -= {0}
    kept = [at for at in range(len(grid.top)) if at not in left_out]
    if not kept:
        raise InputError(f"--ignore-columns leaves no column of {grid.where}")
    return grid.columns(kept) if left_out else grid


def _naming_column(grid: Grid) -> int:
    """The column that names the features: the first, unless that holds plain numbers and a later one is named so."""
    named = [at for at, name in enumerate(grid.top[:PROBE]) if names.is_feature_axis(name) or name.lower() == "name"]
    return named[0] if named and _is_sample(grid, 0) else 0


def _is_sample(grid: Grid, at: int) -> bool:
    """Whether the first column is a sample like the others, in a table without names down its side."""
    name = grid.top[at]
    has_words = any(map(is_word, grid.head(PROBE).column(at)[1:]))
    return not (has_words or names.is_feature_axis(name) or names.is_id(name) or is_unnamed(name))


def _descriptors(grid: Grid, columns: list[int], naming: int) -> set[int]:
    """The columns of text, and those with a descriptor's name before the first sample or after the last."""
    top = grid.top
    body = grid.cells.pick(slice(1 + (grid.gct.rows if grid.gct else 0), None))
    found = set(text_columns(body, columns))
    if len(found) == len(columns) and (grid.options.categorical or len(found) > 3):
        # The values are words, as genotypes are.
        found = set()
    found |= {at for at in columns if (at == 0 and naming) or (grid.gct and at <= grid.gct.columns)}
    # At the end of a time course, "end" is a sample.
    for from_edge, sample_names in ((columns, ()), (columns[::-1], ("start", "end", "stop"))):
        for at in from_edge:
            is_descriptor = names.describes_features(top[at]) and not top[at].lower().startswith(sample_names)
            if at not in found and not is_descriptor:
                break
            found.add(at)
    return found


def _with_spare_names(spec: TableSpec, grid: Grid, descriptor: int) -> TableSpec:
    """A feature without a name goes by its first descriptor. cBioPortal knows some genes only by their Entrez ID."""
    unnamed = [at for at in spec.features if spec.header and is_empty(spec.name(at))]
    if not unnamed:
        return spec
    header, spare = list(spec.header or ()), grid.cells.column(descriptor)
    for at in unnamed:
        header[at] = spare[at] or header[at]
    return replace(spec, header=header)
