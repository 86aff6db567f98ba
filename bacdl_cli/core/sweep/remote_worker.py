"""What runs on a Dask cluster's own processes."""

import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.sweep.inputs import Source
from bacdl_cli.core.sweep.outline import Outline
from bacdl_cli.core.sweep.plan import Plan
from bacdl_cli.core.sweep.tasks import Task
from bacdl_cli.core.sweep.worker import Bench

IDLE_SECONDS = 10
"""An idle worker then frees the data, which Dask does not know of and so could never take from a paused worker."""

_BENCH, _TURN = Bench(), threading.Lock()
_release: threading.Timer | None = None


class OutOfReach(Exception):
    """This worker does not see the command's files."""


def outline(source: Source, stamp: object, plan: Plan) -> Outline:
    """Read a data set here, so that its values need not pass through the command."""
    _require_files(source, stamp)
    with _turn() as cores:
        return _BENCH.outline(source, plan, cores)


def perform(task: Task, stamp: object, sent: Dataset | None, queue_name: str) -> None:
    """Put each result in the command's queue as soon as its run ends."""
    from distributed import Queue

    if sent is None:
        _require_files(task.source, stamp)
    queue = Queue(queue_name)
    try:
        with _turn() as cores:
            for result in _BENCH.perform(task, cores, (lambda: sent) if sent else None):
                queue.put(pickle.dumps(result))
    finally:
        queue.close()


def _require_files(source: Source, stamp: object) -> None:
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
        _BENCH.clear()
