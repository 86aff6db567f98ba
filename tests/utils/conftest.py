import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

FILE_EVENTS = {"open", "os.rename", "os.mkdir", "os.remove", "os.rmdir", "os.listdir", "os.scandir"}


@pytest.fixture(scope="session")
def before_file_operations():
    """Within the block, calls a function before each file operation of this process, but for its own and imports."""
    listeners = []

    def hook(event, args):
        if listeners and event in FILE_EVENTS and not str(args[0]).startswith((sys.prefix, sys.base_prefix, "/proc")):
            listener = listeners.pop()
            try:
                listener()
            finally:
                listeners.append(listener)

    @contextmanager
    def listening(listener):
        listeners.append(listener)
        try:
            yield
        finally:
            listeners.clear()

    sys.addaudithook(hook)
    return listening


@pytest.fixture(scope="session")
def contents():
    """Every file under a folder with its content, but for the ledgers."""

    def read(folder):
        files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".bacdl-written")
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}

    return read
