"""Signs that a table is not what its description says. Each check returns a finding or None, and changes nothing."""

import itertools
from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.cells import is_number, is_total, is_whole, is_word
from bacdl_cli.core.io.common.options import NONE
from bacdl_cli.core.io.tables.column_types import is_text
from bacdl_cli.core.io.tables.header import TELLING_COLUMNS
from bacdl_cli.core.io.tables.roles import FEWEST_TELLING
from bacdl_cli.core.io.tables.selection import ALL, as_globs, as_lines
from bacdl_cli.core.io.tables.spec import ANNOTATIONS, Role, TableSpec
from bacdl_cli.core.utils.errors import Finding
from bacdl_cli.core.utils.wording import listed

MOST_VALUE_COLUMNS, MOST_KEY_COLUMNS, MOST_NUMBER_COLUMNS = 3, 6, 12
"""A long table has few columns of measurements, its keys among its first columns of text, and few numbers in all."""


def check_layout(spec: TableSpec, beside: Sequence[TableSpec]) -> list[Finding]:
    """The findings about a table's header, IDs and labels. ``beside`` has the other tables of the input."""
    # Each of these changes what the table's rows and columns are, so it hides the later ones.
    for check in (_second_header, _long_form, _only_categories):
        if finding := check(spec):
            return [finding]
    findings = [_several_labels(spec), _row_of_totals(spec), _rows_without_ids(spec)]
    if spec.grid.options.id_column is None:
        findings.append(_text_ids(spec) or _numeric_ids(spec, beside))
    return [finding for finding in findings if finding]


def _without_rows(spec: TableSpec, rows: Sequence[int]) -> dict[str, str]:
    """The flag that leaves out these samples."""
    if spec.is_transposed:
        return {"--ignore-columns": ",".join(str(spec.grid.lines[row]) for row in rows)}
    return {"--ignore-rows": as_lines(spec.grid, rows)}


def _second_header(spec: TableSpec) -> Finding | None:
    """Further rows of words above the numbers. Of all those, the one with the most distinct names is the header."""
    if spec.header is None:
        return None
    rows = np.flatnonzero(spec.grid.occupied)[: FEWEST_TELLING - 1]
    columns = sorted({*spec.features[:TELLING_COLUMNS], *spec.having(Role.TEXT, Role.CATEGORY)[:TELLING_COLUMNS]})
    probe = spec.grid.cells.pick(rows, columns).text()
    above_numbers = probe[:-1, [is_number(cell) for cell in probe[-1]]]
    is_wordy = [2 * sum(map(is_word, row)) > max(len(row), 2) and not any(map(is_number, row)) for row in above_numbers]
    if not any(is_wordy):
        return None
    depth = int(np.flatnonzero(is_wordy)[-1]) + 1
    candidates = [[spec.name(at) for at in columns], *probe[:depth].tolist()]
    # A row of group titles leaves most columns without a name.
    merits = [(2 * sum(map(is_word, row)) > len(row), len(set(filter(is_word, row)))) for row in candidates]
    header = merits.index(max(merits))
    extra = [int(row) for row in rows[:depth] if header == 0 or row != rows[header - 1]]
    doubt = f"{spec.grid.place(rows[0])} looks like a second header or a row of units"
    if spec.is_transposed:
        return Finding(doubt, _without_rows(spec, extra or [int(rows[0])]))
    lines = [] if header == 0 else [f"{as_globs([spec.grid.name])}:{spec.header_line}"]
    return Finding(doubt, {"--ignore-rows": ",".join(filter(None, [*lines, as_lines(spec.grid, extra)]))})


def _only_categories(spec: TableSpec) -> Finding | None:
    if spec.features or spec.having(Role.CATEGORY) or not spec.having(Role.TEXT) or spec.grid.options.categorical:
        return None
    doubt = f"{spec.grid.where} has no features, only text (a file of labels goes after --labels)"
    return Finding(doubt, {"--categorical": ALL})


def _several_labels(spec: TableSpec) -> Finding | None:
    found = [spec.name(at) for at in spec.having(Role.LABEL)]
    if len(found) < 2:
        return None
    return Finding(f"{spec.grid.where} has several label columns ({listed(found)})", {"--labels": found[0]})


def _row_of_totals(spec: TableSpec) -> Finding | None:
    """A last sample that is named like a sum."""
    if spec.id_column is None or NONE in spec.grid.options.ignore_rows:
        return None
    name = spec.column(spec.id_column)[-1]
    if not is_total(name):
        return None
    flag = "--ignore-columns" if spec.is_transposed else "--ignore-rows"
    place = spec.grid.place(int(np.flatnonzero(spec.grid.occupied)[-1]))
    return Finding(f"{place} holds totals ({name!r}), and is no sample", {flag: name})


def _rows_without_ids(spec: TableSpec) -> Finding | None:
    """A few such rows are footnotes or sums. Many show that the column holds no IDs."""
    if spec.id_column is None:
        return None
    cells = spec.column(spec.id_column)
    if "" not in cells and "#N/A" not in cells:
        return None
    rows = np.flatnonzero(spec.grid.occupied)[np.isin(cells, ["", "#N/A"])].tolist()
    doubt = f"{spec.grid.place(rows[0])} has no ID"
    without_ids = {"--id-column": NONE}
    if len(rows) > FEWEST_TELLING:
        return Finding(f"{doubt}, nor have {len(rows) - 1} more", without_ids)
    return Finding(doubt, _without_rows(spec, rows), {"it is a sample": without_ids})


def _text_ids(spec: TableSpec) -> Finding | None:
    """A column of text that tells the rows apart, in a table that would be matched by position."""
    if spec.has_real_ids:
        return None
    not_chosen = spec.having(Role.NOT_CHOSEN)
    for at in [*spec.having(Role.TEXT), *not_chosen[:3], *not_chosen[-3:]]:
        cells = spec.column(at)
        distinct = len(set(cells))
        # A first column of many codes that recur a few times is a subject's, with a row per visit.
        are_codes = at == 0 and all(any(map(str.isdigit, cell)) for cell in cells[:100])
        are_subjects = are_codes and max(2 * FEWEST_TELLING, len(cells) / 8) < distinct < 0.7 * len(cells)
        # Remarks tell the rows apart too.
        are_names = distinct == len(cells) > 2 and "" not in cells and max(cell.count(" ") for cell in cells) < 4
        if (are_subjects or are_names) and is_text(cells):
            return _could_be_ids(spec, at, "an annotation")
    return None


def _numeric_ids(spec: TableSpec, beside: Sequence[TableSpec]) -> Finding | None:
    """Distinct whole numbers at an edge that rise, leave few gaps, or are in another table too."""
    if spec.header and 0 in spec.features[:1] and not spec.has_real_ids:
        corner = spec.header[0]
        if not corner or spec.is_corner(corner) or names.is_id(corner):
            return _could_be_ids(spec, 0, "a feature")
    for at, cells in _distinct_numbers(spec).items():
        numbers = np.array([float(cell.replace(",", ".")) for cell in cells])
        theirs = [set(column) for other in beside for column in _distinct_numbers(other).values()]
        is_shared = any(len(column.intersection(cells)) > 0.7 * min(len(cells), len(column)) for column in theirs)
        if spec.roles.get(at) in (None, Role.NOT_CHOSEN):
            if is_shared or np.ptp(numbers) < len(cells) or (np.diff(numbers) > 0).all():
                return _could_be_ids(spec, at, "a feature")
        elif is_shared:
            return _could_be_ids(spec, at, "an annotation")
    return None


def _distinct_numbers(spec: TableSpec) -> dict[int, list[str]]:
    """The columns at an edge that hold distinct whole numbers, in a table without IDs."""
    if spec.has_real_ids:
        return {}
    set_aside = spec.having(Role.RECORD_NUMBER, Role.COUNTER)
    suspects = [*spec.having(Role.NOT_CHOSEN)[:1], *set_aside, *spec.features[:1], *spec.features[-1:]]
    columns = {at: spec.column(at) for at in suspects}
    return {
        at: cells
        for at, cells in columns.items()
        if len(set(cells)) >= max(FEWEST_TELLING, 0.9 * len(cells)) and all(map(is_whole, cells))
    }


def _could_be_ids(spec: TableSpec, at: int, other_role: str) -> Finding:
    cells = spec.column(at)
    flags = {"--id-column": spec.flag_name(at)}
    if len(set(cells)) < len(cells):
        flags["--repeats"] = "mean"
    doubt = f"{spec.grid.where}: {spec.title(at)} ({listed(cells[:3])}, ...) could be IDs or {other_role}"
    return Finding(doubt, flags, {"it holds no IDs": {"--id-column": NONE}})


def _long_form(spec: TableSpec) -> Finding | None:
    """A table with a row per measurement: two columns of keys, of which each pair has one value."""
    if spec.is_transposed or not spec.header or spec.grid.options.id_column == NONE:
        return None
    if len(spec.features) > MOST_NUMBER_COLUMNS:
        return None
    keys = spec.having(*ANNOTATIONS, Role.CATEGORY)
    keys = [at for at in keys if spec.roles[at] not in (Role.WEIGHT, Role.OTHER_ID)][:MOST_KEY_COLUMNS]
    for sample, feature in itertools.product(spec.having(Role.ID) or keys, keys):
        if (columns := _long_columns(spec, sample, feature)) is not None:
            if names.is_specimen(columns[1]) and not names.is_specimen(columns[0]):
                columns[0], columns[1] = columns[1], columns[0]
            return long_form(spec.grid.where, columns, may_be_wide=not spec.has_real_ids)
    return None


def _long_columns(spec: TableSpec, sample: int, feature: int) -> list[str] | None:
    """The value of ``--long``, if these two columns are the keys of a long table."""
    samples, features = spec.column(sample), spec.column(feature)
    pairs = list(zip(samples, features, strict=True))
    distinct_pairs, sample_count, feature_count = len(set(pairs)), len(set(samples)), len(set(features))
    if distinct_pairs < max(FEWEST_TELLING, 2 * sample_count) or feature_count > distinct_pairs / 1.2:
        return None
    values = spec.features
    if len(values) > MOST_VALUE_COLUMNS:
        # The other columns only describe a sample or a feature.
        values = [at for at in values if _varies(spec.column(at), samples) and _varies(spec.column(at), features)]
        if not 0 < len(values) <= MOST_VALUE_COLUMNS:
            return None
    keys = [spec.flag_name(sample), spec.flag_name(feature)]
    likeliest_first = sorted(values, key=lambda at: names.names_a_quantity(spec.name(at)))[::-1]
    if distinct_pairs == len(pairs):
        return keys + [spec.flag_name(at) for at in likeliest_first[:1]]
    # A value may be listed again for each of the feature's parts.
    if distinct_pairs >= 2 * feature_count >= 2 * FEWEST_TELLING:
        for at in likeliest_first:
            cells = spec.column(at)
            if not _varies(cells, pairs) and len(set(cells)) > max(sample_count, feature_count):
                return [*keys, spec.flag_name(at)]
    return None


def _varies(cells: Sequence[str], keys: Sequence[object]) -> bool:
    """Whether some key has several values."""
    return len(set(zip(keys, cells, strict=True))) > len(set(keys))


def long_form(where: str, columns: Sequence[str], may_be_wide: bool = False) -> Finding:
    """The finding that a table is long. ``columns`` are those of the samples, the features and perhaps the values."""
    sample, feature, *value = columns
    otherwise = {"it has a row per sample": {"--id-column": NONE}} if may_be_wide else {}
    otherwise[f"{feature} names the samples"] = {"--long": ",".join([feature, sample, *value])}
    return Finding(f"{where} seems to have a row per measurement", {"--long": ",".join(columns)}, otherwise)
