"""Flags that several commands share."""

import copy
import functools
import inspect
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import is_dataclass
from pathlib import Path
from types import GenericAlias, UnionType
from typing import Annotated, Any, get_args

import typer
from typer.models import OptionInfo

from bacdl_cli.commands.terminal import PlainStream
from bacdl_cli.core.io.common.options import READ_LISTS
from bacdl_cli.core.utils.errors import Flags, InputError, words

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE.yaml", help="Read flags from a file; those given here win.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only errors and warnings beside the result.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Print a line for every iteration and stage.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing output.")]
Threads = Annotated[
    int | None, typer.Option("--threads", min=1, help="Use at most N cores.", metavar="N", show_default="all")
]


LISTS = {*READ_LISTS, "view_weights", "formats", "covariates", "names", "metric", "missing_views"} - {"long"}
"""The flags that take a comma-separated list. Given again, their values add up."""
COMMON_INPUT_FLAGS = {"views", "labels", "mask", "samples_in", "batch", "kind"}
"""The others are listed only in the help of ``inspect``."""


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as a flag, and hand the command the dataclass.

    Typer would keep only the last value of a repeated flag, so it is told that every flag is a list. What the command
    prints is filtered here too.
    """
    groups: dict[str, Any] = {}
    flags: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            fields = inspect.signature(parameter.annotation).parameters.values()
            is_brief = parameter.name == "reading" and command.__name__ != "inspect"
            flags += [_hidden(flag) if is_brief and _is_rare(flag) else flag for flag in fields]
        else:
            flags.append(parameter)
    single = {flag.name: flag for flag in flags if _takes_one_value(flag)}
    flags = [_as_list(flag) if flag.name in single else flag for flag in flags]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        if {"--header", "--no-header"} <= set(sys.argv):
            raise InputError("--header and --no-header contradict each other; give one")
        values |= {name: _one_value(flag, values[name]) for name, flag in single.items()}
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in inspect.signature(group).parameters})
        with redirect_stdout(PlainStream(sys.stdout)):
            command(**values)

    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [flag.replace(kind=inspect.Parameter.KEYWORD_ONLY) for flag in flags]
    )
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run


def _value_type(flag: inspect.Parameter) -> Any:
    declared = get_args(flag.annotation)[0]
    return get_args(declared)[0] if isinstance(declared, UnionType) else declared


def _takes_one_value(flag: inspect.Parameter) -> bool:
    return isinstance(get_args(flag.annotation)[1], OptionInfo) and _value_type(flag) in (str, int, float, Path)


def _is_rare(flag: inspect.Parameter) -> bool:
    """A sweep's ``--fold`` is a list, and part of its grid."""
    return flag.name not in COMMON_INPUT_FLAGS and _value_type(flag) != list[str]


def _hidden(flag: inspect.Parameter) -> inspect.Parameter:
    declared, option = get_args(flag.annotation)
    option = copy.copy(option)
    option.hidden = True
    return flag.replace(annotation=Annotated[declared, option])


def _as_list(flag: inspect.Parameter) -> inspect.Parameter:
    default = flag.default if flag.default in (None, flag.empty) else [flag.default]
    annotation = Annotated[GenericAlias(list, _value_type(flag)) | None, get_args(flag.annotation)[1]]  # type: ignore[valid-type]
    return flag.replace(annotation=annotation, default=default)


def _one_value(flag: inspect.Parameter, given: list[Any] | None) -> Any:
    if given and flag.name in LISTS:
        return ",".join(given)
    if len(distinct := list(dict.fromkeys(given or [None]))) > 1:
        option = get_args(flag.annotation)[1]
        spelled = option.default if isinstance(option.default, str) else "--" + flag.name.replace("_", "-")
        raise InputError(f"{spelled} takes one value, but is given {distinct[0]} and {distinct[1]}")
    return distinct[0]


def corrected(typed: Sequence[str], flags: Flags) -> str:
    """The command line with these flags in the place of their earlier values."""
    end = typed.index("--") if "--" in typed else len(typed)
    replaced, pairs = {flag for flag, value in flags.items() if value}, zip(["", *typed], typed[:end], strict=False)
    kept = [word for before, word in pairs if before not in replaced and word.partition("=")[0] not in replaced]
    return shlex.join(["bacdl", *kept, *words(flags), *typed[end:]])
