"""Write a file or a folder so that it appears whole or not at all, and so that no file of the user's is lost.

A file is written with ``atomic_write``. A folder is written whole with ``replacing``, or bit by bit with ``holding``.
All three remove only what the ledger proves to be bacdl's.
"""

import errno
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.ledger import LEDGER, Ledger, fingerprint, is_plain_file, is_sealed, stays_inside
from bacdl_cli.core.utils.scratch import (
    DRAFT,
    PREFIX,
    WORK,
    FolderTaken,
    clear_stale,
    marker,
    move_in,
    naming,
    scratch_for,
    sole_scratch_in,
    swap,
    sync,
)

PAGE, FIGURES = "report.html", "report-figures"
_REPORTED = ("run", "sweep")
_NO_CONTENT = (PREFIX, "lost+found", ".DS_Store", ".gitkeep")
"""What a folder may hold and count as empty: scratch, and what systems put in a new volume or an empty folder."""


class Contents:
    """A folder that bacdl is to write in, as it is now. It need not exist."""

    def __init__(self, folder: Path, kind: str) -> None:
        self.folder, self.kind = folder, kind
        found = Ledger.read(folder)
        self.is_ours = bool(found and found.kind == kind)
        """Whether bacdl has written an output of this kind here."""
        self.ledger = found if found and self.is_ours else Ledger(kind)
        self._other_kind = found.kind if found and not self.is_ours else None

    def require_ours_or_empty(self) -> None:
        """Refuse a file, and a folder that holds something else."""
        if self.is_ours or not os.path.lexists(self.folder):
            return
        if self.folder.is_dir() and all(name.startswith(_NO_CONTENT) for name in os.listdir(self.folder)):
            return
        if _has_record(self.folder, self.kind):
            raise InputError(
                f"{self.folder} has no list of what bacdl wrote, so bacdl will not change it; choose another -o"
            )
        other = f" but a {self._other_kind} folder" if self._other_kind else ""
        raise InputError(
            f"{self.folder} exists and is not a {self.kind} folder{other}, so it is never replaced; choose another -o"
        )

    def owns(self, name: str) -> bool:
        """Whether this file is there, and just as bacdl wrote it."""
        return self.ledger.proves(self.folder, name)

    def own_files(self) -> list[str]:
        """All that goes when the output is replaced. A report goes with the run or sweep that it describes."""
        names = [name for name in self.ledger.files if self.owns(name) or self._is_truncated(name)]
        if self.is_ours and self.kind in _REPORTED:
            figures = Contents(self.folder / FIGURES, "report")
            if is_sealed(self.folder / PAGE):
                names.append(PAGE)
            names += [f"{FIGURES}/{name}" for name in figures.own_files()]
            if figures.is_ours and (figures.folder / LEDGER).exists():
                names.append(f"{FIGURES}/{LEDGER}")
        return [name for name in names if stays_inside(self.folder, name)]

    def in_the_way(self, names: Iterable[str], draft: Path | None = None) -> list[Path]:
        """What the user has under these names or those of their folders, unless it equals the draft's file."""
        names = list(names)
        parents = {self.folder / parent for name in names for parent in Path(name).parents[:-1]}
        found = [path for path in parents if os.path.lexists(path) and not path.is_dir()]
        for name in names:
            path = self.folder / name
            if not os.path.lexists(path) or self.owns(name) or self._is_truncated(name):
                continue
            if not (draft and is_plain_file(path) and fingerprint(path) == fingerprint(draft / name)):
                found.append(path)
        return sorted(found)

    def require_free(self, names: Iterable[str], draft: Path | None = None) -> None:
        """Refuse to go on if a file of the user's has one of these names."""
        for path in self.in_the_way(names, draft):
            raise InputError(
                f"{path} is not as bacdl wrote it, so it is never replaced; move it away, or choose another -o"
            )

    def require_inputs_survive(self, inputs: Iterable[Path]) -> None:
        """Refuse to replace an output that is read as an input, in part or whole."""
        place = self.folder.resolve()
        for path in inputs:
            if self.is_ours and path.resolve().is_relative_to(place):
                name = path.resolve().relative_to(place).as_posix()
                if name == "." or name in self.ledger.files or any(f.startswith(f"{name}/") for f in self.ledger.files):
                    raise InputError(f"the {self.kind} would replace its own input {path}; choose another -o")

    def _is_truncated(self, name: str) -> bool:
        """Whether this is what a power cut leaves of a file of ours: nothing, or the start of the record."""
        path = self.folder / name
        if name not in self.ledger.files or not is_plain_file(path):
            return False
        return path.stat().st_size == 0 or (name == marker(self.kind) and _is_cut_short(path))


def holder_of(path: Path) -> str | None:
    """``run`` or ``sweep``, if such a folder keeps a file of its own at this path, edited or not."""
    path = path.resolve()
    for folder in path.parents:
        name = path.relative_to(folder).as_posix()
        try:
            ledger = Ledger.read(folder)
            if ledger and ledger.kind in _REPORTED and (name == LEDGER or name in ledger.files):
                return ledger.kind
            # Without a ledger, any file there may be one of ours.
            if not (ledger or not path.exists() or name == PAGE):
                for kind in _REPORTED:
                    if _has_record(folder, kind):
                        return kind
        except PermissionError:
            continue
    return None


def _has_record(folder: Path, kind: str) -> bool:
    """Whether the folder has a run.json or sweep.json of bacdl's."""
    try:
        return "bacdl" in json.loads((folder / marker(kind)).read_bytes())["versions"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return False


def _is_cut_short(path: Path) -> bool:
    """Whether this is the start of a record, without the brace that closes it."""
    text = path.read_bytes().rstrip(b"\0")
    start = b'{\n  "format_version":'
    return start.startswith(text[: len(start)]) and b"\n}" not in text


def check_replaceable(folder: Path, kind: str, force: bool, inputs: Sequence[Path] = ()) -> None:
    """Refuse a folder that ``replacing`` would refuse."""
    clear_stale(folder)
    contents = Contents(folder, kind)
    contents.require_ours_or_empty()
    if not force and _is_filled(contents):
        raise InputError(f"{folder} holds a {kind} already; choose another -o, or replace it with --force")
    contents.require_inputs_survive(inputs)
    contents.require_free(contents.ledger.files)


@contextmanager
def replacing(folder: Path, kind: str, force: bool, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield an empty draft folder; if all goes well, what it then holds takes the place of the earlier output.

    ``kind`` is the output's noun, such as ``run``; only one of the same kind is replaced, and only with ``force``.
    Entering proves that the folder may and can be written.
    """
    check_replaceable(folder, kind, force, inputs)
    place = folder.resolve()
    with scratch_for(folder, place if place.is_dir() else place.parent) as scratch:
        draft = scratch / DRAFT
        draft.mkdir()
        yield draft
        with naming(folder):
            written = Ledger.of_draft(kind, draft)
            if not _become(draft, written, place):
                with holding(folder, kind) as held:
                    if not force and _is_filled(held.contents):
                        raise FolderTaken(
                            f"another bacdl command saved a {kind} in {folder} meanwhile; "
                            "choose another -o, or replace it with --force"
                        )
                    held.contents.require_free(written.files, draft)
                    held.take(draft, written)


class HeldFolder:
    """A folder in which this process alone writes.

    A file of the user's under a name that is needed is not replaced, but gets a new name beside it.
    """

    def __init__(self, contents: Contents, scratch: Path) -> None:
        self.contents, self._scratch = contents, scratch
        self.set_aside: list[Path] = []
        """The new paths of the user's files that were in the way."""
        self._has_ledger = Ledger.read(contents.folder) is not None

    @property
    def work(self) -> Path:
        """A folder for temporary files, which is removed even after a kill."""
        (self._scratch / WORK).mkdir(exist_ok=True)
        return self._scratch / WORK

    @contextmanager
    def adding(self) -> Iterator[Path]:
        """Yield an empty draft of the folder. Each file or new subfolder put there joins the folder in one step."""
        folder, ledger = self.contents.folder, self.contents.ledger
        with self._draft() as draft:
            yield draft
            written = Ledger.of_draft(ledger.kind, draft)
            self._make_room(written, draft)
            if not self._has_ledger:
                ledger.write(draft)
                os.replace(draft / LEDGER, folder / LEDGER)
                self._has_ledger = self.contents.is_ours = True
            ledger.append(written, folder)
            move_in(draft, folder, marker(ledger.kind))

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty draft of the folder, which takes the place of all that bacdl wrote there, or of nothing."""
        with self._draft() as draft:
            yield draft
            self.take(draft, Ledger.of_draft(self.contents.kind, draft))

    def take(self, draft: Path, written: Ledger) -> None:
        """Put a finished draft on this file system in the place of all that bacdl wrote in the folder."""
        with scratch_for(self.contents.folder, self.contents.folder) as scratch:
            draft = draft.rename(scratch / DRAFT)
            self._make_room(written, draft)
            equal = [name for name in written.files if os.path.lexists(self.contents.folder / name)]
            swap(scratch, written, {*self.contents.own_files(), *equal})
        self.contents.ledger = written
        self._has_ledger = self.contents.is_ours = True

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        draft = self._scratch / DRAFT
        with naming(self.contents.folder):
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            yield draft

    def _make_room(self, written: Ledger, draft: Path) -> None:
        self.set_aside += map(set_aside, self.contents.in_the_way(written.files, draft))


@contextmanager
def holding(folder: Path, kind: str, inputs: Sequence[Path] = (), shared: bool = False) -> Iterator[HeldFolder]:
    """Be the only writer of a folder that is new, empty, or of this kind; if ``shared``, of any folder."""
    clear_stale(folder)
    if not shared and not (folder / LEDGER).exists():
        Contents(folder, kind).require_ours_or_empty()
    with ExitStack() as stack:
        with naming(folder):
            folder.mkdir(parents=True, exist_ok=True)
            scratch = stack.enter_context(sole_scratch_in(folder, kind))
        contents = Contents(folder, kind)
        if not shared or Ledger.read(folder):
            contents.require_ours_or_empty()
        contents.require_inputs_survive(inputs)
        yield HeldFolder(contents, scratch)


def set_aside(path: Path) -> Path:
    """Give a file of the user's a free name beside its own: map.kept.svg, map.kept2.svg."""
    names = (path.with_name(f"{path.stem}.kept{n if n > 1 else ''}{path.suffix}") for n in itertools.count(1))
    free = next(name for name in names if not os.path.lexists(name))
    try:
        return path.rename(free)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return Path(shutil.copyfile(path, free))  # A mount point cannot be renamed.


def _is_filled(contents: Contents) -> bool:
    return any(os.path.lexists(contents.folder / name) for name in contents.ledger.files)


def _become(draft: Path, written: Ledger, place: Path) -> bool:
    """Make the draft the folder in one step, unless that exists, as it does if another command was faster."""
    if place.exists():
        return False
    written.write(draft)
    try:
        draft.rename(place)
    except OSError:
        if not place.exists():
            raise
        return False
    return True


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
