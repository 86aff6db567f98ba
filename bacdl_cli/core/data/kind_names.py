"""The kinds of values that a view can hold. No numerical imports, so that ``--kind`` is checked at once."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast, get_args

from bacdl_cli.core.utils.errors import InputError

Kind = Literal["counts", "sparse", "amounts", "log", "signed", "scaled"]
"""What a view holds, which decides how it is scaled and how its markers are described.

counts   Amounts that rise and fall together with the sample's library size.
sparse   Many features that are nearly all zero, as the words of a text are.
amounts  Other values that are never negative.
log      Logarithms, taken to be to base 2.
signed   Anything else.
scaled   Values that the user has scaled already. Only ``--kind`` says so.
"""


def parse_kinds(given: Sequence[str] | Mapping[Any, Any] | None) -> dict[str, Kind]:
    """``VIEW=KIND,...``, or a mapping, as each named view's kind."""
    if isinstance(given, Mapping):
        entries = [f"{name}={kind}" for name, kind in given.items()]
    else:
        entries = given.split(",") if isinstance(given, str) else list(given or ())
    kinds: dict[str, Kind] = {}
    for entry in entries:
        name, _, kind = (part.strip() for part in entry.rpartition("="))
        if not name or kind not in get_args(Kind):
            raise InputError(f"--kind takes VIEW=KIND with a kind among {', '.join(get_args(Kind))}, not {entry!r}")
        if name in kinds:
            raise InputError(f"--kind names {name} twice")
        kinds[name] = cast(Kind, kind)
    return dict(sorted(kinds.items()))
