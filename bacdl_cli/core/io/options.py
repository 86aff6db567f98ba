"""What the user may say about how input is read."""

from dataclasses import dataclass, fields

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
        for name in (field.name for field in fields(self)):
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

    def in_columns(self, views: int) -> list[bool] | None:
        """Per view, whether ``samples_in`` puts its samples in columns."""
        sides = [side == "columns" for side in items(self.samples_in)]
        if len(sides) not in (0, 1, views):
            raise InputError(f"--samples-in has {len(sides)} entries for {views} views")
        return sides * views if len(sides) == 1 else sides or None


def items(listed: str | None) -> list[str]:
    """The entries of a comma-separated list."""
    return [item.strip() for item in (listed or "").split(",") if item.strip()]
