"""The two ways to write a folder: whole, with ``replacing``, or bit by bit, with ``holding``."""

import errno
import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.folders.ledger import LEDGER, Ledger
from bacdl_cli.core.utils.folders.owner import Contents
from bacdl_cli.core.utils.folders.scratch import WORK, FolderTaken, clear_stale, naming, scratch_for, sole_scratch_in
from bacdl_cli.core.utils.folders.swap import DRAFT, marker, move_in, swap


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
