"""A run folder, read and checked, so that nothing after this meets a damaged file."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.methods.default.choose_k import Choice, Evidence
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs.modelfile import FORMAT_VERSION
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.spreadsheet import from_text
from bacdl_cli.core.utils.storage import require_known_format

NEEDED = ("profile.json", "history.csv", "labels.csv", "embedding.npy")


@dataclass(frozen=True)
class Feature:
    """A feature that tells a cluster from the rest."""

    view: str
    name: str
    effect: float
    mean: float
    mean_elsewhere: float


@dataclass(frozen=True, eq=False)
class Record:
    """run.json. The arrays are per view, but ``shared_mass``, which is per cluster."""

    name: str
    samples: int
    has_ids: bool
    k: int
    method: str
    settings: dict[str, Any]
    converged: bool
    warnings: list[str]
    choice: Choice | None
    views: list[str]
    observed: Array
    a: Array
    b: Array | None
    shared_mass: Array | None


@dataclass(frozen=True, eq=False)
class Profile:
    """profile.json."""

    patterns: Array
    """The commonest patterns by views, true where observed."""
    pattern_sizes: Array
    pattern_count: int
    support: Array
    """Views by clusters; NaN where a view has too few of a cluster's samples."""
    rivals: Array
    """Views by clusters: the cluster that it mixes with, or NaN."""
    features: list[list[Feature]]
    """Per cluster, those of all views, the largest effect first."""


@dataclass(frozen=True, eq=False)
class SavedRun:
    """All that a run's report shows."""

    record: Record
    profile: Profile
    losses: dict[str, Array]
    """The loss and then its terms, from iteration 0."""
    cells: Array
    """The sample column of labels.csv, as it is stored."""
    labels: Array
    confidence: Array
    embedding: Array
    """Mapped from disk."""

    def ids(self) -> tuple[str, ...] | None:
        """The samples' IDs, if the input had any."""
        return tuple(map(from_text, self.cells)) if self.record.has_ids else None

    @cached_property
    def sizes(self) -> Array:
        """The samples in each cluster."""
        return np.bincount(self.labels + 1, minlength=self.record.k + 1)[1:]

    @cached_property
    def quartiles(self) -> Array:
        """Clusters by the three quartiles of their samples' confidence; NaN for an empty one."""
        import pandas as pd

        found = pd.Series(self.confidence).groupby(self.labels).quantile([0.25, 0.5, 0.75]).unstack()
        return np.asarray(found.reindex(range(self.record.k)), float)


def require_files(folder: Path, names: tuple[str, ...], command: str) -> None:
    """Refuse a folder that lacks one of these files."""
    for name in names:
        if not (folder / name).is_file():
            raise InputError(f"{folder} has no {name}; run bacdl {command} again")


def read_choice(stored: dict[str, Any]) -> Choice:
    """The evidence for k, as run.json and sweep.json hold it."""
    measures = ("modularity", "silhouette", "gap", "cohesion", "score")
    evidence = [Evidence(int(row["k"]), *(float(row[name]) for name in measures)) for row in stored["evidence"]]
    require(stored["k"] in [row.k for row in evidence], "the chosen k is no candidate")
    return Choice(
        int(stored["k"]), float(stored["tightness"]), float(stored["chance"]), bool(stored["clear"]), evidence
    )


def read_record(folder: Path) -> dict[str, Any]:
    """A run folder's run.json."""
    path = folder / "run.json"
    with reading(path, "bacdl run record"):
        summary: dict[str, Any] = json.loads(path.read_bytes())
        require_known_format(summary["format_version"], FORMAT_VERSION, path)
    return summary


def read_run(folder: Path) -> SavedRun:
    """Read a run folder."""
    import pandas as pd

    stored = read_record(folder)
    require_files(folder, NEEDED, "cluster")
    with reading(folder / "run.json", "bacdl run record"):
        record = _record(stored)
    with reading(path := folder / "profile.json", "bacdl profile"):
        profile = _profile(json.loads(path.read_bytes()), record)
    with reading(path := folder / "history.csv", "bacdl history"):
        history = pd.read_csv(path, dtype=float).iloc[:, 1 : -len(record.views)]
        require(len(history) == stored["iterations"] + 1, "it does not have a row for every iteration")
        require(history.columns[0] == "loss" and history.notna().all(axis=None), "it lacks some of the loss")
    with reading(path := folder / "labels.csv", "bacdl label table"):
        kinds = {"sample": str if record.has_ids else int, "label": int, "confidence": float}
        table = pd.read_csv(path, dtype=kinds, na_filter=False)
        cells, labels, confidence = (table[name].to_numpy() for name in kinds)
        require(len(table) == record.samples, f"it has {len(table)} of {record.samples} samples")
        require(labels.min() >= -1 and 0 <= labels.max() < record.k, f"its labels are not those of k = {record.k}")
        require(((confidence >= 0) & (confidence <= 1)).all(), "a confidence is not from 0 to 1")
    with reading(path := folder / "embedding.npy", "bacdl embedding"):
        embedding = np.lib.format.open_memmap(path, "r")
        fits = embedding.ndim == 2 and embedding.size and len(embedding) == record.samples
        require(fits and embedding.dtype.kind == "f", "it does not have a row of numbers for every sample")
    losses = {str(name): column.to_numpy() for name, column in history.items()}
    return SavedRun(record, profile, losses, cells, labels, confidence, embedding)


def require(holds: Any, otherwise: str) -> None:
    """Inside ``reading``, call the file damaged unless this holds."""
    if not holds:
        raise ValueError(otherwise)


def _record(stored: dict[str, Any]) -> Record:
    views, k, mass = stored["views"], len(stored["sizes"]), stored["details"].get("shared_mass")
    require(views and k, "it has no views or no clusters")
    return Record(
        name=str(stored["input"]["name"]),
        samples=int(stored["input"]["samples"]),
        has_ids=bool(stored["ids"]),
        k=k,
        method=str(stored["settings"]["method"]),
        settings=dict(stored["settings"]),
        converged=stored["stopped"] == "converged",
        warnings=list(map(str, stored["warnings"])),
        choice=read_choice(stored["k_evidence"]) if stored["k_evidence"] else None,
        views=[str(view["view"]) for view in views],
        observed=np.array([int(view["observed"]) for view in views]),
        a=np.array([float(view["a"]) for view in views]),
        b=None if views[0]["b"] is None else np.array([float(view["b"]) for view in views]),
        shared_mass=None if mass is None else np.array(list(map(float, mass))).reshape(k),
    )


def _profile(stored: dict[str, Any], record: Record) -> Profile:
    views, patterns, shape = stored["views"], stored["patterns"], (len(record.views), record.k)
    require(patterns and [view["name"] for view in views] == record.views, "its views are not those of run.json")
    features = [[_feature(view["name"], row) for view in views for row in view["features"][c]] for c in range(record.k)]
    return Profile(
        patterns=np.array([row["observed"] for row in patterns], bool).reshape(len(patterns), len(views)),
        pattern_sizes=np.array([int(row["samples"]) for row in patterns]),
        pattern_count=int(stored["pattern_count"]),
        support=np.array([view["support"] for view in views], float).reshape(shape),
        rivals=np.array([view["rivals"] for view in views], float).reshape(shape),
        features=[sorted(found, key=lambda feature: -abs(feature.effect)) for found in features],
    )


def _feature(view: str, row: dict[str, Any]) -> Feature:
    name = f"column {row['column']}" if row["name"] is None else str(row["name"])
    return Feature(view, name, float(row["effect"]), float(row["mean"]), float(row["mean_elsewhere"]))
