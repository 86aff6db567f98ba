"""Write a file so that it appears whole or not at all. Folders are written by ``folders.write``."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.folders.owner import holder_of
from bacdl_cli.core.utils.folders.scratch import WORK, naming, scratch_for
from bacdl_cli.core.utils.folders.swap import DRAFT, sync


def require_replaceable(target: Path, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output file that is an input, a folder or part of a run or sweep, or exists without ``force``."""
    if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
        raise InputError(f"{target} is an input, which is never replaced; choose another -o")
    if target.is_dir():
        raise InputError(f"{target} is a folder; -o takes a file name")
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a plain file, so it is never replaced; choose another -o")
    if kind := holder_of(target):
        raise InputError(f"{target} is part of a {kind}, so even --force does not replace it; choose another -o")
    if target.exists() and not force:
        raise InputError(f"{target} exists; pass --force to replace it")


def require_known_format(version: int, newest: int, path: Path) -> None:
    """Refuse what a later release wrote."""
    if version > newest:
        raise InputError(f"{path} has format version {version}, and this bacdl reads up to {newest}; upgrade bacdl")


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file at; on success it takes the place of ``target``.

    Entering proves that the place can be written. Whether ``target`` may be replaced is the caller's check.
    """
    place = target.resolve()
    # A file that is mounted into a container may be all that can be written in its folder.
    alone = place.is_file() and os.access(place, os.W_OK) and not os.access(place.parent, os.W_OK)
    with scratch_for(target, Path(tempfile.gettempdir()) if alone else place.parent) as scratch:
        draft = scratch / DRAFT / place.name
        draft.parent.mkdir()
        yield draft
        with naming(target):
            if place.exists():
                sync([draft])
            try:
                os.replace(draft, place)
            except OSError as error:
                if not place.is_file() or not (alone or error.errno in (errno.EBUSY, errno.EXDEV)):
                    raise
                _overwrite(place, draft, scratch / WORK)


def _overwrite(place: Path, draft: Path, backup: Path) -> None:
    """Fill a file that is a mount point, which no rename can replace."""
    shutil.copyfile(place, backup)
    try:
        shutil.copyfile(draft, place)
    except BaseException:
        shutil.copyfile(backup, place)
        raise


def require_room(path: Path, size: int) -> None:
    """Reserve and free the room for a new file, since HDF5 crashes the process once a write has failed."""
    with path.open("wb") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
    path.unlink()
