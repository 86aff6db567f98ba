"""A sweep folder: sweep.json, the runs and the masks. Each is there whole or not at all."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.legacy.folders import upgraded_sweep
from bacdl_cli.core.methods.predictors import Prediction
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs.labelling import write_labels
from bacdl_cli.core.runs.read import read_columns
from bacdl_cli.core.sweep.inputs import Outline
from bacdl_cli.core.sweep.plan import Mask, Run
from bacdl_cli.core.sweep.worker import Result
from bacdl_cli.core.utils.atomic import HeldFolder, require_known_format
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.spreadsheet import csv_bytes

FORMAT_VERSION = 2
MANIFEST = "sweep.json"

Manifest = dict[str, Any]

RUNS, MASKS = "runs", "masks"

Record = dict[str, Any]
"""A run's measures under the tables' column names; for a failed run, only its ``error``."""


def read_manifest(folder: Path) -> Manifest:
    """A sweep folder's sweep.json."""
    path = folder / MANIFEST
    with reading(path, "bacdl sweep record; the sweep's own command writes it anew"):
        manifest: Manifest = json.loads(path.read_bytes())
        require_known_format(manifest["format_version"], FORMAT_VERSION, path)
        if not isinstance(manifest["input"]["digest"], str):
            raise ValueError("it names no input")
        manifest = upgraded_sweep(manifest)
        if lacking := {"datasets", "missing_scheme", "versions"} - manifest.keys():
            raise ValueError(f"it lacks {min(lacking)}")
    return manifest


def earlier_manifest(folder: Path) -> Manifest | None:
    """``read_manifest``; None if the file is not there, or is damaged so that it names no format."""
    try:
        json.loads((folder / MANIFEST).read_bytes())["format_version"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    return read_manifest(folder)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write sweep.json into a draft of the folder."""
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def refusal(folder: Path, difference: str) -> InputError:
    """The error for a folder whose sweep cannot go on."""
    return InputError(f"{folder} holds a sweep with {difference}; choose another -o, or start it afresh with --force")


def require_same_study(folder: Path, stored: Manifest, asked: Manifest, each: bool) -> None:
    """Refuse another version or scheme; and, unless ``each`` lets data sets come and go, other data."""
    if not each:
        before = stored["datasets"]
        now = asked["datasets"]
        is_known = any(old["name"] == new["name"] or old["digest"] == new["digest"] for old in before for new in now)
        if not is_known:
            raise refusal(folder, "other data")
        for _, difference in changed(before, now):
            raise refusal(folder, difference)
    if stored["missing_scheme"] != asked["missing_scheme"]:
        raise refusal(folder, "another --missing-scheme")
    if stored.get("missing_views", []) != asked["missing_views"]:
        raise refusal(folder, "other --missing-views")
    if stored["versions"] != asked["versions"]:
        raise refusal(folder, "another version of bacdl")


def changed(before: Sequence[Manifest], now: Sequence[Manifest]) -> list[tuple[str, str]]:
    """The names of the data sets that are not what they were, each with what differs."""
    found = {}
    for new in now:
        same_values = [old for old in before if old["digest"] == new["digest"]]
        namesakes = [
            old for old in before if (old["name"], old["fold"]) == (new["name"], new["fold"]) and old["digest"]
        ]
        if new["error"] or any(old["labels_digest"] == new["labels_digest"] for old in same_values):
            continue
        if same_values or namesakes:
            found[new["name"]] = "other true labels" if same_values else "other data"
    return list(found.items())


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
    if outline.ids:
        columns.insert(0, ["sample", *outline.ids])
    return csv_bytes(zip(*columns, strict=True))
