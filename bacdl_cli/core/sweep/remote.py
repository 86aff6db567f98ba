"""``--scheduler``: tasks for a Dask cluster, whose scheduler places them and repeats those that it loses."""

import pickle
import time
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from distributed import Future, KilledWorker, Queue

from bacdl_cli.core.sweep import remote_worker
from bacdl_cli.core.sweep.inputs import Source
from bacdl_cli.core.sweep.outline import Outline
from bacdl_cli.core.sweep.plan import Plan, Run
from bacdl_cli.core.sweep.remote_worker import OutOfReach
from bacdl_cli.core.sweep.tasks import Result, Task, divided, left_of
from bacdl_cli.core.sweep.worker import Bench, reason_for
from bacdl_cli.core.utils.daskclient import Cluster
from bacdl_cli.core.utils.errors import InputError

POLL_SECONDS = 0.05
_RESUMES = "the same command resumes"


class Remote:
    """Workers read the files themselves. Only where one cannot does the command read them, on ``bench``, and send."""

    def __init__(self, cluster: Cluster, bench: Bench) -> None:
        self._cluster, self._client, self._bench = cluster, cluster.client, bench
        self._sends = False
        self._sent: tuple[str, Future] | None = None

    def outline(self, source: Source, plan: Plan, cores: int) -> Outline:
        """Read a data set and check the plan against it."""
        source = source.absolute()
        while not self._sends:
            with self._cluster.losses_explained(_RESUMES):
                future = self._client.submit(remote_worker.outline, source, source.stamp(), plan, pure=False)
                while not future.done():
                    time.sleep(POLL_SECONDS)
                    self._room([future])
                error = None if future.cancelled() else future.exception()
                if isinstance(error, OutOfReach | PermissionError):
                    self._start_sending()
                elif error:
                    raise error if isinstance(error, InputError) else InputError(f"{source.inputs[0]}: {_lost(error)}")
                elif not future.cancelled():
                    found: Outline = future.result()
                    return found
        return self._bench.outline(source, plan, cores)

    def perform(self, tasks: Sequence[Task]) -> Generator[Result, None, None]:
        """Each run's result, once. With no worker it waits for one."""
        with self._cluster.losses_explained(_RESUMES), closing(Queue(client=self._client)) as queue:
            waiting = deque(divided(tasks, self._room([])))
            running: dict[Future, Task] = {}
            ended: set[Run] = set()
            while waiting or running:
                room = self._room(list(running))
                done = [future for future in running if future.done()]
                for result in map(pickle.loads, queue.get(batch=True)):
                    if result.run not in ended:
                        ended.add(result.run)
                        yield result
                for future in done:
                    rest = left_of([running.pop(future)], ended)
                    error = None if future.cancelled() else future.exception()
                    if isinstance(error, OutOfReach):
                        self._start_sending()
                    elif error and rest:
                        ended.add(rest[0].runs[0])
                        yield Result(rest[0].runs[0], error=_lost(error))
                    waiting.extendleft(left_of(rest, ended))
                # A task for each worker, since one with several threads would take several and do them in turn.
                while waiting and len(running) < max(room, 1):
                    task = waiting.popleft()
                    running[self._submit(task, queue.name)] = task
                time.sleep(POLL_SECONDS)

    def _submit(self, task: Task, queue_name: str) -> Future:
        task = replace(task, source=task.source.absolute())
        if self._sends and (not self._sent or self._sent[0] != task.digest or self._sent[1].cancelled()):
            self._sent = task.digest, self._cluster.hold(self._bench.dataset(task.digest, task.source.load))
        sent = self._sent and self._sent[1]
        return self._client.submit(remote_worker.perform, task, task.source.stamp(), sent, queue_name, pure=False)

    def _room(self, futures: Sequence[Future]) -> int:
        """How many tasks the cluster can work on now."""
        active, paused = self._cluster.workers([*futures, *(self._sent or ())[1:]])
        return len(active) + paused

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
