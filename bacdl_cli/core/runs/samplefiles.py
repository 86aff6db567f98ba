"""Text with a line per sample, made in bulk: the rows of labels.csv and stability.csv, and what is printed.

Each number is looked up in a table of its spellings, padded with zero bytes, which are then dropped all at once.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from bacdl_cli.core.methods.predictors.base import Prediction
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.spreadsheet import csv_cell

LABELS_HEADER = b"sample,label,confidence\n"
LINES_AT_ONCE = 65536
_STEPS = 10_000
"""Four digits are looked up at once."""


def label_cells(labels: Array) -> Array:
    """Labels from -1, spelled."""
    spellings = np.array([b"%d" % label for label in range(-1, int(labels.max(initial=0)) + 1)])
    return spellings.take(labels + 1)


def name_cells(labels: Array, names: Sequence[str]) -> Array:
    """The clusters' names, as text; nothing for -1."""
    return np.array([csv_cell(name).encode() for name in (*names, "")]).take(labels)


def share_cells(shares: Array) -> Array:
    """Numbers from 0 to 1 with four decimals; nothing for NaN."""
    steps = np.rint(np.clip(shares, 0, 1, dtype=np.float64) * _STEPS)
    return _shares().take(np.where(np.isnan(steps), _STEPS + 1, steps).astype(np.intp))


def joined(*columns: Array | bytes) -> bytes:
    """Per sample, its cell of each column in turn. Plain bytes stand for the same cell throughout."""
    arrays = [np.asarray(column) for column in columns]
    lines = np.empty(max(array.size for array in arrays), [("", array.dtype) for array in arrays])
    for name, array in zip(lines.dtype.names or (), arrays, strict=True):
        lines[name] = array
    return lines.tobytes().translate(None, b"\0")


def table_rows(start: int, ids: Sequence[str] | None, *columns: Array) -> bytes:
    """CSV rows: a sample's ID, or else its row counted from ``start``; then its cells."""
    separated = (part for column in columns for part in (b",", column))
    if not ids:
        return joined(*_row_cells(start, len(columns[0])), *separated, b"\n")
    rests = joined(*separated, b"\xff").split(b"\xff")  # No UTF-8 text holds that byte.
    return b"".join([csv_cell(name).encode() + rest + b"\n" for name, rest in zip(ids, rests, strict=False)])


def label_rows(start: int, ids: Sequence[str] | None, prediction: Prediction, *more: Array) -> bytes:
    """These samples' rows of labels.csv."""
    return table_rows(start, ids, label_cells(prediction.labels), share_cells(prediction.confidence), *more)


def write_labels(path: Path, prediction: Prediction, ids: Sequence[str] | None) -> None:
    """labels.csv: a sample's ID, or else its row from 0; its label; its confidence."""
    with path.open("wb") as file:
        file.write(LABELS_HEADER)
        for start in range(0, len(prediction.labels), LINES_AT_ONCE):
            at = slice(start, start + LINES_AT_ONCE)
            file.write(label_rows(start, ids and ids[at], prediction[at]))


def _row_cells(start: int, count: int) -> tuple[Array, Array]:
    """Rising numbers in two columns: the leading digits, and the last four."""
    high, low = np.divmod(np.arange(start, start + count), _STEPS)
    leading = np.array([b"%d" % value if value else b"" for value in range(high[0], high[-1] + 1)])
    padded = _four_digits()
    return leading.take(high - high[0]), np.where(high > 0, padded.take(low), _unpadded().take(low))


@cache
def _unpadded() -> Array:
    return np.arange(_STEPS).astype("S4")


@cache
def _four_digits() -> Array:
    return np.strings.zfill(_unpadded(), 4)


@cache
def _shares() -> Array:
    return np.concatenate([np.strings.add(b"0.", _four_digits()), [b"1.0000", b""]])
