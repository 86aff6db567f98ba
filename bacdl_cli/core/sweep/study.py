"""A sweep from end to end: check the plan, do the runs that the folder lacks, and write the tables."""

import hashlib
import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from bacdl_cli import __version__
from bacdl_cli.core.legacy.folders import adopt_figures
from bacdl_cli.core.runs.write import RUNS as DEFAULT_PARENT
from bacdl_cli.core.sweep import store
from bacdl_cli.core.sweep.external import identified
from bacdl_cli.core.sweep.inputs import DataFiles, Outline
from bacdl_cli.core.sweep.plan import Plan, Run, require_few
from bacdl_cli.core.sweep.results import TABLES, Tables
from bacdl_cli.core.sweep.store import (
    FORMAT_VERSION,
    MANIFEST,
    Manifest,
    changed,
    earlier_manifest,
    require_same_study,
    write_manifest,
)
from bacdl_cli.core.sweep.worker import Result, Task, WorkerCache, by_stage, reason_for
from bacdl_cli.core.utils.atomic import FIGURES, HeldFolder, holding
from bacdl_cli.core.utils.dask import ClusterError, connect
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import Progress, counted

if TYPE_CHECKING:
    from bacdl_cli.core.sweep.remote import Remote


Outlines = Sequence[tuple[DataFiles, Outline]]


@dataclass(frozen=True)
class Compute:
    """What the user asked for."""

    cores: int
    jobs: int = 1
    """Processes that share the cores."""
    scheduler: str | None = None

    @contextmanager
    def workers(self, progress: Progress) -> Iterator["Workers"]:
        """The workers, for as long as the sweep lasts."""
        cache = WorkerCache()
        with ExitStack() as stack:
            cluster = None
            if address := self.scheduler:
                from bacdl_cli.core.sweep.remote import Remote

                cluster = Remote(stack.enter_context(connect(address, progress)), cache)
            yield Workers(self, cache, cluster)


@dataclass(frozen=True)
class Workers:
    """Those who read the data and do the runs."""

    compute: Compute
    cache: WorkerCache
    cluster: "Remote | None"

    def outline(self, source: DataFiles, plan: Plan) -> Outline:
        """Read a data set and check the plan against it."""
        return (self.cluster or self.cache).outline(source, plan, self.compute.cores)

    def perform(self, tasks: Sequence[Task], scratch: Path) -> Generator[Result, None, None]:
        """Each run's result as it ends. Closing the generator stops the work."""
        if self.cluster:
            return self.cluster.perform(tasks)
        if (count := min(self.compute.jobs, sum(len(task.runs) for task in tasks))) > 1:
            from bacdl_cli.core.sweep.jobs import Jobs

            return Jobs(count, self.compute.cores, scratch.resolve()).perform(tasks, self.cache)
        return (result for task in tasks for result in self.cache.perform(task, self.compute.cores))


class SweepProgress(Progress):
    """Also hears of a sweep's runs, and by default does nothing with them."""

    def began(self, folder: Path, total: int, reused: int) -> None:
        """The folder is ours, and holds ``reused`` of the runs already."""

    def ended(self, run: Run, error: str | None) -> None:
        """A run has been saved, or has failed."""


@dataclass(frozen=True)
class Request:
    """What to sweep, and where to keep it."""

    sources: Sequence[DataFiles]
    plan: Plan
    each: bool = False
    """Whether data sets may come, go, change and fail, each without harm to the others."""
    folder: Path | None = None
    force: bool = False


@dataclass(frozen=True)
class Study:
    """A sweep that has ended."""

    folder: Path
    manifest: Manifest
    tables: Tables
    reused: int


def sweep(request: Request, compute: Compute, progress: SweepProgress) -> Study:
    """Do what is left of the plan."""
    require_few(request.plan.size * len(request.sources))
    plan = _with_code(request.plan)
    with compute.workers(progress) as workers:
        outlines = _outlines(request, plan, workers, progress)
        manifest = _new_manifest(plan, outlines)
        folder = request.folder or _default_folder(outlines)
        inputs = [path for source in request.sources for path in source.files()]
        with holding(folder, "sweep", inputs) as held:
            _begin(held, manifest, request, progress)
            study = _finish(held, manifest, outlines, workers, progress)
            for path in held.set_aside:
                progress.warn(f"a file that was not as bacdl wrote it was in the way, and is now {path}")
            return study


def _with_code(plan: Plan) -> Plan:
    known = {name: identified(user_method) for name, user_method in plan.methods.items() if user_method}
    grid = [
        replace(run, user_method=run.user_method and replace(known[run.method], parameters=run.user_method.parameters))
        for run in plan.grid
    ]
    return replace(plan, grid=tuple(grid))


def _outlines(request: Request, plan: Plan, workers: Workers, progress: SweepProgress) -> Outlines:
    """Read the data sets one at a time. What one of ``each`` cannot take fails its runs; otherwise it is refused."""
    outlines = []
    said = set()
    for source in request.sources:
        try:
            outline = workers.outline(source, plan)
        except (InputError, OSError, MemoryError) as error:
            if not request.each or isinstance(error, ClusterError):
                raise
            outline = Outline.unreadable(source, plan, reason_for(error))
        where = f"{outline.name}: " if request.each else ""
        for message in outline.notices:
            if where + message not in said:  # The folds of a data set mostly have the same notices.
                said.add(where + message)
                progress.note(where + message)
        if reason := next(iter(outline.refusals.values()), None):
            if not request.each:
                raise InputError(reason)
            progress.warn(f"{where}{counted(len(outline.refusals), 'run')} will fail: {reason}")
        outlines.append((source, outline))
    if all(len(outline.refusals) == len(outline.runs) for _, outline in outlines):
        raise InputError("none of the data sets can be clustered as asked")
    return outlines


def _new_manifest(plan: Plan, outlines: Outlines) -> Manifest:
    """What sweep.json says before any run has ended."""
    datasets = [outline.record() for _, outline in outlines]
    first = next(entry for entry in datasets if not entry["error"])
    return {
        "format_version": FORMAT_VERSION,
        "versions": {"bacdl": __version__},
        "input": {key: first[key] for key in ("name", "digest", "samples", "labels_digest")},
        "datasets": datasets,
        "methods": [
            {"name": name, "code": user_method and user_method.code} for name, user_method in plan.methods.items()
        ],
        "missing_scheme": plan.scheme,
        "missing_views": list(plan.missing_views),
        "k_evidence": None,
        "warnings": [],
    }


def _default_folder(outlines: Outlines) -> Path:
    names = list(dict.fromkeys(outline.name for _, outline in outlines))
    key = hashlib.sha256(json.dumps(sorted(run.name for _, outline in outlines for run in outline.runs)).encode())
    title = names[0][:60] if len(names) == 1 else f"{len(names)}-sets"
    return DEFAULT_PARENT / f"{title}-sweep-{key.hexdigest()[:12]}"


def _begin(held: HeldFolder, manifest: Manifest, request: Request, progress: SweepProgress) -> None:
    """Make the folder one that this sweep can go on in, or refuse it."""
    folder = held.contents.folder
    stored = earlier_manifest(folder)
    held.contents.require_free(TABLES if stored else [*TABLES, MANIFEST])
    if request.force:
        adopt_figures(folder / FIGURES)
        with held.replacing() as draft:
            write_manifest(draft, manifest)
    elif stored:
        require_same_study(folder, stored, manifest, request.each)
        for name, difference in changed(stored["datasets"], manifest["datasets"]):
            progress.warn(f"{name} has {difference} than before, so its earlier runs are not used")
    else:
        # A run's name says what it is a run of, so that none can be mistaken even where sweep.json is lost.
        with held.adding() as draft:
            write_manifest(draft, manifest)


def _finish(
    held: HeldFolder, manifest: Manifest, outlines: Outlines, workers: Workers, progress: SweepProgress
) -> Study:
    """Do and save the runs that the folder lacks. The tables are written after Ctrl-C too."""
    folder = held.contents.folder
    outline_of = {run: outline for _, outline in outlines for run in outline.runs}
    masks = {outline: store.save_masks(held, outline) for _, outline in outlines}
    # This begins with the runs that were saved before, and gains each run as it is refused or ends.
    records = {run: record for run in outline_of if (record := store.recall(held, run))}
    reused = len(records)
    saved = {path.parent.name for path in (folder / store.RUNS).glob("*/result.json")}
    if others := saved - {run.name for run in outline_of}:
        progress.note(f"the tables leave out {counted(len(others), 'run')} of earlier sweeps, kept in {store.RUNS}/")
    progress.began(folder, len(outline_of), reused)
    tasks = []
    for source, outline in outlines:
        for run, reason in outline.refusals.items():
            records[run] = {"error": reason}
            progress.ended(run, reason)
        left = (run for run in outline.runs if run not in records)
        tasks += by_stage(source, str(outline.digest), left)

    def conclude() -> Study:
        """Write the tables of the runs that have ended so far, in the plan's order."""
        ended = {}
        for run, outline in outline_of.items():
            if run in records:
                ended[run] = records[run] | {"mask": masks[outline].get(run.mask)}
        tables = Tables.of(folder, ended)
        found = {"k_evidence": tables.k_evidence, "warnings": tables.warnings()}
        final = manifest | found | {"planned": len(outline_of), "ended": len(ended)}
        with held.adding() as draft:
            tables.write(draft)
            write_manifest(draft, final)
        return Study(folder, final, tables, reused)

    try:
        with closing(workers.perform(tasks, held.work)) as results:
            for result in results:
                run = result.run
                if result.error:
                    records[run] = {"error": result.error}
                else:
                    records[run] = store.save(held, result, outline_of[run])
                progress.ended(run, result.error)
    except KeyboardInterrupt:
        if len(records) > reused:
            conclude()
        raise
    return conclude()
