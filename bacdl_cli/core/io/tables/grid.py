"""A table's cells, with what messages need to point at them in the file."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bacdl_cli.core.io.common.cells import UNCALCULATED
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.tables.records import Cells, Selection
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError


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
            records, fields = set(self.cells.records.tolist()), set(self.cells.fields.tolist())
            for fault in self.faults:
                if fault.record in records and fault.field in fields:
                    raise fault.error()
