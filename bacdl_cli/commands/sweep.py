"""``bacdl sweep``: many runs over a grid, one table."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bacdl_cli.commands import output
from bacdl_cli.commands.inputs import InputFlags, OptionalInputs
from bacdl_cli.commands.options import Config, Json, Quiet, Threads
from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.methods.settings import ABLATIONS, whole
from bacdl_cli.core.sweep.plan import PLAN_KEYS, Plan
from bacdl_cli.core.utils.errors import InputError

if TYPE_CHECKING:
    from bacdl_cli.core.sweep.study import Compute

Listed = list[str] | None


def _grid(metavar: str, text: str, default: str | bool, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=default, rich_help_panel="Grid")


@dataclass(frozen=True)
class GridFlags:
    """``PLAN_KEYS``, as flags."""

    lam: Annotated[Listed, _grid("X,Y", "Values of lambda.", False, "--lambda")] = None
    beta: Annotated[Listed, _grid("X,Y", "Values of beta.", False, "--beta")] = None
    clusters: Annotated[
        Listed, _grid("N,M", "Numbers of clusters, or auto.", "the labels' classes, else auto", "--clusters", "-k")
    ] = None
    method: Annotated[Listed, _grid("A,B", f"Any of {', '.join(METHODS)}.", "bacdl", "--method")] = None
    without: Annotated[
        Listed,
        _grid("A,B", f"Parts to leave out in turn; A+B leaves out both: {', '.join(ABLATIONS)}.", False, "--without"),
    ] = None
    anchors: Annotated[Listed, _grid("N,M", "Anchors of --method cbg.", "k", "--anchors")] = None
    missing_ratio: Annotated[
        Listed, _grid("R,S", "Hide views until these shares are missing.", "hide none", "--missing-ratio")
    ] = None
    missing_scheme: Annotated[
        str | None, _grid("OF", "What R is a share of: samples, views or entries.", "samples", "--missing-scheme")
    ] = None
    seeds: Annotated[Listed, _grid("N,M", "Seeds of the masks and fits; 0-4 is a range.", "0", "--seeds")] = None
    max_iter: Annotated[str | None, _grid("N", "Iterations at most, in every run.", "by method", "--max-iter")] = None
    tol: Annotated[str | None, _grid("X", "Every run's stopping tolerance.", "by method", "--tol")] = None


def sweep(
    *,
    inputs: OptionalInputs = None,
    folder: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="The sweep folder.", show_default="in bacdl-runs/"),
    ] = None,
    config: Config = None,
    grid: GridFlags,
    reading: InputFlags,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Do N runs at a time.", show_default="1")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Do the runs on a Dask cluster.")] = None,
    thread_count: Threads = None,
    force: Annotated[bool, typer.Option("--force", help="Discard the folder's runs and start afresh.")] = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Cluster over a grid of settings, and compare the runs in one table.

    With no grid given, lambda and beta each take 0.01, 0.1, 1, 10 and 100. The same command resumes a stopped sweep.

    \b
    bacdl sweep data.mat -o grid
    bacdl sweep data.mat -k 4,5,6 --seeds 0-4 --jobs 4
    bacdl sweep data.mat --method bacdl,cbg,kmeans --missing-ratio 0.2,0.5,0.8
    """
    from bacdl_cli.commands import sweep_display as display
    from bacdl_cli.core.io.load import load, source_files
    from bacdl_cli.core.io.options import ReadOptions
    from bacdl_cli.core.runs import config as configs
    from bacdl_cli.core.sweep import study
    from bacdl_cli.core.utils.threads import threads

    flags = {"input": inputs, "output": folder, "threads": thread_count, "jobs": jobs, "scheduler": scheduler}
    written = configs.read_config(config, (*flags, *PLAN_KEYS, *configs.READ_KEYS))
    if jobs is not None or scheduler is not None:
        written = configs.picked(written, written.keys() - {"jobs", "scheduler"})
    asked = configs.overridden(written, **flags, **asdict(grid), **asdict(reading))
    plan, compute = Plan.of(asked), _compute(asked, quiet)
    options = ReadOptions(**configs.picked(asked, configs.READ_KEYS))
    paths = asked.get("input", [])

    with threads(compute.cores):
        dataset = load(paths, options)
    output.notices([*dataset.notices, *plan.notices], quiet)
    for message in plan.warnings:
        output.warn(message)
    with display.following(quiet) as listener:
        done = study.sweep(dataset, plan, compute, listener, asked.get("output"), force, source_files(paths, options))

    if {settings.method for settings in plan.settings} == {"paper"}:
        output.warn(METHODS["paper"].warning or "")
    display.warn_of_doubts(done)
    if len(plan.seeds) == 1:
        output.notices(["stability and spread need two seeds or more, such as --seeds 0-2"], quiet)
    failed = [row for row in done.tables.results if row["status"] == "failed"]
    if as_json:
        counts = {"folder": str(done.folder), "reused": done.reused, "failed": len(failed)}
        tables = {"best": done.tables.best(), "summary": done.tables.summary, "results": done.tables.results}
        output.print_json(done.manifest | counts | tables)
    else:
        display.print_study(done)
    if failed:
        output.error(
            f"{len(failed)} of {len(done.tables.results)} runs failed, and the same command tries them again; "
            f"the first: {failed[0]['error']}"
        )
        raise typer.Exit(1)


def _compute(asked: dict[str, Any], quiet: bool) -> "Compute":
    from bacdl_cli.core.sweep.remote import require_dask
    from bacdl_cli.core.sweep.study import Compute
    from bacdl_cli.core.utils.threads import usable_cores

    cores = whole("--threads", asked.get("threads", usable_cores()), 1)
    jobs, scheduler = whole("--jobs", asked.get("jobs", 1), 1), asked.get("scheduler")
    if scheduler is not None:
        if not isinstance(scheduler, str) or not scheduler.strip():
            raise InputError(f"--scheduler takes an address such as tcp://127.0.0.1:8786, not {scheduler!r}")
        if jobs > 1:
            raise InputError("--jobs and --scheduler contradict each other; give one")
        require_dask()
    if jobs > cores:
        output.notices([f"--jobs is lowered to {cores}, the cores in use; --threads sets those"], quiet)
    return Compute(cores, min(jobs, cores), scheduler)
