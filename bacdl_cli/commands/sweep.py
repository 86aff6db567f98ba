"""``bacdl sweep``: many runs over a grid, one table."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bacdl_cli.commands import console
from bacdl_cli.commands.options import Config, InputFlags, Json, OptionalInputs, Quiet, Threads
from bacdl_cli.core.io.common.options import ReadOptions, items
from bacdl_cli.core.methods.settings import ABLATIONS, METHODS, whole
from bacdl_cli.core.sweep.plan import Plan, names_code
from bacdl_cli.core.utils.errors import InputError

if TYPE_CHECKING:
    from bacdl_cli.core.sweep.study import Compute, Study

Listed = list[str] | None


def _grid(metavar: str, text: str, default: str | bool, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=default)


@dataclass(frozen=True)
class GridFlags:
    """``PLAN_KEYS``, as flags."""

    lam: Annotated[Listed, _grid("X,Y", "Values of lambda.", False, "--lambda")] = None
    beta: Annotated[Listed, _grid("X,Y", "Values of beta.", False, "--beta")] = None
    clusters: Annotated[
        Listed, _grid("N,M", "Numbers of clusters, or auto.", "the labels' classes, else auto", "--clusters", "-k")
    ] = None
    method: Annotated[
        Listed,
        _grid(
            "A,B",
            f"{', '.join(METHODS)}, or your own as [NAME=]FILE.py:FUNCTION or MODULE:FUNCTION.",
            "bacdl",
            "--method",
        ),
    ] = None
    command: Annotated[
        Listed,
        _grid("NAME=LINE", "Your own method as a program: NAME='PROGRAM {input} {k} {seed}'.", False, "--command"),
    ] = None
    param: Annotated[Listed, _grid("NAME.KEY=V,...", "Values of a keyword of your own method.", False, "--param")] = (
        None
    )
    timeout: Annotated[
        str | None, _grid("SECONDS", "Fail a run of your own method that takes longer.", False, "--timeout")
    ] = None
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
    missing_views: Annotated[
        str | None, _grid("A,B", "Hide the share R of each of these views, and of no other.", False, "--missing-views")
    ] = None
    seeds: Annotated[Listed, _grid("N,M", "Seeds of the masks and fits; 0-4 is a range.", "0", "--seeds")] = None
    resamples: Annotated[
        str | None, _grid("N", "Refit every run on N subsamples, and rank by stability.", False, "--resamples")
    ] = None
    view_weights: Annotated[
        str | None, _grid("NAME=W,...", "Multiply these views' weights, in every run.", False, "--view-weights")
    ] = None
    max_iter: Annotated[str | None, _grid("N", "Iterations at most, in every run.", "by method", "--max-iter")] = None
    tol: Annotated[str | None, _grid("X", "Every run's stopping tolerance.", "by method", "--tol")] = None


@dataclass(frozen=True)
class SweepInputFlags(InputFlags):
    """The input flags, of which ``--fold`` takes a list here."""

    fold: Annotated[Listed, _grid("N,M", "Published masks, from 1; 1-10 is a range.", False, "--fold")] = None  # type: ignore[assignment]


def sweep(
    *,
    inputs: OptionalInputs = None,
    folder: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="The sweep folder.", show_default="in bacdl-runs/"),
    ] = None,
    each: Annotated[bool, typer.Option("--each", help="Take every INPUT as a data set of its own.")] = False,
    config: Config = None,
    grid: GridFlags,
    reading: SweepInputFlags,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Do N runs at a time.", show_default="1")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Do the runs on a Dask cluster.")] = None,
    thread_count: Threads = None,
    force: Annotated[bool, typer.Option("--force", help="Discard the folder's runs and start afresh.")] = False,
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Print a line for every run.")] = False,
) -> None:
    """Cluster over a grid of settings, and compare the runs in one table.

    With no grid given, beta takes 0.01, 0.1, 1, 10 and 100. The same command resumes a stopped sweep.
    bacdl inspect --help describes INPUT, and has more input flags.

    \b
    bacdl sweep data.mat -o grid
    bacdl sweep data.mat -k 4,5,6 --seeds 0-4 --jobs 4
    bacdl sweep --each data/*.mat --method bacdl,kmeans,mine.py:fit --missing-ratio 0.1,0.5 --seeds 0-9 -o study
    """
    from bacdl_cli.commands import sweep_display as display
    from bacdl_cli.core.runs import config as configs
    from bacdl_cli.core.sweep import study
    from bacdl_cli.core.sweep.inputs import data_files_of

    where = {"input": inputs, "output": folder, "threads": thread_count, "jobs": jobs, "scheduler": scheduler}
    switches = {"each": each, "force": force, "json": as_json, "quiet": quiet, "verbose": verbose}
    asked, written = configs.with_flags(config, where | switches | asdict(grid) | asdict(reading))
    _require_no_code(config, written)
    if jobs is not None or scheduler is not None:
        # The two exclude each other, so either flag overrules both keys of the config.
        overruled = written.keys() & {"jobs", "scheduler"}
        asked = configs.picked(asked, asked.keys() - overruled)
    each, force, as_json = asked["each"], asked["force"], asked["json"]
    quiet, verbose = asked["quiet"], asked["verbose"]
    plan = Plan.of(asked)
    compute = _compute(asked, quiet)
    options = ReadOptions(**configs.picked(asked, set(configs.READ_KEYS) - {"fold"}))
    sources = data_files_of(asked.get("input", []), options, plan.folds, each)

    console.notices(plan.notices, quiet)
    for message in plan.warnings:
        console.warn(message)
    with display.following(quiet, verbose) as progress:
        done = study.sweep(study.Request(sources, plan, each, asked.get("output"), force), compute, progress)
    _show(done, plan, as_json, quiet)


def _require_no_code(config: Path | None, written: dict[str, Any]) -> None:
    """A config may be a stranger's, so code runs only when the command line names it."""
    methods = written.get("method", [])
    if "command" in written or any(map(names_code, methods if isinstance(methods, list) else items(str(methods)))):
        flag = "--command" if "command" in written else "--method"
        raise InputError(f"{config} names code to run, which a config file may not; if you trust it, use {flag}")


def _show(done: "Study", plan: Plan, as_json: bool, quiet: bool) -> None:
    from bacdl_cli.commands import sweep_display as display

    if list(plan.methods) == ["paper"]:
        console.warn(METHODS["paper"].warning or "")
    for message in done.manifest["warnings"]:
        console.warn(message)
    if len(plan.seeds) == len(plan.folds) == 1 and not plan.grid[0].resamples:
        console.notices(["stability and spread need two seeds or more, such as --seeds 0-2"], quiet)
    failed = [row for row in done.tables.results if row["status"] == "failed"]
    if as_json:
        counts = {"folder": str(done.folder), "reused": done.reused, "failed": len(failed)}
        tables = {"best": done.tables.best(), "summary": done.tables.summary, "results": done.tables.results}
        console.print_json(done.manifest | counts | tables)
    else:
        display.print_study(done)
    if failed:
        first = failed[0]
        console.error(
            f"{len(failed)} of {len(done.tables.results)} runs failed, and the same command tries them again; "
            f"the first, of {first['method']} on {first['dataset']}: {first['error']}"
        )
        raise typer.Exit(1)


def _compute(asked: dict[str, Any], quiet: bool) -> "Compute":
    from bacdl_cli.core.sweep.study import Compute
    from bacdl_cli.core.utils.dask import checked_address
    from bacdl_cli.core.utils.parallel import usable_cores

    cores = whole("--threads", asked.get("threads", usable_cores()), 1)
    jobs = whole("--jobs", asked.get("jobs", 1), 1)
    scheduler = checked_address(asked["scheduler"]) if "scheduler" in asked else None
    if scheduler and jobs > 1:
        raise InputError("--jobs and --scheduler contradict each other; give one")
    if jobs > cores:
        console.notices([f"--jobs is lowered to {cores}, the cores in use; --threads sets those"], quiet)
    return Compute(cores, min(jobs, cores), scheduler)
