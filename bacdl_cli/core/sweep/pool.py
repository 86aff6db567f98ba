"""Hand a sweep's tasks to a pool of workers, and gather the result of each run once.

The pool is a set of local processes (``jobs.py``) or a Dask cluster (``remote.py``). A task has several runs, whose
results arrive one by one, so that a worker that dies loses only the run that it was working on.
"""

import math
from collections import deque
from collections.abc import Container, Generator, Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from bacdl_cli.core.sweep.plan import Run
from bacdl_cli.core.sweep.worker import Result, Task

POLL_SECONDS = 0.05
LONGEST = 25
"""Runs in a task. Longer tasks would repeat less of the shared work, but leave workers idle that join late."""

Future = Any
"""Of ``concurrent.futures``, or Dask's own."""


class Pool(Protocol):
    """Workers that do tasks."""

    def room(self, running: Sequence[Future]) -> int:
        """How many tasks it can work on now."""

    def submit(self, task: Task) -> Future:
        """Begin a task."""

    def arrivals(self) -> Iterable[Result]:
        """The results that have come since the last call."""

    def fault(self, future: Future) -> str | None:
        """For a task that is done: why its first unfinished run has failed, or None if that run is to be retried.

        A retried run is the next to be submitted, as a task of its own.
        """

    def pause(self) -> None:
        """Wait for ``POLL_SECONDS``, or until a task is done."""


def perform_in(pool: Pool, tasks: Sequence[Task]) -> Generator[Result, None, None]:
    """Each run's result as it ends. With no worker, it waits for one."""
    waiting = deque(divided(tasks, pool.room([])))
    running: dict[Future, Task] = {}
    ended: set[Run] = set()
    while waiting or running:
        # This comes before the arrivals, so that all results of a finished task are among them.
        done = [future for future in running if future.done()]
        for result in pool.arrivals():
            if result.run not in ended:
                ended.add(result.run)
                yield result

        for future in done:
            unfinished = _without(running.pop(future), ended)
            reason = pool.fault(future)
            if not unfinished.runs:
                continue
            interrupted, *rest = unfinished.runs
            if reason:
                ended.add(interrupted)
                yield Result(interrupted, error=reason)
            else:
                waiting.appendleft(replace(unfinished, runs=(interrupted,)))
            if rest:
                waiting.append(replace(unfinished, runs=tuple(rest)))

        room = pool.room(list(running))
        while waiting and len(running) < max(room, 1):
            task = waiting.popleft()
            running[pool.submit(task)] = task
        pool.pause()


def divided(tasks: Sequence[Task], workers: int) -> list[Task]:
    """The tasks, cut where they are too long, or too few for this many workers."""
    runs = sum(len(task.runs) for task in tasks)
    size = min(LONGEST, math.ceil(runs / max(workers, 1)))
    return [replace(task, runs=task.runs[at : at + size]) for task in tasks for at in range(0, len(task.runs), size)]


def _without(task: Task, ended: Container[Run]) -> Task:
    return replace(task, runs=tuple(run for run in task.runs if run not in ended))
