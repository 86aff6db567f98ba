"""A sweep from end to end: check the plan, do the runs that the folder lacks, write the tables."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bacdl_cli.core.data.checks import check_clusterable
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.masks import hide_views
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.model.fit import count_clusters, require_enough_samples
from bacdl_cli.core.runs.folder import RUNS as DEFAULT_PARENT
from bacdl_cli.core.sweep import store
from bacdl_cli.core.sweep.dispatch import dispatch
from bacdl_cli.core.sweep.folder import RUNS, claimed, new_manifest, origin, write_manifest
from bacdl_cli.core.sweep.plan import Plan, Run
from bacdl_cli.core.sweep.processes import processes
from bacdl_cli.core.sweep.remote import cluster
from bacdl_cli.core.sweep.results import Tables
from bacdl_cli.core.sweep.worker import Bench, Result
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.threads import threads
from bacdl_cli.core.utils.wording import counted


@dataclass(frozen=True)
class Compute:
    """Where the runs are done."""

    cores: int
    jobs: int = 1
    """Processes that share the cores."""
    scheduler: str | None = None


class Listener:
    """Hears how a sweep goes, and by default does nothing with it."""

    def notice(self, message: str) -> None:
        """Something that the user may want to know."""

    def began(self, folder: Path, total: int, reused: int) -> None:
        """The folder is ours, and holds ``reused`` of the runs already."""

    def ended(self, run: Run, error: str | None) -> None:
        """A run has been saved, or has failed."""


@dataclass(frozen=True)
class Study:
    """A sweep that has ended."""

    folder: Path
    manifest: dict[str, Any]
    tables: Tables
    reused: int


def sweep(
    dataset: Dataset,
    plan: Plan,
    compute: Compute,
    listener: Listener,
    folder: Path | None = None,
    force: bool = False,
    inputs: Sequence[Path] = (),
) -> Study:
    """Do what is left of the plan. ``inputs`` are the files that must survive ``force``."""
    with threads(compute.cores):
        from_labels = plan.needs_k and dataset.classes
        runs = plan.runs(count_clusters(dataset, Settings())[0]) if from_labels else plan.runs()
        _check(dataset, runs, plan.scheme)
        manifest = new_manifest(dataset, plan.scheme)
    if from_labels:
        listener.notice(f"k = {dataset.classes}, the number of classes in the labels; -k sets it")
    key = hashlib.sha256(json.dumps([origin(manifest), sorted(run.name for run in runs)]).encode()).hexdigest()
    folder = folder or DEFAULT_PARENT / f"{dataset.name[:60]}-sweep-{key[:12]}"

    with claimed(folder, manifest, force, inputs):
        known = {run: record for run in runs if (record := store.recall(folder, run))}
        reused, left = len(known), [run for run in runs if run not in known]
        if others := {path.parent.name for path in (folder / RUNS).glob("*/result.json")} - {run.name for run in runs}:
            listener.notice(f"the tables leave out {counted(len(others), 'run')} of other grids, kept in {RUNS}/")
        listener.began(folder, len(runs), reused)

        def conclude() -> Study:
            tables = Tables.of(folder, runs, known)
            final = manifest | {"planned": len(runs), "ended": len(known), "k_evidence": tables.k_evidence}
            tables.write(folder)
            write_manifest(folder, final)
            return Study(folder, final, tables, reused)

        try:
            with ExitStack() as stack:
                for run, result in _results(left, Bench(dataset, plan.scheme), compute, folder, listener, stack):
                    if result.prediction:
                        known[run] = store.save(folder, run, result.prediction, result.measures, dataset)
                    else:
                        known[run] = {"error": result.error}
                    listener.ended(run, result.error)
        except KeyboardInterrupt:
            if len(known) > reused:
                conclude()
            raise
        return conclude()


def _results(
    runs: Sequence[Run], bench: Bench, compute: Compute, folder: Path, listener: Listener, stack: ExitStack
) -> Iterator[tuple[Run, Result]]:
    """The runs as they end. Workers live until ``stack`` closes."""
    if compute.scheduler and runs:
        return dispatch(runs, stack.enter_context(cluster(bench, compute.scheduler, listener.notice)))
    if (jobs := min(compute.jobs, len(runs))) > 1:
        return dispatch(runs, stack.enter_context(processes(bench, jobs, compute.cores, folder / RUNS)))
    return ((run, bench.perform(run, compute.cores)) for run in runs)


def _check(dataset: Dataset, runs: Sequence[Run], scheme: str) -> None:
    """Refuse what would fail whatever the fits do, before the first of them."""
    check_clusterable(dataset)
    for k, anchors in dict.fromkeys((run.settings.clusters, run.settings.anchors) for run in runs):
        if isinstance(k, int):
            require_enough_samples(dataset, k)
        if anchors and (anchors > dataset.samples or (isinstance(k, int) and anchors < k)):
            raise InputError(f"--anchors takes from k = {k} to the {dataset.samples} samples, not {anchors}")
    for ratio, seed in dict.fromkeys(run.mask for run in runs):
        hidden = hide_views(dataset, ratio, scheme, seed)
        try:
            check_clusterable(hidden)
        except InputError as error:
            raise InputError(f"--missing-ratio {ratio:g} hides too much with seed {seed}: {error}") from error
