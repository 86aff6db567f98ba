"""The CSV files of a run."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.model.fit import Fit
from bacdl_cli.core.utils.spreadsheet import as_text


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A UTF-8 table. Users' text in it must have been through ``as_text``."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)


def view_table(fit: Fit, dataset: Dataset) -> list[dict[str, Any]]:
    """Per view: its name, both weights, and the samples observed."""
    b = fit.cluster_weights
    return [
        {
            "view": view.name,
            "a": float(fit.model.weights[r]),
            "b": None if b is None else float(b[r]),
            "observed": int(view.observed.sum()),
        }
        for r, view in enumerate(dataset.views)
    ]


def write_weights(path: Path, views: list[dict[str, Any]]) -> None:
    """weights.csv, from the ``view_table``."""
    rows = [row | {"view": as_text(row["view"])} for row in views]
    write_csv(path, list(rows[0]), (list(row.values()) for row in rows))


def write_history(path: Path, fit: Fit) -> None:
    """history.csv: from iteration 0, the loss, its terms and the view weights. No rows for a method with no loss."""
    steps = fit.history.steps
    terms = steps[0].terms if steps else ()
    header = ["iteration", "loss", *terms, *(f"a_{view.name}" for view in fit.model.views)]
    write_csv(path, header, ([step.iteration, step.loss, *step.terms.values(), *step.weights] for step in steps))
