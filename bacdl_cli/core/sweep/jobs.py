"""``--jobs``: tasks for joblib's pool of processes."""

import os
import pickle
import signal
import tempfile
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import cast

import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from bacdl_cli.core.sweep.child import SAFE_PATH, follow
from bacdl_cli.core.sweep.plan import Run
from bacdl_cli.core.sweep.worker import Result, Task, WorkerCache, divided, left_of

POLL_SECONDS = 0.05
_CACHE = WorkerCache()
"""That of a process of the pool."""


@dataclass(frozen=True)
class Jobs:
    """Processes that share the cores. They leave each result in a scratch folder as soon as its run ends."""

    count: int
    cores: int
    scratch: Path

    def perform(self, tasks: Sequence[Task], cache: WorkerCache) -> Generator[Result, None, None]:
        """Each run's result, once. The processes map one copy of a lone data set, and read several by themselves."""
        stored = None
        if len({task.source for task in tasks}) == 1:
            stored = self.scratch / "data"
            joblib.dump(cache.dataset(tasks[0].digest, tasks[0].source.load), stored)
        cache.clear()
        ended: set[Run] = set()
        tasks = divided(tasks, self.count)
        while tasks:
            yield from self._until_a_death(tasks, stored, ended)
            # A process that dies takes the pool with it. The runs that were under way are tried alone, to see whose
            # fault it was.
            for task in left_of(tasks, ended)[: self.count]:
                suspect = task.runs[0]
                yield from self._until_a_death([replace(task, runs=(suspect,))], stored, ended)
                if suspect not in ended:
                    ended.add(suspect)
                    yield Result(suspect, error="its process died, also when it ran alone; memory may have run out")
            tasks = left_of(tasks, ended)

    def _until_a_death(self, tasks: Sequence[Task], stored: Path | None, ended: set[Run]) -> Iterator[Result]:
        with _safe_path():
            yield from self._in_one_pool(tasks, stored, ended)

    def _in_one_pool(self, tasks: Sequence[Task], stored: Path | None, ended: set[Run]) -> Iterator[Result]:
        count = min(self.count, len(tasks))
        pool = ProcessPoolExecutor(count, initializer=follow, initargs=(os.getpid(),))
        # Submitted as they are needed, as joblib's own Parallel does: a pool with a backlog cannot be killed cleanly.
        futures = (_submit(pool, task, self.cores // count, stored, self.scratch) for task in tasks)
        pending: set[Future[None]] = set()
        try:
            while pending := pending | set(islice(futures, 2 * count - len(pending))):
                done, pending = wait(pending, POLL_SECONDS, FIRST_COMPLETED)
                for path in sorted(self.scratch.glob("*.result")):
                    result = pickle.loads(path.read_bytes())
                    path.unlink()
                    if result.run not in ended:
                        ended.add(result.run)
                        yield result
                for future in done:
                    future.result()
        except BrokenProcessPool:
            return
        finally:
            # A task that was submitted just now is a backlog too, until the pool's own thread has taken it.
            wait(pending, POLL_SECONDS)
            pool.shutdown(kill_workers=True)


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
