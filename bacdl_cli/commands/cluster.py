"""``bacdl cluster``: fit, print the labels, save the run."""

import shlex
import sys
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from bacdl_cli.commands import output, results
from bacdl_cli.commands.display import showing_progress
from bacdl_cli.commands.inputs import InputFlags, OptionalInputs
from bacdl_cli.commands.options import Config, Force, Json, Quiet, Threads
from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.methods.settings import ABLATIONS, Settings, flag_of, whole
from bacdl_cli.core.utils.errors import InputError


def _flag(metavar: str, text: str, default: Any, *names: str) -> Any:
    return typer.Option(
        *names, metavar=metavar, help=text, show_default=default and str(default), rich_help_panel="Fit"
    )


@dataclass(frozen=True)
class FitFlags:
    """The fields of ``Settings``, as flags."""

    clusters: Annotated[
        str | None, _flag("N|auto", "Clusters to find.", "the labels' classes, else auto", "--clusters", "-k")
    ] = None
    method: Annotated[str | None, _flag("NAME", f"One of {', '.join(METHODS)}.", "bacdl", "--method")] = None
    lam: Annotated[
        str | None, _flag("X", "How hard shared and view-specific parts are kept apart.", "1; cbg: 0.1", "--lambda")
    ] = None
    beta: Annotated[str | None, _flag("X", "How hard the views are pulled to agree.", 0.1, "--beta")] = None
    seed: Annotated[str | None, _flag("N", "The random seed.", "0", "--seed")] = None
    max_iter: Annotated[
        str | None, _flag("N", "Iterations at most; 0 gives the start's labels.", "by method", "--max-iter")
    ] = None
    tol: Annotated[str | None, _flag("X", "Stop at this relative change of the loss.", "by method", "--tol")] = None
    without: Annotated[
        list[str] | None, _flag("PART", f"Leave out a part: {', '.join(ABLATIONS)}.", False, "--without")
    ] = None
    anchors: Annotated[str | None, _flag("M", "The anchors of --method cbg.", "k", "--anchors")] = None


def cluster(
    *,
    inputs: OptionalInputs = None,
    folder: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="The run folder.", show_default="in bacdl-runs/"),
    ] = None,
    no_save: Annotated[bool, typer.Option("--no-save", help="Write no run folder.")] = False,
    config: Config = None,
    fitting: FitFlags,
    reading: InputFlags,
    force: Force = False,
    thread_count: Threads = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Cluster the samples, print their labels and save the run.

    \b
    bacdl cluster data.mat --lambda 1 --beta 0.1
    bacdl cluster rna.csv protein.csv -k auto -o run
    bacdl cluster data.npz -k 5 --no-save > labels.txt
    """
    from bacdl_cli.core.data.digest import digest
    from bacdl_cli.core.io.load import load, source_files
    from bacdl_cli.core.io.options import ReadOptions
    from bacdl_cli.core.model.fit import fit
    from bacdl_cli.core.runs import config as configs
    from bacdl_cli.core.runs import folder as runs
    from bacdl_cli.core.utils.threads import threads

    if no_save and folder:
        raise InputError("--no-save and -o contradict each other; give one")
    keys = ("input", "output", "threads", *configs.SETTING_KEYS, *configs.READ_KEYS)
    flags = {"input": inputs, "output": folder, "threads": thread_count, **asdict(fitting), **asdict(reading)}
    asked = configs.overridden(configs.read_config(config, keys), **flags)
    settings = Settings(**configs.picked(asked, configs.SETTING_KEYS))
    options = ReadOptions(**configs.picked(asked, configs.READ_KEYS))
    paths = asked.get("input", [])

    with threads(whole("--threads", asked["threads"], 1) if "threads" in asked else None):
        dataset = load(paths, options)
        output.notices(dataset.notices, quiet)
        if settings.clusters is None and dataset.classes:
            output.notices([f"k = {dataset.classes}, the number of classes in the labels; -k sets it"], quiet)
        fingerprint = digest(dataset) if as_json or not no_save else ""
        folder = None if no_save else asked.get("output") or runs.default_folder(dataset, fingerprint, settings)
        # The default folder is named after the data and settings, so one that exists holds this very run.
        saved = folder is not None and "output" not in asked and not force and runs.is_run(folder)
        saving = runs.new_run(folder, force, source_files(paths, options)) if folder and not saved else nullcontext()
        with saving as draft, showing_progress(quiet) as progress:
            result = fit(dataset, settings, progress)
            summary = runs.record(result, dataset, fingerprint)
            if draft:
                progress.stage("Saving")
                repeat = configs.config_text(paths, options, result.settings.record())
                runs.write_run(draft, result, dataset, summary, repeat)

    if result.choice and not quiet:
        results.print_evidence(result.choice)
    ignored = [f"--method {settings.method} has no {flag_of(name)}; it was ignored" for name in settings.ignored()]
    for message in (*ignored, *result.warnings, *filter(None, [METHODS[settings.method].warning])):
        output.warn(message)

    if as_json:
        output.print_json(
            summary | {"folder": folder and str(folder)} | results.per_sample(result.prediction, dataset.ids)
        )
    elif sys.stdout.isatty():
        results.print_clusters(result.prediction)
        results.print_views(summary["views"])
        if folder:
            print(f"\nLabels: {folder / 'labels.csv'}\nNext:   bacdl report {shlex.quote(str(folder))}")
    else:
        if folder:
            output.notices([f"the run is in {folder}"], quiet)
        results.print_labels(result.prediction)
