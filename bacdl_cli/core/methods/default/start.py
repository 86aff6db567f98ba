"""The default method up to its start: reduce the views, build the graph, cut it, and describe each sample."""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.default.anchors import Anchors, neighbour_count
from bacdl_cli.core.methods.default.partition import partition, piece_count
from bacdl_cli.core.methods.default.reduce import Points, Reducer, graph_dimensions, sample_points
from bacdl_cli.core.methods.default.trust import trust_in_views
from bacdl_cli.core.methods.default.walk import Walk, step_count
from bacdl_cli.core.methods.default.whiten import whitening
from bacdl_cli.core.numeric.arrays import Array, Matrix, one_hot, stochastic_rows
from bacdl_cli.core.numeric.sampling import POOL, draw
from bacdl_cli.core.utils.progress import Progress

ANCHORS = 4000
TRUST_SAMPLE = 2000
WALK_SHARE = 2.0
"""The weight of a sample's walk memberships beside its features, which vary by 1 inside a cluster."""
MEMBERSHIP_POWER = 0.7
SOFTNESS = 0.6
"""Mass added to a start's row, so that every cluster can still grow."""


@dataclass(frozen=True, eq=False)
class Description:
    """Samples as the solver sees them."""

    memberships: Array
    """Samples by clusters: where the walk from each sample leads."""
    rows: list[Array]
    xs: list[Array]
    """Per view, X_r for the samples at ``rows``."""

    def __getitem__(self, chosen: Array) -> "Description":
        """These samples, which may repeat."""
        rows = [np.flatnonzero(np.isin(chosen, seen, kind="table")) for seen in self.rows]
        views = zip(self.xs, self.rows, rows, strict=True)
        return Description(
            self.memberships[chosen], rows, [x[np.searchsorted(seen, chosen[at])] for x, seen, at in views]
        )


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns raw views into BACDL's input, one sample at a time.

    X_r is a sample's walk memberships, which all its views share, beside the positive and negative parts of the
    view's own whitened features. On average a row sums to 1, as the prototypes do.
    """

    reducers: list[Reducer]
    dimensions: int
    anchors: Anchors
    anchor_memberships: Array
    centres: list[Array]
    whitenings: list[Array]
    totals: Array

    def describe(self, points: Points, links: Matrix | None = None) -> Description:
        """``links`` are the points' links to the anchors, if they are at hand."""
        links = self.anchors.link(points.leading(self.dimensions)) if links is None else links
        memberships = stochastic_rows((links @ self.anchor_memberships) ** MEMBERSHIP_POWER)
        rows, xs = [], []
        for r, (at, x) in enumerate(points.by_view()):
            x = (x - self.centres[r]) @ self.whitenings[r]
            x = np.hstack([WALK_SHARE * memberships[at], np.maximum(x, 0), np.maximum(-x, 0)])
            x /= np.float32(self.totals[r])
            rows.append(at)
            xs.append(x)
        return Description(memberships, rows, xs)

    def soften(self, memberships: Array) -> Array:
        """The rows that E_r starts from. The added mass goes by size; evenly, it would swamp a small cluster."""
        return stochastic_rows(memberships + SOFTNESS * self.anchor_memberships.mean(0))


def build(dataset: Dataset, k: int, seed: int, progress: Progress) -> tuple[Encoder, Array, Description, Array]:
    """The encoder, the rows and description of the samples that it was learned from, and the trust per view."""
    rng = np.random.default_rng(seed)
    progress.stage("Reducing the views")
    reducers, rows, points = sample_points(dataset, POOL, rng)
    coarse = points.leading(graph_dimensions(k))

    progress.stage("Weighing the views")
    trust = trust_in_views(coarse[draw(points.present, max(TRUST_SAMPLE, 4 * k), rng)], k, rng)

    progress.stage("Linking neighbours")
    chosen = draw(points.present, ANCHORS, rng)
    anchors = Anchors.fit(coarse[chosen], trust, neighbour_count(len(chosen), k))
    walk = Walk.over(anchors.link(coarse))

    progress.stage("Cutting the graph")
    labels = partition(coarse, walk.embedding(piece_count(k), rng, step_count(len(chosen), k)), k, rng)
    hot = one_hot(labels, k)
    # An anchor that no sample links to keeps its own label.
    anchor_memberships = stochastic_rows(walk.back @ hot + 1e-6 * hot[chosen])

    centres, whitenings, totals = [], [], []
    for at, x in points.by_view():
        centres.append(x.sum(0) / max(len(x), 1))
        whitenings.append(whitening(x, labels[at]))
        totals.append(WALK_SHARE + np.abs((x - centres[-1]) @ whitenings[-1]).sum() / max(len(x), 1))
    encoder = Encoder(reducers, graph_dimensions(k), anchors, anchor_memberships, centres, whitenings, np.array(totals))
    return encoder, rows, encoder.describe(points, walk.out), trust
