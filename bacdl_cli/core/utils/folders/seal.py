"""A report's page may lie in any folder, so it carries its own proof: it ends in its checksum."""

import hashlib
from pathlib import Path

from bacdl_cli.core.utils.folders.ledger import is_plain_file

_SEAL = b"\n<!-- bacdl report "


def sealed(html: bytes) -> bytes:
    """The page with its checksum."""
    return html + _SEAL + f"{hashlib.sha256(html).hexdigest()} -->\n".encode()


def is_sealed(path: Path) -> bool:
    """Whether this is a page just as bacdl wrote it."""
    content = path.read_bytes() if is_plain_file(path) else b""
    return content == sealed(content.rpartition(_SEAL)[0])
