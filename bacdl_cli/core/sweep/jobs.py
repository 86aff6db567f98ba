"""``--jobs``: tasks for joblib's pool of processes."""

import os
import pickle
import signal
import tempfile
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import cast

import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from bacdl_cli.core.sweep.child import SAFE_PATH, follow
from bacdl_cli.core.sweep.pool import POLL_SECONDS, perform_in
from bacdl_cli.core.sweep.worker import Result, Task, WorkerCache

_CACHE = WorkerCache()
"""That of a process of the pool."""


class Jobs:
    """Processes that share the cores. They leave each result in a scratch folder as soon as its run ends.

    A process that dies takes the whole pool with it. The runs that were under way are then tried one at a time, each in
    a new process, to see whose fault it was.
    """

    def __init__(self, count: int, cores: int, scratch: Path) -> None:
        self._count = count
        self._cores = cores
        self._scratch = scratch
        self._data: Path | None = None
        self._executor: ProcessPoolExecutor | None = None
        self._running: set[Future[None]] = set()
        self._alone: set[Future[None]] = set()
        """The tasks that run as suspects."""
        self._suspects = 0
        """The number of tasks that are still to run alone."""

    def perform(self, tasks: Sequence[Task], cache: WorkerCache) -> Generator[Result, None, None]:
        """Each run's result, once. The processes map one copy of a lone data set, and read several by themselves."""
        if len({task.source for task in tasks}) == 1:
            self._data = self._scratch / "data"
            joblib.dump(cache.dataset(tasks[0].digest, tasks[0].source.load), self._data)
        cache.clear()
        with _safe_path():
            try:
                yield from perform_in(self, tasks)
            finally:
                self._stop()

    def room(self, running: Sequence[Future[None]]) -> int:
        """Tasks are submitted only as they are needed, since a pool with a backlog cannot be killed cleanly."""
        return 1 if self._suspects or self._alone else 2 * self._count

    def submit(self, task: Task) -> Future[None]:
        """Begin a task, in a new pool if the last one has died."""
        count = 1 if self._suspects else self._count
        if self._executor is None:
            self._executor = ProcessPoolExecutor(count, initializer=follow, initargs=(os.getpid(),))
        try:
            future = _submit(self._executor, task, self._cores // count, self._data, self._scratch)
        except BrokenProcessPool as error:
            future = Future()
            future.set_exception(error)
        if self._suspects:
            self._suspects -= 1
            self._alone.add(future)
        self._running.add(future)
        return future

    def arrivals(self) -> Iterator[Result]:
        """The results in the scratch folder."""
        for path in sorted(self._scratch.glob("*.result")):
            result: Result = pickle.loads(path.read_bytes())
            path.unlink()
            yield result

    def fault(self, future: Future[None]) -> str | None:
        """A run is blamed for a death only if it ran alone."""
        ran_alone = future in self._alone
        self._alone.discard(future)
        self._running.discard(future)
        has_died = isinstance(future.exception(), BrokenProcessPool)
        if has_died or ran_alone:
            self._stop()
        if not has_died:
            future.result()
            return None
        if ran_alone:
            return "its process died, also when it ran alone; memory may have run out"
        self._suspects += 1
        return None

    def pause(self) -> None:
        """Wait a moment, or until a task is done."""
        wait(self._running, POLL_SECONDS, FIRST_COMPLETED)

    def _stop(self) -> None:
        if self._executor is not None:
            # A task that was submitted just now is a backlog too, until the pool's own thread has taken it.
            wait(self._running, POLL_SECONDS)
            self._executor.shutdown(kill_workers=True)
            self._executor = None


def _submit(pool: ProcessPoolExecutor, *arguments: object) -> Future[None]:
    """Submitting may start processes. They inherit a blocked Ctrl-C, so none of them hears it during its imports."""
    if not hasattr(signal, "pthread_sigmask"):
        return cast(Future[None], pool.submit(_perform, *arguments))
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return cast(Future[None], pool.submit(_perform, *arguments))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


@contextmanager
def _safe_path() -> Iterator[None]:
    """The pool starts Python with -m and -c, which would import a stranger's joblib.py from the working folder."""
    if os.environ.get("PYTHONSAFEPATH"):
        yield
        return
    os.environ["PYTHONSAFEPATH"] = SAFE_PATH
    try:
        yield
    finally:
        del os.environ["PYTHONSAFEPATH"]


def _perform(task: Task, cores: int, stored: Path | None, scratch: Path) -> None:
    read = partial(joblib.load, stored, mmap_mode="r") if stored else None
    for result in _CACHE.perform(task, cores, read):
        with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
            pickle.dump(result, file)
        os.rename(file.name, f"{file.name}.result")
