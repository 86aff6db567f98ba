"""The error that is the user's to fix."""

import shlex
from collections.abc import Mapping

Flags = Mapping[str, str]
"""Values by flag; "" for a switch."""


class InputError(ValueError):
    """Bad input or usage. The message is one line that names the cause and, where there is one, the cure."""


class Ambiguous(InputError):
    """Input that can be read in several ways. ``flags`` give the likeliest; ``otherwise``, others by condition."""

    def __init__(self, doubt: str, flags: Flags, otherwise: Mapping[str, Flags] | None = None) -> None:
        super().__init__(doubt, flags, otherwise)
        self.flags, self.otherwise = flags, otherwise or {}
        others = "; ".join(
            f"if {condition}, pass {shlex.join(words(way))}" for condition, way in self.otherwise.items()
        )
        self.doubt = f"{doubt} ({others})" if others else doubt

    def __str__(self) -> str:
        return f"{self.doubt}; pass {shlex.join(words(self.flags))}"


def words(flags: Flags) -> list[str]:
    """Flags as they are typed."""
    return [word for pair in flags.items() for word in pair if word]
