"""Bounded random subsets, so that what is learned costs the same at any number of samples."""

import numpy as np

from bacdl_cli.core.numeric.arrays import Array

POOL = 20_000
"""The samples that a stage learns from before it is applied to all."""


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
