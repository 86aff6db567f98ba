"""``bacdl evaluate``: score labels against true classes."""

from typing import Annotated

import typer

from bacdl_cli.commands import output
from bacdl_cli.commands.options import Json, Quiet
from bacdl_cli.core.report.phrases import SCORES
from bacdl_cli.core.utils.wording import counted


def evaluate(
    labels: Annotated[
        str, typer.Argument(metavar="LABELS", help="A run folder, a label file, or - for standard input.")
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
    """
    from bacdl_cli.core.analysis.metrics import contingency, scores
    from bacdl_cli.core.io.common.options import ReadOptions
    from bacdl_cli.core.io.labels_to_score import read_predicted, read_truth, without_guided

    options = ReadOptions(id_pattern=id_pattern)
    predicted = read_predicted(labels)
    true = read_truth(truth, len(predicted.labels), predicted.ids, predicted.where, options)
    true = without_guided(true, predicted.guided)
    result = scores(true.codes, predicted.labels)
    scored = predicted.labels[true.codes >= 0]
    classes, clusters = contingency(true.codes, predicted.labels).shape
    unlabelled = int((scored < 0).sum())

    output.notices(true.notices, quiet)
    if true.by_position:
        output.warn(true.by_position + ("; to match by ID, evaluate the run folder" if labels == "-" else ""))
    if unlabelled:
        output.notices([f"counted {counted(unlabelled, 'sample')} labelled -1 as wrong"], quiet)
    if as_json:
        sizes = {"samples": len(scored), "classes": classes, "clusters": clusters, "unlabelled": unlabelled}
        output.print_json(result | sizes)
        return
    for key, title in SCORES.items():
        print(f"{title:<10}{result[key]:7.4f}")
    print(f"{'samples':<10}{len(scored):7}\n{'classes':<10}{classes:7}\n{'clusters':<10}{clusters:7}")
