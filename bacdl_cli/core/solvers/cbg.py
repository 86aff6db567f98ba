"""IMVC-CBG, reconstructed: one bipartite graph Z between shared anchors and all samples.

    loss = sum_p alpha_p^2 |X_p - W_p A Z H_p|^2  +  lam |Z|^2

W_p and A are orthonormal; alpha and each sample's part of Z lie on the simplex. Here Z is samples by anchors.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.linalg import polar
from bacdl_cli.core.solvers.base import Views, map_blocks, products, residual, summed, times
from bacdl_cli.core.utils.messages import Step
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

GUARD = 1e-12


@dataclass(eq=False)
class Factors:
    """The variables whose size does not depend on the samples."""

    W: list[Array]
    A: Array
    alpha: Array
    lam: float


def projection(XZ: Array, A: Array) -> Array:
    """Step 1, for W_p, from X_p Z'."""
    return polar(XZ @ A.T)


def anchors(W: Sequence[Array], XZ: Sequence[Array], alpha: Array) -> Array:
    """Step 2, for A."""
    return polar(np.sum([weight**2 * Wp.T @ XZp for weight, Wp, XZp in zip(alpha, W, XZ, strict=True)], axis=0))


def graph(f: Factors, views: Views, mask: Array) -> Array:
    """Step 3, for Z. Each sample's row depends on that sample alone."""
    toward = [
        (weight**2 * Wp @ f.A).astype(view[0].x.dtype) for weight, Wp, view in zip(f.alpha, f.W, views, strict=True)
    ]
    Z = times(views, toward, len(mask))

    def project(at: slice) -> None:
        Z[at] = onto_simplex(Z[at] / (f.lam + mask[at] @ f.alpha**2 + GUARD)[:, None])

    parallel_map(project, row_blocks(len(Z), 8 * Z.shape[1]))
    return Z


def view_weights(residuals: Array) -> Array:
    """Step 4, for alpha, from the squared residuals. It uses their roots, as the authors' saved results do."""
    inverse = 1 / (np.sqrt(residuals) + GUARD)
    weights: Array = inverse / inverse.sum()
    return weights


def onto_simplex(x: Array) -> Array:
    """The nearest probability distribution to each row."""
    # The threshold is the largest, over j, of (the sum of the j largest entries - 1) / j.
    thresholds = (np.cumsum(-np.sort(-x, axis=1), axis=1) - 1) / np.arange(1, x.shape[1] + 1)
    projected: Array = np.maximum(x - thresholds.max(axis=1, keepdims=True), 0)
    return projected


class Solver:
    """One fit in progress. It takes over ``factors`` and changes them in place."""

    def __init__(self, views: Views, mask: Array, factors: Factors) -> None:
        self.views, self.mask, self.factors = views, mask, factors

    def start(self) -> Step:
        """Z from the starting factors, and the loss there."""
        return self._step(0, self._update_graph())

    def iterate(self, iteration: int) -> Step:
        """The four steps in order."""
        f = self.factors
        f.W = [projection(XZ, f.A) for XZ in self._XZ]
        f.A = anchors(f.W, self._XZ, f.alpha)
        residuals = self._update_graph()
        f.alpha = view_weights(residuals)
        return self._step(iteration, residuals)

    def _update_graph(self) -> Array:
        """Step 3, then the products that the next iteration needs, and from them the squared residuals."""
        f = self.factors
        self.Z = graph(f, self.views, self.mask)
        shares = map_blocks(lambda _, block: products(block.x, self.Z.take(block.rows, 0)), self.views)
        sums = [summed(view) for view in shares]
        self._XZ = [XZ for XZ, _ in sums]
        return np.array([residual(Wp @ f.A, *both, view) for Wp, both, view in zip(f.W, sums, self.views, strict=True)])

    def _step(self, iteration: int, residuals: Array) -> Step:
        f = self.factors
        penalty = f.lam * np.einsum("ij,ij->", self.Z, self.Z, dtype=np.float64)
        terms = {"reconstruction": float(f.alpha**2 @ residuals), "penalty": float(penalty)}
        return Step(iteration, terms, tuple(f.alpha.tolist()))
