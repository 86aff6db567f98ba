"""What the data say about each cluster, worked out at fit time so that a report needs only the run folder."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.masks import missing_patterns
from bacdl_cli.core.methods.default.reduce import Reducer, usable
from bacdl_cli.core.methods.default.trust import neighbours_in_view, support
from bacdl_cli.core.numeric.arrays import Array, Matrix, one_hot, stochastic_rows
from bacdl_cli.core.utils.threads import parallel_map

SAMPLE = 2000
"""Samples per view, shared evenly among the clusters."""
CELLS = 3_000_000
"""A wide view gets fewer samples, so that it reads about this many cells, but never under a tenth of them."""
COLUMNS = 5000
"""Neighbours in a sparse view are found by this many of its commonest features."""
FEATURES = 10
FALSE_ALARMS = 0.01
"""The chance that a view which is unrelated to the clusters has any telling feature."""
LEAST_EFFECT = 0.3
RIVAL = 0.25
"""The share of a cluster's neighbours, beyond chance, from which another cluster counts as mixed with it."""


def profile(dataset: Dataset, labels: Array, k: int) -> dict[str, Any]:
    """The commonest missing patterns, and per view and cluster its support, rival and most telling features."""
    rng = np.random.default_rng(0)
    jobs = zip(dataset.views, rng.spawn(len(dataset.views)), strict=True)
    views = parallel_map(lambda job: _view(job[0], labels, k, job[1]), jobs)
    return {**missing_patterns(dataset.mask), "views": views}


def draw_evenly(labels: Array, each: int, rng: np.random.Generator) -> Array:
    """The sorted rows of up to ``each`` random samples of every cluster. Those labelled -1 are left out."""
    # Sixteen bits hold any k, and numpy sorts them in linear time.
    order = np.argsort(labels.astype(np.int16), kind="stable")
    unlabelled, *clusters = np.split(order, np.cumsum(np.bincount(labels + 1))[:-1])
    drawn = [rng.choice(rows, min(each, len(rows)), replace=False) for rows in clusters]
    return np.sort(np.concatenate([unlabelled[:0], *drawn]))


def _view(view: View, labels: Array, k: int, rng: np.random.Generator) -> dict[str, Any]:
    size = min(SAMPLE, max(CELLS // view.row_cost, SAMPLE // 10))
    rows = draw_evenly(np.where(usable(view), labels, -1), max(size // k, 5), rng)
    supports: Array = np.full(k, np.nan)
    rivals: list[int | None] = [None] * k
    features: list[list[dict[str, Any]]] = [[] for _ in range(k)]
    if len(rows) > 2:
        x = view.take(rows)
        neighbours = neighbours_in_view(_reduced(view, x, rng), k)
        supports = np.clip(support(neighbours, labels[rows], k), 0, 1)
        rivals = _rivals(neighbours, labels[rows], k)
        features = _telling(view, x.astype(np.float64), labels[rows], k)
    shown = [None if np.isnan(value) else round(float(value), 4) for value in supports]
    return {"name": view.name, "support": shown, "rivals": rivals, "features": features}


def _reduced(view: View, x: Matrix, rng: np.random.Generator) -> Array:
    """These rows of the view in a few dimensions, as the graph would see them."""
    if view.is_sparse and view.width > COLUMNS:
        x = x[:, np.sort(np.argsort(-np.bincount(x.indices, minlength=view.width), kind="stable")[:COLUMNS])]
    rows = np.arange(x.shape[0])
    drawn = View(view.name, x, observed=np.ones(len(rows), bool), all_zero=np.zeros(len(rows), bool))
    return Reducer.fit(drawn, rng, rows).apply(drawn, rows)


def _rivals(neighbours: Array, labels: Array, k: int) -> list[int | None]:
    """Per cluster, the other one that holds far more of its members' neighbours than chance gives, if any."""
    pairs = np.bincount((labels[:, None] * k + labels[neighbours]).ravel(), minlength=k * k).reshape(k, k)
    chance = np.bincount(labels, minlength=k) / len(labels)
    excess = (stochastic_rows(pairs) - chance) / np.maximum(1 - chance, 1e-9)
    excess = np.minimum(excess, excess.T)  # Mixing is mutual; a few samples near everything are not that.
    np.fill_diagonal(excess, 0)
    return [int(row.argmax()) if row.max() >= RIVAL else None for row in excess]


def _telling(view: View, x: Matrix, labels: Array, k: int) -> list[list[dict[str, Any]]]:
    """Per cluster, the features whose mean in it differs from the rest's beyond chance, the largest effect first."""
    origin = np.zeros(view.width) if view.is_sparse else x.mean(0)
    x = x if view.is_sparse else x - origin
    n, squared = len(labels), x * x
    total, total_squares = np.ravel(x.sum(axis=0)), np.ravel(squared.sum(axis=0))
    rounding = 1e-12 * (total_squares / n + 1e-12 * origin**2)
    found: list[list[dict[str, Any]]] = []
    for members in one_hot(labels, k).T:
        at = np.flatnonzero(members)
        size, rest = len(at), n - len(at)
        if min(size, rest) < 2:
            found.append([])
            continue
        sums, squares = np.ravel(x[at].sum(axis=0)), np.ravel(squared[at].sum(axis=0))
        inside, outside = sums / size, (total - sums) / rest
        scatter_in = np.maximum(squares - size * inside**2, 0)
        scatter_out = np.maximum(total_squares - squares - rest * outside**2, 0)
        gap, pooled = inside - outside, (scatter_in + scatter_out) / (n - 2) + rounding
        # Student's error is too small for a rare feature that a cluster has, and Welch's for one that it lacks.
        welch = scatter_in / (size * (size - 1)) + scatter_out / (rest * (rest - 1))
        error = np.sqrt(np.maximum(pooled * (1 / size + 1 / rest), welch))
        critical = -stdtrit(min(size, rest) - 1, FALSE_ALARMS / (2 * k * view.width))
        real = np.flatnonzero(np.abs(gap) > np.maximum(critical * error, LEAST_EFFECT * np.sqrt(pooled)))
        # A feature that is constant on both sides would be infinitely telling; this caps it at 20.
        effects = gap[real] / np.sqrt(pooled[real] + 0.0025 * gap[real] ** 2)
        best = np.argsort(-np.abs(effects), kind="stable")[:FEATURES]
        found.append(
            [
                {
                    "column": int(j),
                    "name": view.features[j] if view.features else None,
                    "effect": round(float(effect), 3),
                    "mean": float(inside[j] + origin[j]),
                    "mean_elsewhere": float(outside[j] + origin[j]),
                }
                for j, effect in zip(real[best], effects[best], strict=True)
            ]
        )
    return found
