"""IMVC-CBG: unit-length samples, the consensus bipartite graph, and k-means on its singular vectors."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.base import Outcome, cluster_embedding, view_blocks
from bacdl_cli.core.methods.predictors import BipartitePredictor, BipartiteState
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array, unit_rows
from bacdl_cli.core.numeric.linalg import gram, polar, spectrum, top_directions, unit_length
from bacdl_cli.core.solvers import base, cbg
from bacdl_cli.core.solvers.base import Views, map_blocks, times
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import Progress


@dataclass(frozen=True, eq=False)
class Scaled:
    """The observed samples at unit length, and the projections to start from."""

    views: Views
    dataset: Dataset
    W: list[Array]

    def fit(self, settings: Settings, progress: Progress) -> Outcome:
        progress.stage("Fitting")
        rng = np.random.default_rng(settings.seed)
        k = self.W[0].shape[1]
        v = len(self.W)
        m = settings.anchors or k
        if not k <= m <= len(self.dataset.mask):
            raise InputError(f"--anchors takes from k = {k} to the {len(self.dataset.mask)} samples, not {m}")
        assert settings.lam is not None
        factors = cbg.Factors(self.W, polar(rng.standard_normal((k, m))), np.full(v, 1 / v), settings.lam)
        history = base.run(cbg.Solver(self.views, self.dataset.mask, factors), *settings.stop, progress)

        progress.stage("Labelling")
        Z = cbg.graph(factors, self.views, self.dataset.mask)  # Under the last weights, as a new sample is placed.
        to_embedding = _singular_map(Z, k)
        centres, prediction = cluster_embedding(unit_rows(Z @ to_embedding), self.dataset.mask, k, rng)
        state = BipartiteState(
            weights=factors.alpha,
            W=factors.W,
            A=factors.A,
            lam=factors.lam,
            to_embedding=to_embedding,
            centres=centres,
        )
        predictor = BipartitePredictor(state)
        return Outcome(predictor.discounted(prediction, self.dataset), predictor, history, details={"anchors": m})


def prepare(dataset: Dataset, k: int, seed: int, progress: Progress) -> Scaled:
    """Scale the samples, and start each W_p at its part of the joined views' leading directions.

    Those directions are sums over the samples, so the start does not depend on the order of the rows.
    """
    progress.stage("Normalising")
    views = view_blocks(dataset, lambda _, x: unit_length(x))
    rng = np.random.default_rng(seed)
    edges = np.cumsum([view.width for view in dataset.views])
    found = top_directions(_joined(views, dataset.samples, edges), k, rng)[1]
    # Signs are arbitrary, and rounding can flip them; data of low rank leave directions open.
    directions = rng.standard_normal((edges[-1], k))
    directions[:, : found.shape[1]] = found * np.sign(np.einsum("ij,ij->j", found, directions[:, : found.shape[1]]))
    return Scaled(views, dataset, [polar(part) for part in np.split(directions, edges[:-1])])


def _joined(views: Views, samples: int, edges: Array) -> LinearOperator:
    """The views side by side, zero where missing."""

    def plain_times(right: Array) -> Array:
        return times(views, np.split(right, edges[:-1]), samples)

    def transposed_times(left: Array) -> Array:
        results = map_blocks(lambda _, block: block.x.T @ left[block.rows], views)
        return np.vstack([np.sum(view, axis=0) for view in results])

    # scipy sends a matrix of one column to the vector products.
    return LinearOperator(
        (samples, edges[-1]),
        matvec=plain_times,
        rmatvec=transposed_times,
        matmat=plain_times,
        rmatmat=transposed_times,
        dtype=np.float32,
    )


def _singular_map(Z: Array, k: int) -> Array:
    """The matrix that takes Z to the first k eigenvectors of its two-step walk."""
    balance = 1 / np.sqrt(np.maximum(Z.sum(0, np.float64), cbg.GUARD))
    values, vectors = spectrum(gram(Z) * np.outer(balance, balance))
    mapping: Array = (balance[:, None] * vectors[:, :k] / np.sqrt(values[:k])).astype(np.float32)
    return mapping
