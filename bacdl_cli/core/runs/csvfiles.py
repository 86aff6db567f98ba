"""The CSV files of a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.analysis.support import Support
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.model.fit import Fit
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.spreadsheet import csv_bytes


def read_columns(path: Path, kinds: Mapping[str, str] | None = None) -> dict[str, Array]:
    """The columns of a table of ours that ``kinds`` gives a type and that it has; by default all, as floats."""
    from pyarrow import csv, float64

    with path.open("rb") as file:
        table = csv.read_csv(
            file,
            parse_options=csv.ParseOptions(newlines_in_values=True),
            convert_options=csv.ConvertOptions(column_types=kinds or {}, null_values=[]),
        )
    columns = {name: table[name].combine_chunks() for name in kinds or table.column_names if name in table.column_names}
    return {
        name: np.array(column.to_pylist(), object)
        if column.type == "string"
        else np.from_dlpack(column if kinds else column.cast(float64()))
        for name, column in columns.items()
    }


def view_table(fit: Fit, dataset: Dataset, support: Support | None) -> list[dict[str, Any]]:
    """A row for each view: the weights in the loss, the samples observed, the weight of its data, and its support."""
    b = fit.cluster_weights
    supports = np.full(len(dataset.views), np.nan) if support is None else support.of_views
    return [
        {
            "view": view.name,
            "a": float(fit.model.weights[r]),
            "b": None if b is None else float(b[r]),
            "observed": int(view.observed.sum()),
            "weight": fit.view_weights[r],
            "support": None if np.isnan(supports[r]) else round(float(supports[r]), 4),
        }
        for r, view in enumerate(dataset.views)
    ]


def write_groups(path: Path, groups: Array, ids: Sequence[str] | None, rows: Array | None) -> None:
    """groups.csv: the separated group of each sample that was searched. ``rows`` are their rows in a larger input."""
    searched = np.flatnonzero(groups >= 0)
    input_rows = searched if rows is None else rows[searched]
    samples = [ids[row] for row in searched.tolist()] if ids else input_rows.tolist()
    path.write_bytes(csv_bytes([("sample", "group"), *zip(samples, groups[searched].tolist(), strict=True)]))


def write_weights(path: Path, views: list[dict[str, Any]]) -> None:
    """weights.csv, from the ``view_table``."""
    path.write_bytes(csv_bytes([views[0], *(row.values() for row in views)]))


def write_history(path: Path, fit: Fit) -> None:
    """history.csv: from iteration 0, the loss, its terms and the view weights. No rows for a method with no loss."""
    steps = fit.history.steps
    terms = steps[0].terms if steps else ()
    header = ["iteration", "loss", *terms, *(f"a_{view.name}" for view in fit.model.views)]
    rows = ([step.iteration, step.loss, *step.terms.values(), *step.weights] for step in steps)
    path.write_bytes(csv_bytes([header, *rows]))
