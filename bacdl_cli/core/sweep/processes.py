"""``--jobs``: joblib's worker processes, which map one copy of the data."""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from bacdl_cli.core.sweep import child
from bacdl_cli.core.sweep.folder import SCRATCH
from bacdl_cli.core.sweep.plan import Run
from bacdl_cli.core.sweep.worker import Bench, Result


class Processes:
    """A pool of one for each job, so that a run goes where its stage is and a crash costs no other run."""

    def __init__(self, stored: Path, jobs: int, cores: int) -> None:
        self._stored = stored
        self._cores = {str(job): (cores + job) // jobs for job in range(jobs)}
        self._pools: dict[str, ProcessPoolExecutor] = {}

    def present(self) -> list[str]:
        return list(self._cores)

    def submit(self, name: str, run: Run) -> Future[Result]:
        if name not in self._pools:
            self._pools[name] = ProcessPoolExecutor(1, initializer=child.follow, initargs=(os.getpid(),))
        try:
            future: Future[Result] = self._pools[name].submit(child.perform, self._stored, run, self._cores[name])
        except BrokenProcessPool as error:
            future = Future()
            future.set_exception(error)
        return future

    def forget(self, name: str) -> None:
        if pool := self._pools.pop(name, None):
            pool.shutdown(kill_workers=True)


@contextmanager
def processes(bench: Bench, jobs: int, cores: int, scratch: Path) -> Iterator[Processes]:
    """``jobs`` workers that share ``cores`` cores. Their copy of the data lies in ``scratch`` while they live."""
    with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=scratch) as place:
        stored = Path(place).resolve() / "data"
        joblib.dump(bench, stored)
        workers = Processes(stored, jobs, cores)
        try:
            yield workers
        finally:
            for name in workers.present():
                workers.forget(name)
