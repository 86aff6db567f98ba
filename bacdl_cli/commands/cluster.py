"""``bacdl cluster``: fit, print the labels, save the run."""

import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from bacdl_cli.commands import console, results
from bacdl_cli.commands.console import showing_progress
from bacdl_cli.commands.options import Config, Force, InputFlags, Json, OptionalInputs, Quiet, Threads, Verbose
from bacdl_cli.core.methods.settings import ABLATIONS, METHODS, flag_of
from bacdl_cli.core.utils.errors import InputError


def _flag(metavar: str, text: str, default: Any, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=default and str(default))


@dataclass(frozen=True)
class FitFlags:
    """The fields of ``Settings``, as flags."""

    clusters: Annotated[
        str | None, _flag("N|N-M|auto", "Clusters to find.", "the labels' classes, else auto", "--clusters", "-k")
    ] = None
    method: Annotated[str | None, _flag("NAME", f"One of {', '.join(METHODS)}.", "bacdl", "--method")] = None
    lam: Annotated[
        str | None, _flag("X", "How hard shared and view-specific parts are kept apart.", "1; cbg: 0.1", "--lambda")
    ] = None
    beta: Annotated[str | None, _flag("X", "How hard samples are held to the first consensus.", 0.1, "--beta")] = None
    seed: Annotated[str | None, _flag("N", "The random seed.", "0", "--seed")] = None
    max_iter: Annotated[
        str | None, _flag("N", "Iterations at most; 0 gives the start's labels.", "by method", "--max-iter")
    ] = None
    tol: Annotated[str | None, _flag("X", "Stop at this relative change of the loss.", "by method", "--tol")] = None
    without: Annotated[
        list[str] | None, _flag("PART", f"Leave out a part: {', '.join(ABLATIONS)}.", False, "--without")
    ] = None
    anchors: Annotated[str | None, _flag("M", "The anchors of --method cbg.", "k", "--anchors")] = None
    view_weights: Annotated[
        str | None, _flag("NAME=W,...", "Multiply the weight that these views would get.", False, "--view-weights")
    ] = None


def cluster(
    *,
    inputs: OptionalInputs = None,
    folder: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="The run folder.", show_default="in bacdl-runs/"),
    ] = None,
    no_save: Annotated[bool, typer.Option("--no-save", help="Write no run folder.")] = False,
    resamples: Annotated[
        str | None,
        typer.Option("--resamples", metavar="N", help="Refit on N subsamples, to see how stable the clusters are."),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option("--scheduler", metavar="ADDRESS", help="Let a Dask cluster read and label a .zarr or .npz."),
    ] = None,
    guide: Annotated[
        str | None, typer.Option("--guide", metavar="[FILE:]COLUMN", help="Classes that are known for some samples.")
    ] = None,
    config: Config = None,
    fitting: FitFlags,
    reading: InputFlags,
    force: Force = False,
    thread_count: Threads = None,
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    """Cluster the samples, print their labels and save the run.

    INPUT is one .mat, .npz, .zarr or .h5mu, or a table or .h5ad per view. bacdl inspect --help has more input flags.

    \b
    bacdl cluster data.mat --lambda 1 --beta 0.1
    bacdl cluster rna.csv protein.csv -k auto -o run
    bacdl cluster rna.csv protein.csv -k 4 --resamples 20
    bacdl cluster data.npz -k 5 --no-save > labels.txt
    """
    from bacdl_cli.core.runs import cluster
    from bacdl_cli.core.runs.cluster import Request
    from bacdl_cli.core.runs.config import with_flags

    if no_save and folder:
        raise InputError("--no-save and -o contradict each other; give one")
    if folder and folder.suffix.lower() in (".h5ad", ".h5mu"):
        data = shlex.join(map(str, inputs or ())) or "INPUT"
        then = f"bacdl cluster {data} -o run && bacdl predict run {data} -o {shlex.quote(str(folder))}"
        raise InputError(f"-o names the run's folder; for a copy of the input with its labels, run: {then}")
    flags = {"input": inputs, "output": folder, "threads": thread_count, "resamples": resamples, "scheduler": scheduler}
    switches = {"no_save": no_save, "force": force, "json": as_json, "quiet": quiet, "verbose": verbose}
    asked, _ = with_flags(config, flags | switches | {"guide": guide} | asdict(fitting) | asdict(reading))
    request = Request.of(asked | ({"no_save": False} if folder else {}))
    as_json = asked["json"]
    quiet = asked["quiet"]
    form = results.form(as_json)
    with showing_progress(quiet, asked["verbose"]) as progress:
        run = cluster.cluster(request, form, progress)

    summary, settings = run.summary, request.settings
    if run.choice and not quiet:
        results.print_evidence(run.choice)
    ignored = [f"--method {settings.method} has no {flag_of(name)}; it was ignored" for name in settings.ignored()]
    for message in (*ignored, *summary["warnings"], *filter(None, [METHODS[settings.method].warning])):
        console.warn(message)

    if form == "json":
        results.print_as_json(run.labelled, summary | {"folder": run.folder and str(run.folder)})
    elif form == "lines":
        if "stability" in summary:
            console.notices([results.stability_in_words(summary["stability"])], quiet)
        if run.folder:
            console.notices([f"the run is in {run.folder}"], quiet)
        results.print_as_lines(run.labelled)
    else:
        results.print_tally(run.labelled.tally, summary.get("stability"))
        results.print_views(summary["views"])
        if run.folder:
            print(f"\nLabels: {run.folder / 'labels.csv'}\nNext:   bacdl report {shlex.quote(str(run.folder))}")
