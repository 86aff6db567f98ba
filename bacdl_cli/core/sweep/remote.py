"""``--scheduler``: tasks for a Dask cluster, whose scheduler places them and repeats those that it loses."""

import pickle
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from distributed import Client, Future, KilledWorker, Queue

from bacdl_cli.core.sweep import remote_worker
from bacdl_cli.core.sweep.inputs import Source
from bacdl_cli.core.sweep.outline import Outline
from bacdl_cli.core.sweep.plan import Plan, Run
from bacdl_cli.core.sweep.remote_worker import OutOfReach
from bacdl_cli.core.sweep.tasks import Result, Task, divided, left_of
from bacdl_cli.core.sweep.worker import Bench, reason_for
from bacdl_cli.core.utils.daskclient import ClusterError, require_same_version
from bacdl_cli.core.utils.errors import InputError

POLL_SECONDS = 0.05


class Cluster:
    """Workers read the files themselves. Only where one cannot does the command read them, on ``bench``, and send."""

    def __init__(self, client: Client, address: str, bench: Bench, notify: Callable[[str], None]) -> None:
        self._client, self._address, self._bench, self._notify = client, address, bench, notify
        self._sends = self._waits = False
        self._sent: tuple[str, Future] | None = None
        self._checked: set[str] = set()

    def outline(self, source: Source, plan: Plan, cores: int) -> Outline:
        """Read a data set and check the plan against it."""
        source = source.absolute()
        while not self._sends:
            with self._connected():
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
        with self._connected(), closing(Queue(client=self._client)) as queue:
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
            dataset = self._bench.dataset(task.digest, task.source.load)
            with warnings.catch_warnings(action="ignore"):  # Dask advises against so large a task.
                self._sent = task.digest, self._client.submit(remote_worker.held, dataset, pure=False)
        sent = self._sent and self._sent[1]
        return self._client.submit(remote_worker.perform, task, task.source.stamp(), sent, queue_name, pure=False)

    def _room(self, futures: Sequence[Future]) -> int:
        """How many tasks the cluster can work on now.

        Dask leaves a task with a worker that paused before starting it, for ever if the worker's memory stays full.
        Such a task is cancelled here, so that it is submitted again.
        """
        workers = self._client.run_on_scheduler(remote_worker.census)
        active = [address for address, (takes_tasks, _) in workers.items() if takes_tasks]
        if joined := list(set(active) - self._checked):
            require_same_version(self._client, joined)
            self._checked.update(joined)
        if not active and not self._waits:
            paused = "every Dask worker is paused, as its memory is nearly full; " * bool(workers)
            self._notify(f"{paused}waiting for a worker; start one with: dask worker {self._address}")
        self._waits = not active
        stuck = {key for takes_tasks, keys in workers.values() if not takes_tasks for key in keys}
        started = {key for stacks in self._client.call_stack(keys=stuck).values() for key in stacks} if stuck else set()
        for future in [*futures, *(self._sent or ())[1:]]:
            if future.key in stuck - started:
                future.cancel()
        return len(active) + len(started)

    def _start_sending(self) -> None:
        if not self._sends:
            self._notify("a Dask worker cannot read the input at its path, so the data are sent from here")
        self._sends = True

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, AttributeError) as error:  # The last, from a client that has given up.
            raise ClusterError(f"lost the Dask scheduler at {self._address}; the same command resumes") from error


def _lost(error: BaseException) -> str:
    if isinstance(error, KilledWorker):
        return f"its worker died {error.allowed_failures + 1} times; memory may have run out"
    return reason_for(error)
