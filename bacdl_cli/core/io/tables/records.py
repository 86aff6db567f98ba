"""A rectangle of text cells, kept as a string a line.

Hand-written because a data frame of strings takes many times the time and memory, and one of numbers has lost
what the roles of columns are told from, such as the zeros of ``007``.
"""

import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller
from typing import IO, Protocol, cast

import numpy as np

from bacdl_cli.core.numeric.arrays import Array

JOINT = "\x01"
"""Between the cells of a record. No text holds it, so nothing needs quotes."""
BLANK = JOINT + " \t\n\N{NO-BREAK SPACE}"
IN_MEMORY = 1 << 27
"""Characters. Further records wait in a temporary file, since text can be twice the size of its numbers."""
_LEAD, _LEADING_FIELDS = 128, 8
"""Of each record, so many characters are at hand, for the first fields, which are asked for most."""
_MANY = 10_000
Selection = Array | Sequence[int] | slice
_ALL = slice(None)


def spelled(value: object) -> str:
    """A workbook's or a data frame's value as the cell that a text table would have."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(float(value))
    if isinstance(value, bytes):
        return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()
    return "" if value is None else str(value).replace(JOINT, " ").strip()


class Store(Protocol):
    """Where a table's cells are."""

    size: int
    """The number of fields in every record."""
    has_commas: bool

    def joined(self, records: Array, fields: Array) -> str:
        """The cells as one string, record by record."""

    def numbers(self, records: Array, fields: Array) -> Array | None:
        """The cells as floats, if they are stored as numbers."""


class Records:
    """Lines of cells."""

    def __init__(self) -> None:
        self.size = 0
        self.has_commas = False
        self._kept: list[str | tuple[int, int]] = []
        self._characters = self._end = 0
        self._leads: list[str] = []

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=1 << 18)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def append(self, record: str) -> None:
        """Add a record at the end."""
        self._kept.append(record)
        self._leads.append(record[:_LEAD])
        self._characters += len(record)
        self.has_commas = self.has_commas or "," in record
        if self._characters > IN_MEMORY:
            self._spill(-1, record)

    def __setitem__(self, row: int, record: str) -> None:
        vars(self).pop("_split", None)
        self._leads[row], self._kept[row] = record[:_LEAD], record

    def _spill(self, row: int, record: str) -> None:
        if self._file.tell() != self._end:
            self._file.seek(self._end)
        self._kept[row] = self._end, (length := self._file.write(record.encode()))
        self._end += length

    def __getitem__(self, row: int) -> str:
        kept = self._kept[row]
        if isinstance(kept, str):
            return kept
        self._file.seek(kept[0])
        return self._file.read(kept[1]).decode()

    def joined(self, records: Array, fields: Array) -> str:
        """The cells as one string. A record is split no further than they reach."""
        first, last, size = int(fields.min()), int(fields.max()), self.size
        if len(records) > _MANY and self._split is not None:
            return JOINT.join(self._split[np.ix_(records, fields)].ravel().tolist())
        if last < min(_LEADING_FIELDS, size - 1):
            places = fields.tolist()
            leading = (self._leading(row, last + 1) for row in records.tolist())
            return JOINT.join([cells[at] for cells in leading for at in places])
        kept: Iterator[str] = map(self.__getitem__, records.tolist())
        if 2 * first > size:
            kept = (JOINT.join(record.rsplit(JOINT, size - first)[1:]) for record in kept)
        elif first:
            kept = (record.split(JOINT, first)[-1] for record in kept)
        if (np.diff(fields) != 1).any() or size - last > last - first:
            places = (fields - first).tolist()
            split = (record.split(JOINT, last - first + 1) for record in kept)
            kept = (JOINT.join([cells[at] for at in places]) for cells in split)
        elif last < size - 1:
            kept = (record.rsplit(JOINT, size - 1 - last)[0] for record in kept)
        return JOINT.join(kept)

    @cached_property
    def _split(self) -> Array | None:
        """All cells of a narrow table, which is read a column at a time and many times over."""
        if self.size > _LEADING_FIELDS or self._characters > IN_MEMORY // 2:
            return None
        kept = cast("list[str]", self._kept)
        if set(map(methodcaller("count", JOINT), kept)) != {self.size - 1}:
            return None
        return np.array(JOINT.join(kept).split(JOINT), object).reshape(-1, self.size)

    def _leading(self, row: int, count: int) -> list[str]:
        cells = self._leads[row].split(JOINT, count)
        return cells if len(cells) > count else self[row].split(JOINT, count)

    def numbers(self, records: Array, fields: Array) -> None:
        """Text has to be parsed."""


@dataclass(frozen=True, eq=False)
class Cells:
    """Some fields of some records. Choosing rows or columns and transposing split nothing."""

    store: Store
    records: Array
    fields: Array
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return (len(self.fields), len(self.records)) if self.transposed else (len(self.records), len(self.fields))

    def transpose(self) -> "Cells":
        """With columns for rows."""
        return replace(self, transposed=not self.transposed)

    def pick(self, rows: Selection = _ALL, columns: Selection = _ALL) -> "Cells":
        """Some rows and columns."""
        records, fields = (columns, rows) if self.transposed else (rows, columns)
        return replace(self, records=self.records[records], fields=self.fields[fields])

    def joined(self) -> str:
        """The cells as one string, in the file's order."""
        return self.store.joined(self.records, self.fields)

    def flat(self) -> list[str]:
        """The trimmed cells, in the file's order."""
        return list(map(str.strip, self.joined().split(JOINT))) if all(self.shape) else []

    def text(self) -> Array:
        """The trimmed cells as a matrix, for a few rows or columns."""
        cells = np.array(self.flat(), object).reshape(len(self.records), len(self.fields))
        return cells.T if self.transposed else cells

    def row(self, at: int) -> list[str]:
        """One row."""
        return self.pick(rows=[at]).flat()

    def column(self, at: int) -> list[str]:
        """One column."""
        return self.pick(columns=[at]).flat()

    def filled_columns(self) -> Array:
        """Per column, whether it holds anything. The first rows usually tell."""
        filled, start = np.zeros(self.shape[1], bool), 0
        while start < self.shape[0] and not filled.all():
            filled[~filled] = (self.pick(slice(start, 2 * start + 1), ~filled).text() != "").any(0)
            start = 2 * start + 1
        return filled
