"""From a dataset and settings to a fit: the one path of ``cluster``, ``sweep`` and the estimator."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from bacdl_cli.core.data.checks import check_clusterable, check_linked
from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.sampling import learning_sample, subset
from bacdl_cli.core.methods.base import prepare
from bacdl_cli.core.methods.default.choose_k import Choice, choose_k
from bacdl_cli.core.methods.default.warnings import check_data
from bacdl_cli.core.methods.predictors import Prediction
from bacdl_cli.core.methods.settings import METHODS, Settings, view_factors
from bacdl_cli.core.model.align import FittedView
from bacdl_cli.core.model.batches import Correction, without_batches
from bacdl_cli.core.model.model import Model
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.solvers.base import History
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import SILENT, Progress, listed
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

FILL_SAMPLE = 2000

FOLLOWS = 0.4
"""The share of the variance in a view's presence, beyond chance, from which the clusters follow it."""
FEWEST = 5
JUDGED = 100_000


@dataclass(frozen=True, eq=False)
class Fit:
    """A finished fit."""

    settings: Settings
    """The values really used; ``clusters`` is a number."""
    model: Model
    prediction: Prediction
    history: History
    cluster_weights: Array | None
    details: dict[str, Any] = field(default_factory=dict)
    find_warnings: Callable[[], list[str]] = list
    """Called only when ``warnings`` is read, so that a resample or a timed run is spared that work."""
    choice: Choice | None = None
    """The evidence, where k was estimated."""
    groups: Array | None = None
    """Each sample's separated group, or -1 if it was not searched; None for a method that makes no such search."""

    @property
    def sizes(self) -> list[int]:
        """The number of samples in each cluster."""
        labels = self.prediction.labels
        sizes: list[int] = np.bincount(labels[labels >= 0], minlength=int(self.settings.clusters or 0)).tolist()
        return sizes

    @property
    def view_weights(self) -> list[float]:
        """The weight applied to each view's data. A method other than the default applies only those of its loss."""
        applied = self.details.get("view_trust", self.model.weights / self.model.weights.max())
        return [float(weight) for weight in applied]

    @cached_property
    def warnings(self) -> list[str]:
        """Reasons to doubt the result."""
        said = self.find_warnings()
        if 0 in self.sizes:
            said.append(f"only {np.count_nonzero(self.sizes)} of the {len(self.sizes)} clusters have samples")
        return said


class PreparedFit:
    """A dataset made ready for one method, k and seed. Fits that differ in nothing else share this work."""

    def __init__(
        self,
        dataset: Dataset,
        method: str,
        k: int,
        seed: int,
        progress: Progress = SILENT,
        view_weights: str | None = None,
    ) -> None:
        check_clusterable(dataset)
        require_enough_samples(dataset, k)
        self._fixed = Settings(method=method, clusters=k, seed=seed, view_weights=view_weights)
        self._k = k
        self._rows = np.arange(dataset.samples)
        sample = dataset
        if METHODS[method].fits_on_a_sample:
            self._rows, sample = learning_sample(dataset, seed)
        self._whole = None if sample is dataset else dataset.without_labels()
        sample, self._input_order = _in_id_order(sample.without_labels())
        self._correction = Correction.fit(sample, k)
        self._corrected = self._correction.apply(sample) if self._correction else sample
        self._views = [
            FittedView(view.name, view.features, _fill(view), view.zero_rows or "observed", given.kind)
            for view, given in zip(self._corrected.views, sample.views, strict=True)
        ]
        self._prepared = prepare(method, _weighted(self._corrected, self._fixed), k, seed, progress)
        self._check_data = cache(partial(check_data, self._corrected, k, seed))

    def fit(self, settings: Settings, progress: Progress = SILENT) -> Fit:
        """Fit with the rest of the settings."""
        fixed, corrected = self._fixed, self._corrected
        settings = replace(
            settings, method=fixed.method, clusters=fixed.clusters, seed=fixed.seed, view_weights=fixed.view_weights
        ).effective()
        outcome = self._prepared.fit(settings, progress)
        model = Model(
            method=settings.method,
            normalized=corrected.normalized,
            suffix=corrected.suffix,
            views=self._views,
            predictor=outcome.predictor,
            correction=self._correction,
            names=_names(outcome.details.get("guide"), self._k),
        )
        in_no_view = np.asarray(~corrected.mask.any(axis=1))
        of_sample = outcome.prediction.unlabelling(in_no_view)
        prediction = model.label(self._whole) if self._whole else of_sample[self._input_order]

        groups = None
        if outcome.groups is not None:
            groups = np.full(len(prediction.labels), -1, np.int32)
            groups[self._rows] = outcome.groups[self._input_order]
        # This holds no reference to the method's own copy of the data, which can thus be freed.
        find_warnings = partial(_warnings, outcome.warnings, self._check_data, corrected, of_sample.labels)
        history, details = outcome.history, outcome.details
        return Fit(settings, model, prediction, history, outcome.cluster_weights, details, find_warnings, groups=groups)


def _warnings(
    of_method: list[str] | None, check: Callable[[], list[str]], dataset: Dataset, labels: Array
) -> list[str]:
    about_data = check() if of_method is None else of_method
    return [*about_data, *follows_missing_pattern(dataset, labels)]


def _names(known: list[str] | None, k: int) -> list[str] | None:
    """The guide's classes, and then the further clusters."""
    return known and [*known, *(f"new {number + 1}" for number in range(k - len(known)))]


def require_enough_samples(dataset: Dataset, k: int) -> None:
    """Refuse a k above the number of samples that are in some view."""
    observed = int(dataset.mask.any(1).sum())
    if k > observed:
        raise InputError(f"-k {k} asks for more clusters than the {observed} samples of {dataset.name}")


def with_classes(settings: Settings, classes: int | None) -> Settings:
    """The settings with the number of true classes for k, where none was asked for and there are labels."""
    if settings.clusters is not None or not classes:
        return settings
    try:
        return replace(settings, clusters=classes)
    except InputError as error:
        raise InputError(f"k cannot be the number of classes in the labels: {error}") from error


def count_clusters(dataset: Dataset, settings: Settings, progress: Progress = SILENT) -> tuple[int, Choice | None]:
    """The k that was asked for, else the number of classes, else an estimate with its evidence."""
    known = 0 if dataset.guide is None else len(np.unique(dataset.guide[dataset.guided]))
    settings = with_classes(settings, dataset.classes or (known if known > 1 else None))
    if known and settings.method != "bacdl":
        raise InputError(f"--method {settings.method} takes no --guide; use the default method")
    if known > settings.span[-1]:
        raise InputError(f"--guide has {known} classes, more than -k {settings.clusters} allows")
    if isinstance(settings.clusters, int):
        check_linked(dataset, settings.clusters)
        return settings.clusters, None
    check_clusterable(dataset)
    progress.stage("Choosing k")
    sample = learning_sample(dataset.without_labels(), settings.seed)[1]
    choice = choose_k(
        _weighted(without_batches(_in_id_order(sample)[0]), settings),
        range(max(known, settings.span[0]), settings.span.stop),
    )
    check_linked(dataset, choice.k)
    return choice.k, choice


def fit(dataset: Dataset, settings: Settings, progress: Progress = SILENT) -> Fit:
    """Cluster the dataset. Its true labels serve only to set k, where none is asked for."""
    k, choice = count_clusters(dataset, settings, progress)
    prepared = PreparedFit(dataset, settings.method, k, settings.seed, progress, settings.view_weights)
    return replace(prepared.fit(settings, progress), choice=choice)


def _weighted(dataset: Dataset, settings: Settings) -> Dataset:
    """The dataset with the factors of ``--view-weights`` on its views, if the method takes them."""
    if (asked := settings.effective().view_weights) is None:
        return dataset
    factors = view_factors(asked)
    names = [view.name for view in dataset.views]
    if unknown := [name for name in factors if name not in names]:
        raise InputError(f"--view-weights names {listed(unknown)}, but the views are {listed(names, 12)}")
    if not any(factors.get(name, 1) for name in names):
        raise InputError("--view-weights leaves no view with any weight")
    return replace(dataset, views=tuple(replace(view, weight=factors.get(view.name, 1.0)) for view in dataset.views))


def _in_id_order(dataset: Dataset) -> tuple[Dataset, Array | slice]:
    """The samples sorted by ID, so that the order of a table's rows cannot move a label; and the way back."""
    ids = dataset.ids
    if ids is None or list(ids) == sorted(ids):
        return dataset, slice(None)
    order = np.array(sorted(range(len(ids)), key=ids.__getitem__))
    return subset(dataset, order), np.argsort(order)


def _fill(view: View) -> Array:
    if view.fill is not None:
        return view.fill
    rows = view.some_rows(FILL_SAMPLE)
    blocks = row_blocks(len(rows), view.row_cost)
    sums = parallel_map(lambda at: np.ravel(view.raw(rows[at]).sum(axis=0, dtype=np.float64)), blocks)
    return np.asarray(sum(sums, np.zeros(view.width)) / max(len(rows), 1))


def follows_missing_pattern(dataset: Dataset, labels: Array) -> list[str]:
    """A warning if a sample's cluster mostly tells which views it has."""
    rows = np.flatnonzero(labels >= 0)[:: 1 + len(labels) // JUDGED]
    names = [view.name for view in dataset.views if _explained(view.observed[rows], labels[rows]) >= FOLLOWS]
    if not names:
        return []
    return [
        f"the clusters follow the missing pattern: they mostly tell which samples have {listed(names)}; "
        "check that they reflect the samples, and not how these were measured"
    ]


def _explained(seen: Array, labels: Array) -> float:
    """The adjusted R squared of presence on cluster."""
    sizes = np.bincount(labels)
    share = seen.mean()
    spare = len(seen) - np.count_nonzero(sizes)
    if min(seen.sum(), (~seen).sum(), spare) < FEWEST:
        return 0.0
    within = np.bincount(labels, seen) / np.maximum(sizes, 1)
    return float(1 - sizes @ (within * (1 - within)) / spare / (share * (1 - share)))
