"""Estimate the missing views and cells, and measure on held-out samples how good the estimates are.

1. Each view is reduced to the scores on its principal components.
2. A sample's absent views get scores too, by ridge regressions between the pairs of views, here called links.
3. The features of the wanted view are regressed on the scores of all other views, by ``regression.py``.

A gap inside a view is estimated in the same way, with the rest of that view as one more predictor.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.model.align import DerivedRows, DerivedView, float_type
from bacdl_cli.core.model.cohort import Cohort
from bacdl_cli.core.model.reference import ZScaler, column_moments
from bacdl_cli.core.model.regression import FEWEST, Regression
from bacdl_cli.core.numeric.arrays import Array, Matrix, indicators
from bacdl_cli.core.numeric.linalg import dense, top_directions
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

FEATURES = 2000
CLIP = 5.0
"""In standard deviations. A stray value must not carry an estimate with it."""
LINK_PENALTY = 3.0

DIRECTIONS, ALL_DIRECTIONS = 50, 400
"""Of one view, and of all views together."""
PARTS, NARROW = 5, 16
"""A gap is estimated from the other parts of its view. In a narrow view each feature is a part."""
FOLDS = 5
FEWEST_IN_CLUSTER = 3
HELD_OUT, FULLY_TESTED = 400, 8
"""Folds are held out in turn until they hold this many samples; with more views than this, so many times fewer."""


@dataclass(frozen=True, eq=False)
class Components:
    """From a view's rows to their scores, whose variances sum to about 1."""

    scaler: ZScaler
    basis: Array

    @classmethod
    def fit(cls, rows: Matrix, scale: str, usable: Array, directions: int) -> "Components":
        """Learn from these rows, and from the ``usable`` features only."""
        scaler = ZScaler.fit(rows, scale, usable, FEATURES)
        if not len(scaler.columns):
            return cls(scaler, np.zeros((0, 0), np.float32))
        z = _z_scores(scaler, rows)
        values, vectors = top_directions(z, directions, np.random.default_rng(0))
        return cls(scaler, vectors * np.float32(np.sqrt(len(z) / (np.sum(values**2) or 1))))

    def scores(self, rows: Matrix) -> Array:
        """Rows by directions."""
        if not self.basis.size:
            return np.zeros((rows.shape[0], 0), np.float32)
        return np.asarray(_z_scores(self.scaler, rows) @ self.basis)


def _z_scores(scaler: ZScaler, rows: Matrix) -> Array:
    """With 0 in the gaps, and the depth of counts as one more feature."""
    x = scaler.picked(rows)
    z = np.nan_to_num(np.clip(scaler.z_scores(x), -CLIP, CLIP))
    # A row with gaps would else look more average than it is.
    z /= np.sqrt(np.maximum(1 - np.isnan(x).mean(1, keepdims=True), 0.25))
    if scaler.depth is not None:
        depth = np.log(np.clip(scaler.depths(x) / scaler.depth, 0.05, 20))
        z = np.column_stack([z, depth * np.sqrt(z.shape[1]) / 4])
    return np.asarray(z, np.float32)


@dataclass(frozen=True, eq=False)
class Scores:
    """Samples in the directions of every view."""

    values: list[Array]
    """Per view, a row per sample; zeros where it is absent."""
    present: Array

    @classmethod
    def of(cls, views: Sequence[Components], rows: Sequence[Matrix], present: Array) -> "Scores":
        """From each view's rows of the samples that are ``present`` in it."""
        values = []
        for components, block, seen in zip(views, rows, present.T, strict=True):
            values.append(np.zeros((len(seen), components.basis.shape[1]), np.float32))
            values[-1][seen] = components.scores(block)
        return cls(values, present & [components.basis.size > 0 for components in views])

    def __getitem__(self, rows: Array) -> "Scores":
        return Scores([x[rows] for x in self.values], self.present[rows])

    def only(self, kept: Array) -> "Scores":
        """Without the views that ``kept``, per view or per sample and view, leaves out."""
        present = self.present & kept
        return Scores([x * seen[:, None] for x, seen in zip(self.values, present.T, strict=True)], present)

    def with_view(self, r: int, components: Components, rows: Matrix, seen: Array) -> "Scores":
        """With other scores for view ``r``."""
        replacement = Scores.of([components], [rows], seen[:, None])
        present = self.present.copy()
        present[:, r] = replacement.present[:, 0]
        return Scores([*self.values[:r], *replacement.values, *self.values[r + 1 :]], present)

    def links(self) -> Array:
        """The ridge regression of each view's scores on each other view's, as one square matrix."""
        edges = np.cumsum([0, *(x.shape[1] for x in self.values)])
        joined = np.hstack(self.values)
        links = np.zeros((edges[-1], edges[-1]), np.float32)
        for r in np.flatnonzero(self.present.any(0)):
            given = slice(*edges[r : r + 2])
            x = self.values[r]
            # An absent view is zeros, so only the squares need to be told which samples have both.
            squares = np.tensordot(self.present.T.astype(np.float32), x[:, :, None] * x[:, None], 1)
            inverses = np.linalg.inv(squares + LINK_PENALTY * np.eye(x.shape[1]))
            products = x.T @ joined
            for s, wanted in enumerate(map(slice, edges, edges[1:])):
                if s != r:
                    links[given, wanted] = inverses[s] @ products[:, wanted]
        return links

    def completed(self, links: Array) -> tuple[Array, Array]:
        """The joined scores, with the mean of the linked estimates for each absent view; and who has any view."""
        joined = np.hstack(self.values)
        absent = np.repeat(~self.present, [x.shape[1] for x in self.values], axis=1)
        estimates = joined @ links / np.maximum(self.present.sum(1, keepdims=True), 1)
        return np.where(absent, estimates, joined).astype(np.float32), self.present.sum(1) > 0


@dataclass(frozen=True)
class Explained:
    """The share of held-out values' variance that their estimates explain: 1 is perfect, 0 no better than means."""

    total: float
    """In the run's units, so that features count by their variance."""
    per_feature: float
    """With every feature z-scored."""
    samples: int


@dataclass(frozen=True)
class OfCluster:
    """How well a view can be estimated for the samples of one cluster."""

    cluster: int
    lacking: int
    """The input's samples in this cluster that lack the view."""
    fitted: int
    """The fitted samples in this cluster that have it."""
    explained: float | None
    """As ``Explained.total``; None where no sample could be held out."""

    @property
    def is_unknowable(self) -> bool:
        """Whether the estimates rest on other clusters alone, which say nothing of this one."""
        return self.lacking > 0 and self.fitted < FEWEST_IN_CLUSTER


@dataclass(frozen=True, eq=False)
class _Task:
    """Some features of a view, to be estimated from all else."""

    links: Array
    donors: Scores
    """The fitted samples that have the view, without these features."""
    values: Matrix
    regression: Regression

    @classmethod
    def fit(cls, scores: Scores, links: Array, seen: Array, values: Matrix) -> "_Task":
        donors = scores[seen]
        return cls(links, donors, values, Regression.fit(*donors.completed(links), values))

    def estimate(self, scores: Scores) -> Array:
        return self.regression.predict(*scores.completed(self.links))

    def errors(self, kept: Array, clusters: Array, k: int) -> tuple[Array, Array]:
        """The squared errors of estimates and of means on held-out samples (2 by clusters by features); their counts.

        A held-out sample is estimated from the views that ``kept`` leaves it, by a regression that never saw it.
        """
        n, width = self.values.shape
        folds = np.random.default_rng(0).permutation(n) % FOLDS
        tested = self.donors.only(kept)
        errors = np.zeros((2, k, width))
        counts = np.zeros(k, int)
        enough = HELD_OUT * min(FULLY_TESTED / len(self.donors.values), 1)
        for fold in range(FOLDS):
            held_out = np.flatnonzero((folds == fold) & tested.present.any(axis=1))
            training = np.flatnonzero(folds != fold)
            if counts.sum() >= enough or len(held_out) == 0 or len(training) < FEWEST:
                continue
            regression = Regression.fit(*self.donors[training].completed(self.links), self.values[training])
            for block in row_blocks(len(held_out), width):
                rows = held_out[block]
                true_values = dense(self.values[rows])
                estimates = regression.predict(*tested[rows].completed(self.links))
                members = indicators(clusters[rows], k)
                errors[0] += members @ np.nan_to_num((true_values - estimates) ** 2)
                errors[1] += members @ np.nan_to_num((true_values - regression.mean) ** 2)
            counts += np.bincount(clusters[held_out], minlength=k)
        return errors, counts


@dataclass(frozen=True, eq=False)
class _Part:
    """The features of a view whose gaps are estimated together."""

    columns: Array
    components: Components
    """Of the view's other features."""
    task: _Task


class Imputer:
    """Estimates from the model's reference alone, so a sample's estimates do not depend on the other samples."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort = cohort
        self._reference = cohort.model.require_reference("impute")
        rows, present = self._reference.rows, self._reference.present
        self._directions = max(2, min(DIRECTIONS, ALL_DIRECTIONS // len(rows)))
        self._usable = [
            match.columns >= 0 if match else np.ones(view.width, bool)
            for view, match in zip(cohort.model.views, cohort.matches, strict=True)
        ]
        self._components = parallel_map(lambda r: self._fit_components(r, self._usable[r]), range(len(rows)))
        self._scores = Scores.of(self._components, rows, present)
        self._links = self._scores.links()
        self._views = parallel_map(self._view_task, range(len(rows)))
        self._parts: dict[int, list[_Part]] = {}

    def complete(self, dataset: Dataset) -> tuple[Dataset, Dataset]:
        """Rows of the input in the model's views: with every value, computed as it is read; and as measured."""
        measured = self._cohort.aligned(dataset)
        groups = self._cohort.groups(measured)
        adjusted = self._cohort.adjusted(measured, groups)
        views = []
        everyone = np.ones(dataset.samples, bool)
        cost = sum(view.row_cost for view in measured.views)
        for r, view in enumerate(measured.views):
            parts = self._parts_of(r) if view.fill is not None else []
            dtype = float_type(view) if self._cohort.matches[r] else self._reference.rows[r].dtype
            compute = partial(self._rows, r, view, dtype, parts, adjusted, groups, cost)
            values = DerivedRows(compute, (dataset.samples, view.width), dtype, False, view.width)
            views.append(DerivedView(view.name, values, everyone, view.all_zero, view.features))
        return replace(measured, views=tuple(views)), measured

    def explained_of_views(self, dataset: Dataset) -> list[tuple[Explained | None, list[OfCluster]]]:
        """Per view: for all samples that lack it, or None where that is unknown; and for each cluster.

        The held-out samples stand for those that lack the view. They are left only such views as those have, and are
        weighted to the same mix of clusters.
        """
        measured = self._cohort.aligned(dataset)
        mask = measured.mask
        clusters, of_fitted = self._clusters(measured)
        k = int(max(clusters.max(), of_fitted.max())) + 1

        def of_view(r: int) -> tuple[Explained | None, list[OfCluster]]:
            task = self._views[r]
            lacking = np.flatnonzero(~mask[:, r] & mask.any(axis=1))
            kept = np.ones(mask.shape[1], bool)
            if len(lacking):
                kept = mask[np.random.default_rng(0).choice(lacking, task.values.shape[0])]
            of_donors = of_fitted[self._reference.present[:, r]]
            return _explained_by_cluster(task, kept, of_donors, np.bincount(clusters[lacking], minlength=k))

        return parallel_map(of_view, range(len(self._views)))

    def explained_of_cells(self, dataset: Dataset, r: int) -> Explained | None:
        """For the gaps of view ``r``, given the rest of it and the views that the input has."""
        kept = self._cohort.aligned(dataset).mask.sum(0) > 0
        tasks = [part.task for part in self._parts_of(r)]
        results = [task.errors(kept, np.zeros(task.values.shape[0], int), 1) for task in tasks]
        variance = np.concatenate([column_moments(task.values)[2] for task in tasks])
        held_out = max(counts.sum() for _, counts in results)
        return _explained(np.hstack([errors[:, 0] for errors, _ in results]), variance, held_out)

    def _clusters(self, measured: Dataset) -> tuple[Array, Array]:
        """The clusters of these aligned samples and of the reference's; 0 for any that the model cannot label."""
        model, present = self._cohort.model, self._reference.present
        if model.predictor is None:
            return np.zeros(measured.samples, int), np.zeros(len(present), int)
        adjusted = self._cohort.adjusted(measured, self._cohort.groups(measured))
        views = []
        for old, like, rows, seen in zip(model.views, adjusted.views, self._reference.rows, present.T, strict=True):
            stored_rows = np.maximum(np.cumsum(seen) - 1, 0)
            kind = like.kind if like.observed.any() else old.kind
            views.append(View(old.name, rows, seen, np.zeros_like(seen), fill=old.fill, order=stored_rows, kind=kind))
        labels = [model.predictor.label(each).labels for each in (adjusted, Dataset(tuple(views)))]
        return np.maximum(labels[0], 0), np.maximum(labels[1], 0)

    def _fit_components(self, r: int, usable: Array) -> Components:
        return Components.fit(self._reference.rows[r], self._reference.scales[r], usable, self._directions)

    def _view_task(self, r: int) -> _Task:
        others = self._scores.only(np.arange(len(self._components)) != r)
        is_other = np.repeat(np.arange(len(others.values)) != r, [x.shape[1] for x in others.values])
        return _Task.fit(others, self._links * is_other, self._reference.present[:, r], self._reference.rows[r])

    def _parts_of(self, r: int) -> list[_Part]:
        rows = self._reference.rows[r]
        seen = self._reference.present[:, r]
        width = rows.shape[1]
        part_of = np.random.default_rng(0).permutation(width) % (width if width <= NARROW else PARTS)

        def fit(part: int) -> _Part:
            columns = np.flatnonzero(part_of == part)
            components = self._fit_components(r, self._usable[r] & (part_of != part))
            scores = self._scores.with_view(r, components, rows, seen)
            return _Part(columns, components, _Task.fit(scores, scores.links(), seen, rows[:, columns]))

        if r not in self._parts:
            self._parts[r] = parallel_map(fit, range(part_of.max() + 1))
        return self._parts[r]

    def _rows(
        self,
        r: int,
        measured: View,
        dtype: np.dtype[np.floating],
        parts: Sequence[_Part],
        adjusted: Dataset,
        groups: Array,
        cost: int,
        rows: Array,
    ) -> Array:
        seen = measured.observed[rows]
        block = np.full((len(rows), measured.width), np.nan, dtype)
        block[seen] = dense(measured.raw(rows[seen]))
        wanted = np.flatnonzero(np.isnan(block).any(1) if parts else ~seen)

        def fill(at: slice) -> None:
            places = wanted[at]
            guess = self._cohort.restored(r, self._estimates(r, parts, adjusted, rows[places]), groups[rows[places]])
            block[places] = np.where(np.isnan(block[places]), guess, block[places])

        parallel_map(fill, row_blocks(len(wanted), cost + ALL_DIRECTIONS))
        return block

    def _estimates(self, r: int, parts: Sequence[_Part], adjusted: Dataset, rows: Array) -> Array:
        """Of every feature of view ``r``: from the other views, and from its other parts where a sample has it."""
        present = adjusted.mask[rows]
        blocks = [view.raw(rows[seen]) for view, seen in zip(adjusted.views, present.T, strict=True)]
        scores = Scores.of(self._components, blocks, present)
        has = present[:, r]
        estimates = np.empty((len(rows), adjusted.views[r].width))
        estimates[~has] = self._views[r].estimate(scores[~has])
        if has.any():
            for part in parts:
                all_present = np.ones(np.count_nonzero(has), bool)
                with_rest = scores[has].with_view(r, part.components, blocks[r], all_present)
                estimates[np.ix_(has, part.columns)] = part.task.estimate(with_rest)
        return estimates


def _explained_by_cluster(
    task: _Task, kept: Array, of_donors: Array, lacking: Array
) -> tuple[Explained | None, list[OfCluster]]:
    """``of_donors`` has each donor's cluster, and ``lacking`` counts the samples of each that lack the view."""
    k = len(lacking)
    errors, held_out = task.errors(kept, of_donors, k)
    _, _, variance = column_moments(task.values)
    donors = np.bincount(of_donors, minlength=k)
    by_cluster = []
    for c in range(k):
        explained = _explained(errors[:, c], variance, held_out[c]) if donors[c] >= FEWEST_IN_CLUSTER else None
        by_cluster.append(OfCluster(c, int(lacking[c]), int(donors[c]), explained.total if explained else None))
    if not lacking.any():
        return _explained(errors.sum(axis=1), variance, held_out.sum()), by_cluster

    is_tested = np.array([of_cluster.explained is not None for of_cluster in by_cluster])
    tested = lacking[is_tested].sum()
    untested = lacking[~is_tested].sum()
    if tested < untested:
        return None, by_cluster
    weighted = (lacking * is_tested / np.maximum(held_out, 1)) @ errors
    # Where nothing can be known, an estimate is taken to be no better than the mean.
    errors_of_means = weighted[1]
    weighted += errors_of_means * untested / tested
    return _explained(weighted, variance, held_out.sum()), by_cluster


def _explained(errors: Array, variance: Array, held_out: int) -> Explained | None:
    """``errors`` has two rows by features: the squared errors of the estimates, and those of the means."""
    varies = (variance > 0) & (errors[1] > 0)
    if not varies.any():
        return None
    left, whole = errors[:, varies]
    variance = variance[varies]
    per_feature = 1 - (left / variance).sum() / (whole / variance).sum()
    return Explained(float(1 - left.sum() / whole.sum()), float(per_feature), int(held_out))
