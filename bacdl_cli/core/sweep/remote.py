"""``--scheduler``: tasks for a Dask cluster, whose scheduler places them and repeats those that it loses."""

import pickle
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from distributed import Future, KilledWorker, Queue

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.sweep.inputs import DataFiles, Outline
from bacdl_cli.core.sweep.plan import Plan
from bacdl_cli.core.sweep.pool import POLL_SECONDS, perform_in
from bacdl_cli.core.sweep.worker import Result, Task, WorkerCache, reason_for
from bacdl_cli.core.utils.dask import Cluster
from bacdl_cli.core.utils.errors import InputError

_RESUMES = "the same command resumes"

IDLE_SECONDS = 10
"""An idle worker then frees the data, which Dask does not know of and so could never take from a paused worker."""

_CACHE, _TURN = WorkerCache(), threading.Lock()
_release: threading.Timer | None = None


class Remote:
    """Runs on a Dask cluster. If a worker cannot read an input, the command reads it into ``cache`` and sends it."""

    def __init__(self, cluster: Cluster, cache: WorkerCache) -> None:
        self._cluster, self._client, self._cache = cluster, cluster.client, cache
        self._sends = False
        self._sent: tuple[str, Future] | None = None

    def outline(self, source: DataFiles, plan: Plan, cores: int) -> Outline:
        """Read a data set and check the plan against it."""
        source = source.absolute()
        while not self._sends:
            with self._cluster.losses_explained(_RESUMES):
                future = self._client.submit(outline, source, source.stamp(), plan, pure=False)
                while not future.done():
                    self.pause()
                    self.room([future])
                error = None if future.cancelled() else future.exception()
                if isinstance(error, OutOfReach | PermissionError):
                    self._start_sending()
                elif error:
                    raise error if isinstance(error, InputError) else InputError(f"{source.inputs[0]}: {_lost(error)}")
                elif not future.cancelled():
                    found: Outline = future.result()
                    return found
        return self._cache.outline(source, plan, cores)

    def perform(self, tasks: Sequence[Task]) -> Generator[Result, None, None]:
        """Each run's result, once."""
        with self._cluster.losses_explained(_RESUMES), closing(Queue(client=self._client)) as self._queue:
            yield from perform_in(self, tasks)

    def room(self, running: Sequence[Future]) -> int:
        """A task for each worker, since one with several threads would take several and do them in turn."""
        sent_data = [self._sent[1]] if self._sent else []
        active, paused = self._cluster.workers([*running, *sent_data])
        return len(active) + paused

    def submit(self, task: Task) -> Future:
        """Begin a task, and send its data first if the workers cannot read them."""
        task = replace(task, source=task.source.absolute())
        is_sent = self._sent is not None and self._sent[0] == task.digest and not self._sent[1].cancelled()
        if self._sends and not is_sent:
            self._sent = task.digest, self._cluster.hold(self._cache.dataset(task.digest, task.source.load))
        data = self._sent[1] if self._sent else None
        return self._client.submit(perform, task, task.source.stamp(), data, self._queue.name, pure=False)

    def arrivals(self) -> list[Result]:
        """The results that workers have put in the queue."""
        return [pickle.loads(message) for message in self._queue.get(batch=True)]

    def fault(self, future: Future) -> str | None:
        """Dask has already retried a task whose worker died, so any error but an unreachable file is the run's."""
        error = None if future.cancelled() else future.exception()
        if isinstance(error, OutOfReach):
            self._start_sending()
            return None
        return _lost(error) if error else None

    def pause(self) -> None:
        """Wait a moment."""
        time.sleep(POLL_SECONDS)

    def _start_sending(self) -> None:
        if not self._sends:
            self._cluster.progress.note(
                "a Dask worker cannot read the input at its path, so the data are sent from here"
            )
        self._sends = True


def _lost(error: BaseException) -> str:
    if isinstance(error, KilledWorker):
        return f"its worker died {error.allowed_failures + 1} times; memory may have run out"
    return reason_for(error)


class OutOfReach(Exception):
    """This worker does not see the command's files."""


def outline(source: DataFiles, stamp: object, plan: Plan) -> Outline:
    """Read a data set here, so that its values need not pass through the command."""
    _require_files(source, stamp)
    with _turn() as cores:
        return _CACHE.outline(source, plan, cores)


def perform(task: Task, stamp: object, sent: Dataset | None, queue_name: str) -> None:
    """Put each result in the command's queue as soon as its run ends."""
    from distributed import Queue

    if sent is None:
        _require_files(task.source, stamp)
    queue = Queue(queue_name)
    try:
        with _turn() as cores:
            for result in _CACHE.perform(task, cores, (lambda: sent) if sent else None):
                queue.put(pickle.dumps(result))
    finally:
        queue.close()


def _require_files(source: DataFiles, stamp: object) -> None:
    try:
        if source.stamp() == stamp:
            return
    except PermissionError:
        pass
    raise OutOfReach


@contextmanager
def _turn() -> Iterator[int]:
    """The worker's threads, for one run at a time: so it needs the memory of one, and measures each alone."""
    from distributed import get_worker

    global _release
    with _TURN:
        if _release:
            _release.cancel()
        try:
            yield get_worker().state.nthreads
        finally:
            _release = threading.Timer(IDLE_SECONDS, _clear)
            _release.daemon = True
            _release.start()


def _clear() -> None:
    with _TURN:
        _CACHE.clear()
