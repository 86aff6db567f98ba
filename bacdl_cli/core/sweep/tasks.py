"""What is handed to a worker, and what comes back."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.sweep.inputs import Source
from bacdl_cli.core.sweep.plan import Run

LONGEST = 25
"""Runs in a task. Longer tasks would repeat less of the shared work, but leave workers idle that join late."""


@dataclass(frozen=True)
class Task:
    """Runs that share the work before the solver. Any worker can do any task."""

    source: Source
    digest: str
    """Of the data as the sweep first read them."""
    runs: tuple[Run, ...]


@dataclass(frozen=True, eq=False)
class Result:
    """A run's labels and measures, or why there are none."""

    run: Run
    labels: Array | None = None
    confidence: Array | None = None
    """None for a user's method."""
    measures: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None


def by_stage(source: Source, digest: str, runs: Iterable[Run]) -> list[Task]:
    """A task for each stage of one data set's runs."""
    return [Task(source, digest, tuple(group)) for _, group in groupby(runs, lambda run: run.stage)]


def divided(tasks: Sequence[Task], workers: int) -> list[Task]:
    """The tasks, cut where they are too long, or too few for this many workers."""
    size = min(LONGEST, -(-sum(len(task.runs) for task in tasks) // max(workers, 1)))
    return [replace(task, runs=task.runs[at : at + size]) for task in tasks for at in range(0, len(task.runs), size)]


def left_of(tasks: Iterable[Task], ended: Container[Run]) -> list[Task]:
    """The tasks without the runs that have ended."""
    rests = (replace(task, runs=tuple(run for run in task.runs if run not in ended)) for task in tasks)
    return [task for task in rests if task.runs]
