"""Exchange bacdl's files in a folder for those of a draft, or undo an exchange that did not end.

The folder itself stays where it is, since it may be a mount point, and the user's files are never touched.
The draft's ledger moves last: while it is in the scratch folder, the exchange can be undone from what lies there.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path

from bacdl_cli.core.utils.folders.ledger import LEDGER, Ledger, files_in, stays_inside

DRAFT = "new"
REPLACED = "replaced"


def marker(kind: str) -> str:
    """The file by which readers know a folder: run.json, sweep.json, zarr.json. It leaves first and arrives last."""
    return f"{kind}.json"


def swap(scratch: Path, written: Ledger, old_files: Iterable[str]) -> None:
    """Move ``old_files`` out of the folder that holds ``scratch``, and the draft that ``written`` lists into it."""
    folder, draft, replaced = scratch.parent, scratch / DRAFT, scratch / REPLACED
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
    folder, draft, replaced = scratch.parent, scratch / DRAFT, scratch / REPLACED
    written = Ledger.read(draft) if is_half_done(scratch) else None
    if written is None or draft.is_symlink() or replaced.is_symlink():
        return
    arrived = [name for name in written.files if stays_inside(draft, name) and not (draft / name).exists()]
    for name in sorted(arrived, key=lambda name: name != marker(written.kind)):
        if stays_inside(folder, name) and written.proves(folder, name):
            _move(folder / name, draft / name)
    _prune(folder, arrived)
    for name in sorted(files_in(replaced), key=lambda name: name == marker(written.kind)):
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
