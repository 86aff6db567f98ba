"""The description of one table: which way it lies, where its header is, and what each column holds.

Hand-written because pandas makes text of a column of numbers for one typo, which has to be refused instead.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property, partial

import numpy as np

from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.ids import numbered
from bacdl_cli.core.io.common.names import UNKNOWN, is_empty, is_number, is_word
from bacdl_cli.core.io.tables.grid import Cells, Grid
from bacdl_cli.core.io.tables.numbers import NotNumbers, parse_cells, to_numbers, without_unit
from bacdl_cli.core.io.tables.selection import as_globs
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.messages import listed
from bacdl_cli.core.utils.spreadsheet import from_text

_SHORTEST_WORD = 4
"""In shorter levels, such as the genotypes ``AA`` and ``Aa``, letter case may carry meaning."""

MOST_MISSING_WORDS = 6
MOST_BOUNDS = 30

_FIRST_CELLS = 50_000
_PLAIN = re.compile(r"-?[0-9]+\.?[0-9]*")
_UNITS = r"[nµμumkdc]?(g|l|m|mol|s|u|iu|da|hz|v|pa)(/\w+)?|mmhg|min|h|ppm|°[cf]?"
_QUANTITY = re.compile(
    rf"[-+(]?[$€£<>≤≥~]\s?-?[\d.,]+\)?|[-+]?[\d.,]+\s?[%€$£]|[-+]?[\d.,]+\s({_UNITS})|[-+]?\d+[.,]\d+\s?\D+"
    r"|[-+]?\d{1,3}([\s'\u2019]\d{3})+([.,]\d+)?|\([\d.,]+\)|'-?[\d.,]+|[\u2010-\u2015][\d.,]+|[\d.,]+-"
    r"|-?\d\d?(,\d\d)+,\d{3}(\.\d+)?",
    re.I,
)
_FRACTION = re.compile(r"-?\d+([.,])(\d\d?|\d{4,})")
_MOST_LEVELS = 7


def respelled(cells: Sequence[str], note: Callable[[str], None], fold_case: bool = True) -> list[str]:
    """Cells that differ only in spaces, Unicode form or a word's letter case, in their commonest spelling."""
    spellings = _usual_spellings(Counter(cells), note, fold_case)
    return list(map(spellings.__getitem__, cells))


def _usual_spellings(counts: Counter[str], note: Callable[[str], None], fold_case: bool) -> dict[str, str]:
    usual: dict[str, str] = {}
    lookalikes: dict[str, str] = {}
    spellings = {}
    merged = []
    apart = []
    for cell, _ in counts.most_common():
        key = " ".join(unicodedata.normalize("NFKC", cell).split())
        folded = key.casefold().removesuffix(".")
        is_word = fold_case and sum(map(str.isalpha, key)) >= _SHORTEST_WORD
        spellings[cell] = usual.setdefault(folded if is_word else key, " ".join(cell.split()))
        twin = lookalikes.setdefault(folded, spellings[cell])
        if spellings[cell] != " ".join(cell.split()):
            merged.append(f"took {cell!r} as {spellings[cell]!r}")
        elif twin != spellings[cell] and len(folded) > 1:
            apart.append(f"took {cell!r} and {twin!r} as different")
    for remarks in filter(None, (merged, apart)):
        note(remarks[0] + (f", and {len(remarks) - 1} more likewise" if len(remarks) > 1 else ""))
    return spellings


class Role(Enum):
    """What a column is, if it is no plain feature. The values are the words that tell the user."""

    CATEGORY = "category"
    ID = "IDs"
    ROW_NUMBER = "row number"
    """An unnamed column that counts the rows. It serves as the IDs only beside tables that have real ones."""
    LABEL = "true classes"
    TEXT = "text"
    DATE = "date"
    BATCH = "batch"
    ANNOTATION = "annotation"
    OTHER_ID = "other IDs"
    RECORD_NUMBER = "record number"
    WEIGHT = "sampling weight"
    COUNTER = "row counter"
    STRAY = "unlike the other columns"
    NOT_CHOSEN = "not in --columns"
    IGNORED = "--ignore-columns"
    EMPTY = "empty"


ANNOTATIONS = (
    Role.TEXT,
    Role.DATE,
    Role.BATCH,
    Role.ANNOTATION,
    Role.OTHER_ID,
    Role.RECORD_NUMBER,
    Role.WEIGHT,
    Role.STRAY,
)


@dataclass(frozen=True, eq=False)
class TableSpec:
    """A table with its samples in rows. Columns are given by their places, from 0."""

    grid: Grid
    """The rows below the header. Its cells are transposed if the file has its samples in columns."""
    header: list[str] | None
    header_line: int = 0
    """The header's line in the file."""
    roles: Mapping[int, Role] = field(default_factory=dict)
    """A column that is not listed is a feature."""
    descriptors: Sequence[str] = ()
    """In a file with samples in columns, the names of the columns that only describe the features."""

    @classmethod
    def of(cls, grid: Grid, has_header: bool) -> "TableSpec":
        """The table in which no column has a role yet."""
        if not has_header:
            return cls(grid.with_margin(), None)
        body = grid.rows(slice(1, None))
        if not body.occupied.any():
            raise InputError(f"{grid.where} has a header but no samples")
        return cls(body, [from_text(name) for name in grid.cells.row(0)], int(grid.lines[0]))

    def with_roles(self, roles: Mapping[int, Role]) -> "TableSpec":
        """The table with these roles in place of those columns' earlier ones."""
        return replace(self, roles={**self.roles, **roles})

    def with_rows(self, rows: Array) -> "TableSpec":
        """The table with only these rows."""
        return replace(self, grid=self.grid.rows(rows))

    def having(self, *roles: Role) -> list[int]:
        """The columns that have one of these roles."""
        return sorted(at for at, role in self.roles.items() if role in roles)

    @cached_property
    def features(self) -> list[int]:
        """The columns of numbers that are features."""
        return [at for at in range(self.grid.cells.shape[1]) if at not in self.roles]

    @property
    def id_column(self) -> int | None:
        return next(iter(self.having(Role.ID, Role.ROW_NUMBER)), None)

    @property
    def has_real_ids(self) -> bool:
        return bool(self.having(Role.ID))

    @property
    def label_column(self) -> int | None:
        return next(iter(self.having(Role.LABEL)), None)

    @property
    def is_transposed(self) -> bool:
        return self.grid.cells.transposed

    def name(self, at: int) -> str:
        """A column's name, or "" where it has none."""
        return self.header[at] if self.header else ""

    def title(self, at: int) -> str:
        """A column as messages name it."""
        line = "row" if self.is_transposed else "column"
        return f"{line} {self.name(at)!r}" if self.name(at) else f"{line} {at + 1}"

    def flag_name(self, at: int) -> str:
        """A column as a flag would name it. In a flag's value, commas separate."""
        name = self.name(at)
        return name if name and (self.is_transposed or "," not in name) else str(at + 1)

    def is_corner(self, name: str) -> bool:
        """Whether a name such as ``gene`` has come to stand above the IDs, by transposing."""
        return self.is_transposed and names.is_feature_axis(name)

    def find(self, name: str) -> int | None:
        """A column by its name, or by its number from 1."""
        if self.header and name in self.header:
            return self.header.index(name)
        return int(name) - 1 if name.isdecimal() and 1 <= int(name) <= self.grid.cells.shape[1] else None

    def require(self, name: str) -> int:
        """Like ``find``, for a column that must be there."""
        if (at := self.find(name)) is None:
            has = f"it has {listed(self.header)}" if self.header else "it has no header"
            raise InputError(f"{self.grid.where} has no column {name}; {has}")
        return at

    def column(self, at: int) -> list[str]:
        """A column's cells, except for those of empty rows."""
        return self.grid.filled().cells.column(at)

    def keys(self, at: int) -> list[str]:
        """A column of IDs, without the apostrophes that keep a spreadsheet from running them."""
        cells = self.column(at)
        return [from_text(cell) for cell in cells] if "'" in "".join(cells) else cells

    def ids(self) -> tuple[str, ...] | None:
        """The IDs of the rows that are not empty."""
        if self.id_column is None:
            return None
        ids = self.keys(self.id_column)
        if gaps := [ids.index(gap) for gap in ("", "#N/A") if gap in ids]:
            row = np.flatnonzero(self.grid.occupied)[min(gaps)]
            raise InputError(f"{self.grid.place(row)} has no ID; give it one, or delete it")
        return tuple(ids)

    def labels(self) -> Labels | None:
        """The true classes, if a column holds them."""
        if self.label_column is None:
            return None
        where = f"{self.grid.where}:{self.name(self.label_column) or self.label_column + 1}"
        cells, cell_places = numbered(self.grid.cells.column(self.label_column))
        counts = Counter(dict(zip(cells, np.bincount(cell_places).tolist(), strict=True)))
        spellings = _usual_spellings(counts, partial(self._note, self.label_column), fold_case=True)
        levels, level_of_cell = numbered([spellings[cell] for cell in cells])
        places = level_of_cell[cell_places]
        labels = classes.encode(np.array(levels, object), where)
        return replace(labels, codes=labels.codes[places])

    def levels(self, at: int, cells: list[str], fold_case: bool = True) -> list[str]:
        """A column's cells with each level in one spelling."""
        return respelled(cells, partial(self._note, at), fold_case)

    def _note(self, at: int, words: str) -> None:
        self.grid.note(f"in {self.title(at)}, {words}")

    def numbers(self, columns: Sequence[int]) -> Array:
        """These columns as samples by features, with NaN where a cell is empty."""
        options = self.grid.options

        def place(row: int, column: int) -> str:
            return f"{self.grid.place(row)}, {self.title(columns[column])}"

        try:
            cells = self.grid.cells.pick(columns=columns)
            return to_numbers(cells, options.decimal, self.grid.separator, place, options.na)
        except NotNumbers as error:
            with_units = {at: x for at in error.columns if (x := self._quantities(columns[at])) is not None}
            if not with_units:
                raise self._question(error, [columns[at] for at in error.columns]) from None
        values = np.empty(cells.shape)
        values[:, list(with_units)] = np.column_stack(list(with_units.values()))
        if plain := [at for at in range(len(columns)) if at not in with_units]:
            values[:, plain] = self.numbers([columns[at] for at in plain])
        return values

    def _quantities(self, at: int) -> list[float] | None:
        """The numbers in a column whose cells all have one unit."""
        options = self.grid.options
        cells = self.grid.cells.column(at)
        if (numbers := without_unit(cells, options.na)) is None:
            return None
        where = f"{self.grid.where}, {self.title(at)}"
        values = parse_cells(list(numbers.values()), options.decimal, self.grid.separator, where)
        return [values[numbers[cell]] if cell in numbers else np.nan for cell in cells]

    def _question(self, error: NotNumbers, columns: Sequence[int]) -> Ambiguous:
        """A few words, and bounds such as ``<5``, may all mean missing. Many words show that a column is no feature."""
        doubt = f"{error.first} is not a number; correct it, unless"
        bounds = [word for word in error.words if word.startswith(("<", ">", "≤", "≥"))]
        are_few = len(bounds) <= MOST_BOUNDS and len(error.words) - len(bounds) <= MOST_MISSING_WORDS
        if are_few and not any("," in word for word in error.words):
            return Ambiguous(f"{doubt} it means missing", {"--na": ",".join(error.words)})
        found = [self.flag_name(at) for at in columns]
        flag = "--ignore-rows" if self.is_transposed else "--ignore-columns"
        return Ambiguous(f"{doubt} {listed(found)} can be left out", {flag: as_globs(found)})


def is_quantity(cell: str) -> bool:
    """A number in a form that is not read, such as ``12 mg``, ``<0.5``, ``$3`` or ``1 200``."""
    return _QUANTITY.fullmatch(cell) is not None


def is_text(cells: Sequence[str]) -> bool:
    """Whether a column holds words, or lists such as ``4;4;3``. Measurements with many an ``n.d.`` do not."""
    counts = {cell: count for cell, count in Counter(cells).items() if not is_empty(cell)}
    words = [cell for cell in counts if not is_number(cell) and not is_quantity(cell)]
    are_most = 2 * sum(counts[cell] for cell in words) > sum(counts.values()) and 2 * len(words) >= len(counts)
    with_semicolon = sum(counts[cell] for cell in words if ";" in cell)
    total = sum(counts.values()) or 1
    return are_most or 2 * with_semicolon >= min(6, total)


def text_columns(cells: Cells, columns: Sequence[int]) -> list[int]:
    """Those of the columns that hold text. Only those that begin with words or lists are read in full."""
    undecided = np.array(columns, int)
    suspects = []
    start = 0
    depth = max(3, _FIRST_CELLS // max(len(columns), 1))
    while len(undecided) and start < cells.shape[0]:
        signs = _signs(cells.pick(slice(start, start + depth), undecided))
        suspects += undecided[signs.any(0) & ((signs.sum(0) >= 0) | (signs.max(0) > 1))].tolist()
        undecided = undecided[~signs.any(0)]
        start = start + depth
        depth = 4 * depth
    whole = cells.pick(columns=sorted(suspects)).text().T
    return [at for at, column in zip(sorted(suspects), whole, strict=True) if is_text(column.tolist())]


def _sign(cell: str) -> int:
    if is_empty(cell):
        return 0
    if is_number(cell):
        return -1
    return 2 if ";" in cell else 1


def _signs(cells: Cells) -> Array:
    """Per cell, 2 for a list, 1 for a word, 0 for a gap and -1 for a number."""
    if (numbers := cells.store.numbers(cells.records, cells.fields, ".", ())) is not None:
        return -(~np.isnan(numbers.T if cells.transposed else numbers)).astype(np.int8)
    text = cells.text()
    plain = set(filter(_PLAIN.fullmatch, distinct := set(text.flat)))
    kinds = {cell: _sign(cell) for cell in distinct - plain}
    return np.array([kinds.get(cell, -1) for cell in text.flat], np.int8).reshape(cells.shape)


def annotation_columns(spec: TableSpec, columns: Sequence[int]) -> dict[str, Array]:
    """Columns by name, as floats with NaN or as text with "" where a value is unknown."""
    text = spec.grid.cells.pick(columns=columns).text()
    # One column's 1.5 tells what another's 1,234 is.
    marks = {found[1] for found in map(_FRACTION.fullmatch, set(text.flat)) if found}
    decimal = spec.grid.options.decimal or ({".": "point", ",": "comma"}[marks.pop()] if len(marks) == 1 else None)
    found: dict[str, Array] = {}
    for at, cells in zip(columns, text.T.tolist(), strict=True):
        name = spec.name(at) or f"column {at + 1}"
        known = [cell for cell in dict.fromkeys(cells) if cell.lower() not in UNKNOWN]
        numbers = _numbers(spec, at, known, decimal)
        if numbers is None:
            cells = ["" if cell.lower() in UNKNOWN else cell for cell in cells]
            column = np.array(spec.levels(at, cells), str)
        else:
            column = np.array([numbers.get(cell, np.nan) for cell in cells], float)
        found[f"{name} ({at + 1})" if name in found else name] = column
    return found


def _numbers(spec: TableSpec, at: int, known: list[str], decimal: str | None) -> dict[str, float] | None:
    """The finite value of each distinct cell, if the column holds numbers. Zeros in front mark a code."""
    numbers = list(filter(is_number, known))
    words = list(filter(is_word, known))
    if words and len(known) > _MOST_LEVELS and not is_text(known):
        spec.grid.note(f"{spec.title(at)} holds {words[0][:40]!r}, which is no number, and so was kept as text")
    if words or not numbers or any(re.fullmatch(r"0\d+", cell) for cell in numbers):
        return None
    try:
        values = parse_cells(numbers, decimal, spec.grid.separator, f"{spec.grid.where}, {spec.title(at)}")
    except InputError as error:
        spec.grid.notices.append(f"{error}; the column was kept as text")
        return None
    return {cell: value for cell, value in values.items() if math.isfinite(value)}
