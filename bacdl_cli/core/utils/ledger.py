"""The proof that bacdl wrote a file: a folder's ledger, or the checksum at the end of a report's page.

Lines are added before their files arrive, so a kill at any moment leaves no file of ours unlisted.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from zlib_ng import zlib_ng

LEDGER = ".bacdl-written"
_BLOCK_BYTES = 1 << 20

Fingerprint = tuple[int, int]


_SEAL = b"\n<!-- bacdl report "


def fingerprint(path: Path) -> Fingerprint:
    """A file's size and checksum. It tells an edit, not a forgery, and so can be a sum that keeps up with any disk."""
    size = checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            size = size + len(block)
            checksum = zlib_ng.crc32(block, checksum)
    return size, checksum


def files_in(folder: Path) -> Iterator[str]:
    """The names of the files under a folder, from it."""
    for at, _, names in os.walk(folder):
        yield from (Path(at, name).relative_to(folder).as_posix() for name in names)


def is_plain_file(path: Path) -> bool:
    """Whether this is a file and no link. bacdl writes no links, so every link is the user's."""
    return path.is_file() and not path.is_symlink()


def stays_inside(folder: Path, name: str) -> bool:
    """Whether a name leads to a place in the folder by no link and no ``..``, as one from a stranger's ledger may."""
    path = folder.resolve() / name
    return path.is_relative_to(folder.resolve()) and path.parent.resolve() == path.parent and path.name != ".."


@dataclass
class Ledger:
    """What bacdl wrote in a folder."""

    kind: str
    files: dict[str, set[Fingerprint]] = field(default_factory=dict)
    """Every content that bacdl gave each name; none for a name of ours whose file cannot be proved."""

    @classmethod
    def of_draft(cls, kind: str, draft: Path) -> "Ledger":
        """A ledger of all that is in a folder which bacdl has just filled."""
        return cls(kind, {name: {fingerprint(draft / name)} for name in files_in(draft) if name != LEDGER})

    @classmethod
    def read(cls, folder: Path) -> "Ledger | None":
        """The folder's ledger, if it has one. A line that a kill cut short proves nothing, and is passed over."""
        if not is_plain_file(folder / LEDGER):
            return None
        with (folder / LEDGER).open("rb") as lines:
            try:
                ledger = cls(json.loads(lines.readline())["bacdl"])
            except (ValueError, TypeError, KeyError):
                return None
            for line in lines:
                with suppress(ValueError, TypeError):
                    name, size, checksum = json.loads(line)
                    ledger.files.setdefault(str(name), set()).add((size, checksum))
        return ledger

    def write(self, folder: Path) -> None:
        """Save this as the ledger of a folder."""
        (folder / LEDGER).write_text(json.dumps({"bacdl": self.kind}) + self._lines(), encoding="ascii")

    def append(self, more: "Ledger", folder: Path) -> None:
        """Add to this ledger, and to its saved copy."""
        with (folder / LEDGER).open("a", encoding="ascii") as file:
            file.write(more._lines())
        for name, contents in more.files.items():
            self.files.setdefault(name, set()).update(contents)

    def proves(self, folder: Path, name: str) -> bool:
        """Whether this file is there, and just as bacdl wrote it."""
        path = folder / name
        return name in self.files and is_plain_file(path) and fingerprint(path) in self.files[name]

    def _lines(self) -> str:
        # The break comes first, so that a line never joins one that was cut short.
        return "".join(f"\n{json.dumps([name, *each])}" for name, contents in self.files.items() for each in contents)


def sealed(html: bytes) -> bytes:
    """The page with its checksum."""
    return html + _SEAL + f"{hashlib.sha256(html).hexdigest()} -->\n".encode()


def is_sealed(path: Path) -> bool:
    """Whether this is a page just as bacdl wrote it."""
    content = path.read_bytes() if is_plain_file(path) else b""
    return content == sealed(content.rpartition(_SEAL)[0])
