"""Label an input chunk by chunk. Whoever labels a chunk writes it, and only sums and text to print come back."""

import io
import json
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Literal

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.predictors.base import Prediction
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs import samplefiles
from bacdl_cli.core.runs.chunks import Chunks
from bacdl_cli.core.runs.samplefiles import joined, label_cells, share_cells

Form = Literal["lines", "json"]
"""How the labels are to be printed: one a line, or as the JSON lists ``labels``, ``confidence`` and ``sample_ids``."""

SPOOLED_BYTES = 1 << 22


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
    judge: Callable[[Dataset, slice, Array], Array] | None = None
    """The samples' stability, given their labels too."""
    stability: Path | None = None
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


def label_chunks(chunks: Chunks, job: Job) -> Labelled:
    """Do the job. Its paths must be absolute, and in one draft folder that is dropped if this fails."""
    labelled = Labelled(Tally(np.zeros(job.k + 1, np.int64), np.zeros(job.k + 1), np.zeros(job.k + 1)))
    with ExitStack() as stack:
        headers = {
            job.table: samplefiles.LABELS_HEADER[:-1]
            + b",name" * bool(job.names)
            + b",guided" * job.marks_guided
            + b"\n",
            job.stability: samplefiles.STABILITY_HEADER,
            job.by_k: ",".join(["sample", *(f"k{k}" for k in job.predict_by_k)]).encode() + b"\n",
            job.embedding: _npy_header(chunks.source.samples, job.dimensions),
        }
        files = {path: stack.enter_context(_InParts.at(path, header)) for path, header in headers.items() if path}
        for at, (tally, printed) in zip(chunks.ranges, chunks.map(partial(_label, job, files)), strict=True):
            labelled.tally += tally
            for name, text in printed.items():
                labelled.spool(name, text)
            for file in files.values():
                file.append(at)
    return labelled


@dataclass(frozen=True)
class _InParts:
    """A file of rows. Each chunk writes a part of its own, and one process joins them, which is safe on NFS too."""

    path: Path
    parts: Path

    @classmethod
    @contextmanager
    def at(cls, path: Path, header: bytes) -> Iterator["_InParts"]:
        path.write_bytes(header)
        parts = Path(tempfile.mkdtemp(dir=path.parent))
        try:
            yield cls(path, parts)
        finally:
            # Moved first, so that a chunk still under way cannot add to it.
            shutil.rmtree(parts.rename(parts.with_suffix(".spent")))

    def write_part(self, at: slice, rows: bytes) -> None:
        draft = self.parts / f"{uuid.uuid4().hex}.draft"
        draft.write_bytes(rows)
        draft.replace(self.parts / str(at.start))

    def append(self, at: slice) -> None:
        part = self.parts / str(at.start)
        with self.path.open("ab") as file:
            file.write(part.read_bytes())
        part.unlink()


def _label(job: Job, files: dict[Path, _InParts], chunk: Dataset, at: slice) -> tuple[Tally, dict[str, bytes]]:
    """One chunk. Done twice, even at once, it leaves the same bytes."""
    prediction = job.predict(chunk, at)
    stability = job.judge(chunk, at, prediction.labels) if job.judge else np.zeros(chunk.samples)
    if job.table:
        more = [samplefiles.name_cells(prediction.labels, job.names)] if job.names else []
        more += [label_cells(np.isin(np.arange(chunk.samples), chunk.guided).astype(int))] * job.marks_guided
        files[job.table].write_part(at, samplefiles.label_rows(at.start, chunk.ids, prediction, *more))
    if job.stability:
        files[job.stability].write_part(at, samplefiles.table_rows(at.start, chunk.ids, share_cells(stability)))
    if job.by_k:
        columns = [label_cells(predict(chunk, at).labels) for predict in job.predict_by_k.values()]
        files[job.by_k].write_part(at, samplefiles.table_rows(at.start, chunk.ids, *columns))
    if job.embedding:
        files[job.embedding].write_part(at, np.asarray(prediction.embedding, "<f4").tobytes())
    sizes, confidences, stabilities = (
        np.bincount(prediction.labels + 1, weights, job.k + 1) for weights in (None, prediction.confidence, stability)
    )
    return Tally(sizes, confidences, stabilities, prediction.unlike), _printed(job.form, prediction, chunk)


def _printed(form: Form | None, prediction: Prediction, chunk: Dataset) -> dict[str, bytes]:
    if form is None:
        return {}
    labels = label_cells(prediction.labels)
    if form == "lines":
        return {"labels": joined(labels, b"\n")}
    lists = {"labels": joined(b", ", labels), "confidence": joined(b", ", share_cells(prediction.confidence))}
    return lists | ({"sample_ids": b", " + json.dumps(chunk.ids)[1:-1].encode()} if chunk.ids else {})
