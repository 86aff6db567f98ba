"""How the core talks to the user: its progress, its notices, and pieces of their wording. It never prints."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Self

Code = Literal["no-structure", "by-position", "gaps", "unseen"]
NO_STRUCTURE = "no clear structure"
"""The first words of that warning, by which it is known in a saved run."""


@dataclass(frozen=True)
class Step:
    """The state after an iteration; iteration 0 is the start."""

    iteration: int
    terms: Mapping[str, float]
    """The parts of the loss, signed and weighted so that they add up to it."""
    weights: tuple[float, ...]

    @property
    def loss(self) -> float:
        """The objective's value."""
        return sum(self.terms.values())

    def change_from(self, before: "Step") -> float:
        """The absolute change of the loss, as a share of the absolute loss before."""
        return abs(self.loss - before.loss) / max(abs(before.loss), 1e-300)


class Progress:
    """Hears of stages and iterations, and by default does nothing with them."""

    def stage(self, name: str) -> None:
        """The stage before has ended and this one begins."""

    def step(self, step: Step) -> None:
        """An iteration has ended."""

    def note(self, message: str) -> None:
        """Something that the user may want to know."""

    def warn(self, message: str) -> None:
        """Something that the user should know before the work ends."""


SILENT = Progress()


class Notice(str):
    """A message with a code, so that nothing depends on its wording."""

    code: Code

    def __new__(cls, code: Code, text: str) -> Self:
        notice = super().__new__(cls, text)
        notice.code = code
        return notice

    def __getnewargs__(self) -> tuple[Code, str]:  # type: ignore[override]
        return self.code, str(self)


def with_code(code: Code, messages: Iterable[str]) -> list[str]:
    """The messages that have this code."""
    return [message for message in messages if isinstance(message, Notice) and message.code == code]


def listed(names: Iterable[object], most: int = 6) -> str:
    """The first few names, with commas."""
    words = [str(name) for name in names]
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more


def counted(count: int, noun: str) -> str:
    """``1 sample``, ``2 samples``."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def sized(shape: Iterable[int]) -> str:
    """``3 x 4``."""
    return " x ".join(map(str, shape))


def sample_name(row: int, ids: tuple[str, ...] | None) -> str:
    """A sample by its ID, or else by its place."""
    return f"sample {ids[row]!r}" if ids else f"sample {row + 1} (counting from 1)"
