"""Inside a process of ``--jobs``. Its imports are light, so that it is deaf to Ctrl-C as soon as can be."""

import os
import signal
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import joblib
import psutil

if TYPE_CHECKING:
    from bacdl_cli.core.sweep.plan import Run
    from bacdl_cli.core.sweep.worker import Bench, Result


def follow(parent: int) -> None:
    """Leave Ctrl-C to the command, and end when it does, even by kill -9."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def perform(stored: Path, run: "Run", cores: int) -> "Result":
    """Do a run on the bench that the command stored."""
    return _bench(stored).perform(run, cores)


@cache
def _bench(stored: Path) -> "Bench":
    bench: Bench = joblib.load(stored, mmap_mode="r")
    return bench
