"""``--scheduler``: the workers of a Dask cluster. Each gets the data once, over the network."""

import logging
import pkgutil
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from bacdl_cli import __version__
from bacdl_cli.core.sweep.plan import Run
from bacdl_cli.core.sweep.worker import Bench, Result
from bacdl_cli.core.utils.errors import InputError

_VERSION = "bacdl_cli:__version__"


def require_dask() -> None:
    """Refuse ``--scheduler`` where the extra is not installed."""
    if find_spec("distributed") is None:
        raise InputError("--scheduler needs the dask extra: pip install 'dask[distributed]'")


class Cluster:
    """A run is pinned to the worker that holds its stage, and uses all that worker's threads."""

    def __init__(self, client: Any, address: str, bench: Bench, notify: Callable[[str], None]) -> None:
        self._client, self._address, self._bench, self._notify = client, address, bench, notify
        self._cores: dict[str, int] = {}
        self._benches: dict[str, Any] = {}
        self._unfit: set[str] = set()
        self._waiting = False

    def present(self) -> list[str]:
        try:
            self._cores = {name: count for name, count in self._client.nthreads().items() if name not in self._unfit}
        except (OSError, RuntimeError, AttributeError) as error:  # The last, from a client that has given up.
            raise InputError(f"lost the Dask scheduler at {self._address}; the same command resumes") from error
        if not self._cores and not self._waiting:
            self._notify(f"waiting for a worker; start one with: dask worker {self._address}")
        self._waiting = not self._cores
        return list(self._cores)

    def submit(self, name: str, run: Run) -> Future[Result]:
        try:
            if name not in self._benches:
                self._require_same_version(name)
                (self._benches[name],) = self._client.scatter([self._bench], workers=[name], hash=False, timeout=5)
            pinned = self._client.get_executor(workers=[name], pure=False)
            future: Future[Result] = pinned.submit(Bench.perform, self._benches[name], run, self._cores[name])
        except (OSError, RuntimeError, KeyError, CancelledError) as error:
            # A worker that is listed but cannot be reached would otherwise fail one run after another.
            self._unfit.add(name)
            self._notify(f"the Dask worker {name} is left out, as it cannot be given a run ({error})")
            future = Future()
            future.set_exception(error)
        return future

    def forget(self, name: str) -> None:
        self._benches.pop(name, None)

    def _require_same_version(self, name: str) -> None:
        """Ask through the standard library, which needs no bacdl at the other end."""
        questions: dict[str, Callable[[], str]] = {
            "scheduler": lambda: self._client.run_on_scheduler(pkgutil.resolve_name, _VERSION),
            f"worker {name}": lambda: self._client.run(pkgutil.resolve_name, _VERSION, workers=[name])[name],
        }
        for who, ask in questions.items():
            try:
                found = f"bacdl {ask()}"
            except ImportError:
                found = "no bacdl"
            if found != f"bacdl {__version__}":
                raise InputError(f"the Dask {who} has {found}; install bacdl-cli {__version__} there")


@contextmanager
def cluster(bench: Bench, address: str, notify: Callable[[str], None]) -> Iterator[Cluster]:
    """The cluster's workers. The scheduler drops our data and runs when we leave, even by kill -9."""
    from distributed import Client

    # Dask would print a traceback for each lost connection, which is handled here.
    for logger in ("distributed", "distributed.client"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    # A client that fails to start must be closed too, or it holds up Python's exit for a minute.
    client = Client.__new__(Client)
    try:
        try:
            Client.__init__(client, address, set_as_default=False)
        except Exception as error:
            raise InputError(
                f"cannot reach a Dask scheduler at {address} ({error}); give the address that dask scheduler prints"
            ) from error
        yield Cluster(client, address, bench, notify)
    finally:
        client.close()
