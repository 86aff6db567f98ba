"""All that the command needs to know of a data set, which is none of its values."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bacdl_cli import __version__
from bacdl_cli.core.data.checks import check_clusterable
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.digest import digest
from bacdl_cli.core.data.masks import hide_views
from bacdl_cli.core.methods.settings import AUTO, Settings
from bacdl_cli.core.model.fit import count_clusters, require_enough_samples
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.sweep.inputs import Source
from bacdl_cli.core.sweep.plan import Mask, Plan, Run
from bacdl_cli.core.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class Outline:
    """A data set and fold, read and checked against a plan."""

    name: str
    fold: int | None
    runs: list[Run]
    refusals: dict[Run, str]
    """The runs that would fail whatever their fits do, and why."""
    error: str | None = None
    """Why it cannot be read. Then the fields below are empty."""
    notices: tuple[str, ...] = ()
    samples: int | None = None
    classes: int | None = None
    digest: str | None = None
    truth: Array | None = None
    ids: tuple[str, ...] | None = None
    views: tuple[str, ...] = ()
    masks: dict[Mask, Array] = field(default_factory=dict)
    """Under ``Run.mask``: samples by views, with the bits of each view packed."""

    @classmethod
    def of(cls, dataset: Dataset, fold: int | None, plan: Plan) -> "Outline":
        """Take the digests, draw every mask, and find what cannot run."""
        check_clusterable(dataset)
        k: int | str = AUTO
        notices = dataset.notices
        if plan.needs_k and dataset.classes:
            k = count_clusters(dataset, Settings())[0]
            notices += (f"k = {k}, the number of classes in the labels; -k sets it",)
        truth = dataset.labels if dataset.classes else None
        values = digest(dataset)
        deciding = [values, _digest_of(truth), plan.scheme, __version__, *plan.missing_views]
        origin = hashlib.sha256(json.dumps(deciding).encode())
        runs = plan.runs(k, dataset=dataset.name, fold=fold, origin=origin.hexdigest())

        masks, unfit, refusals = {}, {}, {}
        for mask in dict.fromkeys(run.mask for run in runs):
            try:
                masks[mask] = np.packbits(_drawn(dataset, mask), axis=0)
            except InputError as error:
                unfit[mask] = str(error)
        sizes = {(run.settings.clusters, run.settings.anchors) for run in runs}
        too_many = {size: _too_many(dataset, *size) for size in sizes}
        for run in runs:
            if reason := too_many[run.settings.clusters, run.settings.anchors] or unfit.get(run.mask):
                refusals[run] = reason
        return cls(
            name=dataset.name,
            fold=fold,
            runs=runs,
            refusals=refusals,
            notices=notices,
            samples=dataset.samples,
            classes=dataset.classes,
            digest=values,
            truth=truth,
            ids=dataset.ids,
            views=tuple(view.name for view in dataset.views),
            masks=masks,
        )

    @classmethod
    def unreadable(cls, source: Source, plan: Plan, error: str) -> "Outline":
        """A data set of ``--each`` whose runs all fail."""
        name, fold = source.name or "", source.options.fold
        runs = plan.runs(dataset=name, fold=fold)
        return cls(name, fold, runs, dict.fromkeys(runs, error), error)

    def record(self) -> dict[str, Any]:
        """Its entry in sweep.json."""
        sizes = {"samples": self.samples, "classes": self.classes}
        digests = {"digest": self.digest, "labels_digest": _digest_of(self.truth)}
        return {"name": self.name, "fold": self.fold, **sizes, **digests, "error": self.error}


def _digest_of(truth: Array | None) -> str | None:
    return None if truth is None else hashlib.sha256(truth.astype("<i8").tobytes()).hexdigest()


def _drawn(dataset: Dataset, mask: Mask) -> Array:
    hidden = hide_views(dataset, *mask)
    try:
        check_clusterable(hidden)
    except InputError as error:
        raise InputError(f"--missing-ratio {mask.ratio:g} hides too much with seed {mask.seed}: {error}") from error
    return hidden.mask


def _too_many(dataset: Dataset, k: int | str | None, anchors: int | None) -> str | None:
    """What is wrong with these numbers of clusters and anchors, if anything."""
    try:
        require_enough_samples(dataset, k if isinstance(k, int) else 2)
    except InputError as error:
        return str(error)
    if anchors and (anchors > dataset.samples or (isinstance(k, int) and anchors < k)):
        return f"--anchors takes from k = {k} to the {dataset.samples} samples, not {anchors}"
    return None
