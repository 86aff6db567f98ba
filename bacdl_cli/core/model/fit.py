"""From a dataset and settings to a fit: the one path of ``cluster``, ``sweep`` and the estimator."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bacdl_cli.core.data.checks import check_clusterable
from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.sample import learning_sample, subset
from bacdl_cli.core.methods.base import Prepared
from bacdl_cli.core.methods.default.choose_k import Choice, choose_k
from bacdl_cli.core.methods.predictors.base import Prediction
from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.model.batches import Correction, without_batches
from bacdl_cli.core.model.matching import FittedView
from bacdl_cli.core.model.model import Model, unlabel_unseen
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.sampling import draw
from bacdl_cli.core.solvers.loop import History
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.progress import SILENT, Progress

FILL_SAMPLE = 2000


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
    choice: Choice | None = None
    """The evidence, where k was estimated."""

    @property
    def sizes(self) -> list[int]:
        """The number of samples in each cluster."""
        labels = self.prediction.labels
        sizes: list[int] = np.bincount(labels[labels >= 0], minlength=int(self.settings.clusters or 0)).tolist()
        return sizes

    @property
    def warnings(self) -> list[str]:
        """Reasons to doubt the result."""
        said = []
        if self.choice and not self.choice.clear:
            said.append(
                f"no clear structure: the {self.choice.k} clusters are not clearly tighter than chance, "
                "and may be arbitrary"
            )
        if 0 in self.sizes:
            said.append(f"only {np.count_nonzero(self.sizes)} of the {len(self.sizes)} clusters have samples")
        return said


class PreparedFit:
    """A dataset made ready for one method, k and seed. Fits that differ in nothing else share this work."""

    def __init__(self, dataset: Dataset, method: str, k: int, seed: int, progress: Progress = SILENT) -> None:
        check_clusterable(dataset)
        require_enough_samples(dataset, k)
        self._fixed: dict[str, Any] = {"method": method, "clusters": k, "seed": seed}
        sample = learning_sample(dataset, seed)[1] if METHODS[method].fits_on_a_sample else dataset
        self._whole = None if sample is dataset else dataset.without_labels()
        sample, self._back = _in_id_order(sample.without_labels())
        self._correction = Correction.fit(sample)
        self._dataset = self._correction.apply(sample) if self._correction else sample
        self._prepared: Prepared = METHODS[method].prepare(self._dataset, k, seed, progress)
        self._views = [FittedView(view.name, view.features, _fill(view)) for view in self._dataset.views]

    def fit(self, settings: Settings, progress: Progress = SILENT) -> Fit:
        """Fit with the rest of the settings."""
        settings = replace(settings, **self._fixed).effective()
        outcome = self._prepared.fit(settings, progress)
        seen = self._dataset
        model = Model(settings.method, seen.normalized, seen.suffix, self._views, outcome.predictor, self._correction)
        prediction = model.label(self._whole) if self._whole else unlabel_unseen(seen, outcome.prediction)[self._back]
        return Fit(settings, model, prediction, outcome.history, outcome.cluster_weights, outcome.details)


def require_enough_samples(dataset: Dataset, k: int) -> None:
    """Refuse a k above the number of samples that are in some view."""
    observed = int(dataset.mask.any(1).sum())
    if k > observed:
        raise InputError(f"-k {k} asks for more clusters than the {observed} samples of {dataset.name}")


def count_clusters(dataset: Dataset, settings: Settings, progress: Progress = SILENT) -> tuple[int, Choice | None]:
    """The k that was asked for, else the number of classes, else an estimate with its evidence."""
    if isinstance(settings.clusters, int):
        return settings.clusters, None
    if settings.clusters is None and dataset.classes:
        try:
            replace(settings, clusters=dataset.classes)
        except InputError as error:
            raise InputError(f"k cannot be the number of classes in the labels: {error}") from error
        return dataset.classes, None
    check_clusterable(dataset)
    progress.stage("Choosing k")
    sample = learning_sample(dataset.without_labels(), settings.seed)[1]
    choice = choose_k(without_batches(_in_id_order(sample)[0]), settings.seed)
    return choice.k, choice


def fit(dataset: Dataset, settings: Settings, progress: Progress = SILENT) -> Fit:
    """Cluster the dataset. Its labels give k at most."""
    k, choice = count_clusters(dataset, settings, progress)
    return replace(
        PreparedFit(dataset, settings.method, k, settings.seed, progress).fit(settings, progress), choice=choice
    )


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
    rows = draw(view.observed[:, None], FILL_SAMPLE, np.random.default_rng(0))
    return np.ravel(view.take(rows).astype(np.float64).mean(axis=0))
