"""Scratch folders, in which an output is drafted, and the exchange of a draft for the files that it replaces.

Each is locked while its process lives, which tells what a killed command left from live work.

The folder itself stays where it is, since it may be a mount point, and the user's files are never touched.
The draft's ledger moves last: while it is in the scratch folder, the exchange can be undone from what lies there.
"""

import os
import random
import shutil
import socket
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.ledger import LEDGER, Ledger, files_in, stays_inside

DRAFT = "new"
REPLACED = "replaced"

PREFIX = ".bacdl-partial-"
WORK = "work"
"""The place in a scratch folder for whatever is not a draft."""
_SOLE = f"{PREFIX}sole-"
_LOCK, _SOFT_LOCK, _HOST = "lock", "soft-lock", "host"
_PARTS = {DRAFT, REPLACED, WORK, _LOCK, _SOFT_LOCK, _HOST}
_DAY_SECONDS = 24 * 3600
_TRIES, _PAUSE_SECONDS = 8, 0.1


def marker(kind: str) -> str:
    """The file by which readers know a folder: run.json, sweep.json, zarr.json. It leaves first and arrives last."""
    return f"{kind}.json"


def swap(scratch: Path, written: Ledger, old_files: Iterable[str]) -> None:
    """Move ``old_files`` out of the folder that holds ``scratch``, and the draft that ``written`` lists into it."""
    folder = scratch.parent
    draft = scratch / DRAFT
    replaced = scratch / REPLACED
    old_files = sorted(old_files, key=lambda name: name != marker(written.kind))
    written.write(draft)
    if old_files:
        sync([*(draft / name for name in (*written.files, LEDGER)), draft])
    try:
        replaced.mkdir()
        for name in old_files:
            _move(folder / name, replaced / name)
        _prune(folder, old_files)
        move_in(draft, folder, marker(written.kind))
        os.replace(draft / LEDGER, folder / LEDGER)
    except BaseException:
        with suppress(OSError):
            undo(scratch)
        raise
    if old_files:
        sync([folder])


def sync(paths: Iterable[Path]) -> None:
    """Write files or folders through to the disk. Else a power cut could lose both them and what they replace."""
    for path in paths:
        # Some systems cannot sync a folder.
        with suppress(OSError) if path.is_dir() else nullcontext():
            descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def move_in(draft: Path, folder: Path, last: str) -> None:
    """Move a draft's entries into a folder, each file and each folder that is new there in one step."""
    for name in sorted(set(os.listdir(draft)) - {LEDGER}, key=lambda name: (name == last, name)):
        if (draft / name).is_dir() and (folder / name).is_dir():
            move_in(draft / name, folder / name, last)
        else:
            _move(draft / name, folder / name)


def is_half_done(scratch: Path) -> bool:
    """Whether an exchange began here and did not end."""
    return (scratch / REPLACED).is_dir() and (scratch / DRAFT / LEDGER).is_file()


def undo(scratch: Path) -> None:
    """Put the folder back as it was before an exchange that did not end. This too may be stopped and repeated."""
    folder = scratch.parent
    draft = scratch / DRAFT
    replaced = scratch / REPLACED
    written = Ledger.read(draft) if is_half_done(scratch) else None
    if written is None or draft.is_symlink() or replaced.is_symlink():
        return
    # The marker says that a folder is whole. So the new one leaves first, and the old one returns last.
    marker_name = marker(written.kind)
    # A file that the ledger lists and the draft lacks has been moved into the folder.
    arrived = [name for name in written.files if stays_inside(draft, name) and not (draft / name).exists()]
    marker_first = sorted(arrived, key=lambda name: name != marker_name)
    for name in marker_first:
        if stays_inside(folder, name) and written.proves(folder, name):
            _move(folder / name, draft / name)
    _prune(folder, arrived)
    marker_last = sorted(files_in(replaced), key=lambda name: name == marker_name)
    for name in marker_last:
        if stays_inside(folder, name) and not os.path.lexists(folder / name):
            _move(replaced / name, folder / name)
    (draft / LEDGER).unlink()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.stat(follow_symlinks=False).st_dev == target.parent.stat().st_dev:
        os.replace(source, target)
    else:
        shutil.move(source, target)


def _prune(folder: Path, names: Iterable[str]) -> None:
    """Remove the folders that these files have left empty."""
    for parent in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            if stays_inside(folder, str(parent)):
                (folder / parent).rmdir()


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
    cure = ""
    if (rivals[0] / _SOFT_LOCK).exists():
        cure = f" (if it ran on another machine and has ended, delete {rivals[0]})"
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


def is_run(folder: Path) -> bool:
    """Whether this is a run folder."""
    return (folder / marker("run")).is_file()


def is_sweep(folder: Path) -> bool:
    """Whether this is a sweep folder."""
    return (folder / marker("sweep")).is_file()
