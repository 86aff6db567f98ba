import csv
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

PATIENCE = 180
COSTS = ("seconds", "shared_seconds", "peak_mb")


def three_blobs():
    """90 complete samples in two views, in classes that overlap enough for settings to matter."""
    rng = np.random.default_rng(0)
    y = np.arange(90) % 3
    return {
        f"X{r}": rng.normal(size=(3, width))[y] + rng.normal(size=(90, width)) for r, width in enumerate((12, 9))
    } | {"y": y}


@pytest.fixture
def arrays():
    return three_blobs()


@pytest.fixture(scope="session")
def blobs(tmp_path_factory):
    """Uncompressed, so that it is mapped from disk."""
    path = tmp_path_factory.mktemp("data") / "blobs.npz"
    np.savez(path, **three_blobs())
    return path


@pytest.fixture(scope="session")
def table():
    def read(folder, name="results.csv"):
        return list(csv.DictReader(Path(folder, name).read_text(encoding="utf-8").splitlines()))

    return read


@pytest.fixture(scope="session")
def outcome(table):
    """All that two sweeps of one grid must share: every cell but the costs, and every label file and mask."""

    def read(folder):
        rows = table(folder)
        cells = [
            {k: v for k, v in row.items() if not k.startswith(COSTS)} for row in rows + table(folder, "summary.csv")
        ]
        return cells, [Path(folder, row[file]).read_bytes() for row in rows for file in ("labels", "mask")]

    return read


@pytest.fixture(scope="session")
def until():
    def wait(condition):
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.005)
        return found

    return wait


@pytest.fixture(scope="session")
def has_ended():
    def check(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return check


@pytest.fixture
def spawn(tmp_path):
    """Start ``python -m ...`` in a process group of its own. What still runs after the test is killed."""
    started = []

    def start(*args, cwd=tmp_path, env=None, **streams):
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | streams
        command = [sys.executable, "-m", *map(str, args)]
        # A test run in a shell's background ignores Ctrl-C, and a child would inherit that. It inherits no handler.
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(
            psutil.Popen(command, cwd=cwd, env=os.environ | (env or {}), text=True, start_new_session=True, **streams)
        )
        signal.signal(signal.SIGINT, earlier)
        return started[-1]

    yield start
    for process in started:
        with suppress(psutil.NoSuchProcess):
            for each in (*process.children(recursive=True), process):
                each.kill()
        process.wait()
