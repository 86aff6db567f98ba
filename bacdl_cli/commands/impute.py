"""``bacdl impute``: estimate what the missing views and cells would have shown."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from bacdl_cli.commands import console
from bacdl_cli.commands.console import Notes
from bacdl_cli.commands.options import Force, InputFlags, Inputs, Json, Quiet, Threads
from bacdl_cli.commands.predict import NewSampleFlags, Run
from bacdl_cli.core.utils.messages import counted

if TYPE_CHECKING:
    from bacdl_cli.core.model.impute import Explained
    from bacdl_cli.core.runs.impute import ViewSummary

SHOWN_CLUSTERS = 8


def impute(
    *,
    run: Run,
    inputs: Inputs,
    target: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="OUT", help="An .npz, .mat, .h5mu or .zarr, or a folder for tables."),
    ],
    flags: NewSampleFlags,
    reading: InputFlags,
    force: Force = False,
    thread_count: Threads = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Estimate the missing views and cells of fitted or new samples with a saved run.

    \b
    bacdl impute run rna.csv protein.csv -o completed
    bacdl impute run new.npz -o completed.npz
    """
    from bacdl_cli.core.runs import impute
    from bacdl_cli.core.utils.parallel import threads

    request = flags.request(run, inputs, reading)
    with threads(thread_count):
        views, warnings = impute.impute(request, target, force, Notes(quiet))
    for message in warnings:
        console.warn(message)

    if as_json:
        console.print_json({"output": str(target), "views": [view.record() for view in views], "warnings": warnings})
    else:
        _print_views(views)
        print(f"\nVariance explained in held-out samples: 100% is perfect, 0% no better than means.\nwrote {target}")
        if target.suffix.lower() in (".npz", ".mat", ".zarr"):
            console.notices(
                ["bacdl reads that file with its mask, as observed; --mask none reads the estimates"], quiet
            )


def _print_views(views: "list[ViewSummary]") -> None:
    table = Table("view", box=None, header_style="bold", pad_edge=False)
    for title in ("estimated", "variance explained", "per feature", "held out"):
        table.add_column(title, justify="right")
    for view in views:
        table.add_row(view.view, counted(view.samples, "sample"), *_figures(view.explained))
        for part in sorted(view.clusters, key=lambda part: -part.lacking)[:SHOWN_CLUSTERS]:
            if part.lacking:
                explained = "unknown" if part.explained is None else f"{part.explained:z.0%}"
                table.add_row(f"  in cluster {part.cluster}", "", explained)
        if view.cells:
            table.add_row("", counted(view.cells, "cell"), *_figures(view.cells_explained))
    console.out().print(table)


def _figures(explained: "Explained | None") -> tuple[str, ...]:
    if explained is None:
        return ("unknown",)
    return f"{explained.total:z.0%}", f"{explained.per_feature:z.0%}", f"{explained.samples:,}"
