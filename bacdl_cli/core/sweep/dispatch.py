"""Hand runs to workers that come and go, so that few stages are computed twice."""

from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from time import sleep
from typing import Protocol

from bacdl_cli.core.sweep.plan import Run
from bacdl_cli.core.sweep.worker import Result

ATTEMPTS = 3
"""A run fails once it has lost this many workers."""
POLL_SECONDS = 0.5


class Workers(Protocol):
    """Places that each keep a ``Bench`` and do one run at a time."""

    def present(self) -> Collection[str]:
        """The names of those that can take a run now."""

    def submit(self, name: str, run: Run) -> Future[Result]:
        """Start a run. If the worker dies, the future is cancelled or holds an exception."""

    def forget(self, name: str) -> None:
        """This worker lost its run, and with it perhaps its data."""


class Shares:
    """Each worker's runs. One that has none left takes the back half of the longest share."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._shares: dict[str | None, deque[Run]] = {None: deque(runs)}

    def __bool__(self) -> bool:
        return any(self._shares.values())

    def take(self, name: str) -> Run:
        """The worker's next run. Some share must have one."""
        if not self._shares.get(name):
            # What has no owner goes whole.
            owner = None if self._shares[None] else max(self._shares, key=lambda key: len(self._shares[key]))
            runs = list(self._shares[owner])
            edges = [at for at in range(1, len(runs)) if runs[at].stage != runs[at - 1].stage]
            cut = 0 if owner is None else min(edges, key=lambda at: abs(2 * at - len(runs)), default=len(runs) // 2)
            self._shares[owner], self._shares[name] = deque(runs[:cut]), deque(runs[cut:])
        return self._shares[name].popleft()

    def give_back(self, name: str, *runs: Run) -> None:
        """Leave these runs and the rest of the worker's share to whoever is free first."""
        self._shares[None].extend([*runs, *self._shares.pop(name, ())])


def dispatch(runs: Sequence[Run], workers: Workers) -> Iterator[tuple[Run, Result]]:
    """Each run with its result, once, as they end. With no worker it waits for one."""
    shares = Shares(runs)
    busy: dict[str, tuple[Run, Future[Result]]] = {}
    losses: Counter[Run] = Counter()
    while shares or busy:
        present, ended = workers.present(), []
        for name, (run, future) in list(busy.items()):
            if name in present and not future.done():
                continue
            del busy[name]
            future.cancel()
            cause = "it is gone" if future.cancelled() or not future.done() else future.exception()
            if cause is None:
                ended.append((run, future.result()))
                continue
            workers.forget(name)
            losses[run] += 1
            if losses[run] < ATTEMPTS:
                shares.give_back(name, run)
            else:
                said = str(cause).strip().partition("\n")[0] or type(cause).__name__
                ended.append((run, Result(error=f"its worker was lost {ATTEMPTS} times: {said}")))
        # Before the results are saved, so that no worker waits for the disk.
        for name in present:
            if shares and name not in busy:
                run = shares.take(name)
                busy[name] = run, workers.submit(name, run)
        yield from ended
        if busy:
            wait([future for _, future in busy.values()], POLL_SECONDS, FIRST_COMPLETED)
        elif shares:
            sleep(POLL_SECONDS)
