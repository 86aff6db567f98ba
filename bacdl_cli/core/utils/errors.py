"""The errors that are the user's to fix."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

Flags = Mapping[str, str]
"""Values by flag; "" for a switch."""
ADDING_FLAGS = ("--na", "--ignore-columns", "--ignore-rows")
"""The flags whose further values add to the earlier ones, and do not replace them."""


class InputError(ValueError):
    """Bad input or usage. The message is one line that names the cause and, where there is one, the cure."""


@dataclass(frozen=True)
class Finding:
    """Something in the input that can be read in several ways."""

    doubt: str
    flags: Flags
    """The flags of the likeliest reading."""
    otherwise: Mapping[str, Flags] = field(default_factory=dict)
    """The flags of other readings, each under the condition that makes it right."""


class Ambiguous(InputError):
    """A refusal to guess. The arguments are the fields of a ``Finding``."""

    def __init__(self, doubt: str, flags: Flags, otherwise: Mapping[str, Flags] | None = None) -> None:
        super().__init__(doubt, flags, otherwise)
        self.doubt = doubt
        self.flags = flags
        self.otherwise = otherwise or {}

    @property
    def question(self) -> str:
        """The doubt and the other readings, without the flags of the likeliest."""
        others = [f"if {condition}, pass {shlex.join(words(flags))}" for condition, flags in self.otherwise.items()]
        return f"{self.doubt} ({'; '.join(others)})" if others else self.doubt

    def __str__(self) -> str:
        return f"{self.question}; pass {shlex.join(words(self.flags))}"


def require_none(findings: Sequence[Finding]) -> None:
    """Raise all findings as one question. Its other reading is the one in which every finding is a false alarm."""
    if not findings:
        return
    flags: Flags = {}
    other_flags: Flags = {}
    conditions = []
    for finding in findings:
        flags = combined(flags, finding.flags)
        for condition, way in list(finding.otherwise.items())[:1]:
            conditions.append(condition)
            other_flags = combined(other_flags, way)
    doubt = "; ".join(finding.doubt for finding in findings)
    otherwise = {" and ".join(dict.fromkeys(conditions)): other_flags} if conditions else {}
    raise Ambiguous(doubt, flags, otherwise)


def combined(earlier: Flags, later: Flags) -> dict[str, str]:
    """Both sets of flags as one."""
    flags = {**earlier, **later}
    for flag in ADDING_FLAGS:
        if flag in earlier and flag in later:
            values = [*earlier[flag].split(","), *later[flag].split(",")]
            flags[flag] = ",".join(dict.fromkeys(values))
    return flags


def words(flags: Flags) -> list[str]:
    """Flags as they are typed."""
    return [word for pair in flags.items() for word in pair if word]
