"""The arguments and flags that several commands share."""

import copy
import functools
import inspect
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from types import GenericAlias, UnionType
from typing import Annotated, Any, get_args

import typer
from typer.models import OptionInfo

from bacdl_cli.commands.console import PlainStream
from bacdl_cli.core.io.common.options import READ_LISTS, ReadOptions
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

_INPUTS = typer.Argument(metavar="INPUT", hidden=True)
Inputs = Annotated[list[Path], _INPUTS]
OptionalInputs = Annotated[list[Path] | None, _INPUTS]
"""For a command whose config file can name the input."""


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
    replaced = {flag for flag, value in flags.items() if value}
    pairs = zip(["", *typed], typed[:end], strict=False)
    kept = [word for before, word in pairs if before not in replaced and word.partition("=")[0] not in replaced]
    return shlex.join(["bacdl", *kept, *words(flags), *typed[end:]])


def _flag(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


@dataclass(frozen=True)
class InputFlags:
    """The fields of ``ReadOptions``, as flags."""

    views: Annotated[str | None, _flag("--views", "A,B", "The views to read: variables, files or FILE:VARIABLE.")] = (
        None
    )
    labels: Annotated[
        str | None,
        _flag("--labels", "SOURCE", "True classes: a variable or column, a file, FILE:VARIABLE, or none."),
    ] = None
    mask: Annotated[
        str | None,
        _flag("--mask", "SOURCE", "A 0/1 mask or index lists: a variable, a file, FILE:VARIABLE, or none."),
    ] = None
    fold: Annotated[int | None, _flag("--fold", "N", "Pick one of several masks, from 1.")] = None
    index_lists: Annotated[
        str | None,
        _flag("--index-lists", "WHICH", "present or missing: the samples that an index or a mask's 1 marks."),
    ] = None
    index_base: Annotated[int | None, _flag("--index-base", "0|1", "The number of an index's first sample.")] = None
    samples_in: Annotated[str | None, _flag("--samples-in", "SIDE", "rows or columns; or a list, one per view.")] = None
    zero_rows: Annotated[
        str | None,
        _flag("--zero-rows", "STATE", "observed or missing: a sample that is all zeros in a view."),
    ] = None
    id_column: Annotated[
        str | None, _flag("--id-column", "NAME", "The tables' ID column: a name, a number from 1, or none.")
    ] = None
    ignore_columns: Annotated[
        str | None, _flag("--ignore-columns", "GLOB,...", "Table columns that are not features.")
    ] = None
    header: Annotated[bool | None, _flag("--header/--no-header", None, "Whether tables begin with a row of names.")] = (
        None
    )
    decimal: Annotated[str | None, _flag("--decimal", "MARK", "point or comma, in tables.")] = None
    sheet: Annotated[str | None, _flag("--sheet", "A,B", "The workbook's sheets to read, a view each.")] = None
    id_pattern: Annotated[
        str | None, _flag("--id-pattern", "REGEX", "A sample's ID is the first match in its name.")
    ] = None
    columns: Annotated[str | None, _flag("--columns", "GLOB,...", "Keep only these columns beside the IDs.")] = None
    long: Annotated[str | None, _flag("--long", "SAMPLE,FEATURE[,VALUE[,VIEW]]", "The columns of a long table.")] = None
    categorical: Annotated[str | None, _flag("--categorical", "A,B|all|none", "Categories that become features.")] = (
        None
    )
    layer: Annotated[
        str | None, _flag("--layer", "NAME", "The layer of an .h5ad or .h5mu to read in place of X, or raw.")
    ] = None
    batch: Annotated[
        str | None, _flag("--batch", "[FILE:]COLUMN,...", "Groupings that the clusters must not follow.")
    ] = None
    na: Annotated[
        str | None, _flag("--na", "VALUE,...", "Further values that mean missing, such as -999; or none.")
    ] = None
    ignore_rows: Annotated[
        str | None, _flag("--ignore-rows", "GLOB,...", "Table rows to leave out, by their first cell.")
    ] = None
    repeats: Annotated[str | None, _flag("--repeats", "HOW", "mean, sum or first: merge the rows of one ID.")] = None
    stack: Annotated[bool | None, _flag("--stack", None, "The inputs are batches of the same views.")] = None
    obsm: Annotated[str | None, _flag("--obsm", "KEY,...", "Matrices in obsm to read as further views; or none.")] = (
        None
    )
    kind: Annotated[
        str | None,
        _flag("--kind", "VIEW=KIND,...", "What a view holds: counts, sparse, amounts, log, signed or scaled."),
    ] = None

    def options(self) -> ReadOptions:
        """The flags, validated."""
        return ReadOptions(**asdict(self))
