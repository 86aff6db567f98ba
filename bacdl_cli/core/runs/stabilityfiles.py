"""What ``--resamples`` leaves in a run folder, beside stability.csv."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.limits import reading

CONSENSUS = "consensus.npz"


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


def write_consensus(folder: Path, rows: Array, consensus: Array) -> None:
    """Store the matrix, and its samples' rows in labels.csv."""
    np.savez_compressed(folder / CONSENSUS, rows=rows, consensus=consensus.astype(np.float16))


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
        if not 0 <= rows.min() <= rows.max() < summary["input"]["samples"]:
            raise ValueError("its samples are not those of the run")
    return SavedStability(*figures, clusters, rows, consensus)
