"""k-means for dense and shifted sparse rows.

scikit-learn's takes longer to import than a small file takes to cluster, and needs mean-filled rows dense.
"""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.numeric.arrays import Array, Matrix, divide_rows, one_hot
from bacdl_cli.core.numeric.linalg import dense, squared_distances, squared_lengths
from bacdl_cli.core.utils.threads import parallel_map


@dataclass(frozen=True, eq=False)
class Partition:
    """Labels, their centres, and the sum of squared distances after each step."""

    labels: Array
    centres: Array
    losses: list[float]
    converged: bool


def means(x: Matrix, labels: Array, k: int) -> Array:
    """The mean row of each cluster; zeros for an empty one."""
    sums = (x.T @ one_hot(labels, k)).T
    return divide_rows(sums, np.bincount(labels, minlength=k).astype(sums.dtype))


def restart_count(k: int) -> int:
    """Restarts that are worth their cost. With many clusters, every run has some of them wrong."""
    return 5 if k <= 20 else 2 if k <= 200 else 1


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
        distances = squared_distances(x, centres, lengths)
        labels = distances.argmin(1)
        losses.append(float(distances[rows, labels].sum(dtype=np.float64)))
        converged = len(losses) > 1 and losses[-2] - losses[-1] <= tol * losses[-2]
        if converged or len(losses) > max_iter:
            return Partition(labels, centres, losses, converged)
        centres = np.where(np.bincount(labels, minlength=k)[:, None] > 0, means(x, labels, k), centres)


def _seeds(x: Matrix, lengths: Array, k: int, rng: np.random.Generator) -> Array:
    n, tries = x.shape[0], 2 + int(np.log(k))
    chosen = rng.integers(n, size=1)
    nearest = squared_distances(x, dense(x[chosen]), lengths)[:, 0]
    for _ in range(k - 1):
        mass = np.cumsum(nearest, dtype=np.float64)
        picks = np.minimum(np.searchsorted(mass, rng.random(tries) * mass[-1], side="right"), n - 1)
        after = np.minimum(squared_distances(x, dense(x[picks]), lengths), nearest[:, None])
        best = np.einsum("ij->j", after).argmin()
        chosen, nearest = np.append(chosen, picks[best]), after[:, best]
    return dense(x[chosen])
