"""``bacdl report``: one HTML page about a run or a sweep."""

from pathlib import Path
from typing import Annotated

import typer

from bacdl_cli.commands import output
from bacdl_cli.commands.options import Force, Json, Quiet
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
    percent: Annotated[bool, typer.Option("--percent", help="Print the scores of --table in percent.")] = False,
    formats: Annotated[
        str, typer.Option("--format", metavar="LIST", help="The figure files: any of pdf, svg, png.")
    ] = "pdf,svg",
    force: Force = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Explain a run or a sweep in one offline HTML page, and save its figures.

    \b
    bacdl report run
    bacdl report run --annotations clinical.csv --survival days,died
    bacdl report run --truth clinical.csv:subtype -o subtypes.html
    bacdl report sweep --format png
    bacdl report sweep --table latex --metric nmi > table.tex
    """
    if table is not None:
        others = {"-o": page, "--json": as_json, "--truth": truth, "--annotations": annotations, "--survival": survival}
        others |= {"--covariates": covariates, "--names": names, "--predicted": predicted}
        if given := [flag for flag, value in others.items() if value]:
            raise InputError(f"--table prints a sweep's table and takes no {given[0]}; save it with > FILE")
        return _print_table(folder, table, metric, percent)
    if percent:
        raise InputError("--percent is for a table; add --table latex or markdown")

    from bacdl_cli.core.report.publish import Known, publish

    known = Known(truth, tuple(dict.fromkeys(annotations or ())), survival, id_pattern, covariates, names, predicted)
    done = publish(folder, page, known, metric, [kind.strip().lower() for kind in formats.split(",")], force)
    output.notices(done.notices, quiet)
    for message in done.warnings:
        output.warn(message)
    if as_json:
        output.print_json({"report": str(done.path), "figures": list(map(str, done.figures))} | done.page.record())
    else:
        print(done.path)


def _print_table(folder: Path, style: str, metric: str | None, percent: bool) -> None:
    from bacdl_cli.core.report.comparison_text import comparison_text

    text, warnings = comparison_text(folder, style, metric, percent)
    for message in warnings:
        output.warn(message)
    print(text)
