"""``bacdl predict``: label new samples with a saved run."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bacdl_cli.commands import console, results
from bacdl_cli.commands.console import Notes
from bacdl_cli.commands.options import Force, InputFlags, Inputs, Json, Quiet, Threads

if TYPE_CHECKING:
    from bacdl_cli.core.runs.predict import NewSamples

Run = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or its model.npz.", show_default=False)]


@dataclass(frozen=True)
class NewSampleFlags:
    """The flags that ``predict`` and ``impute`` share."""

    rescale: Annotated[
        bool, typer.Option("--rescale", help="First bring each feature to the fitted samples' distribution.")
    ] = False
    as_is: Annotated[bool, typer.Option("--as-is", help="Take samples that do not resemble the fitted ones.")] = False
    scheduler: Annotated[
        str | None,
        typer.Option("--scheduler", metavar="ADDRESS", help="Let a Dask cluster work through a .zarr or .npz."),
    ] = None

    def request(self, run: Path, inputs: list[Path], reading: InputFlags) -> "NewSamples":
        """The flags, validated."""
        from bacdl_cli.core.model.cohort import Choices
        from bacdl_cli.core.runs.predict import NewSamples
        from bacdl_cli.core.utils.dask import checked_address

        address = None if self.scheduler is None else checked_address(self.scheduler)
        return NewSamples(run, inputs, reading.options(), Choices(self.rescale, self.as_is), address)


def predict(
    *,
    run: Run,
    inputs: Inputs,
    table: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Also write a .csv, or a labelled copy of an .h5ad or .h5mu."
        ),
    ] = None,
    flags: NewSampleFlags,
    reading: InputFlags,
    force: Force = False,
    thread_count: Threads = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Label new samples with a saved run. They may have any of its views.

    \b
    bacdl predict run new_rna.csv new_protein.csv -o new_labels.csv
    bacdl predict run other_platform.csv --rescale
    bacdl predict run new.npz > labels.txt
    """
    from bacdl_cli.core.runs import predict
    from bacdl_cli.core.utils.parallel import threads

    request = flags.request(run, inputs, reading)
    form = results.form(as_json)
    with threads(thread_count):
        labelled, cohort = predict.predict(request, table, force, form, Notes(quiet))
    for message in cohort.warnings:
        console.warn(message)

    if form == "json":
        results.print_as_json(
            labelled, {"unlike": labelled.tally.unlike, "views": cohort.overlap(), "warnings": cohort.warnings}
        )
    elif form == "lines":
        results.print_as_lines(labelled)
    else:
        results.print_tally(labelled.tally)
        print(f"\nLabels: {table}" if table else "\nFor each sample's label, add -o FILE.csv or use a pipe.")
