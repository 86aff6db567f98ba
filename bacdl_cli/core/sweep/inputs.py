"""The data sets of a sweep: as files that any process can read, and as outlines that have none of their values."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli import __version__
from bacdl_cli.core.data.checks import check_clusterable
from bacdl_cli.core.data.dataset import Dataset, digest
from bacdl_cli.core.data.missing import hide_views
from bacdl_cli.core.io.common.options import Input, ReadOptions, split_source
from bacdl_cli.core.io.load import load, source_files
from bacdl_cli.core.methods.settings import AUTO, Settings
from bacdl_cli.core.model.fit import count_clusters, require_enough_samples
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.sweep.plan import Mask, Plan, Run
from bacdl_cli.core.utils.errors import InputError

NAME = "{name}"
"""With ``--each``, it stands for the input's file name, without the suffix, in the flags that point at files."""


@dataclass(frozen=True)
class DataFiles:
    """One data set, under one fold of its published masks if it has such."""

    inputs: tuple[Input, ...]
    options: ReadOptions
    name: str | None = None
    """None leaves it to the reader."""

    def load(self) -> Dataset:
        """Read it."""
        dataset = load(self.inputs, self.options)
        return replace(dataset, name=self.name or dataset.name)

    def files(self) -> list[Path]:
        """Every file that ``load`` reads."""
        return source_files(self.inputs, self.options)

    def stamp(self) -> list[tuple[int, int] | None]:
        """Each file's size and second of change. Another machine that finds the same is taken to see these files."""
        return [(path.stat().st_size, int(path.stat().st_mtime)) if path.exists() else None for path in self.files()]

    def absolute(self) -> "DataFiles":
        """The same from any working folder."""
        inputs = tuple(Input(each.path.absolute(), _absolute(each.options), each.name) for each in self.inputs)
        return replace(self, inputs=inputs, options=_absolute(self.options))


def data_files_of(
    entries: Sequence[Input | Path], options: ReadOptions, folds: Sequence[int | None], each: bool
) -> list[DataFiles]:
    """The inputs as one data set, or ``each`` as its own; once for every fold."""
    inputs = tuple(map(Input.of, entries))
    if not inputs:
        raise InputError("no input file was given")
    sources = _one_each(inputs, options) if each else [DataFiles(inputs, options)]
    return [replace(s, options=replace(s.options, fold=fold or s.options.fold)) for s in sources for fold in folds]


def _one_each(inputs: Sequence[Input], options: ReadOptions) -> list[DataFiles]:
    seen = set()
    for each in inputs:
        if not each.path.exists():
            raise InputError(f"{each.path}: no such file")
        if (key := (each.path.resolve(), each.options)) in seen:
            raise InputError(f"{each.path} is given twice")
        seen.add(key)
    names = [each.name or name for each, name in zip(inputs, _names([each.path for each in inputs]), strict=True)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two data sets are called {twice[0]}; give each a name of its own in the config")
    sources = []
    for each, name in zip(inputs, names, strict=True):
        filled = each.under(options).options.with_sources(methodcaller("replace", NAME, each.path.stem))
        sources.append(DataFiles((Input(each.path),), filled, name))
    return sources


def _names(paths: Sequence[Path]) -> list[str]:
    """Each file's name without its suffix, or else the shortest end of its path that no other file shares."""

    def endings(path: Path) -> list[str]:
        parents = path.absolute().parts[1:-1]
        starts = range(len(parents), -1, -1)
        return ["/".join([*parents[start:], last]) for start in starts for last in (path.stem, path.name)]

    uses = Counter(ending for path in paths for ending in set(endings(path)))
    return [next((ending for ending in endings(path) if uses[ending] == 1), str(path)) for path in paths]


def _absolute(options: ReadOptions) -> ReadOptions:
    def located(source: str) -> str:
        return str(Path.cwd() / source) if split_source(source)[0] else source

    return options.with_sources(located)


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
        data_digest = digest(dataset)
        # A saved run is reused only if all of these are the same.
        determinants = [data_digest, _digest_of(truth), plan.scheme, __version__, *plan.missing_views]
        origin = hashlib.sha256(json.dumps(determinants).encode()).hexdigest()
        runs = plan.runs(k, dataset=dataset.name, fold=fold, origin=origin)

        masks, mask_errors = {}, {}
        for mask_settings in dict.fromkeys(run.mask for run in runs):
            try:
                masks[mask_settings] = np.packbits(_drawn(dataset, mask_settings), axis=0)
            except InputError as error:
                mask_errors[mask_settings] = str(error)
        sizes = {(run.settings.clusters, run.settings.anchors) for run in runs}
        size_errors = {size: _too_many(dataset, *size) for size in sizes}
        refusals = {}
        for run in runs:
            reason = size_errors[run.settings.clusters, run.settings.anchors] or mask_errors.get(run.mask)
            if reason:
                refusals[run] = reason
        return cls(
            name=dataset.name,
            fold=fold,
            runs=runs,
            refusals=refusals,
            notices=notices,
            samples=dataset.samples,
            classes=dataset.classes,
            digest=data_digest,
            truth=truth,
            ids=dataset.ids,
            views=tuple(view.name for view in dataset.views),
            masks=masks,
        )

    @classmethod
    def unreadable(cls, source: DataFiles, plan: Plan, error: str) -> "Outline":
        """A data set of ``--each`` whose runs all fail."""
        name = source.name or ""
        fold = source.options.fold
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
