"""Label all samples of an input, and write the files that have a row for each. Only sums stay in memory.

Each number is looked up in a table of its spellings, padded with zero bytes, which are then dropped all at once.
"""

import io
import json
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import IO, Literal

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.predictors import Prediction
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs.chunks import Chunks
from bacdl_cli.core.utils.spreadsheet import csv_cell

Form = Literal["lines", "json"]
"""How the labels are to be printed: one a line, or as the JSON lists ``labels``, ``confidence`` and ``sample_ids``."""

SPOOLED_BYTES = 1 << 22

LABELS_HEADER = b"sample,label,confidence\n"
LINES_AT_ONCE = 65536
_STEPS = 10_000
"""Four digits are looked up at once."""


@dataclass(frozen=True, eq=False)
class Job:
    """What to work out for each chunk, and where it goes. The functions get a chunk and its rows in the input."""

    k: int
    predict: Callable[[Dataset, slice], Prediction]
    form: Form | None = None
    table: Path | None = None
    """labels.csv, or a file like it."""
    embedding: Path | None = None
    dimensions: int = 0
    """Of the embedding."""
    stability_of: Callable[[Dataset, slice, Array], Array] | None = None
    """Computes the samples' stability. It gets their labels too."""
    stability: Path | None = None
    """stability.csv."""
    by_k: Path | None = None
    """labels_by_k.csv."""
    predict_by_k: Mapping[int, Callable[[Dataset, slice], Prediction]] = field(default_factory=dict)
    names: list[str] | None = None
    """Of the clusters. The table then has a column ``name``."""
    marks_guided: bool = False
    """Whether it has a column ``guided`` too, with 1 for a sample whose class the guide gave."""


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums over the samples with each label. The first entry is for -1."""

    sizes: Array
    confidence: Array
    stability: Array
    unlike: int = 0
    """Of all new samples, those that resemble none of the fitted ones."""

    def __add__(self, other: "Tally") -> "Tally":
        sums = self.sizes + other.sizes, self.confidence + other.confidence, self.stability + other.stability
        return Tally(*sums, self.unlike + other.unlike)


@dataclass(eq=False)
class Labelled:
    """All that is kept of an input's labels."""

    tally: Tally
    _spools: dict[str, IO[bytes]] = field(default_factory=dict)

    def spool(self, name: str, text: bytes) -> None:
        """Keep more text to print, on disk once there is much."""
        if name not in self._spools:
            self._spools[name] = tempfile.SpooledTemporaryFile(SPOOLED_BYTES)  # noqa: SIM115
        self._spools[name].write(text)

    def text(self, form: Form) -> Iterator[str]:
        """In pieces, and only once: a label a line, or the members of a JSON object."""
        if form == "lines":
            yield from self._drained("labels", 0)
            return
        for name, before in (("labels", ""), ("confidence", ", "), ("sample_ids", ", ")):
            yield f'{before}"{name}": '
            if name in self._spools:
                yield "["
                yield from self._drained(name, len(", "))
                yield "]"
            else:
                yield "null"

    def _drained(self, name: str, start: int) -> Iterator[str]:
        with self._spools.pop(name) as spool:
            spool.seek(start)
            while piece := spool.read(SPOOLED_BYTES):
                yield piece.decode()


def rows_of(prediction: Prediction, chunk: Dataset, at: slice) -> Prediction:
    """With its first argument bound, the ``predict`` of a job whose labels are known already."""
    return prediction[at]


def _npy_header(samples: int, width: int) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (samples, width)})
    return header.getvalue()


def label_input(source: Dataset | Chunks, job: Job) -> Labelled:
    """Do the job for a dataset, or for one chunk after another. Its files must be drafts, in case this fails."""
    if isinstance(source, Dataset):
        samples = source.samples
        parts = iter([_label(job, source, slice(0, source.samples))])
    else:
        samples = source.source.samples
        parts = source.map(partial(_label, job))
    labelled = Labelled(Tally(np.zeros(job.k + 1, np.int64), np.zeros(job.k + 1), np.zeros(job.k + 1)))
    with ExitStack() as stack:
        files = {}
        for path, header in _headers(job, samples).items():
            files[path] = stack.enter_context(path.open("wb"))
            files[path].write(header)
        for part in parts:
            labelled.tally += part.tally
            for name, text in part.printed.items():
                labelled.spool(name, text)
            for path, rows in part.rows.items():
                files[path].write(rows)
    return labelled


def _headers(job: Job, samples: int) -> dict[Path, bytes]:
    columns = ["label", "confidence"]
    if job.names:
        columns.append("name")
    if job.marks_guided:
        columns.append("guided")
    tables = {job.table: columns, job.stability: ["stability"], job.by_k: [f"k{k}" for k in job.predict_by_k]}
    headers = {path: (",".join(["sample", *names]) + "\n").encode() for path, names in tables.items() if path}
    if job.embedding:
        headers[job.embedding] = _npy_header(samples, job.dimensions)
    return headers


@dataclass(frozen=True, eq=False)
class _Part:
    """What some consecutive samples add to the sums, to each file, and to each list that is printed."""

    tally: Tally
    rows: dict[Path, bytes]
    printed: dict[str, bytes]


def _label(job: Job, chunk: Dataset, at: slice) -> _Part:
    prediction = job.predict(chunk, at)
    stability = job.stability_of(chunk, at, prediction.labels) if job.stability_of else np.zeros(chunk.samples)
    rows = {}
    if job.table:
        more = [name_cells(prediction.labels, job.names)] if job.names else []
        if job.marks_guided:
            more.append(label_cells(np.isin(np.arange(chunk.samples), chunk.guided).astype(int)))
        rows[job.table] = label_rows(at.start, chunk.ids, prediction, *more)
    if job.stability:
        rows[job.stability] = table_rows(at.start, chunk.ids, share_cells(stability))
    if job.by_k:
        columns = [label_cells(predict(chunk, at).labels) for predict in job.predict_by_k.values()]
        rows[job.by_k] = table_rows(at.start, chunk.ids, *columns)
    if job.embedding:
        rows[job.embedding] = np.asarray(prediction.embedding, "<f4").tobytes()
    sizes, confidences, stabilities = (
        np.bincount(prediction.labels + 1, weights, job.k + 1) for weights in (None, prediction.confidence, stability)
    )
    tally = Tally(sizes, confidences, stabilities, prediction.unlike)
    return _Part(tally, rows, _printed(job.form, prediction, chunk))


def _printed(form: Form | None, prediction: Prediction, chunk: Dataset) -> dict[str, bytes]:
    if form is None:
        return {}
    labels = label_cells(prediction.labels)
    if form == "lines":
        return {"labels": joined(labels, b"\n")}
    lists = {"labels": joined(b", ", labels), "confidence": joined(b", ", share_cells(prediction.confidence))}
    if chunk.ids:
        without_brackets = json.dumps(chunk.ids)[1:-1]
        lists["sample_ids"] = f", {without_brackets}".encode()
    return lists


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
