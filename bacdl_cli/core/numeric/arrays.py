"""Array types and the row-wise steps that every stage uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""A dense array or a ``scipy.sparse.csr_array``."""

GROUP = 16
"""Columns per group in the first round of ``largest``."""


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


def row_maxima(x: Array) -> Array:
    """The largest entry of each row; several times faster than ``x.max(1)`` on a tall, narrow array."""
    maxima: Array = x[np.arange(len(x)), x.argmax(1)]
    return maxima


def softmax(x: Array) -> Array:
    """Each row of log-odds as probabilities. None falls so low that products with it become slow subnormals."""
    chances: Array = np.exp(np.maximum(x - row_maxima(x)[:, None], -30))
    chances /= row_sums(chances)[:, None]
    return chances


def stochastic_columns(x: Array) -> Array:
    """Scale each column to sum 1; a column of zeros stays."""
    return stochastic_rows(x.T).T


def one_hot(labels: Array, k: int) -> Array:
    """Samples by clusters, 1 at each sample's label."""
    hot = np.zeros((len(labels), k), np.float32)
    hot[np.arange(len(labels)), labels] = 1
    return hot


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
