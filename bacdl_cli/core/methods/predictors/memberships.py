"""A start's memberships for any sample: by a mixture's posterior, or by a step of the walk to the anchors."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from bacdl_cli.core.methods.predictors.neighbours import Anchors, lift, link
from bacdl_cli.core.numeric.arrays import Array, softmax, stochastic_rows
from bacdl_cli.core.numeric.points import Points


class Posterior(TypedDict):
    """A mixture whose clusters share a covariance per source, so that its log-odds are linear."""

    shape: str
    slopes: list[Array]
    offsets: list[Array]
    prior: Array


class CoarseCells(TypedDict):
    """A coarse first level for the search among the anchors."""

    lifted: Array
    """Dimensions by cells."""
    memberships: Array
    sure: Array
    """Per cell, whether its samples all get much the same memberships, and so need no search."""


class AnchorGraph(TypedDict):
    """The memberships of the anchors, for one or more starts side by side."""

    shape: str
    anchors: Anchors
    memberships: Array
    """Anchors by starts by clusters."""
    power: float
    cells: CoarseCells | None


def log_odds(posterior: Posterior, points: Points) -> Array:
    """Samples by clusters: the log of the posterior, up to a constant per sample."""
    odds: Array = points.present.astype(np.float32) @ np.array(posterior["offsets"]) + posterior["prior"]
    for (rows, x), slopes in zip(points.by_view(), posterior["slopes"], strict=True):
        odds[rows] = odds.take(rows, 0) + x @ slopes
    return odds


def nearest_cell(anchors: Anchors, lifted: Array, points: Points) -> Array:
    """Each sample's most similar cell. A cell has every source, so its similarities need no further scaling."""
    cells: Array = (lift(anchors["standards"], points) @ lifted).argmax(1)
    return cells


def walked(graph: AnchorGraph, points: Points) -> Array:
    """Samples by starts by clusters."""
    anchors, starts, k = graph["memberships"].shape

    def searched(some: Points) -> Array:
        reached = link(graph["anchors"], some) @ graph["memberships"].reshape(anchors, -1)
        return stochastic_rows(reached.reshape(-1, k) ** graph["power"]).reshape(-1, starts, k)

    if (cells := graph["cells"]) is None:
        return searched(points)
    nearest = nearest_cell(graph["anchors"], cells["lifted"], points)
    memberships: Array = cells["memberships"][nearest]
    if len(unsure := np.flatnonzero(~cells["sure"][nearest])):
        memberships[unsure] = searched(points[unsure])
    return memberships


def memberships(
    starts: Sequence[Posterior | None], graph: AnchorGraph | None, forms: Mapping[str, Points]
) -> list[Array]:
    """Per start, samples by clusters. A start that is None is the graph's next. ``forms`` are the points by shape."""
    walks = iter(walked(graph, forms[graph["shape"]]).swapaxes(0, 1) if graph else ())
    return [softmax(log_odds(own, forms[own["shape"]])) if own else next(walks) for own in starts]
