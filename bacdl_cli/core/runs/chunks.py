"""Apply a function to every chunk of an input's rows, on this machine's threads or on the workers of a Dask cluster.

Where the chunks end depends on the input alone, so a result does not depend on who works them out.
"""

import itertools
import math
import os
import socket
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from bacdl_cli.core.data.dataset import BLOCK_ROWS, Dataset
from bacdl_cli.core.data.sampling import LARGE
from bacdl_cli.core.io.common.options import Input, ReadOptions
from bacdl_cli.core.io.row_source import NotChunkable, RowSource, open_rows
from bacdl_cli.core.utils.dask import Cluster, connect
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import Progress
from bacdl_cli.core.utils.parallel import parallel_map, threads, usable_cores

T = TypeVar("T")
U = TypeVar("U")

CHUNK_CELLS = 1 << 23
MOST_ROWS = 1 << 15
WIDE = 4096
"""From so many cells a row, the sample outweighs the labels and the embedding of millions."""
AHEAD = 4
"""Tasks handed out at once, per thread. Only so many results wait to be taken."""
BUNDLE = 4
"""The most chunks in one task of a cluster, whose scheduler spends some milliseconds on each task."""
PATIENCE = 2
"""Seconds without a result before we look whether any worker is left."""
_UNSAVED = "nothing was saved"


def chunked_source(inputs: Sequence[Input | Path], options: ReadOptions, scheduler: str | None) -> RowSource | None:
    """The input, if it is to be read in chunks: because it is large and can be, or for a ``scheduler``."""
    try:
        source = open_rows(inputs, options)
    except NotChunkable as error:
        if scheduler:
            raise InputError(
                f"--scheduler needs an input that workers can read in chunks, but {error}; "
                "convert it with: bacdl preprocess INPUT -o data.zarr"
            ) from error
        return None
    # The sample of a chunked input is a copy, and that of a file that is mapped whole is none.
    better_mapped = source.suffix == ".npz" and sum(source.widths) > WIDE
    return source if scheduler or (source.samples > LARGE and not better_mapped) else None


class Chunks:
    """The chunks of a source, worked through on the threads of the enclosing ``threads`` block."""

    def __init__(self, source: RowSource) -> None:
        self.source = source
        self.rows = _chunk_rows(source)
        self.ranges = [
            slice(start, min(start + self.rows, source.samples)) for start in range(0, source.samples, self.rows)
        ]

    def map(self, function: Callable[[Dataset, slice], T]) -> Iterator[T]:
        """``function(chunk, its rows in the input)`` for each chunk, in order.

        The function must pickle, and may be called again for a chunk whose worker was lost.
        """
        return self.each(partial(_on_chunk, self.source, function), self.ranges)

    def each(self, function: Callable[[U], T], items: Sequence[U]) -> Iterator[T]:
        """``map`` for work that is not about one chunk."""
        step = AHEAD * usable_cores()
        for start in range(0, len(items), step):
            yield from parallel_map(function, items[start : start + step])

    def require_writable(self, folder: Path) -> None:
        """Refuse a folder of ours in which those who work through the chunks cannot write."""


class DaskChunks(Chunks):
    """The chunks of a source that every worker can read at the same path."""

    def __init__(self, source: RowSource, cluster: Cluster) -> None:
        super().__init__(source)
        self._cluster, self._client = cluster, cluster.client
        self._needs = {source.path: os.R_OK}
        self._allowed: set[str] = set()

    def each(self, function: Callable[[U], T], items: Sequence[U]) -> Iterator[T]:
        name = f"bacdl-{uuid.uuid4().hex}"

        def submit() -> list[Any]:
            batch = dict(itertools.islice(left, AHEAD * self._threads()))
            # Keys with one name form a group, which the scheduler deals out to whichever worker is idle.
            keys = [(name, number) for number in batch]
            return list(self._client.map(_on_worker, list(batch.values()), key=keys, job=job)) if batch else []

        with self._cluster.losses_explained(_UNSAVED):
            size = min(BUNDLE, math.ceil(len(items) / (AHEAD * self._threads()))) or 1
            left = ((start, tuple(items[start : start + size])) for start in range(0, len(items), size))
            job = self._cluster.hold(function)
            running = submit()
            while running:
                following = submit()
                while running:
                    yield from self._result(running.pop(0))
                running = following

    def require_writable(self, folder: Path) -> None:
        self._needs[folder] = os.W_OK
        self._allowed.clear()
        with self._cluster.losses_explained(_UNSAVED):
            self._threads()

    def _threads(self) -> int:
        """The cluster's threads, or 1 while it has none. A worker that is new must reach the input and the output."""
        active = self._cluster.workers()[0]
        joined = list(active.keys() - self._allowed)
        if joined:
            self._require_access(joined)
        return sum(active.values()) or 1

    def _require_access(self, joined: list[str]) -> None:
        for path, mode in self._needs.items():
            answers = self._client.run(os.access, path, mode, workers=joined, on_error="ignore")
            if refusing := [worker for worker, allowed in answers.items() if not allowed]:
                raise InputError(
                    f"the Dask worker {refusing[0]} cannot {'read' if mode == os.R_OK else 'write in'} {path}; "
                    "every worker must reach the input and the output at the same path, and run as the same user"
                )
        self._allowed.update(joined)

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        while True:
            try:
                return future.result(timeout=PATIENCE)
            except TimeoutError:
                self._threads()
            except KilledWorker as error:
                raise InputError("one Dask worker after another died on one chunk; give each more memory") from error
            except Exception:
                self._threads()  # The cause may be a worker that has only just joined.
                raise


@contextmanager
def open_chunks(source: RowSource, scheduler: str | None, progress: Progress) -> Iterator[Chunks]:
    """The source's chunks: on the cluster at the address ``scheduler``, or else here."""
    if scheduler is None:
        yield Chunks(source)
    else:
        with connect(scheduler, progress) as cluster:
            yield DaskChunks(source, cluster)


def _chunk_rows(source: RowSource) -> int:
    """About ``CHUNK_CELLS`` cells, or else the store's own chunk; but up to a quarter of one that is very large."""
    width = sum(source.widths)
    usual = min(2 ** int(math.log2(max(CHUNK_CELLS // width, 1))), MOST_ROWS)
    pieces = min(4, math.ceil(source.chunk_rows * width / (4 * CHUNK_CELLS)))
    return BLOCK_ROWS * math.ceil(max(usual, source.chunk_rows / pieces) / BLOCK_ROWS)


def _on_chunk(source: RowSource, function: Callable[[Dataset, slice], T], at: slice) -> T:
    return function(source.load(at.start, at.stop), at)


def _on_worker(bundle: Sequence[U], job: Callable[[U], T]) -> list[T]:
    try:
        with threads(1):
            return list(map(job, bundle))
    except OSError as error:
        raise InputError(
            f"a Dask worker on {socket.gethostname()} cannot use {error.filename or 'a file'} ({error.strerror}); "
            "every worker must reach the input and the output at the same path"
        ) from error
