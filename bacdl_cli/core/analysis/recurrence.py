"""Whether a run's leading markers also mark the clusters in a second cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.analysis.markers import SIGNIFICANT, Marker
from bacdl_cli.core.analysis.ranksum import benjamini_hochberg, rank_sum_test
from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.data.library_size import library_sizes
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.linalg import dense

FEWEST = 5
"""A marker is tested where so many samples inside its cluster have a value, and so many outside."""


@dataclass(frozen=True)
class Recurrence:
    """One marker of one cluster, with its effect in both cohorts. An effect is a rank-biserial correlation."""

    cluster: int
    view: str
    feature: str
    effect_in_run: float
    effect: float
    fdr: float

    @property
    def recurs(self) -> bool:
        """Whether it is significant again, with the same sign and at least half of its effect."""
        return self.fdr < SIGNIFICANT and self.effect * self.effect_in_run >= self.effect_in_run**2 / 2


def recurrence_of(views: Mapping[str, View], labels: Array, markers: Sequence[Sequence[Marker]]) -> list[Recurrence]:
    """Test each cluster's markers in a cohort's views, which have the run's names and features."""
    tested, effects, p_values = [], [], []
    for name, view in views.items():
        rows = np.flatnonzero(view.scalable() & (labels >= 0))
        of_view = [(cluster, each) for cluster, some in enumerate(markers) for each in some if each.view == name]
        if len(rows) == 0 or not of_view:
            continue
        columns, places = np.unique([marker.column for _, marker in of_view], return_inverse=True)
        values = _values(view, rows, columns)
        effect, p = rank_sum_test(values, labels[rows], len(markers))
        for (cluster, marker), place in zip(of_view, places, strict=True):
            is_member = labels[rows][~np.isnan(values[:, place])] == cluster
            if min(is_member.sum(), (~is_member).sum()) >= FEWEST:
                tested.append((cluster, marker))
                effects.append(float(effect[cluster, place]))
                p_values.append(p[cluster, place])
    rates = benjamini_hochberg(np.array(p_values)).tolist()
    return [
        Recurrence(cluster, marker.view, marker.name, marker.effect, effect, min(rate, 1.0))
        for (cluster, marker), effect, rate in zip(tested, effects, rates, strict=True)
    ]


def _values(view: View, rows: Array, columns: Array) -> Array:
    """Counts are compared as shares of their library's size."""
    x = view.raw(rows)
    values = dense(x[:, columns])
    return np.asarray(values / np.maximum(library_sizes(x), 1)[:, None]) if view.kind == "counts" else values
