"""What ``--resamples`` leaves in a run folder, beside stability.csv."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.limits import reading

if TYPE_CHECKING:
    from bacdl_cli.core.analysis.stability import Stability

CONSENSUS = "consensus.npz"
SHOWN_BY_K = 300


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
