"""Flags that several commands share."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from bacdl_cli.commands.terminal import PlainStream

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE.yaml", help="Read flags from a file; those given here win.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only errors and warnings beside the result.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing output.")]
Threads = Annotated[
    int | None, typer.Option("--threads", min=1, help="Use at most N cores.", metavar="N", show_default="all")
]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as a flag, and hand the command the dataclass.

    What the command prints is filtered here, so that Typer's own help keeps its colours.
    """
    groups: dict[str, Any] = {}
    flags: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flags += inspect.signature(parameter.annotation).parameters.values()
        else:
            flags.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in inspect.signature(group).parameters})
        with redirect_stdout(PlainStream(sys.stdout)):
            command(**values)

    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [flag.replace(kind=inspect.Parameter.KEYWORD_ONLY) for flag in flags]
    )
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run
