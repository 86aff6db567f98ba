"""The two streams: the result on standard output, everything else on standard error."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.text import Text

from bacdl_cli.commands.terminal import PlainConsole


def out() -> Console:
    """Standard output."""
    return PlainConsole()


def err() -> Console:
    """Standard error."""
    return PlainConsole(stderr=True)


def _say(kind: str, style: str, message: str, console: Console | None = None) -> None:
    (console or err()).print(Text.assemble((f"{kind}: ", style), " ".join(message.splitlines())), soft_wrap=True)


def notices(messages: Iterable[str], quiet: bool) -> None:
    """Say what was inferred or done, unless ``--quiet``."""
    for message in () if quiet else messages:
        note(message)


def note(message: str, console: Console | None = None) -> None:
    """Say one such thing. Through the console of a live display, it appears above that."""
    _say("note", "cyan", message, console)


def warn(message: str) -> None:
    """Say what the user should hear even with ``--quiet``."""
    _say("warning", "yellow", message)


def error(message: str) -> None:
    """Say in one line why the command failed."""
    _say("error", "bold red", message)


def print_json(result: Any) -> None:
    """Write a command's result as JSON."""
    sys.stdout.write(json.dumps(result, allow_nan=False) + "\n")
