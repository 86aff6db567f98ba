"""One representation of all views together, from which a user can build a neighbour graph or a UMAP."""

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.pca import project
from bacdl_cli.core.data.representations import represented
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.predictors.base import PREDICTED_AT_ONCE
from bacdl_cli.core.numeric.arrays import Array, unit_rows
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.numeric.neighbours import link
from bacdl_cli.core.utils.threads import parallel_map

DONOR_WEIGHT = 0.8


def joint_embedding(dataset: Dataset, k: int) -> Array:
    """Samples by directions: where each sample's random walk ends, at unit length.

    A sample that lacks a view would lie at the mean of all that the view could show, together with the others that
    lack it. So it is drawn towards a donor, as in hot-deck imputation: a random neighbour that has more views.
    """
    subsample = Subsample.of(dataset, k, 0)
    walk = subsample.walks(["angles"], k, k, np.random.default_rng(0))["angles"]
    anchor_positions = unit_rows(walk.outward @ walk.embedding)
    anchor_source_counts = subsample.points["angles"].present.sum(axis=1)

    def place(start: int) -> Array:
        rows = np.arange(start, min(start + PREDICTED_AT_ONCE, dataset.samples))
        points = project(dataset, subsample.sources.reducers, rows)
        links = link(walk.anchors, represented(points, subsample.representations["angles"]))
        source_counts = points.present.sum(axis=1, keepdims=True)
        can_donate = dense(links > 0) & (anchor_source_counts > source_counts)
        donors = (can_donate * np.random.default_rng(start).random(links.shape, np.float32)).argmax(axis=1)
        weights = DONOR_WEIGHT * can_donate.any(axis=1, keepdims=True)
        positions = (1 - weights) * unit_rows(links @ walk.embedding) + weights * anchor_positions[donors]
        return unit_rows(positions * (source_counts > 0))

    return np.concatenate(parallel_map(place, range(0, dataset.samples, PREDICTED_AT_ONCE)), dtype=np.float32)
