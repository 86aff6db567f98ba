"""A run folder, read and checked, so that nothing after this meets a damaged file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.legacy.folders import upgraded_run
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs.modelfile import FORMAT_VERSION
from bacdl_cli.core.runs.profilefiles import SavedProfile, SavedStability, read_profile, read_stability
from bacdl_cli.core.utils.atomic import require_known_format
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.messages import NO_STRUCTURE
from bacdl_cli.core.utils.spreadsheet import from_text

NEEDED = ("profile.json", "history.csv", "labels.csv")


@dataclass(frozen=True)
class SavedChoice:
    """The evidence for an estimated k."""

    k: int
    clear: bool
    candidates: dict[int, dict[str, float]]
    """Per k, its ``score`` and whatever else was measured."""

    @property
    def scores(self) -> dict[int, float]:
        """The score of each candidate."""
        return {k: measures["score"] for k, measures in self.candidates.items()}


@dataclass(frozen=True, eq=False)
class Record:
    """run.json."""

    name: str
    samples: int
    has_ids: bool
    k: int
    method: str
    settings: dict[str, Any]
    has_probabilities: bool
    """Whether a sample's confidence is the chance that its label is right."""
    converged: bool
    warnings: list[str]
    choice: SavedChoice | None
    starts: dict[str, float]
    """The score of each kind of base partition."""
    views: list[str]
    observed: Array
    """Per view, its samples."""
    names: list[str]
    annotation_files: list[str]
    """The input files that have annotations."""
    one_group: list[list[int]]
    """Each list has clusters that are merely the parts of one separated group."""

    @property
    def is_clear(self) -> bool:
        """Whether the run found clear structure."""
        return not any(warning.startswith(NO_STRUCTURE) for warning in self.warnings)


@dataclass(frozen=True, eq=False)
class SavedRun:
    """All that a run's report shows."""

    record: Record
    profile: SavedProfile
    stability: SavedStability | None
    losses: dict[str, Array]
    """The loss and then its terms, from iteration 0. Empty for a method with no loss."""
    cells: Array
    """The sample column of labels.csv, as it is stored."""
    labels: Array
    confidence: Array
    guided: Array
    """Per sample, whether ``--guide`` gave its class."""
    labels_by_k: dict[int, Array]
    """Where k was chosen in a short range, the labels at each of its values."""

    @property
    def names(self) -> list[str]:
        """What the report calls each cluster."""
        return self.record.names

    @cached_property
    def found(self) -> Array:
        """The labels that count as a finding: -1 for a guided sample."""
        return np.where(self.guided, -1, self.labels)

    def ids(self) -> tuple[str, ...] | None:
        """The samples' IDs, if the input had any."""
        return tuple(map(from_text, self.cells)) if self.record.has_ids else None

    @cached_property
    def sizes(self) -> Array:
        """The samples in each cluster."""
        return np.bincount(self.labels + 1, minlength=self.record.k + 1)[1:]


def require_files(folder: Path, names: tuple[str, ...], command: str) -> None:
    """Refuse a folder that lacks one of these files."""
    for name in names:
        if not (folder / name).is_file():
            raise InputError(f"{folder} has no {name}; run bacdl {command} again")


def require(holds: Any, otherwise: str) -> None:
    """Inside ``reading``, call the file damaged unless this holds."""
    if not holds:
        raise ValueError(otherwise)


def read_choice(stored: dict[str, Any]) -> SavedChoice:
    """The evidence for k, as run.json and sweep.json hold it."""
    candidates = {}
    for row in stored["evidence"]:
        measures = {name: value for name, value in row.items() if name != "k" and isinstance(value, int | float)}
        candidates[int(row["k"])] = measures | {"score": float(row["score"])}
    require(stored["k"] in candidates, "the chosen k is no candidate")
    return SavedChoice(int(stored["k"]), bool(stored["clear"]), dict(sorted(candidates.items())))


def read_record(folder: Path) -> dict[str, Any]:
    """A run folder's run.json."""
    path = folder / "run.json"
    with reading(path, "bacdl run record"):
        summary: dict[str, Any] = json.loads(path.read_bytes())
        require_known_format(summary["format_version"], FORMAT_VERSION, path)
    return summary


def read_run(folder: Path) -> SavedRun:
    """Read a run folder."""
    stored = read_record(folder)
    with reading(folder / "run.json", "bacdl run record"):
        stored = upgraded_run(stored)
        record = _record(stored)
    require_files(folder, (*NEEDED, "samples.npz") if stored["has_samples"] else NEEDED, "cluster")
    profile = read_profile(folder, stored, record.views, record.k, record.samples)
    with reading(path := folder / "history.csv", "bacdl history"):
        history = dict(list(read_columns(path).items())[1 : -len(record.views)])
        steps = 0 if stored["loss"] is None else stored["iterations"] + 1
        require(len(history["loss"]) == steps, "it does not have a row for every iteration")
        require(np.isfinite(list(history.values())).all(), "it lacks some of the loss")
    cells, labels, confidence, guided = read_labels(folder / "labels.csv", record.k, record)
    losses = history if steps else {}
    stability = read_stability(folder, stored)
    by_k = _labels_by_k(folder / "labels_by_k.csv", record)
    return SavedRun(record, profile, stability, losses, cells, labels, confidence, guided, by_k)


def _labels_by_k(path: Path, record: Record) -> dict[int, Array]:
    if not (record.choice and path.is_file()):
        return {}
    with reading(path, "bacdl label table"):
        ks = range(min(record.choice.candidates), max(record.choice.candidates) + 1)
        columns = read_columns(path, {f"k{k}": "int64" for k in ks})
        by_k = {k: columns[f"k{k}"] for k in ks}
        for k, labels in by_k.items():
            require(len(labels) == record.samples and -1 <= labels.min() <= labels.max() < k, f"k{k} has other labels")
    return by_k


def read_labels(path: Path, k: int, record: Record | None = None) -> tuple[Array, Array, Array, Array]:
    """The samples, labels and confidences of labels.csv or a table of ``predict``; and which samples were guided."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with reading(path, "bacdl label table"):
        kinds = {
            "sample": "int64" if record and not record.has_ids else "string",
            "label": "double",
            "confidence": "double",
        }
        table = read_columns(path, kinds | {"guided": "double"})
        cells, labels, confidence = (table[name] for name in kinds)
        if record:
            require(len(labels) == record.samples, f"it has {len(labels)} of {record.samples} samples")
        require(np.isin(labels, range(-1, k)).all() and labels.max() >= 0, f"its labels are not those of k = {k}")
        require(((confidence >= 0) & (confidence <= 1)).all(), "a confidence is not from 0 to 1")
    return cells, labels.astype(np.int64), confidence, np.asarray(table.get("guided", np.zeros(len(labels))) == 1)


def _record(stored: dict[str, Any]) -> Record:
    views = stored["views"]
    k = len(stored["sizes"])
    details = stored["details"]
    require(views and k, "it has no views or no clusters")
    return Record(
        has_probabilities=stored["has_probabilities"],
        name=str(stored["input"]["name"]),
        samples=int(stored["input"]["samples"]),
        has_ids=bool(stored["ids"]),
        k=k,
        method=str(stored["settings"]["method"]),
        settings=dict(stored["settings"]),
        converged=stored["stopped"] == "converged",
        warnings=list(map(str, stored["warnings"])),
        choice=read_choice(stored["k_evidence"]) if stored["k_evidence"] else None,
        starts={str(row["name"]): float(row["score"]) for row in details.get("starts", ())},
        views=[str(view["view"]) for view in views],
        observed=np.array([int(view["observed"]) for view in views]),
        names=_cluster_names(stored.get("names"), k),
        annotation_files=[str(path) for path in stored["annotation_files"]],
        one_group=[[_cluster_number(cluster, k) for cluster in parts] for parts in details.get("one_group", ())],
    )


def _cluster_names(stored: list[Any] | None, k: int) -> list[str]:
    """The names that a guide gave the clusters, or else their numbers."""
    if stored and len(stored) != k:
        raise ValueError("it does not have one name for each cluster")
    return [str(name) for name in stored or range(k)]


def _cluster_number(stored: Any, k: int) -> int:
    if stored not in range(k):
        raise ValueError(f"it names a cluster {stored!r} that the run does not have")
    return int(stored)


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
    arrays = {}
    for name, column in columns.items():
        if column.type == "string":
            arrays[name] = np.array(column.to_pylist(), object)
        else:
            arrays[name] = np.from_dlpack(column if kinds else column.cast(float64()))
    return arrays
