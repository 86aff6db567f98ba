"""The runs and masks of a sweep folder. Each is there whole or not at all."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.methods.predictors.base import Prediction
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs.csvfiles import read_columns
from bacdl_cli.core.runs.samplefiles import write_labels
from bacdl_cli.core.sweep.outline import Outline
from bacdl_cli.core.sweep.plan import Mask, Run
from bacdl_cli.core.sweep.tasks import Result
from bacdl_cli.core.utils.folders.write import HeldFolder
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.spreadsheet import csv_bytes

RUNS, MASKS = "runs", "masks"

Record = dict[str, Any]
"""A run's measures under the tables' column names; for a failed run, only its ``error``."""


def labels_file(run: Run) -> str:
    """Where the run's labels are, from the sweep folder."""
    return f"{RUNS}/{run.name}/labels.csv"


def result_file(run: Run) -> str:
    """Where the run's measures are."""
    return f"{RUNS}/{run.name}/result.json"


def save(held: HeldFolder, result: Result, outline: Outline) -> Record:
    """Score a run against the true labels, if there are any, and keep it."""
    run, labels = result.run, result.labels
    assert labels is not None
    record = {**result.measures, **({} if outline.truth is None else scores(outline.truth, labels))}
    confidence = np.full(len(labels), np.nan) if result.confidence is None else result.confidence
    stored = {"setting": run.setting, "seed": run.settings.seed, "measures": record}
    with held.adding() as draft:
        (draft / RUNS / run.name).mkdir(parents=True)
        write_labels(draft / labels_file(run), Prediction(labels, confidence, np.empty((len(labels), 0))), outline.ids)
        (draft / result_file(run)).write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")
    return record


def recall(held: HeldFolder, run: Run) -> Record | None:
    """What ``save`` returned; None if the run is not there, or if a power cut or a hand has changed it."""
    if not (held.contents.owns(result_file(run)) and held.contents.owns(labels_file(run))):
        return None
    record: Record = json.loads((held.contents.folder / result_file(run)).read_bytes())["measures"]
    return record


def read_labels(path: Path) -> Array:
    """The labels in a saved run's labels.csv."""
    with reading(path, "run's labels"):
        return read_columns(path, {"label": "int64"})["label"]


def save_masks(held: HeldFolder, outline: Outline) -> dict[Mask, str]:
    """Keep each mask that the folder lacks, as a table that ``--mask`` reads; and say where each is."""
    paths = {}
    for key, packed in outline.masks.items():
        table = _mask_table(np.unpackbits(packed, axis=0, count=outline.samples), outline)
        paths[key] = f"{MASKS}/{hashlib.sha256(table).hexdigest()[:16]}.csv"
        if not held.contents.owns(paths[key]):
            with held.adding() as draft:
                (draft / MASKS).mkdir()
                (draft / paths[key]).write_bytes(table)
    return paths


def _mask_table(mask: Array, outline: Outline) -> bytes:
    columns = [[name, *seen.tolist()] for name, seen in zip(outline.views, mask.T, strict=True)]
    return csv_bytes(zip(*[["sample", *(outline.ids or ())]] * bool(outline.ids), *columns, strict=True))
