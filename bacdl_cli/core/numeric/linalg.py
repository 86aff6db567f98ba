"""Linear algebra for tall matrices."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse, row_squares
from bacdl_cli.core.utils.parallel import BLOCK_CELLS, parallel_map

RANK_TOLERANCE = 1e-10
"""An eigenvalue of a Gram matrix counts as zero below this share of the largest."""


@dataclass(frozen=True, eq=False)
class ShiftedSparse:
    """``base + left @ right.T`` for a sparse ``base``, never formed.

    Centring, mean filling and the softmax all turn a sparse matrix into one of these.
    """

    base: Matrix
    left: Array
    right: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.left), len(self.right)

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.left.dtype

    @property
    def T(self) -> "ShiftedSparse":
        return ShiftedSparse(self.base.T, self.right, self.left)

    def __matmul__(self, other: Array) -> Array:
        product: Array = self.base @ other + self.left @ (self.right.T @ other)
        return product

    def __getitem__(self, rows: Array | slice) -> "ShiftedSparse":
        return ShiftedSparse(self.base[rows], self.left[rows], self.right)


def squared_lengths(x: Matrix) -> Array:
    """The squared length of each row of a dense, sparse or shifted sparse matrix, in float64."""
    if isinstance(x, ShiftedSparse):
        left = x.left.astype(np.float64)
        right = x.right.astype(np.float64)
        shift = 2 * (x.base @ right) + left @ (right.T @ right)
        lengths = squared_lengths(x.base) + np.einsum("ij,ij->i", left, shift)
    elif is_sparse(x):
        lengths = x.astype(np.float64).power(2).sum(axis=1)
    else:
        lengths = np.einsum("ij,ij->i", x, x, dtype=np.float64)
    return np.asarray(lengths)


def dense(x: Matrix) -> Array:
    """A few rows of any matrix as a plain array."""
    array: Array = x
    if isinstance(x, ShiftedSparse):
        array = dense(x.base) + x.left @ x.right.T
    elif is_sparse(x):
        array = x.toarray()
    return array


def times(stack: Array, x: Matrix) -> Array:
    """``stack @ x`` in one product."""
    rows = stack.reshape(int(np.prod(stack.shape[:-1])), stack.shape[-1])
    product: Array = rows @ x if isinstance(x, np.ndarray) else (x.T @ rows.T).T
    return product.reshape(*stack.shape[:-1], x.shape[1])


def unit_length(x: Matrix) -> Matrix:
    """Dense or sparse rows scaled to length 1, in float32; a row of zeros stays."""
    lengths = np.sqrt(squared_lengths(x))
    scale = 1 / np.where(lengths > 0, lengths, 1)
    scaled = sparse.diags_array(scale) @ x if is_sparse(x) else x * scale[:, None]
    return scaled.astype(np.float32)


def gram(x: Array) -> Array:
    """``x.T @ x`` in float64."""
    x = x.astype(np.float64, copy=False)
    product: Array = x.T @ x
    return product


def spectrum(square: Array) -> tuple[Array, Array]:
    """The non-zero eigenvalues of a Gram matrix, largest first, and their vectors."""
    values, vectors = np.linalg.eigh(square)
    kept = np.flatnonzero(values > RANK_TOLERANCE * values.max(initial=0))[::-1]
    return values[kept], vectors[:, kept]


def inverse_root(square: Array) -> tuple[Array, bool]:
    """The pseudo-inverse square root of a Gram matrix, and whether that has full rank."""
    values, vectors = spectrum(square)
    return (vectors / np.sqrt(values)) @ vectors.T, len(values) == len(square)


def polar(x: Array, dtype: DTypeLike = np.float64) -> Array:
    """``U @ V.T`` of the thin SVD: the orthonormal matrix nearest to ``x``."""
    u, _, vt = np.linalg.svd(x.astype(dtype, copy=False), full_matrices=False)
    return np.asarray(u @ vt)


def tall_polar(x: Array) -> tuple[Array, Array]:
    """``polar`` of a tall matrix from its small Gram matrix; and the map from a row of ``x`` to its row there.

    After a loss of rank only the SVD can supply the missing directions.
    """
    x = x.astype(np.float64, copy=False)
    root, full_rank = inverse_root(gram(x))
    return x @ root if full_rank else polar(x), root


def top_directions(x: Matrix, count: int, rng: np.random.Generator, steps: int = 4) -> tuple[Array, Array]:
    """Up to ``count`` non-zero singular values of ``x`` and their right vectors, by subspace iteration."""
    width = x.shape[1]
    probes = count + 12
    if width <= probes:
        basis = np.eye(width, dtype=x.dtype)
    else:
        basis = rng.standard_normal((width, probes)).astype(x.dtype)
        for _ in range(steps):
            basis = orthonormal(_product(x.T, orthonormal(_product(x, basis))))
    values, vectors = spectrum(gram(_product(x, basis)))
    return np.sqrt(values[:count]), basis @ vectors[:, :count].astype(x.dtype)


def _product(x: Matrix, basis: Array) -> Array:
    """``x @ basis``; on two threads for a large sparse matrix, whose products are slow."""
    if not isinstance(x, ShiftedSparse) or x.base.size < BLOCK_CELLS:
        return np.asarray(x @ basis)
    return np.hstack(parallel_map(lambda part: x @ np.ascontiguousarray(part), np.array_split(basis, 2, axis=1)))


def noise_edge(x: Matrix) -> float:
    """A singular value that independent cells would hardly reach, in rows and columns of these lengths."""
    return float(1.05 * (np.sqrt(squared_lengths(x.T).max()) + np.sqrt(np.quantile(squared_lengths(x), 0.9))))


def orthonormal(x: Array) -> Array:
    """An orthonormal basis of the columns of a tall matrix."""
    values, vectors = spectrum(gram(x))
    basis: Array = x @ (vectors / np.sqrt(values)).astype(x.dtype)
    return basis


def squared_distances(x: Matrix, centres: Array, lengths: Array | None = None) -> Array:
    """Rows by centres. ``lengths`` are the rows' squared lengths, if they are at hand."""
    distances: Array = x @ (-2 * centres.T)
    distances += row_squares(centres)
    distances += (squared_lengths(x) if lengths is None else lengths).astype(distances.dtype)[:, None]
    return np.maximum(distances, 0, out=distances)
