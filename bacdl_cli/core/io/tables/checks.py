"""Signs that a table is not what its description says. Each check returns findings, and raises nothing.

They look at structure, and know no program's names: the pattern of the names, and the size of the values. A *line* is a
row or a column of the file.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data import kinds
from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.names import is_total, is_whole, is_word
from bacdl_cli.core.io.common.options import NONE, ReadOptions
from bacdl_cli.core.io.tables.header import (
    PROBED_NAMES,
    TELLING_COLUMNS,
    are_a_series,
    follow_pattern,
    stems,
    words_above_numbers,
)
from bacdl_cli.core.io.tables.roles import FEWEST_TELLING
from bacdl_cli.core.io.tables.selection import ALL, as_globs, as_lines
from bacdl_cli.core.io.tables.spec import ANNOTATIONS, Role, TableSpec, is_text
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Finding
from bacdl_cli.core.utils.messages import listed

MOST_VALUE_COLUMNS, MOST_KEY_COLUMNS, MOST_NUMBER_COLUMNS = 3, 6, 12
"""A long table has few columns of measurements, its keys among its first columns of text, and few numbers in all."""

LONGEST_RUN = 20
"""The most lines in a row that may be something else than the block."""
WIDE = 25
"""Beside fewer features of one pattern, a few of another sort are usual."""
MOST_STRAYS = 5
"""More odd columns than this suggest that the table is misunderstood, and so are asked about."""
MANY = 10 * PROBED_NAMES
"""Of more names than this, only those at the ends are looked at."""

Run = list[int]
"""The places of some adjacent lines."""


def check_layout(spec: TableSpec, beside: Sequence[TableSpec]) -> list[Finding]:
    """The findings about a table's header and IDs. ``beside`` has the other tables of the input."""
    # Each of these changes what the table's rows and columns are, so it hides the later ones.
    for check in (_second_header, _long_form, _only_categories):
        if finding := check(spec):
            return [finding]
    findings = [_row_of_totals(spec), _rows_without_ids(spec)]
    if spec.grid.options.id_column is None:
        findings.append(_text_ids(spec) or _numeric_ids(spec, beside))
    return [finding for finding in findings if finding]


def _without_rows(spec: TableSpec, rows: Sequence[int]) -> dict[str, str]:
    """The flag that leaves out these samples."""
    if spec.is_transposed:
        return {"--ignore-columns": ",".join(str(spec.grid.lines[row]) for row in rows)}
    return {"--ignore-rows": as_lines(spec.grid, rows)}


def _second_header(spec: TableSpec) -> Finding | None:
    """Rows of words right below the header. Of all these rows, the one with the most distinct names is the header."""
    if spec.header is None:
        return None
    rows = np.flatnonzero(spec.grid.occupied)[: FEWEST_TELLING - 1]
    columns = sorted({*spec.features[:TELLING_COLUMNS], *spec.having(Role.TEXT, Role.CATEGORY)[:TELLING_COLUMNS]})
    probe = spec.grid.cells.pick(rows, columns).text()
    depth = words_above_numbers(probe).index(False)
    if depth == 0:
        return None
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
    samples = spec.column(sample)
    features = spec.column(feature)
    pairs = list(zip(samples, features, strict=True))
    distinct_pairs = len(set(pairs))
    sample_count = len(set(samples))
    feature_count = len(set(features))
    if distinct_pairs < max(FEWEST_TELLING, 2 * sample_count) or feature_count > distinct_pairs / 1.2:
        return None
    values = spec.features
    is_named_so = names.names_what_was_measured(spec.name(feature))
    if len(values) > MOST_VALUE_COLUMNS or is_named_so:
        # The other columns only describe a sample or a feature.
        values = [at for at in values if _varies(spec.column(at), samples) and _varies(spec.column(at), features)]
        if not 0 < len(values) <= MOST_VALUE_COLUMNS:
            return None
    keys = [spec.flag_name(sample), spec.flag_name(feature)]
    likeliest_first = sorted(values, key=lambda at: names.names_a_quantity(spec.name(at)))[::-1]
    # A pair recurs where a further column, such as the year, tells its rows apart.
    if distinct_pairs == len(pairs) or (len(values) == 1 and is_named_so):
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


@dataclass(frozen=True, eq=False)
class _Lines:
    """The rows of a file, or its columns."""

    names: Sequence[str]
    values: Array
    """Lines by cells."""

    def is_at_an_end(self, run: Run) -> bool:
        return 0 in run or len(self.names) - 1 in run

    def others(self, runs: Sequence[Run]) -> list[int]:
        """The places of the lines that are in none of these runs."""
        return sorted(set(range(len(self.names))).difference(*runs))

    def measures(self, places: Sequence[int]) -> Array:
        """For some of these lines: the level and the spread on a logarithmic scale, and whether all cells are whole."""
        x = self.values[:, :: self.values.shape[1] // PROBED_NAMES + 1][places[:: len(places) // PROBED_NAMES + 1]]
        x = np.nan_to_num(x, nan=0, posinf=0, neginf=0)
        return np.column_stack([np.arcsinh(np.abs(x).mean(1)), np.arcsinh(x.std(1)), (x % 1 == 0).all(1)])

    def is_unlike(self, run: Run, block: Sequence[int]) -> bool:
        """Whether a line of the run lies well outside the block's lines, by any measure."""
        low, high = np.quantile(self.measures(block), [0.02, 0.98], axis=0)
        found = self.measures(run)
        margin = (high - low) / 2 + 0.3
        return bool(((found < low - margin) | (found > high + margin)).any())


def stray_columns(spec: TableSpec, x: Array) -> list[int]:
    """The few columns at the ends of a wide table that are unlike all the others in their names and their values.

    Among so many features, a few more or fewer hardly matter if they are measurements, so they need no question.
    """
    if spec.is_transposed or not spec.header or spec.grid.options.columns or len(spec.features) <= kinds.WIDE:
        return []
    features = _Lines([spec.name(at) for at in spec.features], x.T)
    runs = _odd_runs(features, np.array(spec.features))
    strays = _bookkeeping(features, runs, features.others(runs))
    at_ends = [run for run in strays if features.is_at_an_end(run)]
    columns = sorted({spec.features[at] for run in at_ends for at in run})
    return columns if len(columns) <= MOST_STRAYS else []


def check_block(spec: TableSpec, x: Array, options: ReadOptions) -> list[Finding]:
    """The findings about the values ``x``, samples by ``spec.features``. ``options`` are those of the file."""
    samples = _Lines(spec.ids() or (), x)
    features = _Lines([spec.name(at) for at in spec.features] if spec.header else (), x.T)
    columns, rows = (samples, features) if spec.is_transposed else (features, samples)
    where = spec.grid.where
    row_sums = _sums(rows)

    odd_columns: list[Run] = []
    if not options.columns:
        if spec.is_transposed and (globs := _quantities(columns)):
            doubt = f"{where} has several quantities for each sample ({listed(globs, 3)})"
            return [Finding(doubt, {"--columns": globs[0]}, {"all are samples": {"--columns": "*"}})]
        runs = _odd_runs(columns, spec.grid.lines if spec.is_transposed else np.array(spec.features))
        block = columns.others(runs)
        if spec.is_transposed:
            odd_columns = [run for run in runs if columns.is_unlike(run, block)]
        else:
            odd_columns = _bookkeeping(columns, runs, block)
        # A total among a few features is one more feature, unless the table has sums on both edges.
        if spec.is_transposed or row_sums:
            odd_columns.append(_sums(columns))

    odd_rows: list[Run] = []
    if NONE not in options.ignore_rows:
        runs = [run for run in _odd_runs(rows) if rows.is_at_an_end(run)]
        odd_rows = [*(run for run in runs if rows.is_unlike(run, rows.others([run]))), row_sums]
    findings = [
        _finding(where, "columns", columns, odd_columns, {"--columns": "*"}),
        _finding(where, "rows", rows, odd_rows, {"--ignore-rows": NONE}),
    ]
    return [finding for finding in findings if finding]


def _finding(where: str, axis: str, lines: _Lines, runs: list[Run], all_is_well: dict[str, str]) -> Finding | None:
    odd = list(dict.fromkeys(lines.names[at] for at in sorted(itertools.chain(*runs))))
    if not odd:
        return None
    doubt = f"{where} has {axis} that seem to be no measurements ({listed(odd, 4)})"
    return Finding(doubt, {f"--ignore-{axis}": as_globs(odd)}, {f"those {axis} are measurements": all_is_well})


def _odd_runs(lines: _Lines, file_places: Array | None = None) -> list[Run]:
    """The short runs of lines whose names do not belong with the others'."""
    count = len(lines.names)
    if count < 5:
        return []
    places = [at for at in range(count) if count <= MANY or at <= LONGEST_RUN or at >= count - LONGEST_RUN - 1]
    is_odd = _are_odd(lines.names, places, file_places)
    # R and pandas name the replicates of "DMSO" as DMSO, DMSO.1, DMSO.2.
    nearby = {lines.names[at] for at in places}
    is_odd = [odd and f"{lines.names[at]}.1" not in nearby for at, odd in zip(places, is_odd, strict=True)]
    groups = itertools.groupby(zip(places, is_odd, strict=True), key=lambda pair: pair[1])
    runs = [[at for at, _ in group] for are_odd, group in groups if are_odd]
    runs = [run for run in runs if len(run) < LONGEST_RUN]
    return runs if count - sum(map(len, runs)) >= max(4, count / 3) else []


def _are_odd(line_names: Sequence[str], places: list[int], file_places: Array | None) -> list[bool]:
    """Whether each name follows every sample's, breaks the others' pattern, or is cut off from them by text."""
    count = len(line_names)
    if file_places is not None:
        [(commonest, frequency)] = Counter(line_names).most_common(1)
        if 2 * frequency > max(count - LONGEST_RUN, 6):
            return [line_names[at] == commonest for at in places]
    if are_a_series(line_names[count // 4 : count - count // 4]):
        return [not follows for follows in follow_pattern(line_names, places)]
    is_odd = np.array([line_names[at].startswith("_") for at in places])
    if file_places is not None:
        _, stretches, lengths = np.unique(file_places - np.arange(count), return_inverse=True, return_counts=True)
        if lengths.max() >= max(WIDE, 0.8 * count):
            is_odd |= lengths[stretches[places]] < LONGEST_RUN
    return list(is_odd)


def _sums(lines: _Lines) -> Run:
    """The first or last line, if it is the sum or the mean of the others."""
    count = len(lines.names)
    if count < 4 or lines.values.shape[1] < 3:
        return []
    x = np.nan_to_num(lines.values[:, :: lines.values.shape[1] // 20 + 1], posinf=0, neginf=0)
    found = []
    for at in (0, count - 1):
        of_others = x.sum(axis=0) - x[at]
        is_sum_or_mean = any(np.allclose(x[at] * factor, of_others, 1e-3, 0) for factor in (1, count - 1))
        if is_sum_or_mean and np.ptp(x[at]) and not follow_pattern(lines.names, [at])[0]:
            found.append(at)
    return found


def _bookkeeping(features: _Lines, runs: list[Run], block: list[int]) -> list[Run]:
    """Of the odd runs among features: those at an end that describe the rows, and codes that close each group."""
    at_ends = [run for run in runs if features.is_at_an_end(run) and features.is_unlike(run, block)]
    found = [run for run in at_ends if any(_is_clerical(features.values[at]) for at in run)]
    # Beside the indicators of some categories, any measurement is unlike the rest.
    are_indicators = np.isin(features.values[block[:TELLING_COLUMNS], :PROBED_NAMES], (0, 1)).all()
    if found or (len(block) >= WIDE and not are_indicators):
        found += [run for run in at_ends if not any(names.is_covariate(features.names[at]) for at in run)]
    closing = [run[0] for run in runs if run[0] > 0]
    last_words = {re.split(r"[\W_]", features.names[at])[-1] for at in closing}
    if len(closing) > 1 and len(last_words) == 1 and all(len(np.unique(features.values[at])) <= 4 for at in closing):
        found.append(closing)
    return found


def _is_clerical(line: Array) -> bool:
    """Whether a line is the same throughout, or counts up from 1, perhaps again and again."""
    if not np.isfinite(line).all():
        return False
    steps_up_or_restarts = np.isin(np.diff(line), (0, 1)) | (line[1:] == 1)
    counts_up = line[0] == 1 and line.max() > 4 and steps_up_or_restarts.all()
    return len(line) >= LONGEST_RUN and bool(counts_up or np.ptp(line) == 0)


def _quantities(columns: _Lines) -> list[str]:
    """Globs for several quantities of the same samples, such as ``*_count`` and ``*_TPM``. The likeliest is first."""
    members: dict[str, dict[str, int]] = defaultdict(dict)
    for at, name in enumerate(columns.names if len(columns.names) <= MANY else ()):
        for mark in re.finditer(r"[ ._:]", name):
            members[f"{name[: mark.end()]}*"][name[mark.end() :]] = at
            members[f"*{name[mark.start() :]}"][name[: mark.start()]] = at
    globs_by_samples = defaultdict(list)
    for glob, places in members.items():
        if len(places) > 1 and any(map(str.isalpha, glob)):
            globs_by_samples[frozenset(places)].append(glob)

    for samples, globs in sorted(globs_by_samples.items(), key=lambda entry: -len(entry[0])):
        if len(stems(globs)) < 2 or 3 * len(samples) * len(globs) <= len(columns.names):
            continue
        measures = {glob: columns.measures(list(members[glob].values())) for glob in globs[:LONGEST_RUN]}
        levels = {glob: float(np.median(measured[:, 0])) for glob, measured in measures.items()}
        amounts = {glob: level for glob, level in levels.items() if not names.names_a_statistic(glob)}
        if amounts and _are_different_quantities(samples, levels, has_statistics=len(amounts) < len(levels)):
            # Programs write the raw amounts first, and then those that they have normalised.
            best = [glob for glob, level in amounts.items() if level > max(amounts.values()) - 1][-1]
            return [as_globs([glob]) for glob in dict.fromkeys([best, *globs])]
    return []


def _are_different_quantities(samples: frozenset[str], levels: dict[str, float], has_statistics: bool) -> bool:
    """Otherwise they are groups of samples. Replicates are numbered within each, and groups do not differ tenfold."""
    are_replicates = all(map(str.isdigit, samples))
    if len(samples) > 3 and np.ptp(list(levels.values())) > np.log(100 if are_replicates else 10):
        return True
    named = [glob for glob in levels if names.names_a_quantity(glob)]
    outermost_words = {re.split(r"[ ._:]", glob)[-1 if glob.startswith("*") else 0] for glob in named}
    return not are_replicates and (len(outermost_words) > 1 or has_statistics)
