"""A rectangle of text cells, kept as a string a line: a string a cell would take many times the time and memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.numeric.arrays import Array

JOINT = "\x01"
"""Between the cells of a record. No text holds it, so nothing needs quotes."""
BLANK = JOINT + " \t\n\N{NO-BREAK SPACE}"
Selection = Array | Sequence[int] | slice
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Cells:
    """Some fields of some records. Choosing rows or columns and transposing split nothing."""

    records: Array
    size: int
    """The number of fields in every record."""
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
        first, last = int(self.fields.min()), int(self.fields.max())
        kept = self.records.tolist()
        if first:
            kept = (
                [record.split(JOINT, first)[-1] for record in kept]
                if first < self.size / 2
                else [JOINT.join(record.rsplit(JOINT, self.size - first)[1:]) for record in kept]
            )
        if first == last:
            kept = [record.partition(JOINT)[0] for record in kept]
        elif (np.diff(self.fields) != 1).any() or self.size - last > last - first:
            places = (self.fields - first).tolist()
            split = (record.split(JOINT, last - first + 1) for record in kept)
            kept = [JOINT.join([cells[at] for at in places]) for cells in split]
        elif last < self.size - 1:
            kept = [record.rsplit(JOINT, self.size - 1 - last)[0] for record in kept]
        return JOINT.join(kept)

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
