"""Compare partitions. scikit-learn's functions take longer to import than a small file takes to cluster."""

import numpy as np
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, one_hot
from bacdl_cli.core.numeric.linalg import squared_distances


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
