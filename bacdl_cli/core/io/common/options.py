"""What the user may say about how input is read, and the input formats. No numerical imports."""

import importlib
import pkgutil
import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Any

from bacdl_cli.core.data.kind_names import parse_kinds
from bacdl_cli.core.utils.errors import ADDING_FLAGS, Flags, InputError, combined
from bacdl_cli.core.utils.messages import listed

Names = tuple[str, ...]
"""The entries of a flag that takes a comma-separated list."""

NONE = "none"
"""The value of ``labels``, ``mask`` or ``id_column`` that turns the search for one off."""

SOURCES = ("views", "labels", "mask", "batch", "guide")
"""The flags that may point at a file."""
LISTED_SOURCES = ("views", "batch")
"""Those that may point at several."""
TABLE_FLAGS = ("ignore_columns", "ignore_rows", "header", "decimal", "sheet", "columns", "long", "categorical")
MODALITY_FLAGS = ("layer", "obsm")
NAMED_FLAGS = ("id_column", "repeats")
"""For tables and modalities alike."""

_WHOLE = ("labels", "mask", "fold", "index_lists", "index_base", "batch", "stack", "repeats", "guide", "kind")
"""The flags that describe a dataset rather than one of its files."""
_CHOICES = {
    "index_lists": ("present", "missing"),
    "index_base": ("0", "1"),
    "zero_rows": ("observed", "missing"),
    "decimal": ("point", "comma"),
    "repeats": ("mean", "sum", "first"),
}
READ_LISTS = (
    *("views", "samples_in", "sheet", "ignore_columns", "ignore_rows", "columns", "long", "categorical"),
    *("batch", "na", "obsm", "kind"),
)
_SWITCH = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)

FORMAT_VERSION = 1
"""Of the data files that bacdl writes. It rises only with a change that earlier releases would misread."""
MATRIX = "matrix.mtx"
"""How the name of a 10x folder's matrix ends, before any .gz."""


@dataclass(frozen=True)
class ReadOptions:
    """One field per input flag. None, or an empty list, leaves the matter to inference.

    Values may arrive as the command line or a config has them. They are parsed here, once.
    """

    views: Names = ()
    labels: str | None = None
    mask: str | None = None
    fold: int | None = None
    index_lists: str | None = None
    index_base: int | None = None
    samples_in: Names = ()
    zero_rows: str | None = None
    id_column: str | None = None
    ignore_columns: Names = ()
    header: bool | None = None
    decimal: str | None = None
    sheet: Names = ()
    id_pattern: str | None = None
    columns: Names = ()
    long: Names = ()
    categorical: Names = ()
    layer: str | None = None
    batch: Names = ()
    na: Names = ()
    ignore_rows: Names = ()
    repeats: str | None = None
    stack: bool | None = None
    obsm: Names = ()
    kind: Names = ()
    guide: str | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, _parsed(name, value))
        if set(self.samples_in) - {"rows", "columns"}:
            raise InputError(f"--samples-in takes rows or columns, or one per view, not {','.join(self.samples_in)!r}")
        parse_kinds(self.kind)
        try:
            re.compile(self.id_pattern or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(f"--id-pattern takes a regular expression, not {self.id_pattern!r}: {error}") from error

    def given(self) -> dict[str, Any]:
        """The flags that are set."""
        return {name: value for name, value in vars(self).items() if value not in (None, ())}

    def with_flags(self, flags: Flags) -> "ReadOptions":
        """The options with these flags added, as on a command line."""
        values: dict[str, Any] = {}
        for flag, value in self.extended(flags).items():
            values[field_of(flag)] = value or flag != "--no-header"
        return replace(self, **values)

    def extended(self, flags: Flags) -> dict[str, str]:
        """Further flags, with the entries that their lists have here, from a config too."""
        earlier = {flag: getattr(self, field_of(flag)) for flag in ADDING_FLAGS if flag in flags}
        return combined({flag: ",".join(names) for flag, names in earlier.items() if names}, flags)

    def sources(self, flag: str) -> Names:
        """The entries of one of ``SOURCES``."""
        value = getattr(self, flag) or ()
        return (value,) if isinstance(value, str) else value

    def with_sources(self, change: Callable[[str], str]) -> "ReadOptions":
        """The options with a function applied to every entry that may point at a file."""
        changed: dict[str, Any] = {flag: tuple(map(change, self.sources(flag))) for flag in SOURCES}
        singles = {flag: entries[0] for flag, entries in changed.items() if entries and flag not in LISTED_SOURCES}
        return replace(self, **{flag: changed[flag] for flag in LISTED_SOURCES}, **singles)

    @property
    def groupings(self) -> list[str]:
        """The columns that ``--batch`` and ``--guide`` name, which are no features."""
        return [*self.batch, *filter(None, [self.guide])]

    def in_columns(self, views: int) -> list[bool] | None:
        """Per view, whether ``samples_in`` puts its samples in columns."""
        sides = [side == "columns" for side in self.samples_in]
        if len(sides) not in (0, 1, views):
            raise InputError(f"--samples-in has {len(sides)} entries for {views} views")
        return sides * views if len(sides) == 1 else sides or None


@dataclass(frozen=True)
class Input:
    """An input file, with what a config says about it alone."""

    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    name: str | None = None
    """The name of its view."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    @classmethod
    def of(cls, entry: "Input | Path | str") -> "Input":
        """The entry itself, or ``FILE`` or ``NAME=FILE`` as an input. A file that really has such a name wins."""
        if isinstance(entry, Input):
            return entry
        name, _, file = str(entry).partition("=")
        if name and file and "/" not in name and not Path(entry).exists():
            return cls(Path(file), name=name)
        return cls(Path(entry))

    def without(self, flags: Collection[str]) -> "Input":
        """The input with no values of its own for these flags."""
        kept = {name: value for name, value in self.options.given().items() if name not in flags}
        return replace(self, options=ReadOptions(**kept))

    def under(self, shared: ReadOptions) -> "Input":
        """The input with the flags for all files filled in where it has none of its own."""
        return replace(self, options=replace(shared, **self.options.given()))


@dataclass(frozen=True)
class Fitted:
    """What a fitted run knows of its views, which settles how new samples are read."""

    widths: Sequence[int] | None = None
    features: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By view, where it has names."""


def settled(entries: Sequence[Input | Path], shared: ReadOptions) -> tuple[list[Input], ReadOptions]:
    """The inputs, each with all the flags that hold for it, and the flags that hold for the dataset."""
    inputs = [Input.of(entry) for entry in entries]
    if len(inputs) == 1:
        only = inputs[0].under(shared)
        return [only], only.options
    for flag in _WHOLE:
        values = {getattr(entry.options, flag) for entry in inputs} - {None, ()}
        if len(values) > 1:
            raise InputError(
                f"{flag.replace('_', '-')} is for the whole dataset, but its files give it different values"
            )
        if values and flag not in shared.given():
            shared = replace(shared, **{flag: values.pop()})
    return [entry.under(shared) for entry in inputs], shared


def switch(flag: str, value: Any) -> bool:
    """A flag without a value, from the word that a config has for it."""
    if str(value).lower() not in _SWITCH:
        raise InputError(f"{flag} takes true or false, not {value!r}")
    return _SWITCH[str(value).lower()]


def _parsed(name: str, value: Any) -> Any:
    flag = "--" + name.replace("_", "-")
    if name in READ_LISTS:
        return _parsed_list(flag, value)
    if value is None:
        return None
    if name == "header":
        return switch(flag, value)
    if name == "stack":
        return switch(flag, value) or None
    text = str(value) if type(value) is int else value
    if name in _CHOICES and text not in _CHOICES[name]:
        raise InputError(f"{flag} takes {' or '.join(_CHOICES[name])}, not {value!r}")
    if name == "fold" and not (isinstance(text, str) and re.fullmatch(r"0*[1-9]\d{0,8}", text)):
        raise InputError(f"--fold takes a whole number from 1, not {value!r}")
    if not isinstance(text, str) or not items(text):
        raise InputError(f"{flag} takes a name, not {value!r}")
    return int(text) if name in ("fold", "index_base") else text


def _parsed_list(flag: str, value: Any) -> Names:
    if value is None or isinstance(value, tuple):
        return value or ()
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    if not items(text):
        raise InputError(f"{flag} takes a name, not {value!r}")
    # The entries of --long go by their places, so an empty one counts.
    return tuple(entry.strip() for entry in text.split(",")) if flag == "--long" else items(text)


def field_of(flag: str) -> str:
    """``id_column`` for ``--id-column``."""
    return flag.removeprefix("--").removeprefix("no-").replace("-", "_")


def items(text: str | None) -> Names:
    """The entries of a comma-separated list."""
    return tuple(item.strip() for item in (text or "").split(",") if item.strip())


def by_name(entry: str, known: Sequence[str]) -> str:
    """An entry of ``--views`` as a view's name. A number that is no name counts the views from 1."""
    is_place = entry not in known and entry.isdecimal() and 1 <= int(entry) <= len(known)
    return known[int(entry) - 1] if is_place else entry


def view_names(asked: Names, known: Sequence[str], noun: str) -> list[str]:
    """The views that ``--views`` names, or else all."""
    wanted = [by_name(entry, known) for entry in asked]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"--views: no {noun} is called {unknown[0]}; they are {listed(known)}")
    return wanted or list(known)


def samples_in(in_columns: Sequence[bool]) -> str:
    """The value of ``--samples-in`` that gives the views these sides."""
    sides = ["columns" if side else "rows" for side in in_columns]
    return ",".join(sides if len(set(sides)) > 1 else sides[:1])


class NotChunkable(InputError):
    """An input that can be read only whole."""


class Reading(Enum):
    """What a format's reader gives, and so which code makes views of it."""

    VARIABLES = "named arrays, whose layout is inferred"
    MODALITIES = "matrices with their samples' and features' names"
    TABLE = "cells"


@dataclass(frozen=True)
class Format:
    """A file type."""

    kind: Reading
    reader: str = ""
    """``module:function`` under ``arrays``, which takes the path and a list to add notices to."""
    opener: str = ""
    """Likewise, where rows can be read a range at a time: gives the arrays unread, and checks to run once."""
    is_folder: bool = False
    alone: bool = False
    """Whether such a file is always a whole dataset."""

    @property
    def holds_data(self) -> bool:
        """Whether one file can hold views beside their labels."""
        return self.kind is not Reading.TABLE

    def read(self, path: Path, notices: list[str]) -> Any:
        """The file's content. Its library is imported only now."""
        require_data(path)
        return pkgutil.resolve_name(f"bacdl_cli.core.io.arrays.{self.reader}")(path, notices)

    def open(self, path: Path, notices: list[str]) -> Any:
        """What ``opener`` gives."""
        require_data(path)
        return pkgutil.resolve_name(f"bacdl_cli.core.io.arrays.{self.opener}")(path, notices)


FORMATS = {
    ".mat": Format(Reading.VARIABLES, "matlab:read_mat"),
    ".npz": Format(Reading.VARIABLES, "numpy_zarr:read_npz", "numpy_zarr:open_npz"),
    ".npy": Format(Reading.VARIABLES, "numpy_zarr:read_npy"),
    ".zarr": Format(Reading.VARIABLES, "numpy_zarr:read_zarr", "numpy_zarr:open_zarr", is_folder=True),
    ".h5mu": Format(Reading.MODALITIES, "modalities:read_h5mu", alone=True),
    ".h5ad": Format(Reading.MODALITIES, "modalities:read_h5ad"),
    ".h5": Format(Reading.MODALITIES, "tenx:read_h5"),
    **dict.fromkeys((".rds", ".rda", ".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".gz"), Format(Reading.TABLE)),
    **dict.fromkeys((".xls", ".ods", ".arff", ".dta", ".sav"), Format(Reading.TABLE)),
}
"""Any other suffix is a table's too."""


def format_of(path: Path) -> Format:
    """The format that a file's name declares, or the names in a folder."""
    is_folder = path.suffix.lower() != ".zarr" and path.is_dir()
    if path.name.removesuffix(".gz").endswith(MATRIX) or (is_folder and any(path.glob(f"*{MATRIX}*"))):
        return Format(Reading.MODALITIES, "tenx:read_folder", is_folder=True)
    if is_folder and any(path.glob("*.parquet")):
        return Format(Reading.TABLE, is_folder=True)
    return FORMATS.get(path.suffix.lower(), Format(Reading.TABLE))


def require_extra(module: str, extra: str, path: Path) -> Any:
    """An optional library, or a refusal with the command that installs it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"{path} needs the {extra} extra: pip install {module.replace('matio', 'mat-io')}") from error


def require_data(path: Path) -> None:
    """Refuse what is plainly no data file."""
    if path.is_dir() and not format_of(path).is_folder:
        raise InputError(f"{path} is a folder; give the files in it")
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if not path.is_file():
        if not path.is_dir() and format_of(path).holds_data:
            raise InputError(f"{path} is a pipe, and only a text table can be read from one; save it as a file")
        return
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data; fetch the data with git lfs pull")
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise InputError(f"{path} is a web page, not the data; download the raw file")


def split_source(source: str, folder: Path = Path()) -> tuple[Path | None, str | None]:
    """``FILE``, ``FILE:VARIABLE`` or ``VARIABLE``, as a file and a variable. Files count from ``folder``."""
    if (folder / source).exists() and not (folder / source).is_dir():
        return folder / source, None
    # A column's name may hold a colon too, as in data.h5mu:rna:celltype.
    files = [source[:at] for at, letter in enumerate(source) if letter == ":" and Path(source[:at]).suffix]
    if files:
        file = next((file for file in files if (folder / file).exists()), files[-1])
        return folder / file, source[len(file) + 1 :] or None
    if "/" in source or Path(source).suffix.lower() in FORMATS:
        return folder / source, None
    return None, source
