"""``bacdl predict``: label new samples with a saved run."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from bacdl_cli.commands import output, results
from bacdl_cli.commands.inputs import InputFlags, Inputs
from bacdl_cli.commands.options import Force, Json, Quiet, Threads


def predict(
    *,
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or its model.npz.", show_default=False)],
    inputs: Inputs,
    table: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.csv", help="Also write samples, labels and confidences."),
    ] = None,
    reading: InputFlags,
    force: Force = False,
    thread_count: Threads = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Label new samples with a saved run. They may have any of its views.

    \b
    bacdl predict run new_rna.csv new_protein.csv -o new_labels.csv
    bacdl predict run new.npz > labels.txt
    """
    from bacdl_cli.core.io.load import load, source_files
    from bacdl_cli.core.runs.csvfiles import write_labels
    from bacdl_cli.core.runs.modelfile import load_model
    from bacdl_cli.core.utils.storage import atomic_write, require_replaceable
    from bacdl_cli.core.utils.threads import threads

    options = reading.options()
    if table:
        require_replaceable(table, force, [run, run / "model.npz", *source_files(inputs, options)])
    with threads(thread_count), atomic_write(table) if table else nullcontext() as draft:
        model = load_model(run)
        dataset = load(inputs, options, [len(view.fill) for view in model.views])
        output.notices(dataset.notices, quiet)
        prediction, notices = model.predict(dataset)
        output.notices(notices, quiet)
        if draft:
            write_labels(draft, prediction, dataset.ids)

    if as_json:
        output.print_json(results.per_sample(prediction, dataset.ids))
    elif sys.stdout.isatty():
        results.print_clusters(prediction)
        print(f"\nLabels: {table}" if table else "\nFor each sample's label, add -o FILE.csv or use a pipe.")
    else:
        results.print_labels(prediction)
