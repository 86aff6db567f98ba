"""One representation of all views together, for a neighbour graph or a UMAP."""

import numpy as np

from bacdl_cli.core.data.components import project
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.representations import represented
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.predictors.base import PREDICTED_AT_ONCE
from bacdl_cli.core.numeric.arrays import Array, unit_rows
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.numeric.neighbours import link
from bacdl_cli.core.utils.threads import parallel_map

DONOR = 0.8
"""The weight of the neighbour at which a sample is placed that lacks some of that neighbour's views."""


def joint_embedding(dataset: Dataset, k: int) -> Array:
    """Where each sample's random walk ends, at unit length.

    A sample that lacks a view would lie at the mean of all that the view could show, together with the others that
    lack it. So it is drawn towards one of its neighbours with more views, picked at random, as in hot-deck imputation.
    """
    subsample = Subsample.of(dataset, k, 0)
    walk = subsample.walks(["angles"], k, k, np.random.default_rng(0))["angles"]
    of_anchors, sources = unit_rows(walk.out @ walk.embedding), subsample.points["angles"].present.sum(1)

    def place(start: int) -> Array:
        rows = np.arange(start, min(start + PREDICTED_AT_ONCE, dataset.samples))
        points = project(dataset, subsample.sources.reducers, rows)
        links = link(walk.anchors, represented(points, subsample.representations["angles"]))
        placed, has = unit_rows(links @ walk.embedding), points.present.sum(1, keepdims=True)
        chances = dense(links > 0) * (sources > has) * np.random.default_rng(start).random(links.shape, np.float32)
        weight = DONOR * chances.any(1, keepdims=True)
        return unit_rows(((1 - weight) * placed + weight * of_anchors[chances.argmax(1)]) * (has > 0))

    return np.concatenate(parallel_map(place, range(0, dataset.samples, PREDICTED_AT_ONCE)), dtype=np.float32)
