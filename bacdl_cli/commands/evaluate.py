"""``bacdl evaluate``: score labels against true classes."""

from typing import TYPE_CHECKING, Annotated

import typer

from bacdl_cli.commands import console
from bacdl_cli.commands.options import Json, Quiet
from bacdl_cli.core.report.phrases import SCORES
from bacdl_cli.core.utils.errors import InputError

if TYPE_CHECKING:
    from bacdl_cli.core.analysis.evaluation import Evaluation

COUNTS = ("samples", "classes", "clusters")


def evaluate(
    sources: Annotated[
        list[str], typer.Argument(metavar="LABELS...", help="Run folders or label files, or - for standard input.")
    ],
    truth: Annotated[
        str,
        typer.Option("--truth", metavar="FILE", help="A data file with labels, a label file, or FILE:VARIABLE."),
    ],
    id_pattern: Annotated[
        str | None, typer.Option("--id-pattern", metavar="REGEX", help="A sample's ID is the first match in its name.")
    ] = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Score labels against true classes.

    \b
    bacdl cluster data.mat | bacdl evaluate - --truth data.mat
    bacdl evaluate run --truth clinical.csv:subtype
    bacdl evaluate bacdl-runs/* --truth data.mat
    """
    from bacdl_cli.core.analysis.evaluation import evaluate_all

    if sources.count("-") > 1:
        raise InputError("standard input can be read only once, so give - only once")
    evaluations = evaluate_all(sources, truth, id_pattern)
    console.notices(dict.fromkeys(notice for each in evaluations for notice in each.notices), quiet)
    for message in dict.fromkeys(warning for each in evaluations for warning in each.warnings):
        console.warn(message)

    if len(sources) == 1 and as_json:
        console.print_json(evaluations[0].figures)
    elif as_json:
        console.print_json([{"labels": each.source} | each.figures for each in evaluations])
    elif len(sources) == 1:
        _print_one(evaluations[0])
    else:
        _print_table(evaluations)


def _print_one(evaluation: "Evaluation") -> None:
    for key, title in SCORES.items():
        print(f"{title:<10}{evaluation.figures[key]:7.4f}")
    for key in COUNTS:
        print(f"{key:<10}{evaluation.figures[key]:7}")


def _print_table(evaluations: "list[Evaluation]") -> None:
    """A line for each source, which no terminal's width breaks, so that ``sort`` and ``awk`` can read it."""
    width = max(len("labels"), *(len(each.source) for each in evaluations))
    print("labels".ljust(width), *(title.rjust(8) for title in (*SCORES.values(), *COUNTS)))
    for each in evaluations:
        scores = [f"{each.figures[key]:8.4f}" for key in SCORES]
        print(each.source.ljust(width), *scores, *(f"{each.figures[key]:8}" for key in COUNTS))
