"""Make partitions by k-means, and compare them.

scikit-learn's takes longer to import than a small file takes to cluster, and needs mean-filled rows dense. Arrays here
are runs by clusters by samples, so that one product serves all runs and the long axis is the fast one.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, Matrix, indicators, one_hot
from bacdl_cli.core.numeric.linalg import dense, squared_distances, squared_lengths, times
from bacdl_cli.core.utils.parallel import BLOCK_CELLS, parallel_map


@dataclass(frozen=True, eq=False)
class Partition:
    """Labels, their centres, and the sum of squared distances after each step."""

    labels: Array
    centres: Array
    losses: list[float]
    converged: bool


def means(x: Matrix, labels: Array, k: int) -> Array:
    """The mean row of each cluster, for one partition or a stack of them; zeros for an empty cluster."""
    members = indicators(labels, k)
    return np.asarray(times(members, x) / np.maximum(members.sum(-1, keepdims=True), 1))


def kmeans(
    x: Matrix, k: int, rng: np.random.Generator, restarts: int = 10, max_iter: int = 50, tol: float = 1e-4
) -> Partition:
    """The best of several runs of Lloyd's algorithm, each from greedy k-means++ seeds."""
    return replicate_kmeans(x, k, rng, 1, restarts, max_iter, tol)[0]


def replicate_kmeans(
    x: Matrix, k: int, rng: np.random.Generator, replicates: int, restarts: int, max_iter: int = 30, tol: float = 1e-4
) -> list[Partition]:
    """Independent results of ``kmeans``."""
    lengths = squared_lengths(x)
    runs = replicates * restarts
    streams = rng.spawn(runs)
    step = max(BLOCK_CELLS // (k * x.shape[0]), 1)
    found = parallel_map(
        lambda first: lloyd(x, _seeds(x, lengths, k, streams[first : first + step]), max_iter, tol, lengths),
        range(0, runs, step),
    )
    partitions = [partition for batch in found for partition in batch]
    return [min(partitions[first::replicates], key=lambda run: run.losses[-1]) for first in range(replicates)]


def lloyd(x: Matrix, centres: Array, max_iter: int, tol: float = 1e-4, lengths: Array | None = None) -> list[Partition]:
    """Alternate assignments and means from each run's centres. An empty cluster keeps its centre."""
    lengths = squared_lengths(x) if lengths is None else lengths
    losses: list[list[float]] = [[] for _ in centres]
    finished: dict[int, Partition] = {}
    running = np.arange(len(centres))
    before = np.full(len(centres), np.inf)
    for step in range(max_iter + 1):
        # A row's own length is the same for every centre.
        distances = times(-2 * centres, x.T)
        distances += np.square(centres).sum(2, keepdims=True)
        least = distances.min(1, keepdims=True)
        loss = np.maximum(least[:, 0] + lengths, 0).sum(1)
        converged = loss >= (1 - tol) * before if step else np.zeros(len(loss), bool)
        going = ~converged & (step < max_iter)
        for at, run in enumerate(running.tolist()):
            losses[run].append(float(loss[at]))
            if not going[at]:
                finished[run] = Partition(distances[at].argmin(0), centres[at], losses[run], bool(converged[at]))
        if not going.any():
            break
        members = (distances == least)[going].astype(distances.dtype)
        sizes = members.sum(2, keepdims=True)
        centres = np.where(sizes > 0, times(members, x) / np.maximum(sizes, 1), centres[going])
        running = running[going]
        before = loss[going]
    return [finished[run] for run in range(len(losses))]


def _seeds(x: Matrix, lengths: Array, k: int, streams: list[np.random.Generator]) -> Array:
    n = x.shape[0]
    tries = 2 + int(np.log(k))
    run = np.arange(len(streams))
    lengths = lengths.astype(x.dtype)

    def rows(picks: Array) -> Array:
        return dense(x[picks.ravel()]).reshape(*picks.shape, x.shape[1])

    def distances(picks: Array) -> Array:
        return np.asarray(np.maximum(times(-2 * rows(picks), x.T) + lengths + lengths[picks, None], 0))

    chosen = [np.array([stream.integers(n) for stream in streams])]
    nearest = distances(chosen[0])
    for uniform in np.stack([stream.random((k - 1, tries)) for stream in streams], 1):
        mass = np.cumsum(nearest, axis=1, dtype=np.float64)
        draws = uniform * mass[:, -1:]
        picks = np.minimum([np.searchsorted(*pair, side="right") for pair in zip(mass, draws, strict=True)], n - 1)
        after = np.minimum(distances(picks), nearest[:, None])
        best = after.sum(2).argmin(1)
        chosen.append(picks[run, best])
        nearest = after[run, best]
    return rows(np.transpose(chosen))


def counts(labels: Array, k: int) -> Array:
    """Partitions by clusters: the sizes in a stack of partitions."""
    offsets = k * np.arange(len(labels))[:, None]
    return np.bincount((labels + offsets).ravel(), minlength=k * len(labels)).reshape(len(labels), k)


def entropy(sizes: Array) -> Array:
    """In nats, along the last axis."""
    shares = sizes / np.maximum(sizes.sum(-1, keepdims=True), 1)
    return np.asarray(-(shares * np.log(np.where(shares > 0, shares, 1))).sum(-1))


def adjusted_rand_index(table: Array, sizes: Array | None = None) -> float:
    """Of a contingency table. ``sizes`` are the rows' totals, where some samples are in no column."""
    sizes = table.sum(1) if sizes is None else sizes
    both, rows, columns, total = (float(np.sum(n * (n - 1.0))) for n in (table, sizes, table.sum(0), sizes.sum()))
    chance = rows * columns / max(total, 1)
    return (both - chance) / most if (most := (rows + columns) / 2 - chance) else 1.0


def silhouette(x: Array, labels: Array) -> float:
    """The mean silhouette; 0 for a sample alone in its cluster. Quadratic, so for a bounded sample only."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    at_label = (np.arange(len(x)), labels)
    sums = np.sqrt(squared_distances(x, x)) @ one_hot(labels, len(sizes))
    inside = sums[at_label] / np.maximum(sizes[labels] - 1, 1)
    sums[at_label] = np.inf
    outside = (sums / sizes).min(1)
    return float(np.mean((outside - inside) / np.maximum(np.maximum(outside, inside), 1e-9) * (sizes[labels] > 1)))


def best_matching(table: Array) -> tuple[Array, Array]:
    """The one-to-one matching of rows and columns with most counts. ``scipy.optimize`` is slower to import."""
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    rows, columns = min_weight_full_bipartite_matching(sparse.csr_array(table.max(initial=0) + 1.0 - table))
    return rows, columns


def renumbered(labels: Array) -> Array:
    """The same partition, numbered from 0 with no empty cluster."""
    is_used = np.bincount(labels) > 0
    return np.asarray((np.cumsum(is_used) - 1)[labels])


def numbered_by_size(labels: Array, k: int) -> Array:
    """The same partition, numbered from the largest cluster, and among equals by first appearance."""
    first_rows = np.full(k, len(labels))
    first_rows[labels[::-1]] = np.arange(len(labels))[::-1]
    order = np.lexsort((first_rows, -np.bincount(labels, minlength=k)))
    return np.asarray(np.argsort(order)[labels])


def cross_table(rows: Array, columns: Array) -> Array:
    """The number of samples with each pair of labels."""
    shape = (int(rows.max()) + 1, int(columns.max()) + 1)
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)
