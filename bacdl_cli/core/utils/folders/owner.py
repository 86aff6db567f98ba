"""Whose a folder's files are."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.folders.ledger import LEDGER, Ledger, fingerprint, is_plain_file, stays_inside
from bacdl_cli.core.utils.folders.scratch import PREFIX
from bacdl_cli.core.utils.folders.seal import is_sealed
from bacdl_cli.core.utils.folders.swap import marker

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
            raise InputError(f"{self.folder} has no list of what bacdl wrote, so it is only read; choose another -o")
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
            names += [PAGE] if is_sealed(self.folder / PAGE) else []
            names += [f"{FIGURES}/{name}" for name in figures.own_files()]
            names += [f"{FIGURES}/{LEDGER}"] if figures.is_ours and (figures.folder / LEDGER).exists() else []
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
            for kind in () if ledger or not path.exists() or name == PAGE else _REPORTED:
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
    text, start = path.read_bytes().rstrip(b"\0"), b'{\n  "format_version":'
    return start.startswith(text[: len(start)]) and b"\n}" not in text
