"""The one way to a Dask cluster, for chunks and for sweeps. Dask is imported only on connecting."""

import logging
import pickle
import pkgutil
import uuid
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import Progress

if TYPE_CHECKING:
    from distributed import Client, Future

_VERSION = "bacdl_cli:__version__"


class ClusterError(InputError):
    """The cluster cannot be used, whatever the input."""


def checked_address(address: object) -> str:
    """The value of ``--scheduler``, refused if it is no text or if the extra is not installed."""
    if not isinstance(address, str) or not address.strip():
        raise InputError(f"--scheduler takes an address such as tcp://127.0.0.1:8786, not {address!r}")
    if find_spec("distributed") is None:
        raise InputError("--scheduler needs the dask extra: pip install 'dask[distributed]'")
    return address


class Cluster:
    """A client, and the workers that it has checked."""

    def __init__(self, client: "Client", address: str, progress: Progress) -> None:
        self.client, self.address, self.progress = client, address, progress
        self._checked: set[str] = set()
        self._waits = False

    def workers(self, futures: Sequence["Future"] = ()) -> tuple[dict[str, int], int]:
        """The threads of each worker that takes tasks, and the number of tasks that paused workers still work on.

        Dask leaves a task with a worker that paused before starting it, for ever if the worker's memory stays full.
        Such a one among ``futures`` is cancelled here, so that it can be submitted again.
        """
        found = self.client.run_on_scheduler(_census)
        active = {address: threads for address, (threads, _) in found.items() if threads}
        if joined := list(active.keys() - self._checked):
            _require_same_version(self.client, joined)
            self._checked.update(joined)
        if not active and not self._waits:
            paused = "every Dask worker is paused, as its memory is nearly full; " if found else ""
            self.progress.note(f"{paused}waiting for a worker; start one with: dask worker {self.address}")
        self._waits = not active
        stuck = {key for threads, keys in found.values() if not threads for key in keys}
        stacks_by_worker = self.client.call_stack(keys=stuck) if stuck else {}
        started = {key for stacks in stacks_by_worker.values() for key in stacks}
        for future in futures:
            if future.key in stuck - started:
                future.cancel()
        return active, len(started)

    def hold(self, value: object) -> "Future":
        """The value as a task's result. Unlike scattered data, Dask makes that again if its worker dies."""
        with warnings.catch_warnings(action="ignore"):  # Dask advises against so large a task.
            return self.client.submit(pickle.loads, pickle.dumps(value), key=f"held-{uuid.uuid4().hex}")

    @contextmanager
    def losses_explained(self, outcome: str) -> Iterator[None]:
        """Turn the many errors of a client that has lost its scheduler into one. ``outcome`` ends its message."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            if isinstance(error, OSError | CancelledError) or self.client.status != "running":
                raise ClusterError(f"lost the Dask scheduler at {self.address}; {outcome}") from error
            raise


def _census(dask_scheduler: Any) -> dict[str, tuple[int, list[Any]]]:
    """On the scheduler. For each worker: its threads, or 0 if it takes no tasks; and the keys of those that it has."""
    return {
        address: (worker.nthreads * (worker.status.name == "running"), [task.key for task in worker.processing])
        for address, worker in dask_scheduler.workers.items()
    }


@contextmanager
def connect(address: str, progress: Progress) -> Iterator[Cluster]:
    """The cluster of the scheduler, which drops our data and tasks when we leave, even by kill -9."""
    import distributed

    # Dask would print a traceback for each lost connection, which is reported in one line here.
    for logger in ("distributed", "distributed.client"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    # A client that fails to start must be closed too, or it holds up Python's exit for a minute.
    client = distributed.Client.__new__(distributed.Client)
    try:
        try:
            distributed.Client.__init__(client, address, set_as_default=False)
        except Exception as error:
            raise ClusterError(
                f"cannot reach a Dask scheduler at {address} ({error}); give the address that dask scheduler prints"
            ) from error
        _require_same_version(client)
        yield Cluster(client, address, progress)
    finally:
        client.close()


def _require_same_version(client: "Client", workers: list[str] | None = None) -> None:
    """Refuse another bacdl, or none, on these workers; by default on the scheduler and every worker that is there.

    It asks through the standard library, which needs no bacdl at the other end.
    """
    version = pkgutil.resolve_name(_VERSION)
    answers = client.run(pkgutil.resolve_name, _VERSION, workers=workers, on_error="return")
    found = {f"worker {name}": answer for name, answer in answers.items()}
    if workers is None:
        try:
            found["scheduler"] = client.run_on_scheduler(pkgutil.resolve_name, _VERSION)
        except ImportError as error:
            found["scheduler"] = error
    for who, answer in found.items():
        # Any other answer is the failure of a worker that has just gone.
        if isinstance(answer, str | ImportError) and answer != version:
            has = f"bacdl {answer}" if isinstance(answer, str) else "no bacdl"
            raise ClusterError(f"the Dask {who} has {has}; install bacdl-cli {version} there")
