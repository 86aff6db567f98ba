"""What a run keeps for its report, written and read: markers.csv, profile.json, samples.npz and consensus.npz."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bacdl_cli.core.analysis.markers import Marker, ViewMarkers
from bacdl_cli.core.analysis.profile import Covariates, FeatureMeans, Profile, Shown
from bacdl_cli.core.legacy.folders import stored_annotations
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.spreadsheet import csv_cell

if TYPE_CHECKING:
    from bacdl_cli.core.analysis.stability import Stability


CONSENSUS = "consensus.npz"
SHOWN_BY_K = 300


@dataclass(frozen=True, eq=False)
class SavedProfile:
    """A profile as the report needs it. Earlier formats lack some of the fields that have defaults."""

    patterns: Array
    """The commonest patterns by views, true where observed."""
    pattern_sizes: Array
    pattern_count: int
    samples: int
    """Those in which the patterns were counted: of a large input, only its learning sample."""
    support: Array
    """Views by clusters; NaN where a view has too few of a cluster's samples."""
    rivals: Array
    """Views by clusters: the cluster that it mixes with, or NaN."""
    markers: list[list[Marker]]
    """Per cluster, the leading ones of all views, the largest effect first."""
    marker_counts: Array | None = None
    """Views by clusters."""
    samples_tested: Array | None = None
    """Per view."""
    shown: Shown | None = None
    covariates: Covariates | None = None
    means: Sequence[FeatureMeans] = ()
    are_held_out: bool = False
    """Whether each marker was tested against clusters that were found without it."""


def write_profile(folder: Path, profile: Profile, rows: Array | None, one_group: list[list[int]]) -> None:
    """``rows`` are the rows in labels.csv of the samples that were profiled, unless those are all.

    Each list in ``one_group`` has clusters that are merely the parts of one separated group.
    """
    lines = _marker_lines(profile.markers, one_group)
    (folder / "markers.csv").write_text("".join(lines), encoding="utf-8", newline="")
    shown, covariates = profile.shown, profile.covariates
    views = [
        {
            "name": found.view.name,
            "support": _listed(profile.support[r].round(4)),
            "rivals": _listed(profile.rivals[r]),
            "features": [list(map(vars, markers)) for markers in found.largest],
            "marker_counts": found.significant.tolist(),
            "samples_tested": len(found.rows),
            "heat_map": shown.marker_names[r],
        }
        for r, found in enumerate(profile.markers)
    ]
    content = profile.patterns | {"views": views, "means": list(map(_means_record, profile.means))}
    (folder / "profile.json").write_text(json.dumps(content), encoding="utf-8")

    arrays: dict[str, Any] = {"observed": covariates.observed}
    for name, places in (("shown", shown.rows), ("tested", covariates.rows)):
        arrays[name] = places if rows is None else rows[places]
    for r, found in enumerate(profile.markers):
        arrays |= {f"points_{r}": shown.points[r], f"markers_{r}": shown.marker_values[r]}
        if found.view.name in covariates.depths:
            arrays[f"depth_{r}"] = covariates.depths[found.view.name]
    if covariates.batches is not None:
        arrays["batch_names"], arrays["batches"] = np.unique(covariates.batches.astype(str), return_inverse=True)
    np.savez(folder / "samples.npz", **arrays)


def in_one_group_with(cluster: int, one_group: list[list[int]]) -> list[int]:
    """The other clusters of this one's group. Each list in ``one_group`` has clusters that no gap separates."""
    for clusters in one_group:
        if cluster in clusters:
            return [other for other in clusters if other != cluster]
    return []


def _marker_lines(views: list[ViewMarkers], one_group: list[list[int]]) -> Iterator[str]:
    """The numbers of a cluster in a view are spelled all at once, which takes half the time of a CSV writer."""
    yield "cluster,view,feature,effect,p,fdr,median,median_elsewhere,log2_fold_change,one_group_with\n"
    tables = [
        np.stack([found.effect, found.p, found.fdr, *found.medians, found.log2_fold_changes], 2) for found in views
    ]
    names = [list(map(csv_cell, found.view.features or ())) for found in views]
    for cluster in range(len(views[0].columns)):
        others = in_one_group_with(cluster, one_group)
        line = ",%.6g" * 6 + f",{' '.join(map(str, others))}\n"
        for found, table, features in zip(views, tables, names, strict=True):
            columns = found.columns[cluster].tolist()
            start = f"{cluster},{csv_cell(found.view.name)},"
            template = line * len(columns)
            numbers = template % tuple(table[cluster].ravel().tolist())
            for column, rest in zip(columns, numbers.replace("nan", "").splitlines(True), strict=True):
                yield f"{start}{features[column] if features else column}{rest}"


def _means_record(means: FeatureMeans) -> dict[str, Any]:
    figures = {name: _listed(getattr(means, name)) for name in ("overall", "deviations", "gaps")}
    by_cluster = list(map(_listed, means.by_cluster))
    return {"view": means.view, "features": means.features, **figures, "by_cluster": by_cluster}


def _read_means(stored: dict[str, Any], k: int) -> FeatureMeans:
    features = list(map(str, stored["features"]))
    overall, deviations, gaps = (
        np.array(stored[name], float).reshape(len(features)) for name in ("overall", "deviations", "gaps")
    )
    by_cluster = np.array(stored["by_cluster"], float).reshape(k, len(features))
    return FeatureMeans(str(stored["view"]), features, overall, by_cluster, deviations, gaps)


def _listed(values: Array) -> list[Any]:
    """For JSON, which has no NaN."""
    listed: list[Any] = values.tolist()
    if values.dtype.kind != "f":
        return listed
    return [value if np.isfinite(value) else None for value in listed]


def read_profile(folder: Path, record: dict[str, Any], names: list[str], k: int, samples: int) -> SavedProfile:
    """The profile of a run with this run.json, and with views of these names."""
    with reading(path := folder / "profile.json", "bacdl profile"):
        stored = json.loads(path.read_bytes())
        views = stored["views"]
        patterns = stored["patterns"]
        shape = (len(names), k)
        if not patterns or [view["name"] for view in views] != names:
            raise ValueError("its views are not those of run.json")
        markers = _markers(views)
        if len(markers) != k:
            raise ValueError("its clusters are not those of run.json")
        observed = np.array([row["observed"] for row in patterns], bool).reshape(len(patterns), len(views))
        pattern_sizes = np.array([int(row["samples"]) for row in patterns])
        pattern_count = int(stored["pattern_count"])
        described_samples = int(stored.get("samples", samples))
        support = np.array([view["support"] for view in views], float).reshape(shape)
        rivals = np.array([view["rivals"] for view in views], float).reshape(shape)
        common = (observed, pattern_sizes, pattern_count, described_samples, support, rivals, markers)
        if not record["has_samples"]:
            return SavedProfile(*common)
        counts = np.array([view["marker_counts"] for view in views], int).reshape(shape)
        tested = np.array([int(view["samples_tested"]) for view in views])
        heat_map = [list(map(str, view["heat_map"])) for view in views]
        means = [_read_means(entry, k) for entry in stored.get("means", ())]
    shown, covariates = _read_samples(folder, record, names, heat_map, samples)
    return SavedProfile(*common, counts, tested, shown, covariates, means, record["has_held_out_markers"])


def read_markers(folder: Path) -> list[list[Marker]]:
    """For each cluster, the leading features of all views."""
    with reading(path := folder / "profile.json", "bacdl profile"):
        return _markers(json.loads(path.read_bytes())["views"])


def _markers(views: list[dict[str, Any]]) -> list[list[Marker]]:
    markers = []
    for cluster in range(len(views[0]["features"])):
        found = [_marker(view["name"], row) for view in views for row in view["features"][cluster]]
        markers.append(sorted(found, key=lambda marker: -abs(marker.effect)))
    return markers


def _marker(view: str, row: dict[str, Any]) -> Marker:
    name = f"column {row['column']}" if row["name"] is None else str(row["name"])
    fdr = None if row.get("fdr") is None else float(row["fdr"])
    effect, mean, elsewhere = (float(row[key]) for key in ("effect", "mean", "mean_elsewhere"))
    return Marker(view, name, int(row["column"]), effect, mean, elsewhere, fdr)


def _read_samples(
    folder: Path, record: dict[str, Any], names: list[str], heat_map: list[list[str]], samples: int
) -> tuple[Shown, Covariates]:
    with reading(path := folder / "samples.npz", "bacdl sample file"), np.load(path) as file:
        rows, tested = (file[key].astype(np.int64).ravel() for key in ("shown", "tested"))
        if not (0 <= tested.min() <= tested.max() < samples and np.isin(rows, tested).all()):
            raise ValueError("its samples are not those of the run")
        points = [file[f"points_{r}"].astype(float).reshape(len(rows), -1) for r in range(len(names))]
        values = [
            file[f"markers_{r}"].astype(float).reshape(len(rows), len(marker_names))
            for r, marker_names in enumerate(heat_map)
        ]
        observed = file["observed"].astype(bool).reshape(len(tested), len(names))
        counted = {name: key for r, name in enumerate(names) if (key := f"depth_{r}") in file}
        depths = {name: file[key].astype(float).reshape(len(tested)) for name, key in counted.items()}
        batches = file["batch_names"][file["batches"]].reshape(len(tested)) if "batches" in file else None
    annotations, batches = stored_annotations(folder, record, len(tested)) or ({}, batches)
    return Shown(rows, points, heat_map, values), Covariates(tested, observed, annotations, batches, depths)


@dataclass(frozen=True, eq=False)
class StabilityAtK:
    """The figures of one value in a range for k, and its consensus matrix, sorted by its labels."""

    pac: float
    ari: float
    consensus: Array


@dataclass(frozen=True, eq=False)
class SavedStability:
    """The figures of run.json, and the consensus matrix of a bounded sample."""

    resamples: int
    pac: float
    ari: float
    clusters: Array
    """Per cluster; NaN for an empty one."""
    rows: Array
    """The matrix's samples, as rows of labels.csv."""
    consensus: Array
    """From 0 to 1; NaN for a pair that no subsample had."""
    by_k: dict[int, StabilityAtK]


def write_consensus(folder: Path, rows: Array, consensus: Array, by_k: Mapping[int, tuple[Array, "Stability"]]) -> None:
    """Store the matrix and its samples' rows in labels.csv; and for each k, a smaller matrix sorted by its labels."""
    matrices: dict[str, Any] = {"consensus": consensus.astype(np.float16)}
    for k, (labels, found) in by_k.items():
        order = np.argsort(labels[found.rows], kind="stable")[:: len(found.rows) // SHOWN_BY_K + 1]
        matrices[f"consensus_{k}"] = found.consensus[np.ix_(order, order)].astype(np.float16)
    np.savez_compressed(folder / CONSENSUS, rows=rows, **matrices)


def read_stability(folder: Path, summary: dict[str, Any]) -> SavedStability | None:
    """The stability of the run whose run.json is ``summary``; None if it had no ``--resamples``."""
    if not (stored := summary.get("stability")):
        return None
    with reading(folder / "run.json", "bacdl run record"):
        figures = int(stored["resamples"]), float(stored["pac"]), float(stored["ari"])
        clusters = np.array(stored["clusters"], float).reshape(len(summary["sizes"]))
    with reading(path := folder / CONSENSUS, "bacdl consensus matrix"), np.load(path) as file:
        rows = file["rows"].astype(np.int64).ravel()
        consensus = file["consensus"].astype(np.float32).reshape(len(rows), len(rows))
        by_k = {}
        for row in stored.get("by_k", ()):
            matrix = file[f"consensus_{row['k']}"].astype(np.float32)
            by_k[int(row["k"])] = StabilityAtK(float(row["pac"]), float(row["ari"]), matrix)
        if not 0 <= rows.min() <= rows.max() < summary["input"]["samples"]:
            raise ValueError("its samples are not those of the run")
    return SavedStability(*figures, clusters, rows, consensus, by_k)
