"""``bacdl report``: one HTML page about a run or a sweep."""

from pathlib import Path
from typing import Annotated

import typer

from bacdl_cli.commands import console
from bacdl_cli.commands.options import Force, Json, Quiet
from bacdl_cli.core.io.common.options import items
from bacdl_cli.core.utils.errors import InputError


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="RUN_OR_SWEEP", help="A folder that cluster or sweep saved.", show_default=False)
    ],
    page: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE.html",
            help="The page. Its figures go in FILE-figures/.",
            show_default="report.html in the folder",
        ),
    ] = None,
    truth: Annotated[
        str | None,
        typer.Option("--truth", metavar="FILE", help="Score a run against a data file, label file or FILE:VARIABLE."),
    ] = None,
    annotations: Annotated[
        list[str] | None,
        typer.Option("--annotations", metavar="FILE", help="Test each column against a run's clusters. Repeatable."),
    ] = None,
    survival: Annotated[
        str | None,
        typer.Option("--survival", metavar="TIME,EVENT", help="Two annotations: compare the clusters' survival."),
    ] = None,
    covariates: Annotated[
        str | None, typer.Option("--covariates", metavar="A,B", help="Annotations that the hazard ratios allow for.")
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            "--reference", metavar="NAME", help="The cluster, or a sweep's method, that others are set against."
        ),
    ] = None,
    time_unit: Annotated[
        str | None, typer.Option("--time-unit", metavar="WORD", help="The unit of the survival times, such as months.")
    ] = None,
    names: Annotated[str | None, typer.Option("--names", metavar="0=NAME,...", help="Names for the clusters.")] = None,
    predicted: Annotated[
        Path | None, typer.Option("--predicted", metavar="FILE.csv", help="Report on a cohort that predict labelled.")
    ] = None,
    id_pattern: Annotated[
        str | None, typer.Option("--id-pattern", metavar="REGEX", help="A sample's ID is the first match in its name.")
    ] = None,
    table: Annotated[
        str | None,
        typer.Option("--table", metavar="latex|markdown", help="Print a sweep's comparison table, and write no page."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            "--metric",
            metavar="A,B",
            help="The scores: acc, nmi, ari, purity, fscore, quality, stability, pac, seconds or peak_mb.",
            show_default="acc, else quality",
        ),
    ] = None,
    percent: Annotated[bool, typer.Option("--percent", help="Print the scores of a sweep's table in percent.")] = False,
    methods_in: Annotated[
        str | None,
        typer.Option("--methods-in", metavar="rows|columns", help="Where that table has them.", show_default="columns"),
    ] = None,
    added: Annotated[
        list[Path] | None,
        typer.Option("--add", metavar="FILE.csv", help="Quoted scores: dataset, missing_ratio, method, acc, ..."),
    ] = None,
    formats: Annotated[
        str, typer.Option("--format", metavar="LIST", help="The figure files: any of pdf, svg, png.")
    ] = "pdf,svg",
    force: Force = False,
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Also show a run's doubtful samples, base partitions and loss.")
    ] = False,
) -> None:
    """Explain a run or a sweep in one offline HTML page, and save its figures.

    \b
    bacdl report run
    bacdl report run --annotations clinical.csv --survival days,died
    bacdl report run --truth clinical.csv:subtype -o subtypes.html
    bacdl report sweep --add quoted.csv --format png
    bacdl report sweep --table latex --metric nmi > table.tex
    """
    from bacdl_cli.core.report.options import RunOptions, SweepOptions

    sources = tuple(dict.fromkeys(annotations or ()))
    of_run = RunOptions(
        truth, sources, survival, items(covariates), time_unit, items(names), id_pattern, predicted, reference, verbose
    )
    of_sweep = SweepOptions(items(metric), tuple(dict.fromkeys(added or ())), percent, methods_in, reference)
    if table is not None:
        from bacdl_cli.core.report.sweep_page import table_text

        others = {"-o": page, "--json": as_json, "--reference": reference}
        given = [flag for flag, value in others.items() if value]
        if flag := of_run.first_given() or next(iter(given), None):
            raise InputError(f"--table prints a sweep's table and takes no {flag}; save it with > FILE")
        text, warnings = table_text(folder, table, of_sweep)
        for message in warnings:
            console.warn(message)
        print(text)
        return

    from bacdl_cli.core.report.publish import publish

    done = publish(folder, page, of_run, of_sweep, [kind.strip().lower() for kind in formats.split(",")], force)
    console.notices(done.notices, quiet)
    for message in done.warnings:
        console.warn(message)
    if as_json:
        console.print_json({"report": str(done.path), "figures": list(map(str, done.figures))} | done.page.record())
    else:
        print(done.path)
