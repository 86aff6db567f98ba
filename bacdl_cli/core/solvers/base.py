"""What the solvers share: a view's data in blocks, and the loop with its stopping rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import squared_lengths
from bacdl_cli.core.utils.messages import Progress, Step
from bacdl_cli.core.utils.parallel import parallel_map

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Block:
    """Some observed samples of one view. ``rows`` stands in for the paper's index matrix G_r."""

    rows: Array
    x: Matrix
    """Samples by features: the transpose of the papers' X."""
    squares: float
    """The squared norm of ``x``."""

    @classmethod
    def of(cls, rows: Array, x: Matrix) -> "Block":
        """Wrap these samples' values."""
        return cls(rows, x, float(squared_lengths(x).sum()))


Views = Sequence[Sequence[Block]]


def products(x: Matrix, coefficients: Array, dtype: DTypeLike = np.float64) -> tuple[Array, Array]:
    """A block's share of X E and of E' E, from its rows of E."""
    precise = coefficients.astype(dtype, copy=False)
    return x.T @ coefficients, precise.T @ precise


def summed(shares: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """A view's ``products``, added up in float64."""
    XE, EE = (np.asarray(np.sum(parts, axis=0, dtype=np.float64)) for parts in zip(*shares, strict=True))
    return XE, EE


def residual(A: Array, XE: Array, EE: Array, view: Sequence[Block]) -> float:
    """|X - A E'|^2 over a view's observed samples, from its ``products``. It cancels, hence the float64."""
    squares = sum(block.squares for block in view)
    return max(float(squares - 2 * np.vdot(A, XE) + np.vdot(A.T @ A, EE)), 0.0)


def times(views: Views, rights: Sequence[Array], samples: int) -> Array:
    """The sum over the views of X_r' times ``rights[r]``; a sample gets nothing from a view that it lacks."""
    total = np.zeros((samples, rights[0].shape[1]), rights[0].dtype)

    def add(right: Array, block: Block) -> None:
        total[block.rows] += block.x @ right

    # The blocks of one view share no row, so threads can add them at once.
    for view, right in zip(views, rights, strict=True):
        parallel_map(partial(add, right), view)
    return total


def map_blocks(function: Callable[[int, Block], T], views: Views) -> list[list[T]]:
    """``function(r, block)`` over every block of every view in one parallel pass, grouped by view."""
    jobs = [(r, block) for r, view in enumerate(views) for block in view]
    results = iter(parallel_map(lambda job: function(*job), jobs))
    return [[next(results) for _ in view] for view in views]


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
