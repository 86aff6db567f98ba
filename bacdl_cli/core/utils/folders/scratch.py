"""Scratch folders. Each is locked while its process lives, which tells what a killed command left from live work."""

import os
import random
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.folders.swap import DRAFT, REPLACED, is_half_done, undo

PREFIX = ".bacdl-partial-"
WORK = "work"
"""The place in a scratch folder for whatever is not a draft."""
_SOLE = f"{PREFIX}sole-"
_LOCK, _SOFT_LOCK, _HOST = "lock", "soft-lock", "host"
_PARTS = {DRAFT, REPLACED, WORK, _LOCK, _SOFT_LOCK, _HOST}
_DAY_SECONDS = 24 * 3600
_TRIES, _PAUSE_SECONDS = 8, 0.1


class FolderTaken(InputError):
    """Another bacdl command has the folder, or has filled it meanwhile."""


@contextmanager
def scratch_in(place: Path, prefix: str = PREFIX) -> Iterator[Path]:
    """A scratch folder in ``place``, removed at the end, as are those that killed commands left there."""
    clear_stale(place)
    scratch = Path(tempfile.mkdtemp(prefix=prefix, dir=place))
    try:
        with _lock(scratch):
            (scratch / _HOST).write_text(socket.gethostname(), encoding="utf-8")
            yield scratch
    finally:
        if not is_half_done(scratch):
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def sole_scratch_in(folder: Path, kind: str) -> Iterator[Path]:
    """A scratch folder that makes this process the only writer of ``folder``.

    Each writer shows itself before it looks for another, so of two at least one sees the other and steps back.
    """
    for _ in range(_TRIES):
        with scratch_in(folder, _SOLE) as scratch:
            rivals = [other for other in folder.glob(f"{_SOLE}*") if other.name != scratch.name and _is_live(other)]
            if not rivals:
                yield scratch
                return
        time.sleep(random.SystemRandom().uniform(0, _PAUSE_SECONDS))
    command = "sweep" if kind == "sweep" else "command"
    cure = f" (if it ran on another machine and has ended, delete {rivals[0]})" * (rivals[0] / _SOFT_LOCK).exists()
    raise FolderTaken(f"another bacdl {command} is working in {folder}; wait for it, or choose another -o{cure}")


def require_whole(folder: Path) -> None:
    """For readers, which change nothing: refuse a folder whose files are being exchanged, or were at a kill."""
    if any(map(is_half_done, folder.glob(f"{PREFIX}*"))):
        raise InputError(f"a save into {folder} has not ended; if it was stopped, repeat that command")


def clear_stale(place: Path) -> None:
    """Undo what killed commands left half done in a folder, and remove their scratch folders."""
    for scratch in list(place.glob(f"{PREFIX}*")):
        # Among the errors are a lock that is held, a folder that we may only read, and another user's scratch.
        with suppress(OSError):
            if scratch.is_symlink() or not set(os.listdir(scratch)) <= _PARTS or _may_be_live_unlocked(scratch):
                continue
            with _lock(scratch):
                undo(scratch)
            shutil.rmtree(scratch)


@contextmanager
def naming(target: Path, scratch: Path | None = None) -> Iterator[None]:
    """Report a failure to write under the user's name for the output, not that of a scratch file or none."""
    try:
        yield
    except ConnectionError:
        raise
    except OSError as error:
        if scratch and error.filename and scratch.name not in str(error.filename):
            raise
        raise InputError(f"cannot write {target}: {error.strerror or f'the disk may be full ({error})'}") from error


@contextmanager
def scratch_for(target: Path, place: Path) -> Iterator[Path]:
    """``scratch_in`` a place that is made if need be, with failures ``naming`` the target."""
    with ExitStack() as stack:
        with naming(target):
            place.mkdir(parents=True, exist_ok=True)
            scratch = stack.enter_context(scratch_in(place))
        with naming(target, scratch):
            yield scratch


def _lock(scratch: Path) -> AbstractContextManager[object]:
    """Take a scratch folder's lock, or raise TimeoutError. A file system without locks gets a file with our PID."""
    from filelock import FileLock, SoftFileLock

    try:
        return FileLock(scratch / _LOCK, fallback_to_soft=False).acquire(blocking=False)
    except TimeoutError:
        raise
    except OSError:
        # filelock's own fallback misses NFS without a lock daemon. The wait lets it break a dead process's lock.
        return SoftFileLock(scratch / _SOFT_LOCK).acquire(timeout=0.02, poll_interval=0.001)


def _is_live(scratch: Path) -> bool:
    try:
        if (scratch / _HOST).exists():
            with _lock(scratch):
                pass
    except OSError:
        return scratch.exists()
    return False


def _may_be_live_unlocked(scratch: Path) -> bool:
    """Whether its maker has yet to lock it, or is another machine, whose locks some file systems do not share."""
    if is_half_done(scratch) or time.time() - scratch.stat().st_mtime > _DAY_SECONDS:
        return False
    return not (scratch / _HOST).exists() or (scratch / _HOST).read_text(encoding="utf-8") != socket.gethostname()
