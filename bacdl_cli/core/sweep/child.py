"""The start of a process of ``--jobs``. Its imports are light, so that it is deaf to Ctrl-C as soon as can be."""

import os
import signal
import threading
from contextlib import suppress

import psutil

SAFE_PATH = "bacdl"
"""PYTHONSAFEPATH where bacdl has set it. A user's own program must not inherit that."""


def follow(parent: int) -> None:
    """Leave Ctrl-C to the command, and end when it does, even by kill -9."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    if os.environ.get("PYTHONSAFEPATH") == SAFE_PATH:
        del os.environ["PYTHONSAFEPATH"]
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
