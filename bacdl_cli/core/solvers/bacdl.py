"""Algorithm 1 of the BACDL paper: the order of the updates, the normalisations, the loss and the stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from bacdl_cli.core.numeric.arrays import Array, row_sums, stochastic_columns
from bacdl_cli.core.solvers import updates
from bacdl_cli.core.solvers.base import Block, Views, map_blocks, products, residual, summed
from bacdl_cli.core.solvers.updates import Factors, FixedFactorSolver, Mixer, Moments, Round, RowSolver
from bacdl_cli.core.utils.messages import Step
from bacdl_cli.core.utils.parallel import parallel_map

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Objective:
    """The weights of the three terms as they enter the loss, and what is left out."""

    scales: Array
    """Per view, a factor on its squared residual. All 1 in the paper."""
    lam: float
    beta: float
    without: tuple[str, ...] = ()
    repeats: int = 1
    """How often equation 8 is applied per iteration. A repeat costs no product with the data."""

    @classmethod
    def of(
        cls,
        lam: float,
        beta: float,
        without: tuple[str, ...],
        vnk: tuple[int, int, int],
        scales: Array,
        overlap_scale: float = 1.0,
        repeats: int = 1,
    ) -> "Objective":
        """From weights in the paper's units, where beta enters as beta / sqrt(v n k)."""
        beta = beta / math.sqrt(math.prod(vnk))
        return cls(scales, float(lam * overlap_scale), beta, without, repeats)

    def has(self, *parts: str) -> bool:
        """Whether none of these parts is ablated."""
        return not any(part in self.without for part in parts)

    @property
    def alienation(self) -> float:
        """Lambda, or 0 where its term is gone."""
        return self.lam if self.has("alienation", "shared", "specific") else 0.0

    @property
    def consensus(self) -> float:
        """Beta, or 0 where its term is gone."""
        return self.beta if self.has("consensus") else 0.0


class Solver:
    """One fit in progress. It takes over ``factors`` and ``Er`` and changes them in place.

    The factors' dtype is the precision of the products among them.
    """

    def __init__(self, views: Views, factors: Factors, Er: list[Array], objective: Objective) -> None:
        self.views, self.factors, self.Er, self.objective = views, factors, Er, objective
        self._missing = [_moving_missing_rows(view, rows) for view, rows in zip(views, Er, strict=True)]
        k = len(factors.C)
        for part, half in (("shared", slice(k)), ("specific", slice(k, None))):
            if not objective.has(part):
                factors.D[half] = 0
                factors.D = stochastic_columns(factors.D)
        self._first = self._update_consensus()
        self._rounds: list[Round] = []

    def start(self) -> Step:
        """The loss before any update."""
        moments = self._sum(
            map_blocks(lambda r, block: products(block.x, self.Er[r][block.rows], self.factors.C.dtype), self.views)
        )
        return self._step(0, self._residuals(moments), self._overlaps())

    def iterate(self, iteration: int) -> Step:
        """Lines 4 to 16 of Algorithm 1."""
        f, has = self.factors, self.objective.has
        solvers = self.row_solvers()
        moments = self._update_rows(solvers)
        self._update_factors(moments)
        self._rounds.append(Round(solvers, self._update_consensus()))
        overlaps = self._overlaps()
        if has("consensus", "rotation"):
            f.F = self._per_view(lambda r: updates.rotation(overlaps[r]))
        residuals = self._residuals(moments)
        if has("view-weights"):
            f.a = updates.view_weights(residuals)
        if has("consensus", "cluster-weights"):
            f.b = updates.cluster_weights(self._agreements(overlaps))
        return self._step(iteration, residuals, overlaps)

    def votes(self) -> Array:
        """Samples by clusters: sum_r b_r E_r F_r, of which E is the nearest orthonormal matrix."""
        return updates.votes(self.factors, self.Er)

    def replay(self) -> FixedFactorSolver:
        """Every iteration so far. It takes a fitted sample from its start to its fitted row of E."""
        return FixedFactorSolver(self._first, list(self._rounds))

    def details(self) -> dict[str, Any]:
        """The weights that the loss really used, and per cluster the share of D that is on the shared side."""
        return {
            "lambda_in_loss": self.objective.alienation,
            "beta_in_loss": self.objective.consensus,
            "shared_mass": self.factors.D_shared.sum(0).tolist(),
        }

    def row_solvers(self) -> list[RowSolver]:
        """Per view, equation 8 under the present factors."""
        f = self.factors
        objective = self.objective
        turns = updates.turns(self.factors)

        def solver(r: int) -> RowSolver:
            A = f.A(r)
            w = float(f.a[r] ** 2 * objective.scales[r])
            dtype = self.Er[r].dtype
            return RowSolver(
                wA=(w * A).astype(dtype),
                wAA=(w * (A.T @ A)).astype(dtype),
                toward=(objective.consensus / 2 * turns[r].T).astype(dtype),
                repeats=objective.repeats,
            )

        return self._per_view(solver)

    def _per_view(self, function: Callable[[int], T]) -> list[T]:
        """On threads only where the factors are large enough to repay them."""
        views = range(len(self.views))
        return parallel_map(function, views) if len(self.factors.C) > 64 else list(map(function, views))

    def _update_consensus(self) -> Mixer:
        self.E, whitening = updates.consensus(self.factors, self.Er)
        return Mixer(updates.turns(self.factors), whitening)

    def _update_rows(self, solvers: list[RowSolver]) -> list[Moments]:
        """Update every E_r, and take both products with a block of data while it is in the cache."""
        E = self.E.astype(self.Er[0].dtype)

        def observed(r: int, block: Block) -> tuple[Array, Array]:
            before = self.Er[r].take(block.rows, 0)
            common = E.take(block.rows, 0)
            self.Er[r][block.rows] = rows = solvers[r].observed(before, block.x @ solvers[r].wA, common)
            return products(block.x, rows, self.factors.C.dtype)

        def missing(r: int) -> None:
            rows = self._missing[r]
            self.Er[r][rows] = solvers[r].missing(self.Er[r].take(rows, 0), E.take(rows, 0))

        parallel_map(missing, [r for r, rows in enumerate(self._missing) if len(rows)])
        return self._sum(map_blocks(observed, self.views))

    def _update_factors(self, moments: list[Moments]) -> None:
        f, has, lam = self.factors, self.objective.has, self.objective.alienation
        if has("shared"):
            f.C = _distributions(updates.shared(f, moments, lam))
        if has("specific"):
            f.Cr = self._per_view(lambda r: _distributions(updates.specific(f, r, moments[r], lam)))
        f.D = stochastic_columns(updates.association(f, moments))
        if has("shared"):
            f.P = self._per_view(lambda r: _distributions(updates.guidance(f, r, moments[r], lam)))

    def _sum(self, shares: list[list[tuple[Array, Array]]]) -> list[Moments]:
        weights = self.factors.a**2 * self.objective.scales
        sums = ([part.astype(self.factors.C.dtype, copy=False) for part in summed(view)] for view in shares)
        return [Moments(float(w), *view_sums) for w, view_sums in zip(weights, sums, strict=True)]

    def _residuals(self, moments: list[Moments]) -> Array:
        plain = self._per_view(lambda r: residual(self.factors.A(r), moments[r].XE, moments[r].EE, self.views[r]))
        scaled: Array = self.objective.scales * plain
        return scaled

    def _overlaps(self) -> list[Array]:
        E = self.E.astype(self.factors.C.dtype, copy=False)
        return parallel_map(lambda Er: Er.astype(E.dtype, copy=False).T @ E, self.Er)

    def _agreements(self, overlaps: list[Array]) -> Array:
        return np.array([np.vdot(overlap, F) for overlap, F in zip(overlaps, self.factors.F, strict=True)])

    def _step(self, iteration: int, residuals: Array, overlaps: list[Array]) -> Step:
        f = self.factors
        overlap = sum(np.vdot(P @ f.C, Cr) for P, Cr in zip(f.P, f.Cr, strict=True))
        terms = {
            "reconstruction": float(f.a**2 @ residuals),
            "alienation": float(self.objective.alienation * overlap),
            "consensus": float(0.0 - self.objective.consensus * (f.b @ self._agreements(overlaps))),
        }
        return Step(iteration, terms, tuple(f.a.tolist()))


def _distributions(block: Array) -> Array:
    """Columns that sum to 1, also where an update has left one all zero."""
    return stochastic_columns(block + updates.GUARD)


def _moving_missing_rows(view: Sequence[Block], Er: Array) -> Array:
    """The missing samples whose rows are not zero. A row of zeros stays one."""
    moving = row_sums(Er) > 0
    for block in view:
        moving[block.rows] = False
    return np.flatnonzero(moving)
