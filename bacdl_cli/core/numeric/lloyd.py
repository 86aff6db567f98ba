"""k-means for dense and shifted sparse rows.

scikit-learn's takes longer to import than a small file takes to cluster, and needs mean-filled rows dense.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, Matrix, divide_rows, one_hot, row_squares
from bacdl_cli.core.numeric.linalg import dense, squared_lengths
from bacdl_cli.core.utils.threads import parallel_map

FEW = 32
"""Up to this many clusters, a dense product sums them faster than a sparse one."""


@dataclass(frozen=True, eq=False)
class Partition:
    """Labels, their centres, and the sum of squared distances after each step."""

    labels: Array
    centres: Array
    losses: list[float]
    converged: bool


def means(x: Matrix, labels: Array, k: int) -> Array:
    """The mean row of each cluster; zeros for an empty one."""
    if k > FEW and isinstance(x, np.ndarray):
        n = len(labels)
        sums = sparse.csc_array((np.ones(n, np.float32), labels, np.arange(n + 1)), shape=(k, n)) @ x
    else:
        sums = (x.T @ one_hot(labels, k)).T
    return divide_rows(sums, np.bincount(labels, minlength=k).astype(sums.dtype))


def restart_count(k: int) -> int:
    """Restarts that are worth their cost. With many clusters, every run has some of them wrong."""
    return 5 if k <= 20 else 2 if k <= 64 else 1


def kmeans(
    x: Matrix, k: int, rng: np.random.Generator, restarts: int = 10, max_iter: int = 50, tol: float = 1e-4
) -> Partition:
    """The best of several runs of Lloyd's algorithm, each from greedy k-means++ seeds."""
    lengths = squared_lengths(x)
    runs = parallel_map(
        lambda stream: lloyd(x, _seeds(x, lengths, k, stream), max_iter, tol, lengths), rng.spawn(restarts)
    )
    return min(runs, key=lambda run: run.losses[-1])


def lloyd(x: Matrix, centres: Array, max_iter: int, tol: float = 1e-4, lengths: Array | None = None) -> Partition:
    """Alternate assignments and means from these centres. An empty cluster keeps its centre."""
    lengths = squared_lengths(x) if lengths is None else lengths
    rows, k = np.arange(x.shape[0]), len(centres)
    losses: list[float] = []
    while True:
        # A row's own length is the same for every centre.
        distances = x @ (-2 * centres.T)
        distances += row_squares(centres)
        labels = distances.argmin(1)
        losses.append(float(np.maximum(distances[rows, labels] + lengths, 0).sum()))
        converged = len(losses) > 1 and losses[-2] - losses[-1] <= tol * losses[-2]
        if converged or len(losses) > max_iter:
            return Partition(labels, centres, losses, converged)
        centres = np.where(np.bincount(labels, minlength=k)[:, None] > 0, means(x, labels, k), centres)


def _seeds(x: Matrix, lengths: Array, k: int, rng: np.random.Generator) -> Array:
    n, tries = x.shape[0], 2 + int(np.log(k))
    chosen, lengths = list(rng.integers(n, size=1)), lengths.astype(x.dtype)
    turned = np.ascontiguousarray(x.T) if isinstance(x, np.ndarray) else None

    def distances(picks: Array) -> Array:
        """Picks by rows, so that the long side is the fast one."""
        centres = -2 * dense(x[picks])
        products = (x @ centres.T).T if turned is None else centres @ turned
        return np.asarray(np.maximum(products + lengths + lengths[picks, None], 0))

    nearest = distances(np.array(chosen))[0]
    for _ in range(k - 1):
        mass = np.cumsum(nearest, dtype=np.float64)
        picks = np.minimum(np.searchsorted(mass, rng.random(tries) * mass[-1], side="right"), n - 1)
        after = np.minimum(distances(picks), nearest)
        best = after.sum(1).argmin()
        chosen.append(picks[best])
        nearest = after[best]
    return dense(x[np.array(chosen)])
