"""The part of BACDL that concerns one sample at a time: equations 8 and 18, with the factors fixed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.numeric.arrays import Array, Matrix, stochastic_rows
from bacdl_cli.core.solvers import updates

FLOOR = 1e-15
"""The least entry of an observed row of E_r. A multiplicative update cannot bring back a zero."""


@dataclass(frozen=True, eq=False)
class RowSolver:
    """Equation 8 and its normalisation, for one view."""

    wA: Array
    wAA: Array
    toward: Array
    """(beta / 2) b_r F_r'."""
    repeats: int
    floor: float = FLOOR

    def observed(self, Er: Array, wXA: Array, E: Array) -> Array:
        pull = E @ self.toward
        for _ in range(self.repeats):
            Er = stochastic_rows(np.maximum(updates.sample_clusters(Er, wXA, self.wAA, pull), self.floor))
        return Er

    def missing(self, Er: Array, E: Array) -> Array:
        """Without a pull the equation says 0 / 0, and the rows stay."""
        if not self.toward.any():
            return Er
        nothing = np.zeros_like(self.wAA)
        return stochastic_rows(updates.sample_clusters(Er, nothing[0], nothing, E @ self.toward))


@dataclass(frozen=True, eq=False)
class Mixer:
    """Equation 18, row by row."""

    turns: list[Array]
    whitening: Array

    def votes(self, samples: int, rows: Sequence[Array], Er: Sequence[Array]) -> Array:
        """sum_r b_r E_r F_r, where ``Er[r]`` holds the rows at ``rows[r]`` and all others are zero."""
        votes = np.zeros((samples, len(self.whitening)), Er[0].dtype)
        for at, clusters, turn in zip(rows, Er, self.turns, strict=True):
            votes[at] += clusters @ turn.astype(votes.dtype)
        return votes

    def embed(self, votes: Array) -> Array:
        """The samples' rows of E."""
        return np.asarray(votes @ self.whitening, votes.dtype)


@dataclass(frozen=True, eq=False)
class Round:
    """What one iteration does to a sample."""

    solvers: list[RowSolver]
    mixer: Mixer


@dataclass(frozen=True, eq=False)
class FixedFactorSolver:
    """Rounds of a finished fit, through which any sample can be put by itself."""

    first: Mixer
    rounds: list[Round]
    sweeps: int = 1
    """How often each round is applied."""

    def solve(
        self, samples: int, rows: Sequence[Array], start: Sequence[Array], xs: Sequence[Matrix]
    ) -> tuple[Array, Array]:
        """The samples' votes and their rows of E.

        ``start[r]`` holds E_r at ``rows[r]``. The first of those samples are observed, with the values ``xs[r]``.
        """
        Er, mixer = [part.copy() for part in start], self.first
        for step in self.rounds:
            products = [x @ solver.wA for x, solver in zip(xs, step.solvers, strict=True)]
            for _ in range(self.sweeps):
                E, mixer = mixer.embed(mixer.votes(samples, rows, Er)), step.mixer
                for solver, at, part, wXA in zip(step.solvers, rows, Er, products, strict=True):
                    seen, common = len(wXA), E.take(at, 0)
                    part[:seen] = solver.observed(part[:seen], wXA, common[:seen])
                    if seen < len(part):
                        part[seen:] = solver.missing(part[seen:], common[seen:])
        votes = mixer.votes(samples, rows, Er)
        return votes, mixer.embed(votes)
