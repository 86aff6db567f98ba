"""The argument and the flags through which every command reads its input."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from bacdl_cli.core.io.common.options import ReadOptions

_INPUTS = typer.Argument(metavar="INPUT", hidden=True)
Inputs = Annotated[list[Path], _INPUTS]
OptionalInputs = Annotated[list[Path] | None, _INPUTS]
"""For a command whose config file can name the input."""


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
