"""The error that is the user's to fix."""

import itertools
import shlex
from collections.abc import Mapping


class InputError(ValueError):
    """Bad input or usage. The message is one line that names the cause and, where there is one, the cure."""


class Ambiguous(InputError):
    """Input that can be read in several ways. ``flags`` give the likeliest; a switch has "" for its value."""

    def __init__(self, doubt: str, flags: Mapping[str, str]) -> None:
        super().__init__(doubt, flags)
        self.doubt, self.flags = doubt, flags

    def __str__(self) -> str:
        return f"{self.doubt}; pass {shlex.join(filter(None, itertools.chain(*self.flags.items())))}"
