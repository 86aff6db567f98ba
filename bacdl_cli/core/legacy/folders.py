"""Bring the files of earlier run, sweep and report folders up to today's format, as they are loaded."""

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.ledger import LEDGER, Ledger, fingerprint, is_plain_file
from bacdl_cli.core.utils.limits import reading

if TYPE_CHECKING:
    from pandas import DataFrame

Json = dict[str, Any]


def upgraded_run(record: Json) -> Json:
    """run.json, with keys for what its format leaves unsaid.

    In format 1, confidence was no probability, and no samples were kept. Until format 3, markers were tested against
    the run's own labels.
    """
    version = record["format_version"]
    return {"annotation_files": [], **record} | {
        "has_probabilities": version > 1 and record["settings"]["method"] == "bacdl",
        "has_samples": version > 1,
        "has_held_out_markers": version > 2,
    }


def stored_annotations(folder: Path, record: Json, samples: int) -> tuple[dict[str, Array], Array | None] | None:
    """The annotations and the batches of the tested samples, which formats 2 and 3 keep in annotations.json."""
    if record["format_version"] not in (2, 3):
        return None
    path = folder / "annotations.json"
    if not path.is_file():
        raise InputError(f"{folder} has no {path.name}; run bacdl cluster again")

    def column(cells: list[Any]) -> Array:
        return np.array(cells, object if isinstance(cells[0], str) else float).reshape(samples)

    with reading(path, "bacdl annotation file"):
        stored = json.loads(path.read_bytes())
        annotations = {name: column(cells) for name, cells in stored["columns"].items()}
        return annotations, None if stored["batches"] is None else column(stored["batches"])


def upgraded_sweep(manifest: Json) -> Json:
    """sweep.json. Format 1 had one data set, only the built-in methods, and judged quality on one joint graph."""
    if manifest["format_version"] > 1:
        return manifest
    only = {"fold": None, "classes": None, "labels_digest": None, "error": None} | manifest["input"]
    evidence = [{"dataset": only["name"]} | choice for choice in manifest["k_evidence"] or ()]
    return manifest | {"datasets": [only], "methods": [], "warnings": [], "k_evidence": evidence, "joint_quality": True}


def upgraded_sweep_table(table: "DataFrame", manifest: Json) -> "DataFrame":
    """results.csv or summary.csv, as text, with the columns that format 1 lacks."""
    measures = [f"{name}{suffix}" for name in ("pac", "peak_mb") for suffix in ("", "_mean", "_std")]
    added = dict.fromkeys(["parameters", "fold", "resamples", *measures], "") | {"dataset": manifest["input"]["name"]}
    return table.assign(**{column: value for column, value in added.items() if column not in table})


def adopt_figures(folder: Path) -> None:
    """Give a ledger to a report's figures of format 1, which have a list of their SHA-256 sums in its place."""
    checksums = folder / ".bacdl-checksums.json"
    if (folder / LEDGER).exists() or not is_plain_file(checksums):
        return
    try:
        sums = json.loads(checksums.read_bytes())
        files = [path for path in folder.iterdir() if is_plain_file(path)]
        ours = [path for path in files if sums.get(path.name) == hashlib.sha256(path.read_bytes()).hexdigest()]
    except (ValueError, AttributeError):
        return
    Ledger("report", {path.name: {fingerprint(path)} for path in (*ours, checksums)}).write(folder)
