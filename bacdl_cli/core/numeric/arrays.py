"""Array types, the row-wise steps that every stage uses, and bounded random samples."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

if TYPE_CHECKING:
    from typing_extensions import TypeIs


Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Array | sparse.csr_array

GROUP_SIZE = 16
"""Columns per group in the first round of ``largest``."""


POOL = 20_000
"""The samples that a stage learns from before it is applied to all."""


def is_sparse(x: object) -> "TypeIs[sparse.csr_array]":
    """``sparse.issparse``, in a form that tells a type checker."""
    return bool(sparse.issparse(x))


def cells_of(block: Matrix) -> Array:
    """The stored cells of a dense or sparse block; not a copy."""
    cells: Array = block.data if is_sparse(block) else block
    return cells


def row_sums(x: Array) -> Array:
    """Sum each row; several times faster than ``x.sum(1)`` on a tall, narrow array."""
    sums: Array = np.einsum("ij->i", x)
    return sums


def row_squares(x: Array) -> Array:
    """The squared length of each row."""
    squares: Array = np.einsum("ij,ij->i", x, x)
    return squares


def divide_rows(x: Array, by: Array) -> Array:
    """Divide each row by its entry of ``by``, where that is positive."""
    divided: Array = x / np.where(by > 0, by, 1)[:, None]
    return divided


def unit_rows(x: Array) -> Array:
    """Scale each row to length 1; a row of zeros stays."""
    return divide_rows(x, np.sqrt(row_squares(x)))


def stochastic_rows(x: Array) -> Array:
    """Scale each row to sum 1; a row of zeros stays."""
    return divide_rows(x, row_sums(x))


def best_and_margin(scores: Array) -> tuple[Array, Array]:
    """For scores of clusters by samples, each sample's best cluster and its lead over the runner-up."""
    best = scores.argmax(0)
    others = scores.copy()
    others[best, np.arange(len(best))] = -np.inf
    return best, scores.max(0) - others.max(0)


def softmax(x: Array) -> Array:
    """Log-odds of clusters by samples as probabilities. None is so low that products become slow subnormals."""
    chances: Array = x - x.max(axis=-2, keepdims=True)
    np.maximum(chances, -30, out=chances)
    np.exp(chances, out=chances)
    chances /= chances.sum(-2, keepdims=True)
    return chances


def stochastic_columns(x: Array) -> Array:
    """Scale each column to sum 1; a column of zeros stays."""
    return stochastic_rows(x.T).T


def one_hot(labels: Array, k: int) -> Array:
    """Samples by clusters, 1 at each sample's label."""
    hot = np.zeros((len(labels), k), np.float32)
    hot[np.arange(len(labels)), labels] = 1
    return hot


def indicators(labels: Array, k: int) -> Array:
    """Clusters by samples, 1 at each sample's label; a stack of those for a stack of partitions."""
    return np.asarray(labels[..., None, :] == np.arange(k)[:, None], np.float32)


def largest(scores: Array, count: int) -> tuple[Array, Array]:
    """Per row, the columns of the ``count`` largest scores and those scores, largest first.

    The columns are dealt into groups in turn. The largest scores all lie in the ``count`` groups with the largest
    maxima, and a maximum is far cheaper than a selection.
    """
    n, width = scores.shape
    rows = np.arange(n)[:, None]
    group_count = width // GROUP_SIZE
    if group_count > 4 * count:
        grouped_width = group_count * GROUP_SIZE
        maxima = scores[:, :grouped_width].reshape(n, GROUP_SIZE, group_count).max(axis=1)
        best_groups = np.argpartition(maxima, -count, axis=1)[:, -count:]
        in_best_groups = (best_groups[:, :, None] + group_count * np.arange(GROUP_SIZE)).reshape(n, -1)
        in_no_group = np.tile(np.arange(grouped_width, width), (n, 1))
        candidates = np.hstack([in_best_groups, in_no_group])
        # This is scores[rows, candidates], but faster.
        scores = scores.ravel().take(candidates + width * rows)
    else:
        candidates = np.broadcast_to(np.arange(width), scores.shape)
    top = np.argpartition(scores, -count, axis=1)[:, -count:]
    top = top[rows, np.argsort(-scores[rows, top], axis=1)]
    return candidates[rows, top], scores[rows, top]


def stream(seed: int) -> np.random.Generator:
    """The generator to draw samples with.

    Benchmarks hide the views of the first rows of ``default_rng(seed).permutation(n)``. A sample drawn by that same
    generator would hold those rows and no complete one.
    """
    return np.random.default_rng([seed, 0x5A3])


def draw(present: Array, size: int, rng: np.random.Generator) -> Array:
    """The sorted rows of about ``size`` random samples that are in some view.

    ``present`` is samples by views. A rare view still gets a twentieth of ``size``, or all that it has.
    """
    rows = np.flatnonzero(present.any(1))
    if len(rows) <= size:
        return rows
    order = rng.permutation(rows)
    reserves = [order[np.flatnonzero(column[order])[: size // 20]] for column in present.T]
    return np.unique(np.concatenate([order[:size], *reserves]))


def by_group(rows: Array, groups: Array) -> tuple[Array, Array]:
    """The rows sorted by their group, and otherwise in their order; and each one's place in its group, from 0."""
    rows = rows[np.argsort(groups[rows], kind="stable")]
    return rows, np.arange(len(rows)) - np.searchsorted(groups[rows], groups[rows])


def draw_by_cluster(labels: Array, size: int, least: int, rng: np.random.Generator) -> Array:
    """The sorted rows of ``size`` random samples, and more until each cluster has ``least`` or all of its own.

    Those labelled -1 are left out.
    """
    rows = np.flatnonzero(labels >= 0)
    if len(rows) <= size:
        return rows
    drawn = np.zeros(len(labels), bool)
    drawn[rng.choice(rows, size, replace=False)] = True
    lacking = least - np.bincount(labels[drawn], minlength=labels.max() + 1)
    for cluster in np.flatnonzero(lacking > 0):
        others = np.flatnonzero((labels == cluster) & ~drawn)
        drawn[rng.choice(others, min(lacking[cluster], len(others)), replace=False)] = True
    return np.flatnonzero(drawn)
