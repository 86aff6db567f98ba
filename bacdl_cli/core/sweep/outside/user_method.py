"""A user's method as the command line names it. Nothing here runs it."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.utils.errors import InputError

PLACEHOLDER = re.compile(r"\{(input|output|k|seed)\}")
"""What a command's words may hold. Other braces belong to the program."""


@dataclass(frozen=True)
class UserMethod:
    """A Python function or class, or else a command."""

    name: str
    """As the tables show it."""
    module: str = ""
    """A module's name, or the path of a .py file."""
    attribute: str = ""
    words: tuple[str, ...] = ()
    """A command's program and arguments."""
    timeout: float | None = None
    folder: Path = field(default_factory=Path.cwd)
    """Where it runs."""
    code: str = ""
    """A digest of what it does, once it is ``identified``."""
    files: tuple[tuple[str, str], ...] = ()
    """The user's files behind ``code``, each with its digest."""
    parameters: tuple[tuple[str, str], ...] = ()
    """One run's values from ``--param``, as typed."""


def names_code(method: object) -> bool:
    """Whether a value of ``--method`` points at Python code."""
    return ":" in str(method) or str(method).endswith(".py")


def python_method(entry: str, timeout: float | None) -> UserMethod:
    """``FILE.py:FUNCTION`` or ``MODULE:FUNCTION``, perhaps after ``NAME=``."""
    name, _, code = entry.partition("=") if re.match(r"[^/:=]+=", entry) else (entry, "", entry)
    if name in METHODS:
        raise InputError(f"--method {entry} has the name of a built-in method; choose another")
    module, _, attribute = code.rpartition(":")
    is_file = module.endswith(".py")
    if not attribute.isidentifier() or not (is_file or all(map(str.isidentifier, module.split(".")))):
        raise InputError(f"--method takes your own function or class as FILE.py:NAME or MODULE:NAME, not {entry!r}")
    if is_file:
        path = Path(module).expanduser()
        if not path.is_file():
            raise InputError(f"--method {entry}: there is no file {module}")
        module = str(path.absolute())
    return UserMethod(name, module, attribute, timeout=timeout)


def command_method(entry: str, timeout: float | None) -> UserMethod:
    """``NAME=PROGRAM ARGUMENTS``, split into words as a shell would, though none runs it."""
    name, _, line = (part.strip() for part in entry.partition("="))
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"--command {name}: {str(error).lower()}") from error
    if not name or not name.isprintable() or PLACEHOLDER.search(name) or "{input}" not in line:
        raise InputError(f"--command takes NAME='PROGRAM {{input}} {{k}} {{seed}}', not {entry!r}")
    if name in METHODS:
        raise InputError(f"--command {name} has the name of a built-in method; choose another")
    for word in sorted({"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"} & set(words)):
        raise InputError(f"--command {name} runs with no shell, so {word} would do nothing; put it in a script")
    return UserMethod(name, words=tuple(words), timeout=timeout)
