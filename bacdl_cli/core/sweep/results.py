"""results.csv, summary.csv, and the best settings."""

import json
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bacdl_cli.core.methods.settings import AUTO
from bacdl_cli.core.runs.csvfiles import write_csv
from bacdl_cli.core.sweep.plan import Run
from bacdl_cli.core.sweep.scores import stabilities
from bacdl_cli.core.sweep.store import Record, labels_file, read_labels
from bacdl_cli.core.utils.spreadsheet import as_text
from bacdl_cli.core.utils.storage import atomic_write

Row = dict[str, Any]

SETTING = ("method", "k", "lambda", "beta", "anchors", "without", "missing_ratio")
MEASURES = (
    *("missing_samples", "missing_views", "missing_entries"),
    *("acc", "nmi", "ari", "purity", "fscore", "quality", "stability", "loss", "iterations", "seconds"),
)
RESULT_COLUMNS = (
    *("run", "status", "error", *SETTING, "seed", *MEASURES),
    *("shared_seconds", "stopped", "empty_clusters", "k_asked", "max_iter", "tol", "labels"),
)
SUMMARY_COLUMNS = (*SETTING, "runs", "failed", *(f"{name}_{of}" for name in (*MEASURES, "k") for of in ("mean", "std")))


@dataclass(frozen=True)
class Tables:
    """The runs that have ended, in the plan's order."""

    results: list[Row]
    summary: list[Row]
    k_evidence: list[Row] | None

    @classmethod
    def of(cls, folder: Path, runs: Sequence[Run], records: Mapping[Run, Record]) -> "Tables":
        """Gather the records, and compare the labels of each setting's seeds."""
        rows = {run: _row(run, records[run]) for run in runs if run in records}
        groups: dict[str, list[Run]] = {}
        for run in rows:
            groups.setdefault(json.dumps(run.setting), []).append(run)
        summary = []
        for group in groups.values():
            good = [run for run in group if rows[run]["status"] == "ok"]
            if len(good) > 1:
                for run, value in zip(good, stabilities([read_labels(folder, run) for run in good]), strict=True):
                    rows[run]["stability"] = value
            setting = {name: group[0].setting[name] for name in SETTING}
            counts = {"runs": len(group), "failed": len(group) - len(good)}
            summary.append(setting | counts | _spread([rows[run] for run in good]))
        chosen = {(run.ratio, run.settings.seed): found for run in rows if (found := records[run].get("k_evidence"))}
        evidence = [{"missing_ratio": ratio, "seed": seed, **found} for (ratio, seed), found in chosen.items()]
        return cls(list(rows.values()), summary, evidence or None)

    def write(self, folder: Path) -> None:
        """Replace both files, each in one step."""
        for name, columns, rows in (
            ("results.csv", RESULT_COLUMNS, self.results),
            ("summary.csv", SUMMARY_COLUMNS, self.summary),
        ):
            with atomic_write(folder / name) as draft:
                write_csv(draft, columns, ([_cell(row[column]) for column in columns] for row in rows))

    def ranked(self, ratio: float, measure: str) -> list[Row]:
        """The settings that have this measure at this ratio, best first. One with a failed seed ranks last."""
        rows = [row for row in self.summary if row["missing_ratio"] == ratio and row[f"{measure}_mean"] is not None]
        return sorted(rows, key=lambda row: (row["failed"] > 0, -row[f"{measure}_mean"]))

    def best(self) -> list[Row]:
        """Per missing ratio, the setting that quality picks, and the one that the true labels pick."""
        return [
            {
                "missing_ratio": ratio,
                "by_quality": next(iter(self.ranked(ratio, "quality")), None),
                "by_true_labels": next(iter(self.ranked(ratio, "acc")), None),
            }
            for ratio in dict.fromkeys(row["missing_ratio"] for row in self.summary)
        ]


def _row(run: Run, record: Record) -> Row:
    asked, failed = run.settings.clusters, "error" in record
    values = {
        **run.setting,
        "run": run.name,
        "status": "failed" if failed else "ok",
        "k": None if asked == AUTO else asked,
        "k_asked": asked,
        "seed": run.settings.seed,
        "labels": None if failed else labels_file(run),
        **record,
    }
    return {column: values.get(column) for column in RESULT_COLUMNS}


def _spread(rows: Sequence[Row]) -> Row:
    spread: Row = {}
    for name in (*MEASURES, "k"):
        values = [row[name] for row in rows if row[name] is not None]
        spread[f"{name}_mean"] = statistics.fmean(values) if values else None
        spread[f"{name}_std"] = statistics.stdev(values) if len(values) > 1 else None
    return spread


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.10g}"
    return as_text(value) if isinstance(value, str) else value
