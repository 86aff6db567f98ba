"""Write files and folders so that they appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bacdl_cli.core.utils.errors import InputError


def require_replaceable(target: Path, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output file that is an input, is a folder, or exists without ``force``."""
    if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
        raise InputError(f"{target} is an input, which is never replaced; choose another -o")
    if target.is_dir():
        raise InputError(f"{target} is a folder; -o takes a file name")
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a plain file, so it is never replaced; choose another -o")
    if target.exists() and not force:
        raise InputError(f"{target} exists; pass --force to replace it")


def require_inputs_survive(kind: str, folder: Path, own_files: Iterable[str], inputs: Iterable[Path]) -> None:
    """Refuse a run or sweep folder whose own files include an input."""
    own = [folder.resolve() / name for name in own_files]
    for path in inputs:
        if any(map(path.resolve().is_relative_to, own)):
            raise InputError(f"the {kind} would replace its own input {path}; choose another -o")


def require_known_format(version: int, newest: int, path: Path) -> None:
    """Refuse what a later release wrote."""
    if version > newest:
        raise InputError(f"{path} has format version {version}, and this bacdl reads up to {newest}; upgrade bacdl")


@contextmanager
def atomic_write(target: Path, replace_folder: bool = False) -> Iterator[Path]:
    """Yield a scratch path to write a file or folder at; on success it takes the place of ``target``.

    Entering proves that the place can be written. Whether ``target`` may be replaced is the caller's check, but
    a folder that is not empty gives way only with ``replace_folder``.
    """
    target = target.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".bacdl-partial-", dir=target.parent))
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from error
    try:
        draft = scratch / "new" / target.name
        draft.parent.mkdir()
        yield draft
        if replace_folder and target.is_dir():
            target.rename(scratch / "old")
        os.replace(draft, target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
