"""Array types and the row-wise steps that every stage uses."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

if TYPE_CHECKING:
    from typing_extensions import TypeIs

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Array | sparse.csr_array

GROUP = 16
"""Columns per group in the first round of ``largest``."""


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
    best, others = scores.argmax(0), scores.copy()
    others[best, np.arange(len(best))] = -np.inf
    return best, scores.max(0) - others.max(0)


def softmax(x: Array) -> Array:
    """Log-odds of clusters by samples as probabilities. None is so low that products become slow subnormals."""
    chances: Array = np.exp(np.maximum(x - x.max(-2, keepdims=True), -30))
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

    They all lie in the ``count`` groups with the largest maxima, and a maximum is far cheaper than a selection.
    """
    n, width = scores.shape
    groups = width // GROUP
    if groups > 4 * count:
        maxima = scores[:, : groups * GROUP].reshape(n, GROUP, groups).max(1)
        best = np.argpartition(maxima, -count, axis=1)[:, -count:]
        members = (best[:, :, None] + groups * np.arange(GROUP)).reshape(n, -1)
        columns = np.hstack([members, np.tile(np.arange(groups * GROUP, width), (n, 1))])
        scores = scores.ravel().take(columns + width * np.arange(n)[:, None])
    else:
        columns = np.broadcast_to(np.arange(width), scores.shape)
    rows = np.arange(n)[:, None]
    top = np.argpartition(scores, -count, axis=1)[:, -count:]
    top = top[rows, np.argsort(-scores[rows, top], axis=1)]
    return columns[rows, top], scores[rows, top]
