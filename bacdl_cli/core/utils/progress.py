"""How the core reports on its work while it runs. It never prints."""

from collections.abc import Mapping
from dataclasses import dataclass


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
