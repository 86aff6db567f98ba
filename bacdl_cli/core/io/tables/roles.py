"""Give each column of a table its role. Flags come first, and guessing fills only what they leave open."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.names import counts_rows, is_date, is_empty, is_number, is_whole, mostly_words
from bacdl_cli.core.io.common.options import NONE, split_source
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE, TELLING_COLUMNS, has_header, is_unnamed
from bacdl_cli.core.io.tables.selection import ALL, ignored, selected
from bacdl_cli.core.io.tables.spec import Role, TableSpec, is_quantity, is_text, text_columns
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import listed

FEWEST_TELLING = 8
"""In fewer rows, any column may look like IDs, and none like groups."""
FEWEST_CATEGORIES = 3
"""One or two columns of words beside the IDs are more likely a file of labels than a questionnaire."""
MOST_REPLICATES = 10
UNIT_STEPS = 20
"""With so many steps of 1 between its sorted values, a measurement has about ten ties, and hardly ever none."""
FEWEST_RANKED = 3
"""So many columns without ties are the ranks of measurements."""
FIRST_COLUMNS, FIRST_ROWS = 8, 500
"""Serial numbers are sought in so many columns. A column is read whole only if it has no tie in so many rows."""
HEAVIEST = 100_000
"""More than an adult weighs in grams, or a lorry in kilograms."""
MOST_LEVELS = 30
"""A column with more levels, such as a town or a job title, is a category only if ``--categorical`` says so."""

Roles = dict[int, Role]


@dataclass(frozen=True)
class Context:
    """What is known about a table's columns from outside it."""

    label_column: str | None = None
    """The column that ``--labels`` names, or ``none`` where the labels are not to come from the views."""
    unlabelled: bool = False
    """Whether ``--labels none`` says that no column of numbers holds classes."""
    views: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """A fitted run's views, with the names of their features."""
    widths: Sequence[int] = ()
    """The number of features in each fitted view."""
    needs_ids: bool = True
    """Whether other tables, or files of labels, are to be matched to this one."""

    @cached_property
    def fitted(self) -> frozenset[str]:
        """The features of all fitted views."""
        return frozenset(itertools.chain(*self.views.values()))

    def levels(self, column: str) -> list[str]:
        """The levels of a category for which the fitted run has indicators."""
        return sorted(name.removeprefix(f"{column}=") for name in self.fitted if name.startswith(f"{column}="))


def describe(grid: Grid, context: Context) -> TableSpec:
    """The description of a table whose samples are in rows. Each step sees only the columns that have no role yet."""
    spec = TableSpec.of(grid, has_header(grid, grid.options.header))
    for step in (_ignored, _empty, _asked_for, _ids, _not_chosen, label_roles, _bookkeeping, _words):
        spec = spec.with_roles(step(spec, context))
    unread = set(spec.having(Role.IGNORED, Role.NOT_CHOSEN, Role.OTHER_ID))
    grid.columns([at for at in range(grid.cells.shape[1]) if at not in unread]).require_no_fault()
    return spec


def _ignored(spec: TableSpec, context: Context) -> Roles:
    header = spec.header or [""] * spec.grid.cells.shape[1]
    return dict.fromkeys(ignored(header, spec.grid.options.ignore_columns), Role.IGNORED)


def _empty(spec: TableSpec, context: Context) -> Roles:
    """The columns with neither a name nor a value."""
    nameless = [at for at in spec.features if spec.header and not spec.name(at)]
    first_cells = spec.grid.head(1).pick(columns=nameless).flat()
    suspects = [at for at, cell in zip(nameless, first_cells, strict=True) if is_empty(cell)]
    return {at: Role.EMPTY for at in suspects if all(map(is_empty, spec.column(at)))}


def _asked_for(spec: TableSpec, context: Context) -> Roles:
    """The columns that flags name, or that the format or a fitted run gives a role."""
    options = spec.grid.options
    sources = [*options.groupings, *filter(None, [options.labels])]
    pointed_at = {*options.groupings, *(_own_column(source, spec) for source in sources)}
    if options.labels != context.label_column:
        pointed_at.add(options.labels)
    roles = {at: Role.ANNOTATION for at, name in enumerate(spec.header or ()) if name in pointed_at}

    if context.label_column not in (None, NONE) and (at := spec.find(str(context.label_column))) is not None:
        roles[at] = Role.LABEL
    if options.id_column not in (None, NONE):
        roles[spec.require(str(options.id_column))] = Role.ID
    elif options.id_column is None and spec.grid.indexed and not spec.is_transposed and 0 not in spec.roles:
        roles[0] = Role.ID

    asked = {spec.find(name) for name in options.categorical}
    fitted = {name[: mark.start()] for name in context.fitted if "=" in name for mark in re.finditer("=", name)}
    for at in spec.features:
        if at in asked or spec.name(at) in fitted:
            if roles.get(at) in (Role.ID, Role.LABEL):
                raise InputError(f"{spec.grid.where}: {spec.title(at)} cannot be a feature, as it holds IDs or labels")
            roles[at] = Role.CATEGORY
    return roles


def _own_column(source: str, spec: TableSpec) -> str | None:
    """The column in ``FILE:COLUMN``, if that is this table's file."""
    path, column = split_source(source)
    return column if path and path.resolve() == Path(spec.grid.where).resolve() else None


def _ids(spec: TableSpec, context: Context) -> Roles:
    """The column of IDs, and any others that could have served as that."""
    if spec.grid.options.id_column == NONE:
        return {}
    first = next((at for at in spec.features if not names.is_label_column(spec.name(at))), None)
    # Down the side of a table, a name such as "ID1" or none at all is a gene's.
    may_be_named = spec.features if spec.header and not spec.is_transposed else []
    named = [at for at in may_be_named if names.is_id(spec.name(at)) or is_unnamed(spec.name(at))]
    # R and pandas write row numbers before a table's own first column.
    has_unnamed_index = 0 in named and is_unnamed(spec.name(0))
    second = 1 if has_unnamed_index and 1 in spec.features and _are_padded(spec, 1) else None
    candidates = [at for at in dict.fromkeys([first, second, *named]) if at is not None]
    candidates = [at for at in candidates if spec.name(at) not in context.fitted and not is_batch(spec, at)]
    candidates = [at for at in candidates if _may_hold_ids(spec, at, is_first=at == first)]
    distinct_shares = {at: len(set(cells := spec.column(at))) / len(cells) for at in candidates}
    likely = [at for at in candidates if distinct_shares[at] == 1 or _may_name_replicates(spec, at)]
    if not context.needs_ids and (likely or not spec.grid.options.repeats):
        candidates = likely
    roles = {at: Role.OTHER_ID for at in candidates if distinct_shares[at] > 0.5}
    if spec.id_column is not None or not candidates:
        return roles

    def drawbacks(at: int) -> tuple[bool, ...]:
        name = spec.name(at)
        return distinct_shares[at] < 0.9, is_unnamed(name), not names.is_id(name), distinct_shares[at] < 1

    best = min(candidates, key=drawbacks)
    if distinct_shares[best] < 1:
        # A patient may recur, with a sample each time.
        specimens = [at for at in candidates if distinct_shares[at] == 1 and names.is_specimen(spec.name(at))]
        best = specimens[0] if specimens else best
    only_counts = is_unnamed(spec.name(best)) and counts_rows(spec.column(best))
    return roles | {best: Role.ROW_NUMBER if only_counts else Role.ID}


def _may_name_replicates(spec: TableSpec, at: int) -> bool:
    """Whether rows that share a value may be one sample. Namesakes, times and the rows of a county are not."""
    name = spec.name(at)
    cells = spec.column(at)
    is_named = (names.is_id(name) and not names.plain(name).endswith("name")) or spec.is_transposed
    return is_named and len(cells) <= MOST_REPLICATES * len(set(cells))


def _may_hold_ids(spec: TableSpec, at: int, is_first: bool) -> bool:
    name = spec.name(at)
    is_named = bool(spec.header) and (names.is_id(name) or is_unnamed(name) or spec.is_corner(name))
    cells = spec.grid.head(PROBE).column(at)
    are_distinct = len(set(cells)) > len(cells) / 2
    if not are_distinct and (not is_named or _has_few_values(spec.column(at))):
        return False
    if mostly_words(cells):
        return (is_named and (is_first or name != "")) or (are_distinct and not all(map(is_quantity, cells)))
    ends_in_id = is_named and is_first and names.plain(name).endswith("id")
    if not any(cells) or not all(map(is_whole, filter(None, cells))):
        return ends_in_id
    if is_named:
        return are_distinct or ends_in_id
    has_leading_zeros = _are_padded(spec, at)
    if has_leading_zeros or not spec.header or spec.is_transposed:
        return has_leading_zeros
    column = spec.column(at)
    return _is_counter(column) or (names.is_record_number(name) and len(set(column)) == len(column))


def _are_padded(spec: TableSpec, at: int) -> bool:
    """Whether some of a column's first cells have zeros in front, which only a code has."""
    return any(re.fullmatch(r"0\d+", cell) for cell in spec.grid.head(PROBE).column(at))


def _has_few_values(cells: Sequence[str]) -> bool:
    """Whether merging the rows of each value would leave too few samples to cluster."""
    return len(set(cells)) < min(FEWEST_TELLING, len(cells) / 3)


def _is_counter(cells: Sequence[str]) -> bool:
    """Whether enough cells count up in steps of one."""
    if len(cells) < FEWEST_TELLING or not cells[0].isdecimal():
        return False
    return all(cell == str(number) for number, cell in enumerate(cells, int(cells[0][:18])))


def _not_chosen(spec: TableSpec, context: Context) -> Roles:
    chosen = selected(spec.header or [], spec.grid.options.columns)
    return {at: Role.NOT_CHOSEN for at in spec.features if chosen and at not in chosen}


def label_roles(spec: TableSpec, context: Context) -> Roles:
    """The columns that are named like labels and look like them. Of several equally likely ones, none is taken."""
    named = [at for at in spec.features if names.is_label_column(spec.name(at))]
    found = [at for at in named if spec.name(at) not in context.fitted and _holds_classes(spec, at)]
    if context.unlabelled:
        found = [at for at in found if is_text(spec.column(at)) or not any(spec.column(at))]
    roles = dict.fromkeys(found, Role.ANNOTATION)
    if context.label_column is None:
        likeliest = [at for at in found if names.is_label(spec.name(at))] or found
        if len(likeliest) == 1:
            roles[likeliest[0]] = Role.LABEL
        elif likeliest:
            spec.grid.note(f"several columns may hold labels ({listed(map(spec.name, likeliest))}); --labels picks one")
    return roles


def _holds_classes(spec: TableSpec, at: int) -> bool:
    cells = spec.column(at)
    name = spec.name(at)
    if is_text(cells):
        return not _is_free_text(cells) or len(cells) < 3 * FEWEST_TELLING
    is_coordinate = name.lower() == "y" and "x" in map(str.lower, spec.header or ())
    may_be_gene = len(name) <= 3
    if is_coordinate or (may_be_gene and spec.is_corner(spec.name(0))):
        return False
    sizes = Counter(cell for cell in cells if not is_empty(cell))
    # Low counts thin out towards their ends, and classes do not.
    if may_be_gene and len(sizes) > 5 and 8 * min(sizes.values()) <= max(sizes.values()):
        return False
    are_codes = all(is_whole(cell) or cell.isalpha() for cell in sizes)
    return are_codes and classes.plausible(np.array(list(sizes.elements()) or [""], object))


def _bookkeeping(spec: TableSpec, context: Context) -> Roles:
    """The columns that say where or how a sample was recorded. A fitted run's features and named columns stay."""
    measured = {*context.fitted, *spec.grid.options.columns}
    columns = [at for at in spec.features if spec.name(at) not in measured]
    roles = {}
    if spec.is_transposed and spec.grid.gct:
        roles = {at: Role.ANNOTATION for at in columns if at <= spec.grid.gct.rows}
    if spec.header and not context.widths:
        roles |= dict.fromkeys(_numberings(spec, columns[:TELLING_COLUMNS] + columns[-1:]), Role.COUNTER)
    for at in columns:
        if (at == 0 or names.may_be_bookkeeping(spec.name(at))) and (role := _role_by_name(spec, at)):
            roles[at] = role
    return roles


def _numberings(spec: TableSpec, columns: list[int]) -> list[int]:
    """Those of the columns that number the rows: counters, and among the first columns also shuffled numbers."""
    first_cells = spec.grid.head(FEWEST_TELLING).pick(columns=columns).text().T.tolist()
    suspects = [at for at, cells in zip(columns, first_cells, strict=True) if _is_counter(cells)]
    counters = [at for at in suspects if _is_counter(spec.column(at))]

    first_rows = spec.grid.head(FIRST_ROWS)
    unranked = [at for at in columns[:FIRST_COLUMNS] if "rank" not in spec.name(at).lower()]
    suspects = [at for at in unranked if at not in counters and _are_distinct_integers(first_rows.column(at))]
    shuffled = [at for at in suspects if _are_serial_numbers(spec.column(at))]
    return counters if len(shuffled) >= FEWEST_RANKED else counters + shuffled


def _are_distinct_integers(cells: Sequence[str]) -> bool:
    """Whether the cells that hold anything are whole numbers that all differ."""
    filled = list(filter(None, cells))
    return all(map(str.isdecimal, filled)) and len(set(filled)) == len(filled)


def _are_serial_numbers(cells: Sequence[str]) -> bool:
    """Whether whole numbers lie close together and yet never tie, which a measurement would hardly do."""
    if not _are_distinct_integers(cells):
        return False
    steps = np.diff(np.sort(np.array(list(filter(None, cells)), np.float64)))
    return bool(np.count_nonzero(steps == 1) >= UNIT_STEPS)


def _role_by_name(spec: TableSpec, at: int) -> Role | None:
    """A name is only a hint, since a count of the word "patient" or a gene may have it too. The values must agree."""
    name = spec.name(at)
    if is_batch(spec, at):
        return Role.BATCH
    cells = [cell for cell in spec.column(at) if not is_empty(cell)]
    if not cells or is_text(cells):
        return None
    numbers = set(filter(is_number, set(cells)))
    are_codes = len(numbers) > 2 and 5 * cells.count("0") < len(cells) and all(map(is_whole, numbers))
    if are_codes and names.is_record_number(name):
        return Role.RECORD_NUMBER
    if numbers != set(cells):
        return None
    if are_codes and at == 0 and name and (name.lower().startswith("id") or _is_panel_index(cells)):
        return Role.RECORD_NUMBER
    if _are_dates(spec, name, cells):
        return Role.DATE
    return Role.WEIGHT if names.is_sampling_weight(name) or _is_survey_weight(name, cells) else None


def _are_dates(spec: TableSpec, name: str, cells: Sequence[str]) -> bool:
    """Whether a column of numbers says when a row was recorded. A ``day`` does so only beside a ``year``."""
    if names.plain(name) in names.DATE_PARTS:
        years = [at for at in spec.features[:TELLING_COLUMNS] if names.plain(spec.name(at)) == "year"]
        values = {cell for at in years for cell in spec.column(at) if is_number(cell)}
        return bool(values) and all(map(names.is_year, values))
    if "date" in name.lower() and all(re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d", cell) for cell in cells):
        return True
    are_days = min(map(len, cells)) >= len("991231") or len(set(cells)) > FEWEST_TELLING
    return names.is_date_name(name) and are_days


def _is_panel_index(cells: Sequence[str]) -> bool:
    """Whether many values nearly all occur equally often, as the units of repeated measurements do."""
    frequencies = Counter(Counter(cells).values())
    [(rows_each, units)] = frequencies.most_common(1)
    return rows_each > 1 and units >= max(2 * FEWEST_TELLING, 0.95 * frequencies.total())


def _is_survey_weight(name: str, cells: Sequence[str]) -> bool:
    """A bare ``weight`` is a body's, unless its mean is 1, or it is far too large, as a count of people is."""
    if names.plain(name) not in ("weight", "weights", "wt") or not all(re.fullmatch(r"\d*\.?\d+", c) for c in cells):
        return False
    mean = np.mean([float(cell) for cell in cells])
    return bool(abs(mean - 1) < 0.02 or mean > HEAVIEST)


def is_batch(spec: TableSpec, at: int) -> bool:
    """Whether a column is named like a batch and sorts the samples into groups."""
    name = spec.name(at)
    if not names.may_be_batch(name):
        return False
    cells = [cell for cell in spec.column(at) if not is_empty(cell)]
    is_surely_named = names.is_batch(name)
    numbers = list(filter(is_number, set(cells)))
    # Counts of the word "run" or "site" have zeros.
    are_codes = all(map(is_whole, numbers)) and (is_surely_named or "0" not in numbers)
    return are_codes and (2 * len(set(cells)) <= len(cells) or (is_surely_named and len(cells) < FEWEST_TELLING))


def _words(spec: TableSpec, context: Context) -> Roles:
    """The columns of text. Categories are features where they outnumber the columns of numbers."""
    asked = spec.grid.options.categorical
    text = set(text_columns(spec.grid.cells, spec.features))
    if not spec.is_transposed and not context.widths:
        text |= {at for at in spec.features if spec.grid.cells.fields[at] in spec.grid.factors}
    roles, levels = {}, {}
    for at in sorted(text):
        cells = [cell for cell in spec.column(at) if not is_empty(cell)]
        roles[at] = Role.DATE if cells and all(map(is_date, cells[:PROBE])) else Role.TEXT
        if roles[at] is Role.TEXT and not _is_free_text(cells):
            levels[at] = len(set(cells))
    if asked == (ALL,):
        return roles | dict.fromkeys(levels, Role.CATEGORY)
    categories = [at for at, count in levels.items() if count <= MOST_LEVELS]
    numbers = len(spec.features) - len(text)
    if not asked and not context.widths and len(categories) >= max(numbers + 1, FEWEST_CATEGORIES):
        return roles | dict.fromkeys(categories, Role.CATEGORY)
    return roles


def _is_free_text(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_empty(cell)]
    return len(filled) >= FEWEST_TELLING and len(set(filled)) > 0.8 * len(filled)
