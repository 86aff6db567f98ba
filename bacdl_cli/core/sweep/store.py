"""A finished run on disk: runs/NAME/ with labels.csv and result.json, there whole or not at all."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.predictors.base import Prediction
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs.csvfiles import write_labels
from bacdl_cli.core.sweep.folder import RUNS
from bacdl_cli.core.sweep.plan import Run
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.storage import atomic_write

Record = dict[str, Any]
"""A run's measures under the tables' column names; for a failed run, only its ``error``."""


def labels_file(run: Run) -> str:
    """Where the run's labels are, from the sweep folder."""
    return f"{RUNS}/{run.name}/labels.csv"


def save(folder: Path, run: Run, prediction: Prediction, measures: Record, dataset: Dataset) -> Record:
    """Score the run against the true labels, if there are any, and keep it."""
    record = measures | (
        scores(dataset.labels, prediction.labels) if dataset.classes and dataset.labels is not None else {}
    )
    with atomic_write(folder / RUNS / run.name, replace_folder=True) as draft:
        draft.mkdir()
        write_labels(draft / "labels.csv", prediction, dataset.ids)
        stored = {
            "setting": run.setting,
            "seed": run.settings.seed,
            "labels_bytes": (draft / "labels.csv").stat().st_size,
            "measures": record,
        }
        (draft / "result.json").write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")
    return record


def recall(folder: Path, run: Run) -> Record | None:
    """What ``save`` returned; None if the run is not there, or if a power cut or a hand has damaged it."""
    labels = folder / labels_file(run)
    try:
        stored = json.loads(labels.with_name("result.json").read_bytes())
        return dict(stored["measures"]) if stored["labels_bytes"] == labels.stat().st_size else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def read_labels(folder: Path, run: Run) -> Array:
    """A saved run's labels."""
    path = folder / labels_file(run)
    with reading(path, "run's labels"):
        labels: Array = pd.read_csv(path, usecols=["label"], dtype="int32")["label"].to_numpy()
    return labels
