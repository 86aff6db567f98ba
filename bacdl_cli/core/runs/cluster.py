"""From a request to a saved run: read the input, fit, label all samples, and describe the clusters."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bacdl_cli.core.analysis.profile import Support
from bacdl_cli.core.data.checks import check_clusterable
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.io.common.options import Input, ReadOptions
from bacdl_cli.core.io.load import load, source_files
from bacdl_cli.core.methods.default.choose_k import Choice
from bacdl_cli.core.methods.predictors import Prediction
from bacdl_cli.core.methods.settings import AUTO, METHODS, Settings, whole
from bacdl_cli.core.model.fit import Fit, fit, with_classes
from bacdl_cli.core.model.model import Model
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs import config
from bacdl_cli.core.runs.chunks import Chunks, chunked_source, open_chunks
from bacdl_cli.core.runs.config import config_text
from bacdl_cli.core.runs.inventory import Inventory, settle_and_take_inventory, survey_dataset
from bacdl_cli.core.runs.labelling import Form, Job, Labelled, Tally, label_input, rows_of
from bacdl_cli.core.runs.profilefiles import write_consensus
from bacdl_cli.core.runs.write import folder_for, is_whole, new_run, record, support_of_views, write_run
from bacdl_cli.core.utils.atomic import check_replaceable
from bacdl_cli.core.utils.dask import checked_address
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import SILENT, Progress
from bacdl_cli.core.utils.parallel import parallel_map, threads
from bacdl_cli.core.utils.scratch import FolderTaken, clear_stale, is_run

if TYPE_CHECKING:
    from bacdl_cli.core.analysis.stability import Stability


MAX_RESAMPLES = 1000

MOST_KEPT_K = 12
"""The longest range for k whose labels a run keeps."""


@dataclass(frozen=True)
class Request:
    """A request, validated."""

    inputs: list[Input | Path]
    options: ReadOptions
    settings: Settings
    resamples: int | None = None
    scheduler: str | None = None
    threads: int | None = None
    output: Path | None = None
    """None for the default folder."""
    save: bool = True
    force: bool = False

    def __post_init__(self) -> None:
        if self.scheduler and not METHODS[self.settings.method].fits_on_a_sample:
            able = " or ".join(name for name, method in METHODS.items() if method.fits_on_a_sample)
            raise InputError(
                f"--method {self.settings.method} needs all samples at once, so it cannot use --scheduler; "
                f"leave that out, or use --method {able}"
            )

    @classmethod
    def of(cls, asked: Mapping[str, Any]) -> "Request":
        """From the values that ``config.with_flags`` gives."""
        return cls(
            inputs=asked.get("input", []),
            settings=Settings(**config.picked(asked, config.SETTING_KEYS)),
            options=ReadOptions(**config.picked(asked, config.READ_KEYS)),
            resamples=whole("--resamples", asked["resamples"], 2, MAX_RESAMPLES) if "resamples" in asked else None,
            scheduler=checked_address(asked["scheduler"]) if "scheduler" in asked else None,
            threads=whole("--threads", asked["threads"], 1) if "threads" in asked else None,
            output=asked.get("output") if not asked["no_save"] else None,
            save=not asked["no_save"],
            force=asked["force"],
        )

    @property
    def extras(self) -> dict[str, int]:
        """What changes a run's files, beside the input and the settings."""
        return {"resamples": self.resamples} if self.resamples else {}


@dataclass(frozen=True, eq=False)
class Clustered:
    """A finished run."""

    summary: dict[str, Any]
    """What run.json says."""
    folder: Path | None
    choice: Choice | None
    labelled: Labelled


def cluster(request: Request, form: Form | None, progress: Progress = SILENT) -> Clustered:
    """Cluster the input, save the run if that is asked for, and keep the labels to be printed in this form."""
    with threads(request.threads), ExitStack() as stack:
        if request.output and not request.force:
            check_replaceable(request.output, "run", force=False)
        source, inventory = _read(request, request.save or form == "json", stack, progress)
        folder, draft = _destination(request, inventory, stack)

        result = fit(inventory.sample, _with_classes(request.settings, inventory.classes, progress), progress)
        stability = _stability(request, inventory, result, progress)
        fits_by_k = _fits_by_k(request, inventory, result, progress) if draft or stability else {}
        by_k = _stability_by_k(inventory, fits_by_k, result, stability, progress) if stability else {}
        job = _job(request, inventory, result, fits_by_k, stability, form)
        is_labelled = inventory.is_whole and not request.scheduler

        if draft is None:
            if not is_labelled:
                progress.stage("Labelling all")
            labelled = label_input(source, job)
            # Labels that only go down a pipe need no support of the views.
            support = None if form == "lines" else support_of_views(result, inventory.sample)
            summary = _summary(inventory, result, labelled.tally, support, stability, by_k)
            return Clustered(summary, folder, result.choice, labelled)

        progress.stage("Saving" if is_labelled else "Labelling all and saving")
        labelled = label_input(source, _writing_in(draft, job, result))
        support = support_of_views(result, inventory.sample)
        summary = _summary(inventory, result, labelled.tally, support, stability, by_k)
        if stability:
            write_consensus(draft, inventory.rows[stability.rows], stability.consensus, by_k)
        config_yaml = _config_to_repeat(request, result, has_range=bool(fits_by_k))
        write_run(draft, result, inventory, support, summary, config_yaml)
    return Clustered(summary, folder, result.choice, labelled)


def _read(
    request: Request, with_digest: bool, stack: ExitStack, progress: Progress
) -> tuple[Dataset | Chunks, Inventory]:
    """The input, and its inventory. A large one comes as chunks, which are open for as long as the stack is."""
    settings = request.settings
    in_chunks = METHODS[settings.method].fits_on_a_sample
    source: Dataset | Chunks
    if in_chunks and (rows := chunked_source(request.inputs, request.options, request.scheduler)):
        source = stack.enter_context(open_chunks(rows, request.scheduler, progress))
        progress.stage("Checking")
        inventory = settle_and_take_inventory(rows, source, settings.seed, with_digest)
    else:
        source = load(request.inputs, request.options)
        inventory = survey_dataset(source, settings, with_digest)
    for notice in inventory.notices:
        progress.note(notice)
    check_clusterable(inventory.sample, inventory.coverage)
    return source, inventory


def _destination(request: Request, inventory: Inventory, stack: ExitStack) -> tuple[Path | None, Path | None]:
    """The run's folder, and the draft that becomes it when the stack closes."""
    if not request.save:
        return None, None
    folder, force = request.output, request.force
    if folder is None:
        # The default folder is named after the data and settings, so one that exists holds this very run.
        more = request.extras | {
            "annotation_files": inventory.sample.annotation_files,
            "zero_rows": request.options.zero_rows,
        }
        folder = folder_for(inventory.sample.name, inventory.classes, inventory.digest, request.settings, **more)
        clear_stale(folder)
        if is_run(folder) and not force:
            if is_whole(folder):
                return folder, None
            force = True
        stack.enter_context(suppress(FolderTaken))
    return folder, stack.enter_context(new_run(folder, force, source_files(request.inputs, request.options)))


def _with_classes(settings: Settings, classes: int | None, progress: Progress) -> Settings:
    """The settings with k from all the true labels, of which a sample may lack a class."""
    if settings.clusters is None and classes:
        progress.note(f"k = {classes}, the number of classes in the labels; -k sets it")
    return with_classes(settings, classes)


def _stability(request: Request, inventory: Inventory, result: Fit, progress: Progress) -> "Stability | None":
    if not request.resamples:
        return None
    from bacdl_cli.core.analysis.stability import resample

    labels = result.prediction.labels
    return resample(
        inventory.sample, result.settings, labels, request.resamples, progress, keep_models=not inventory.is_whole
    )


def _fits_by_k(request: Request, inventory: Inventory, result: Fit, progress: Progress) -> dict[int, Fit]:
    """With a range for k, the fit at each of its values, if its labels are kept or its stability is asked for."""
    if not result.choice or request.settings.clusters in (None, AUTO):
        return {}
    ks = range(result.choice.evidence[0].k, result.choice.evidence[-1].k + 1)
    if len(ks) > MOST_KEPT_K and not request.resamples:
        progress.note(f"labels_by_k.csv is written only for a range of up to {MOST_KEPT_K} values")
        return {}

    def fit_with(k: int) -> Fit:
        return result if k == result.settings.clusters else fit(inventory.sample, replace(request.settings, clusters=k))

    progress.stage("Fitting each k")
    return dict(zip(ks, parallel_map(fit_with, ks), strict=True))


def _stability_by_k(
    inventory: Inventory, fits: dict[int, Fit], result: Fit, stability: "Stability", progress: Progress
) -> dict[int, tuple[Array, "Stability"]]:
    """The labels and the stability of each fit. Those of the ``result`` are known already."""
    from bacdl_cli.core.analysis.stability import resample

    by_k = {}
    for k, other in fits.items():
        labels = other.prediction.labels
        if other is result:
            by_k[k] = labels, stability
        else:
            progress.stage(f"Refitting with k = {k}")
            by_k[k] = labels, resample(inventory.sample, other.settings, labels, stability.resamples)
    return by_k


def _predictor(request: Request, inventory: Inventory, result: Fit) -> Callable[[Dataset, slice], Prediction]:
    """What labels a chunk: the fit's own labels where it saw every sample, and otherwise its model."""
    if inventory.is_whole and not request.scheduler:
        return partial(rows_of, result.prediction)
    return partial(_label, result.model)


def _job(
    request: Request,
    inventory: Inventory,
    result: Fit,
    fits_by_k: dict[int, Fit],
    stability: "Stability | None",
    form: Form | None,
) -> Job:
    predict = _predictor(request, inventory, result)
    job = Job(len(result.sizes), predict, form, names=result.model.names, marks_guided=bool(result.model.names))
    if len(fits_by_k) <= MOST_KEPT_K:
        job = replace(job, predict_by_k={k: _predictor(request, inventory, each) for k, each in fits_by_k.items()})
    if stability is None:
        return job
    if inventory.is_whole:
        return replace(job, stability_of=partial(_known_stability, stability.samples))
    return replace(job, stability_of=partial(_stability_by_refits, stability))


def _writing_in(draft: Path, job: Job, result: Fit) -> Job:
    job = replace(job, embedding=draft / "embedding.npy", dimensions=result.prediction.embedding.shape[1])
    stability = draft / "stability.csv" if job.stability_of else None
    by_k = draft / "labels_by_k.csv" if job.predict_by_k else None
    return replace(job, table=draft / "labels.csv", stability=stability, by_k=by_k)


def _label(model: Model, chunk: Dataset, at: slice) -> Prediction:
    return model.label(chunk)


def _known_stability(samples: Array, chunk: Dataset, at: slice, labels: Array) -> Array:
    return samples[at]


def _stability_by_refits(stability: "Stability", chunk: Dataset, at: slice, labels: Array) -> Array:
    return stability.of_others(chunk, labels)


def _config_to_repeat(request: Request, result: Fit, has_range: bool) -> str:
    """The text of config.yaml. It has the settings that were really used, but a range for k stays a range."""
    settings = result.settings.record() | request.extras
    if has_range:
        settings["clusters"] = request.settings.clusters
    return config_text(request.inputs, request.options, settings)


def _summary(
    inventory: Inventory,
    result: Fit,
    tally: Tally,
    support: Support | None,
    stability: "Stability | None",
    by_k: dict[int, tuple[Array, "Stability"]],
) -> dict[str, Any]:
    """The fit's record, with the counts of the whole input in the place of its sample's."""
    summary = record(result, inventory.sample, inventory.digest, support)
    sizes = tally.sizes[1:]
    summary["input"]["samples"] = inventory.samples
    summary["sizes"] = sizes.tolist()
    for view, observed in zip(summary["views"], inventory.coverage.observed.tolist(), strict=True):
        view["observed"] = observed
    if stability:
        clusters = tally.stability[1:] / np.where(sizes, sizes, np.nan)
        summary["stability"] = replace(stability, clusters=clusters).record()
    if by_k:
        summary["stability"]["by_k"] = [{"k": k, "pac": found.pac, "ari": found.ari} for k, (_, found) in by_k.items()]
    return summary
