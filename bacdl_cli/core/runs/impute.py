"""From a saved run and an input to a file of the input's completed views."""

import operator
from dataclasses import asdict, dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.io.writers.arrays import create_zarr, write_rows
from bacdl_cli.core.io.writers.export import WRITERS, Export, check_target, write_dataset
from bacdl_cli.core.model.cohort import Cohort
from bacdl_cli.core.model.impute import Explained, Imputer, OfCluster
from bacdl_cli.core.model.model import Model
from bacdl_cli.core.numeric.arrays import Array, cells_of
from bacdl_cli.core.runs.chunks import Chunks
from bacdl_cli.core.runs.modelfile import load_model
from bacdl_cli.core.runs.predict import NewSamples, open_input
from bacdl_cli.core.utils.atomic import replacing
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import Progress, counted, listed, with_code
from bacdl_cli.core.utils.parallel import row_blocks

POOR = 0.05
"""Below this variance explained, estimates are hardly more than means."""


@dataclass(frozen=True)
class ViewSummary:
    """What was estimated of a view, and how well such estimates fit held-out samples."""

    view: str
    samples: int
    cells: int
    """In the samples that have the view."""
    explained: Explained | None
    clusters: list[OfCluster]
    cells_explained: Explained | None

    def record(self) -> dict[str, Any]:
        """As JSON gives it."""
        figures = {"view": self.view, "imputed_samples": self.samples, "imputed_cells": self.cells}
        for prefix, explained in (("", self.explained), ("cells_", self.cells_explained)):
            found = asdict(explained) if explained else {}
            names = {"total": "explained", "per_feature": "explained_per_feature", "samples": "held_out"}
            figures |= {prefix + name: found.get(field) for field, name in names.items()}
        return figures | {"clusters": [asdict(of_cluster) for of_cluster in self.clusters]}

    def warning(self) -> str | None:
        """Why not to believe the estimates of missing samples."""
        if unknowable := [of_cluster for of_cluster in self.clusters if of_cluster.is_unknowable]:
            return (
                f"view {self.view} cannot be estimated in cluster {listed(each.cluster for each in unknowable)}, since "
                "hardly any fitted sample there has it; those values are taken from other clusters, so do not use them"
            )
        if not self.samples or (self.explained and self.explained.total >= POOR):
            return None
        whose = f"the estimates of view {self.view} for {counted(self.samples, 'sample')}"
        if self.explained is None:
            return f"{whose} could not be tested: too few fitted samples have both that view and theirs"
        return f"{whose} are hardly better than its means: the other views say little about it"


@dataclass(frozen=True, eq=False)
class _Census:
    """Of a chunk, or of several. The arrays are per view of the model."""

    lacking: Array
    gaps: Array
    unseen: int
    class_names: tuple[str, ...]

    def __add__(self, other: "_Census") -> "_Census":
        names = tuple(dict.fromkeys(self.class_names + other.class_names))
        return _Census(self.lacking + other.lacking, self.gaps + other.gaps, self.unseen + other.unseen, names)


def impute(request: NewSamples, target: Path, force: bool, progress: Progress) -> tuple[list[ViewSummary], list[str]]:
    """Write the completed input; and give each view's summary, and warnings."""
    check_target(target, request.files, force)
    to_zarr = target.suffix.lower() == ".zarr"
    if request.scheduler and not to_zarr:
        raise InputError(f"--scheduler needs an output that workers can write in chunks, a .zarr, not {target}")
    model = load_model(request.run)
    model.require_reference("impute")
    with open_input(request, model, progress, in_chunks=to_zarr) as opened:
        # What the readers say of filling and labelling is not what happens here.
        untrue = with_code("gaps", opened.notices) + with_code("unseen", opened.notices)
        for notice in opened.notices:
            if notice not in untrue:
                progress.note(notice)
        cohort = Cohort.of(model, opened.sample, request.choices)
        for notice in cohort.notices:
            progress.note(notice)
        if opened.chunks:
            census = reduce(operator.add, opened.chunks.map(partial(_count, cohort)))
        else:
            census = _count(cohort, opened.sample, slice(None))
        imputer = Imputer(cohort)
        summaries = _summaries(model, imputer, opened.sample, census)
        record = {"imputed": [summary.record() for summary in summaries]}
        if opened.chunks is None:
            complete, measured = imputer.complete(_as_written(opened.sample, ()))
            write_dataset(complete, target, record=record, measured=measured, force=force)
        else:
            with replacing(target, str(WRITERS[".zarr"].folder), force) as draft:
                _write_chunks(draft, opened.chunks, opened.sample, imputer, census, record)
    warnings = [*cohort.warnings, *filter(None, (summary.warning() for summary in summaries))]
    if census.unseen:
        warnings.append(f"{counted(census.unseen, 'sample')} in no view got the run's means")
    return summaries, warnings


def _count(cohort: Cohort, chunk: Dataset, at: slice) -> _Census:
    measured = cohort.aligned(chunk)
    gaps = np.zeros(len(measured.views), np.int64)
    for r, view in enumerate(measured.views):
        rows = np.flatnonzero(view.observed)
        if view.fill is not None:
            for block in row_blocks(len(rows), view.row_cost):
                gaps[r] += np.count_nonzero(np.isnan(cells_of(view.raw(rows[block]))))
    lacking = ~measured.mask
    return _Census(lacking.sum(0), gaps, int(lacking.all(1).sum()), chunk.class_names or ())


def _summaries(model: Model, imputer: Imputer, sample: Dataset, census: _Census) -> list[ViewSummary]:
    summaries = []
    for r, (explained, clusters) in enumerate(imputer.explained_of_views(sample)):
        lacking = int(census.lacking[r])
        gaps = int(census.gaps[r])
        of_cells = imputer.explained_of_cells(sample, r) if gaps else None
        summaries.append(ViewSummary(model.views[r].name, lacking, gaps, explained, clusters, of_cells))
    return summaries


def _write_chunks(
    draft: Path, chunks: Chunks, sample: Dataset, imputer: Imputer, census: _Census, record: dict[str, Any]
) -> None:
    """Whoever completes a chunk writes it."""
    complete, measured = imputer.complete(_as_written(sample, census.class_names))
    # A view gets a mask of cells if any chunk has gaps, though the sample may have none.
    views = [
        replace(view, fill=np.zeros(view.width) if gaps else None)
        for view, gaps in zip(measured.views, census.gaps, strict=True)
    ]
    like = Export(complete, replace(measured, views=tuple(views)), record=record)
    chunks.require_writable(draft)
    create_zarr(draft, like, chunks.source.samples, chunks.rows)
    for _ in chunks.map(partial(_write_chunk, draft, imputer, census.class_names)):
        pass


def _write_chunk(draft: Path, imputer: Imputer, class_names: tuple[str, ...], chunk: Dataset, at: slice) -> None:
    write_rows(draft, at.start, Export(*imputer.complete(_as_written(chunk, class_names))))


def _as_written(part: Dataset, names: tuple[str, ...]) -> Dataset:
    """Some rows of the input, without their annotations, and with their true classes numbered as in all of it."""
    part = replace(part, annotations={})
    if not names:
        return part
    number = {name: at for at, name in enumerate(names)}
    numbers = np.array([*(number[name] for name in part.class_names or ()), -1])
    return replace(
        part, labels=numbers[np.full(part.samples, -1) if part.labels is None else part.labels], class_names=names
    )
