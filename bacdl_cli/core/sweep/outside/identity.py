"""Which code a user's method is, so that an edit reruns it and old runs never pass for new ones."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from bacdl_cli.core.sweep.outside.launch import MethodFailed, call_python, exchange_folder
from bacdl_cli.core.sweep.outside.user_method import UserMethod
from bacdl_cli.core.utils.errors import InputError

_SCRIPTS = (".py", ".r", ".m", ".jl", ".sh", ".js", ".pl", ".rb", ".jar")
"""Of the files that a command names, only these and programs count. Another may be a log that it writes."""


def identified(method: UserMethod) -> UserMethod:
    """The method with its ``code`` and ``files``. A Python method is imported for that, in another process."""
    if os.name != "posix":
        raise InputError(f"{method.name}: your own methods need Linux or macOS; on Windows, use WSL")
    found = _of_command(method) if method.words else _of_python(method)
    files = tuple((path, _digest(path)) for path in found["own"])
    digests = sorted([*(digest for _, digest in files), *map(_digest, found["installed"])])
    # Equal files in two folders may read different files beside them.
    module = os.path.relpath(method.module) if method.module.endswith(".py") else method.module
    whole = json.dumps([module, method.attribute, method.words, digests, found["version"]])
    return replace(method, code=hashlib.sha256(whole.encode()).hexdigest()[:16], files=files)


def require_unchanged(method: UserMethod) -> None:
    """Fail a run whose code is not what the sweep began with, after an edit or on another machine."""
    for path, digest in method.files:
        if not os.path.isfile(path):
            raise MethodFailed(f"{path} is not there; every worker needs it at that path")
        if _digest(path) != digest:
            raise MethodFailed(f"{path} has changed since the sweep began")


def _of_python(method: UserMethod) -> dict[str, Any]:
    try:
        with exchange_folder() as place:
            answer, _ = call_python(method, place, 1)
    except MethodFailed as error:
        answer = {"error": str(error)}
    if "not_found" in answer:
        raise InputError(f"--method {method.name}: {answer['error']}")
    if "error" in answer:
        # Code that cannot be imported fails in its own runs, and holds up no other method.
        return {"own": [method.module] if method.module.endswith(".py") else [], "installed": [], "version": None}
    return answer


def _of_command(method: UserMethod) -> dict[str, Any]:
    program = shutil.which(method.words[0])
    if program is None:
        cure = "give it as ./FILE and make it executable, or name its interpreter first"
        found = f"cannot be run; {cure}" if os.path.isfile(method.words[0]) else "is not found"
        raise InputError(f"--command {method.name}: the program {method.words[0]} {found}")
    scripts = sorted({str(path.absolute()) for word in method.words[1:] for path in _scripts_in(word)})
    return {"own": scripts, "installed": [program], "version": None}


def _scripts_in(word: str) -> Iterator[Path]:
    """A word may be a script's path, or name one as ``python -m mine`` and ``matlab -batch "mine(...)"`` do."""
    for name in {word, *re.findall(r"[\w./-]+", word)}:
        for path in map(Path, (name, f"{name}.m", f"{name}.py")):
            if os.path.isfile(path) and (path.suffix.lower() in _SCRIPTS or _is_program(path)):
                yield path


def _is_program(path: Path) -> bool:
    return not path.suffix and os.access(path, os.X_OK)


def _digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
