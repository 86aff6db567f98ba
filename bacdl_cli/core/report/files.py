"""A report on disk: where it goes, and what it may replace.

An earlier report gives way without ``--force`` only as it was written. The page ends in its own checksum and the
figure folder lists those of its files, so that a figure retouched for a paper counts as the user's.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.storage import atomic_write, require_replaceable

CHECKSUMS = ".bacdl-checksums.json"
SEAL = b"\n<!-- bacdl report "


@dataclass(frozen=True)
class Destination:
    """The page's path, and what must survive."""

    page: Path
    force: bool
    inputs: Sequence[Path]

    @property
    def figures(self) -> Path:
        """The folder of the figure files."""
        return self.page.with_name(f"{self.page.stem}-figures")

    def check(self) -> None:
        """Refuse a page or a figure folder that cannot be written, before any work is done."""
        if self.page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"-o takes a file name that ends in .html, not {self.page}")
        ours = self.page.is_file() and _is_sealed(self.page.read_bytes())
        require_replaceable(self.page, self.force or ours, self.inputs)
        if self.figures.exists() and not self.figures.is_dir():
            raise InputError(f"{self.figures} is not a folder, so the figures cannot go there; choose another -o")

    def write(self, html: bytes, figures: Mapping[str, bytes]) -> None:
        """Write the page and the figures, and remove those of an earlier report that this one does not have."""
        earlier = self._untouched()
        for name in figures:
            require_replaceable(self.figures / name, self.force or name in earlier, self.inputs)
        listing = json.dumps({name: _checksum(content) for name, content in figures.items()}).encode()
        files = {self.figures / name: content for name, content in {CHECKSUMS: listing, **figures}.items()}
        with ExitStack() as drafts:
            for path, content in {self.page: _sealed(html), **files}.items():
                drafts.enter_context(atomic_write(path)).write_bytes(content)
        for name in earlier - set(figures):
            (self.figures / name).unlink()

    def _untouched(self) -> set[str]:
        try:
            listed = dict(json.loads((self.figures / CHECKSUMS).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return set()
        known = (path for path in self.figures.iterdir() if path.name in listed and path.is_file())
        return {path.name for path in known if _checksum(path.read_bytes()) == listed[path.name]}


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _sealed(html: bytes) -> bytes:
    return html + SEAL + f"{_checksum(html)} -->\n".encode()


def _is_sealed(content: bytes) -> bool:
    return content == _sealed(content.rpartition(SEAL)[0])
