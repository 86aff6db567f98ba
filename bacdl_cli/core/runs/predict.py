"""From a saved run and an input to labels, a chunk of rows at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.sampling import subset
from bacdl_cli.core.io.common.options import Fitted, Input, ReadOptions
from bacdl_cli.core.io.load import load, source_files
from bacdl_cli.core.methods.predictors import Prediction
from bacdl_cli.core.methods.settings import MAX_CLUSTERS
from bacdl_cli.core.model.cohort import Choices, Cohort
from bacdl_cli.core.model.model import Model
from bacdl_cli.core.model.novelty import unlike_warnings
from bacdl_cli.core.model.reference import fixed_subset
from bacdl_cli.core.runs.chunks import Chunks, chunked_source, open_chunks
from bacdl_cli.core.runs.inventory import take_inventory
from bacdl_cli.core.runs.labelling import Form, Job, Labelled, label_input, rows_of
from bacdl_cli.core.runs.modelfile import load_model
from bacdl_cli.core.utils.atomic import atomic_write, require_replaceable
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import Progress

FEWEST_IN_COHORT, TESTED_IN_COHORT = 20, 2000
"""The run's markers are tested in a cohort from the first size on, and in up to the second number of its samples."""


@dataclass(frozen=True)
class NewSamples:
    """A request to apply a saved run to an input."""

    run: Path
    inputs: Sequence[Path]
    options: ReadOptions
    choices: Choices
    scheduler: str | None

    def __post_init__(self) -> None:
        if self.options.kind:
            raise InputError("the run remembers what each view holds, so new samples take no --kind; leave it out")

    @property
    def files(self) -> list[Path]:
        """All that is read, and so must not be replaced."""
        return [self.run, self.run / "model.npz", *source_files(self.inputs, self.options)]


@dataclass(frozen=True, eq=False)
class Opened:
    """An input that has been checked."""

    chunks: Chunks | None
    """None for an input that was read whole."""
    sample: Dataset
    """All of the input, or a bounded sample of one that is read in chunks."""
    notices: tuple[str, ...]


@contextmanager
def open_input(request: NewSamples, model: Model, progress: Progress, in_chunks: bool = True) -> Iterator[Opened]:
    """Read the input as the model's views suggest."""
    widths = [view.width for view in model.views]
    if in_chunks and (source := chunked_source(request.inputs, request.options, request.scheduler)):
        with open_chunks(source, request.scheduler, progress) as chunks:
            inventory = take_inventory(source, chunks, seed=0, with_digest=False)
            yield Opened(chunks, inventory.sample, inventory.notices)
    else:
        features = {view.name: view.features for view in model.views if view.features}
        dataset = load(request.inputs, request.options, Fitted(widths, features))
        yield Opened(None, dataset, dataset.notices)


def predict(
    request: NewSamples, table: Path | None, force: bool, form: Form | None, progress: Progress
) -> tuple[Labelled, Cohort]:
    """Label the input, write the table if one is asked for, and keep the labels to be printed in this form."""
    if table:
        require_replaceable(table, force, request.files)
    source = Input.of(request.inputs[0]).path
    is_copy = table is not None and table.suffix.lower() in (".h5ad", ".h5mu")
    if table and is_copy and (len(request.inputs) > 1 or source.suffix.lower() != table.suffix.lower()):
        raise InputError(f"-o {table} is a copy of the input, which must then be one {table.suffix}; or write a .csv")
    model = load_model(request.run)
    model.require_predictor()
    with atomic_write(table) if table else nullcontext() as draft, open_input(request, model, progress) as opened:
        for notice in opened.notices:
            progress.note(notice)
        cohort = Cohort.of(model, opened.sample, request.choices)
        for notice in cohort.notices:
            progress.note(notice)
        job = Job(MAX_CLUSTERS, partial(_label, cohort), form, draft, names=model.names)
        if draft and is_copy:
            found = _write_copy(request, source, draft, cohort, opened.sample, progress)
            job = replace(job, table=None, predict=partial(rows_of, found))
        labelled = label_input(opened.chunks or opened.sample, job)
    if table and not is_copy:
        _keep_recurrence(request.run, table, cohort, opened.sample, progress)
    warnings = unlike_warnings(labelled.tally.unlike, int(labelled.tally.sizes.sum()))
    return labelled, replace(cohort, warnings=(*cohort.warnings, *warnings))


def _keep_recurrence(run: Path, table: Path, cohort: Cohort, dataset: Dataset, progress: Progress) -> None:
    """Test the run's markers in the new samples, for ``report --predicted``, which does not read the data."""
    from bacdl_cli.core.analysis.markers import recurrence_of
    from bacdl_cli.core.runs.cohortfile import markers_file, write_recurrence
    from bacdl_cli.core.runs.profilefiles import read_markers

    if dataset.samples < FEWEST_IN_COHORT or not (run / "profile.json").is_file():
        return
    sample = cohort.aligned(subset(dataset, fixed_subset(np.arange(dataset.samples), TESTED_IN_COHORT)))
    sample = cohort.adjusted(sample, cohort.groups(sample))
    labels = cohort.model.require_predictor().label(sample).labels
    views = {fitted.name: view for fitted, view in zip(cohort.model.views, sample.views, strict=True)}
    found = recurrence_of(views, labels, read_markers(run))
    # The labels are saved by now, and a folder may let only that one file be written.
    with suppress(OSError):
        if not write_recurrence(table, found):
            progress.note(f"{markers_file(table)} is a file of yours, so the tests of the markers were not saved")


def _write_copy(
    request: NewSamples, source: Path, draft: Path, cohort: Cohort, dataset: Dataset, progress: Progress
) -> Prediction:
    from bacdl_cli.core.methods.default.subsample import joint_embedding
    from bacdl_cli.core.runs.annotated import write_annotated

    found = cohort.predict(dataset)
    aligned = cohort.aligned(dataset)
    k = max(found.embedding.shape[1], int(found.labels.max()) + 1)
    seen = cohort.adjusted(aligned, cohort.groups(aligned))
    latent = joint_embedding(replace(seen, views=tuple(view for view in seen.views if view.observed.any())), k)
    names = cohort.model.names or list(map(str, range(k)))
    for notice in write_annotated(source, draft, request.options, dataset, found, names, latent):
        progress.note(notice)
    return found


def _label(cohort: Cohort, chunk: Dataset, at: slice) -> Prediction:
    return cohort.predict(chunk)
