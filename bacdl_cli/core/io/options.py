"""What the user may say about how input is read."""

import re
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from bacdl_cli.core.utils.errors import InputError

NONE = "none"
"""The value of ``labels``, ``mask`` or ``id_column`` that turns the search for one off."""

_CHOICES: dict[str, tuple[object, ...]] = {
    "index_lists": ("present", "missing"),
    "index_base": (0, 1),
    "zero_rows": ("observed", "missing"),
    "decimal": ("point", "comma"),
    "header": (True, False),
}
_LISTS = ("views", "samples_in", "sheet", "ignore_columns", "columns", "long", "categorical")
_NUMBERS = {"fold": int, "index_base": int, "header": bool}


@dataclass(frozen=True)
class ReadOptions:
    """One field per input flag. None leaves the matter to inference; lists are comma-separated text."""

    views: str | None = None
    labels: str | None = None
    mask: str | None = None
    fold: int | None = None
    index_lists: str | None = None
    index_base: int | None = None
    samples_in: str | None = None
    zero_rows: str | None = None
    id_column: str | None = None
    ignore_columns: str | None = None
    header: bool | None = None
    decimal: str | None = None
    sheet: str | None = None
    id_pattern: str | None = None
    columns: str | None = None
    long: str | None = None
    categorical: str | None = None
    layer: str | None = None
    batch: str | None = None

    def __post_init__(self) -> None:
        for name in (own.name for own in fields(self)):
            value, flag = getattr(self, name), "--" + name.replace("_", "-")
            if value is None:
                continue
            # YAML gives a list or a number where the command line gives text.
            if name in _LISTS and isinstance(value, list | tuple):
                value = ",".join(map(str, value))
            if name in ("id_column", "ignore_columns", "sheet") and type(value) is int:
                value = str(value)
            kind = _NUMBERS.get(name, str)
            if name in _CHOICES and (type(value) is not kind or value not in _CHOICES[name]):
                raise InputError(f"{flag} takes {' or '.join(map(str, _CHOICES[name]))}, not {value!r}")
            if name == "fold" and (type(value) is not int or value < 1):
                raise InputError(f"--fold takes a whole number from 1, not {value!r}")
            if type(value) is not kind or (kind is str and not items(str(value))):
                raise InputError(f"{flag} takes a name, not {value!r}")
            object.__setattr__(self, name, value)
        if set(items(self.samples_in)) - {"rows", "columns"}:
            raise InputError(f"--samples-in takes rows or columns, or one per view, not {self.samples_in!r}")
        try:
            re.compile(self.id_pattern or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(f"--id-pattern takes a regular expression, not {self.id_pattern!r}: {error}") from error

    def given(self) -> dict[str, Any]:
        """The flags that are set."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def in_columns(self, views: int) -> list[bool] | None:
        """Per view, whether ``samples_in`` puts its samples in columns."""
        sides = [side == "columns" for side in items(self.samples_in)]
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
        """The entry itself, or a plain file as an input."""
        return entry if isinstance(entry, Input) else cls(Path(entry))

    def under(self, shared: ReadOptions) -> "Input":
        """The input with the flags for all files filled in where it has none of its own."""
        return replace(self, options=replace(shared, **self.options.given()))


def items(listed: str | None) -> list[str]:
    """The entries of a comma-separated list."""
    return [item.strip() for item in (listed or "").split(",") if item.strip()]
