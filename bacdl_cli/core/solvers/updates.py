"""The nine updates of BACDL, and the part of them that concerns one sample at a time.

    loss = sum_r w_r |X_r G_r - A_r E_r' G_r|^2  +  lam sum_r <P_r C, C_r>  -  beta Tr(E' sum_r b_r E_r F_r)

with A_r = [P_r C | C_r] D and w_r = a_r^2 times the view's scale. Each function returns its block before any
normalisation. The data enter only through XA = X_r' A_r, XE = X_r G_r G_r' E_r and EE = E_r' G_r G_r' E_r.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.numeric.arrays import Array, Matrix, stochastic_rows
from bacdl_cli.core.numeric.linalg import polar, tall_polar

GUARD = 1e-30
"""Added to every denominator."""

FLOOR = 1e-15
"""The least entry of an observed row of E_r. A multiplicative update cannot bring back a zero."""


@dataclass(eq=False)
class Factors:
    """The variables whose size does not depend on the samples."""

    P: list[Array]
    C: Array
    Cr: list[Array]
    D: Array
    F: list[Array]
    a: Array
    b: Array

    @classmethod
    def neutral(cls, P: list[Array], C: Array, Cr: list[Array], D: Array) -> "Factors":
        """These feature clusters, with no rotation and equal weights."""
        v = len(P)
        return cls(P, C, Cr, D, [np.eye(len(C))] * v, np.full(v, 1 / v), np.full(v, v**-0.5))

    def L(self, r: int) -> Array:
        """View r's feature clusters, shared beside specific."""
        return np.hstack([self.P[r] @ self.C, self.Cr[r]])

    def A(self, r: int) -> Array:
        """View r's prototypes: a column per cluster."""
        prototypes: Array = self.L(r) @ self.D
        return prototypes

    @property
    def D_shared(self) -> Array:
        return self.D[: len(self.C)]

    @property
    def D_specific(self) -> Array:
        return self.D[len(self.C) :]


@dataclass(frozen=True, eq=False)
class Moments:
    """All that the factor updates need of one view."""

    w: float
    XE: Array
    EE: Array


def _multiply(block: Array, numerator: Array, denominator: Array) -> Array:
    # A product with shifted sparse data can round to just below 0.
    updated: Array = block * np.sqrt(np.maximum(numerator, 0) / (denominator + GUARD))
    return updated


def sample_clusters(Er: Array, wXA: Array, wAA: Array, pull: Array) -> Array:
    """Equation 8, for rows of E_r. ``pull`` is (beta / 2) b_r E F_r'; for missing rows w is 0."""
    positive = np.maximum(pull, 0)
    return _multiply(Er, wXA + positive, Er @ wAA + (positive - pull))


def shared(f: Factors, moments: Sequence[Moments], lam: float) -> Array:
    """Equation 11, for C."""
    numerator = np.zeros_like(f.C)
    denominator = np.zeros_like(f.C)
    for r, m in enumerate(moments):
        numerator += m.w * f.P[r].T @ m.XE @ f.D_shared.T
        denominator += f.P[r].T @ (m.w * f.A(r) @ (m.EE @ f.D_shared.T) + lam / 2 * f.Cr[r])
    return _multiply(f.C, numerator, denominator)


def specific(f: Factors, r: int, m: Moments, lam: float) -> Array:
    """Equation 13, for C_r."""
    denominator = m.w * f.A(r) @ (m.EE @ f.D_specific.T) + lam / 2 * f.P[r] @ f.C
    return _multiply(f.Cr[r], m.w * m.XE @ f.D_specific.T, denominator)


def association(f: Factors, moments: Sequence[Moments]) -> Array:
    """Equation 15, for D."""
    numerator = np.zeros_like(f.D)
    denominator = np.zeros_like(f.D)
    for r, m in enumerate(moments):
        L = f.L(r)
        numerator += m.w * L.T @ m.XE
        denominator += m.w * (L.T @ L) @ f.D @ m.EE
    return _multiply(f.D, numerator, denominator)


def guidance(f: Factors, r: int, m: Moments, lam: float) -> Array:
    """Equation 17, for P_r."""
    back = f.D_shared.T @ f.C.T
    denominator = m.w * f.A(r) @ (m.EE @ back) + lam / 2 * f.Cr[r] @ f.C.T
    return _multiply(f.P[r], m.w * m.XE @ back, denominator)


def turns(f: Factors) -> list[Array]:
    """Per view, b_r F_r."""
    return [b * F for b, F in zip(f.b, f.F, strict=True)]


def votes(f: Factors, Er: Sequence[Array]) -> Array:
    """sum_r b_r E_r F_r."""
    total = np.zeros_like(Er[0])
    for rows, turn in zip(Er, turns(f), strict=True):
        total += rows @ turn.astype(rows.dtype)
    return total


def consensus(f: Factors, Er: Sequence[Array]) -> tuple[Array, Array]:
    """Equation 18, for E; and the map from a sample's row of the ``votes`` to its row of E."""
    return tall_polar(votes(f, Er))


def rotation(ErE: Array) -> Array:
    """Equation 19, for F_r, from E_r' E."""
    return polar(ErE, ErE.dtype)


def view_weights(residuals: Array) -> Array:
    """Equation 21, for a."""
    inverse = 1 / (residuals + GUARD)
    weights: Array = inverse / inverse.sum()
    return weights


def cluster_weights(agreements: Array) -> Array:
    """Equation 23, for b, from Tr(E' E_r F_r). A negative trace, possible without rotation, gets weight 0."""
    positive = np.maximum(agreements, 0) + GUARD
    weights: Array = positive / np.linalg.norm(positive)
    return weights


@dataclass(frozen=True, eq=False)
class RowSolver:
    """Equation 8 and its normalisation, for one view."""

    wA: Array
    """w_r A_r, features by clusters."""
    wAA: Array
    """w_r A_r' A_r."""
    toward: Array
    """(beta / 2) b_r F_r'. E times this is the pull of the consensus."""
    repeats: int
    """How often the update is applied to the observed rows."""
    floor: float = FLOOR

    def observed(self, Er: Array, wXA: Array, E: Array) -> Array:
        pull = E @ self.toward
        for _ in range(self.repeats):
            Er = stochastic_rows(np.maximum(sample_clusters(Er, wXA, self.wAA, pull), self.floor))
        return Er

    def missing(self, Er: Array, E: Array) -> Array:
        """Without a pull the equation says 0 / 0, and the rows stay."""
        if not self.toward.any():
            return Er
        nothing = np.zeros_like(self.wAA)
        return stochastic_rows(sample_clusters(Er, nothing[0], nothing, E @ self.toward))


@dataclass(frozen=True, eq=False)
class Mixer:
    """Equation 18, row by row."""

    turns: list[Array]
    """For each view, b_r F_r."""
    whitening: Array
    """(V' V)^(-1/2), where V = sum_r b_r E_r F_r over the fitted samples. E is V times this."""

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
        """The samples' rows of sum_r b_r E_r F_r, and of E, after equations 18 and 8 in turn.

        ``start[r]`` holds E_r at ``rows[r]``. The first of those samples are observed, with the values ``xs[r]``.
        """
        Er = [part.copy() for part in start]
        mixer = self.first
        for step in self.rounds:
            products = [x @ solver.wA for x, solver in zip(xs, step.solvers, strict=True)]
            for _ in range(self.sweeps):
                # As in the fit, an iteration begins with the E that the one before it left.
                E = mixer.embed(mixer.votes(samples, rows, Er))
                mixer = step.mixer
                for solver, at, part, wXA in zip(step.solvers, rows, Er, products, strict=True):
                    seen = len(wXA)
                    common = E.take(at, 0)
                    part[:seen] = solver.observed(part[:seen], wXA, common[:seen])
                    if seen < len(part):
                        part[seen:] = solver.missing(part[seen:], common[seen:])
        votes = mixer.votes(samples, rows, Er)
        return votes, mixer.embed(votes)
