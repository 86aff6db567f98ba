"""A table as a rectangle of text cells, with what messages need to point at them in the file.

A data frame of strings takes many times the time and memory, and one of numbers has lost what the roles of columns are
told from, such as the zeros of ``007``. So the text is kept as it is, and Arrow cuts out and parses what is asked for.
"""

import itertools
import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pyarrow as pa
from pyarrow import csv

from bacdl_cli.core.io.common.names import EMPTY, UNCALCULATED
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

JOINT, BREAK = "\x01", "\0"
"""Between the cells of a line, and for a line break inside a cell. No text holds them, so nothing needs quotes."""
IN_MEMORY = 1 << 25
"""Bytes. More text waits in a temporary file, since it can be twice the size of its numbers."""
_FEW_FIELDS = 16
_GAPS = ["NaN", *(spell(word) for word in EMPTY for spell in (str.lower, str.upper, str.title))]

Selection = Array | Sequence[int] | slice
_ALL = slice(None)


def spelled(value: object) -> str:
    """A workbook's or a data frame's value as the cell that a text table would have."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(float(value))
    if isinstance(value, bytes):
        return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()
    return "" if value is None else str(value).replace(JOINT, " ").replace(BREAK, " ").strip()


def line_of(cells: Iterable[str]) -> str:
    """Cells as a line that is not blank, even if its one cell is empty."""
    return (JOINT.join(cells).replace("\n", BREAK) or BREAK) + "\n"


class Store(Protocol):
    """Where a table's cells are."""

    size: int
    """The number of fields in every record."""

    def cells(self, records: Array, fields: Array) -> list[str]:
        """The trimmed cells, record by record."""

    def may_hold(self, mark: str, records: Array, fields: Array) -> bool:
        """False, if none of the cells has this mark in it."""

    def numbers(self, records: Array, fields: Array, mark: str, na: Sequence[str]) -> Array | None:
        """The cells as floats, or None unless all are gaps or plain numbers with this decimal mark."""


class Records:
    """UTF-8 text with a cell a line."""

    def __init__(self) -> None:
        self.size, self._has_commas = 0, False
        self.spans = np.zeros((0, 2), int)
        """Per record, where it starts and stops."""
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        self._columns: dict[int, list[str]] = {}
        weakref.finalize(self, self._file.close)

    def append(self, text: bytes | bytearray) -> int:
        """Add text at the end, and say where it starts."""
        start = self._file.seek(0, 2)
        self._file.write(text)
        self._has_commas = self._has_commas or b"," in text
        return start

    def __getitem__(self, row: int) -> list[str]:
        return self._read(self.spans[[row]]).decode().split("\n")[:-1]

    def __setitem__(self, row: int, cells: list[str]) -> None:
        """Replace a record, cut or padded to ``size``."""
        text = "\n".join([*(cells + [""] * self.size)[: self.size], ""]).encode()
        self.spans[row] = self.append(text) + np.array([0, len(text)])
        self._columns.clear()

    def cells(self, records: Array, fields: Array) -> list[str]:
        """A whole column takes a pass over all the text, and is asked for again and again. So it is kept."""
        if len(fields) > 1 or 2 * len(records) < len(self.spans):
            return _trimmed(self._cut(records, fields).decode())
        if (field := int(fields[0])) not in self._columns:
            self._columns[field] = _trimmed(self._cut(np.arange(len(self.spans)), fields).decode())
        column = self._columns[field]
        if (np.diff(records) == 1).all():
            return column[records[0] : records[-1] + 1]
        return [column[record] for record in records.tolist()]

    def may_hold(self, mark: str, records: Array, fields: Array) -> bool:
        """Most tables have no comma at all, which spares a pass."""
        return (mark != "," or self._has_commas) and mark.encode() in self._cut(records, fields)

    def numbers(self, records: Array, fields: Array, mark: str, na: Sequence[str]) -> Array | None:
        """Parsed as one long column, since a reader pays for every column."""
        text = self._cut(records, fields)
        try:
            column = csv.read_csv(
                pa.py_buffer(text),
                csv.ReadOptions(column_names=["cell"], use_threads=False, block_size=len(text) + 1),
                csv.ParseOptions(delimiter=JOINT, quote_char=False, ignore_empty_lines=False),
                csv.ConvertOptions(column_types={"cell": pa.float64()}, null_values=[*_GAPS, *na], decimal_point=mark),
                pa.system_memory_pool(),
            )[0]
        except pa.ArrowInvalid:
            return None
        if (count := len(column)) != len(records) * len(fields):
            return None
        # Arrow's own to_numpy would import pandas.
        known, values = column.chunk(0).buffers()
        numbers = np.frombuffer(values, np.float64, count)
        if column.null_count:
            numbers = np.where(np.unpackbits(np.frombuffer(known, np.uint8), 0, count, "little"), numbers, np.nan)
        return numbers.reshape(len(records), len(fields))

    def _cut(self, records: Array, fields: Array) -> bytes:
        """These cells, a line each."""
        before = int(fields[0])
        after = self.size - 1 - int(fields[-1])
        is_stretch = self.size > 10 * _FEW_FIELDS and bool((np.diff(fields) == 1).all())

        def cut(at: slice) -> bytes:
            spans = self.spans[records[at]]
            text = self._read(spans)
            if is_stretch and before < _FEW_FIELDS and min(len(fields), after) < _FEW_FIELDS:
                return _stretches(text, np.cumsum(spans[:, 1] - spans[:, 0]).tolist(), before, len(fields), after)
            places = np.arange(len(spans))[:, None] * self.size + fields
            return _lines(text, places.ravel())

        return b"".join(parallel_map(cut, row_blocks(len(records), 4 * self.size)))

    def _read(self, spans: Array) -> bytes:
        """Records that follow one another are read at once."""
        edges = spans.ravel()
        pieces = []
        apart = np.concatenate([[True], np.repeat(spans[1:, 0] != spans[:-1, 1], 2), [True]])
        with self._lock:
            for start, stop in edges[apart].reshape(-1, 2).tolist():
                self._file.seek(start)
                pieces.append(self._file.read(stop - start))
        return b"".join(pieces)


def _trimmed(text: str) -> list[str]:
    cells = text.split("\n")
    cells.pop()
    if BREAK in text:
        cells = [cell.replace(BREAK, "\n") for cell in cells]
    return list(map(str.strip, cells))


def _stretches(text: bytes, ends: list[int], before: int, kept: int, after: int) -> bytes:
    """Of each long record, the cells between the first ``before`` and the last ``after``.

    Only the line breaks near a record's ends are looked for, which takes a fraction of the time of finding them all.
    """
    pieces = []
    for start, stop in itertools.pairwise([0, *ends]):
        for _ in range(before):
            start = text.index(b"\n", start) + 1
        if kept < after:
            stop = start
            for _ in range(kept):
                stop = text.index(b"\n", stop) + 1
        else:
            for _ in range(after):
                stop = text.rindex(b"\n", start, stop - 1) + 1
        pieces.append(text[start:stop])
    return b"".join(pieces)


def _lines(text: bytes, places: Array) -> bytes:
    """These lines of the text."""
    edges = np.flatnonzero(np.frombuffer(b"\n" + text, np.uint8) == ord("\n"))
    lines = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, [None, pa.py_buffer(edges), pa.py_buffer(text)])
    chosen = pa.Array.from_buffers(
        pa.int64(), len(places), [None, pa.py_buffer(np.ascontiguousarray(places, np.int64))]
    )
    return bytes(lines.take(chosen).buffers()[2])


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

    def with_all_fields(self) -> "Cells":
        """With every field of these records."""
        return replace(self, fields=np.arange(self.store.size))

    def flat(self) -> list[str]:
        """The trimmed cells, in the file's order."""
        return self.store.cells(self.records, self.fields) if all(self.shape) else []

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
        filled = np.zeros(self.shape[1], bool)
        start = 0
        while start < self.shape[0] and not filled.all():
            filled[~filled] = (self.pick(slice(start, 2 * start + 1), ~filled).text() != "").any(0)
            start = 2 * start + 1
        return filled


@dataclass(frozen=True)
class Fault:
    """A cell that holds a spreadsheet's error, or a formula without a value."""

    record: int
    field: int
    place: str
    text: str

    def error(self) -> InputError:
        """The refusal."""
        if self.text == UNCALCULATED:
            return InputError(
                f"{self.place} is a formula with no stored value; recalculate the workbook in Excel or LibreOffice "
                "and save it"
            )
        return InputError(f"{self.place} holds the spreadsheet error {self.text}; correct it, or empty the cell")


@dataclass(frozen=True)
class Metadata:
    """How much of a GCT file, beside its names, is no measurement."""

    columns: int
    rows: int


@dataclass(frozen=True, eq=False)
class Grid:
    """Trimmed cells, without a title, comments, blank lines or empty margins. Rows of empty cells are kept."""

    name: str
    where: str
    cells: Cells
    occupied: Array
    """Per row, whether it holds anything."""
    lines: Array
    """Each row's line in the file, or its column once transposed."""
    separator: str = ""
    margin: int = 0
    """Rows of empty cells above ``cells``. In a table with no header they may be missing samples."""
    indented: bool = False
    """Whether empty columns were dropped on the left."""
    headed: bool = False
    """Whether the format itself says that the first row holds names."""
    indexed: bool = False
    """Whether the format itself says that the first column holds IDs."""
    expects_samples_in_rows: bool = False
    """Whether the format is made for a sample in each row, so that only names can say otherwise."""
    gct: Metadata | None = None
    faults: tuple[Fault, ...] = ()
    factors: frozenset[int] = frozenset()
    """The fields that the format itself declares to be categories, though their levels are numbers."""
    is_view: bool = True
    """False for what can only describe the samples, such as a vector in a file of R's."""
    options: ReadOptions = field(default_factory=ReadOptions)
    """The flags that hold for this table's file."""
    notices: list[str] = field(default_factory=list)

    @cached_property
    def top(self) -> list[str]:
        """The first row, which may be a header."""
        return self.head(1).flat()

    def note(self, words: str) -> None:
        """Tell the user of something that was skipped or respelled."""
        self.notices.append(f"{self.where}: {words}")

    def place(self, row: int) -> str:
        """A row as messages name it."""
        return f"{self.where}, {'column' if self.cells.transposed else 'line'} {self.lines[row]}"

    def rows(self, kept: Array | slice) -> "Grid":
        """Some of the rows."""
        return replace(self, cells=self.cells.pick(kept), occupied=self.occupied[kept], lines=self.lines[kept])

    def columns(self, kept: Selection) -> "Grid":
        """Some of the columns."""
        return replace(self, cells=self.cells.pick(columns=kept))

    def filled(self) -> "Grid":
        """Without the rows of empty cells."""
        return replace(self.rows(self.occupied), margin=0)

    def head(self, count: int) -> Cells:
        """The first rows that hold anything."""
        return self.cells.pick(np.flatnonzero(self.occupied)[:count])

    def with_margin(self) -> "Grid":
        """With the empty rows above put back."""
        if not self.margin:
            return self
        above = np.arange(self.margin)
        return replace(
            self,
            cells=replace(self.cells, records=np.append(above, self.cells.records)),
            occupied=np.append(np.zeros(self.margin, bool), self.occupied),
            lines=np.append(above + 1, self.lines),
            margin=0,
        )

    def transpose(self) -> "Grid":
        """With columns for rows."""
        cells = self.filled().cells
        return replace(self, cells=cells.transpose(), occupied=cells.filled_columns(), lines=cells.fields + 1, margin=0)

    def require_no_fault(self) -> None:
        """Refuse the first error or uncalculated formula among these cells."""
        if self.faults:
            records = set(self.cells.records.tolist())
            fields = set(self.cells.fields.tolist())
            for fault in self.faults:
                if fault.record in records and fault.field in fields:
                    raise fault.error()
