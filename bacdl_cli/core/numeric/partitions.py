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
    """Independent results of ``kmeans``, each of which is the best of its own ``restarts`` runs."""
    lengths = squared_lengths(x)
    runs = replicates * restarts
    streams = rng.spawn(runs)
    runs_at_once = max(BLOCK_CELLS // (k * x.shape[0]), 1)

    def run_batch(first: int) -> list[Partition]:
        centres = _seeds(x, lengths, k, streams[first : first + runs_at_once])
        return lloyd(x, centres, max_iter, tol, lengths)

    batches = parallel_map(run_batch, range(0, runs, runs_at_once))
    partitions = [partition for batch in batches for partition in batch]
    by_replicate = [partitions[replicate::replicates] for replicate in range(replicates)]
    return [min(restarted, key=lambda run: run.losses[-1]) for restarted in by_replicate]


def lloyd(x: Matrix, centres: Array, max_iter: int, tol: float = 1e-4, lengths: Array | None = None) -> list[Partition]:
    """Lloyd's algorithm for several runs at once, each of which stops by itself. An empty cluster keeps its centre.

    ``x`` is samples by features, and ``centres`` is runs by clusters by features. ``lengths`` are the squared lengths
    of the samples, if they are at hand.
    """
    if lengths is None:
        lengths = squared_lengths(x)
    losses: list[list[float]] = [[] for _ in centres]
    finished: dict[int, Partition] = {}
    running = np.arange(len(centres))
    previous_loss = np.full(len(centres), np.inf)
    for step in range(max_iter + 1):
        # These are runs by clusters by samples. A sample's own length is left out, as it is the same for every centre.
        distances = times(-2 * centres, x.T)
        distances += np.square(centres).sum(axis=2, keepdims=True)
        to_nearest = distances.min(axis=1, keepdims=True)
        loss = np.maximum(to_nearest[:, 0] + lengths, 0).sum(axis=1)

        has_converged = loss >= (1 - tol) * previous_loss if step > 0 else np.zeros(len(loss), bool)
        goes_on = ~has_converged & (step < max_iter)
        for at, run in enumerate(running.tolist()):
            losses[run].append(float(loss[at]))
            if not goes_on[at]:
                labels = distances[at].argmin(axis=0)
                finished[run] = Partition(labels, centres[at], losses[run], bool(has_converged[at]))
        if not goes_on.any():
            break

        members = (distances == to_nearest)[goes_on].astype(distances.dtype)
        sizes = members.sum(axis=2, keepdims=True)
        cluster_means = times(members, x) / np.maximum(sizes, 1)
        centres = np.where(sizes > 0, cluster_means, centres[goes_on])
        running = running[goes_on]
        previous_loss = loss[goes_on]
    return [finished[run] for run in range(len(losses))]


def _seeds(x: Matrix, lengths: Array, k: int, streams: list[np.random.Generator]) -> Array:
    """Runs by clusters by features: greedy k-means++ (Arthur and Vassilvitskii, 2007), with a run for each stream.

    For each further seed, a few samples are drawn by their squared distance from the seeds so far. The one that lowers
    the sum of squares most is kept.
    """
    samples = x.shape[0]
    trials = 2 + int(np.log(k))
    runs = np.arange(len(streams))
    lengths = lengths.astype(x.dtype)

    def values_of(rows: Array) -> Array:
        return dense(x[rows.ravel()]).reshape(*rows.shape, x.shape[1])

    def distances_from(rows: Array) -> Array:
        products = times(-2 * values_of(rows), x.T)
        return np.asarray(np.maximum(products + lengths + lengths[rows, None], 0))

    seeds = [np.array([stream.integers(samples) for stream in streams])]
    to_nearest_seed = distances_from(seeds[0])
    uniforms_by_seed = np.stack([stream.random((k - 1, trials)) for stream in streams], axis=1)
    for uniforms in uniforms_by_seed:
        cumulative = np.cumsum(to_nearest_seed, axis=1, dtype=np.float64)
        draws = uniforms * cumulative[:, -1:]
        drawn_rows = [np.searchsorted(cumulative[run], draws[run], side="right") for run in runs]
        candidates = np.minimum(drawn_rows, samples - 1)
        with_candidate = np.minimum(distances_from(candidates), to_nearest_seed[:, None])
        best = with_candidate.sum(axis=2).argmin(axis=1)
        seeds.append(candidates[runs, best])
        to_nearest_seed = with_candidate[runs, best]
    return values_of(np.transpose(seeds))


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
    if sizes is None:
        sizes = table.sum(axis=1)
    together_in_both = _pairs_within(table)
    together_in_rows = _pairs_within(sizes)
    together_in_columns = _pairs_within(table.sum(axis=0))
    by_chance = together_in_rows * together_in_columns / max(_pairs_within(sizes.sum()), 1)
    at_most = (together_in_rows + together_in_columns) / 2
    if at_most == by_chance:
        return 1.0
    return (together_in_both - by_chance) / (at_most - by_chance)


def _pairs_within(sizes: Array) -> float:
    """The number of ordered pairs of samples within groups of these sizes."""
    return float(np.sum(sizes * (sizes - 1.0)))


def silhouette(x: Array, labels: Array) -> float:
    """The mean silhouette; 0 for a sample alone in its cluster. Quadratic, so for a bounded sample only."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    own_cluster = (np.arange(len(x)), labels)
    summed_distances = np.sqrt(squared_distances(x, x)) @ one_hot(labels, len(sizes))
    to_own = summed_distances[own_cluster] / np.maximum(sizes[labels] - 1, 1)
    summed_distances[own_cluster] = np.inf
    to_nearest_other = (summed_distances / sizes).min(axis=1)
    widths = (to_nearest_other - to_own) / np.maximum(np.maximum(to_nearest_other, to_own), 1e-9)
    return float(np.mean(widths * (sizes[labels] > 1)))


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
