"""The stopping rule that the solvers share."""

from dataclasses import dataclass, field
from typing import Protocol

from bacdl_cli.core.utils.progress import Progress, Step


class Iterative(Protocol):
    """A solver that goes one iteration at a time."""

    def start(self) -> Step: ...

    def iterate(self, iteration: int) -> Step: ...


@dataclass(frozen=True)
class History:
    """The start, every iteration, and whether the tolerance ended them."""

    steps: list[Step] = field(default_factory=list)
    converged: bool = True

    @property
    def iterations(self) -> int:
        """How many iterations ran."""
        return max(len(self.steps) - 1, 0)

    @property
    def loss(self) -> float | None:
        """The last loss, if the method has one."""
        return float(self.steps[-1].loss) if self.steps else None


def run(solver: Iterative, max_iter: int, tol: float, progress: Progress) -> History:
    """Iterate until the loss changes by less than ``tol`` of itself. The loss can be negative, or rise."""
    steps = [solver.start()]
    progress.step(steps[0])
    for iteration in range(1, max_iter + 1):
        steps.append(solver.iterate(iteration))
        progress.step(steps[-1])
        if steps[-1].change_from(steps[-2]) < tol:
            return History(steps, True)
    return History(steps, False)
