"""A connection to a Dask cluster that has this version of bacdl. Dask is imported only on connecting."""

import logging
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from bacdl_cli.core.utils.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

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


@contextmanager
def connect(address: str) -> Iterator["Client"]:
    """A client of the scheduler, which drops our data and tasks when we leave, even by kill -9."""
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
        require_same_version(client)
        yield client
    finally:
        client.close()


def require_same_version(client: "Client", workers: list[str] | None = None) -> None:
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
