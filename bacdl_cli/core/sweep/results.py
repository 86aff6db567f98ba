"""results.csv, summary.csv, and the best settings."""

import json
import re
import statistics
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from bacdl_cli.core.methods.settings import AUTO
from bacdl_cli.core.sweep.plan import Run
from bacdl_cli.core.sweep.scores import stabilities
from bacdl_cli.core.sweep.store import Record, labels_file, read_labels
from bacdl_cli.core.utils.messages import counted, listed
from bacdl_cli.core.utils.spreadsheet import csv_bytes

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Row = dict[str, Any]

TABLES = ("results.csv", "summary.csv")
FIT_SETTINGS = ("k", "lambda", "beta", "anchors", "without")
SETTING = ("method", *FIT_SETTINGS, "missing_ratio", "parameters")
MEASURES = (
    *("missing_samples", "missing_views", "missing_entries", "acc", "nmi", "ari", "purity", "fscore"),
    *("quality", "stability", "pac", "loss", "iterations", "seconds", "peak_mb"),
)
RESULT_COLUMNS = (
    *("run", "status", "error", "dataset", "fold", *SETTING, "seed", "k_asked", "max_iter", "tol", "view_weights"),
    *("resamples", *MEASURES, "shared_seconds", "stopped", "empty_clusters", "labels", "mask", "warnings"),
)
SUMMARY_COLUMNS = (
    *("dataset", *SETTING, "runs", "failed", "warned", "unclear"),
    *(f"{name}_{statistic}" for name in (*MEASURES, "k") for statistic in ("mean", "std")),
    "warnings",
)
_BETWEEN_WARNINGS = " | "
_NEAR_CHANCE = 0.05


def is_unclear(row: Mapping[str, Any]) -> bool:
    """Whether half or more of the finished runs of this row of summary.csv found no clear structure."""
    unclear = int(row.get("unclear") or 0)
    return unclear > 0 and 2 * unclear >= int(row["runs"]) - int(row["failed"])


@dataclass(frozen=True)
class Tables:
    """The runs that have ended, in the plan's order."""

    results: list[Row]
    summary: list[Row]
    k_evidence: list[Row] | None

    @classmethod
    def of(cls, folder: Path, records: Mapping[Run, Record]) -> "Tables":
        """Gather the records, and compare the labels of each setting's repeats."""
        rows = {run: _row(run, record) for run, record in records.items()}
        summary = []
        for group in _grouped(rows, lambda run: json.dumps([run.dataset, run.setting])).values():
            good = [run for run in group if rows[run]["status"] == "ok"]
            if len(good) > 1 and not good[0].resamples:
                partitions = [read_labels(folder / labels_file(run)) for run in good]
                for run, value in zip(good, stabilities(partitions), strict=True):
                    rows[run]["stability"] = value
            setting = {"dataset": group[0].dataset} | {name: group[0].setting[name] for name in SETTING}
            counts = {"runs": len(group), "failed": len(group) - len(good)}
            summary.append(setting | counts | _spread([rows[run] for run in good], [records[run] for run in good]))
        return cls(list(rows.values()), summary, _k_evidence(records) or None)

    def write(self, folder: Path) -> None:
        """Write both files into a draft of the folder."""
        results_name, summary_name = TABLES
        _write_table(folder / results_name, RESULT_COLUMNS, self.results)
        _write_table(folder / summary_name, SUMMARY_COLUMNS, self.summary)

    @cached_property
    def _rivals(self) -> dict[tuple[str, float], list[Row]]:
        return _grouped(self.summary, lambda row: (row["dataset"], row["missing_ratio"]))

    def ranked(self, dataset: str, ratio: float, measure: str) -> list[Row]:
        """The settings that have this measure on these data, best first. One with a failed run ranks last.

        The lowest ``pac`` is best. It is often 0 for several, so quality decides between equals; and it is 0 for one
        cluster that holds all, so a quality near chance ranks behind the rest.
        """

        def order(row: Row) -> tuple[float, ...]:
            if measure == "pac":
                return row["failed"] > 0, row["quality_mean"] < _NEAR_CHANCE, row["pac_mean"], -row["quality_mean"]
            return row["failed"] > 0, -row[f"{measure}_mean"]

        return sorted((row for row in self._rivals[dataset, ratio] if row[f"{measure}_mean"] is not None), key=order)

    def best(self) -> list[Row]:
        """Per data set and missing ratio, the settings that quality, the subsamples and the true labels pick.

        ``clear`` is false where the pick without labels, or most of the settings, found no clear structure.
        """
        picks = []
        for (dataset, ratio), rivals in self._rivals.items():
            first = {name: next(iter(self.ranked(dataset, ratio, name)), None) for name in ("quality", "pac", "acc")}
            leader = first["pac"] or first["quality"]
            mostly_unclear = 2 * sum(map(is_unclear, rivals)) > len(rivals)
            clear = leader is not None and not is_unclear(leader) and not mostly_unclear
            named = {"by_quality": first["quality"], "by_stability": first["pac"], "by_true_labels": first["acc"]}
            picks.append({"dataset": dataset, "missing_ratio": ratio, **named, "clear": clear})
        return picks

    def warnings(self) -> list[str]:
        """Each kind of warning once, with the number of runs that gave it, and where they are."""
        heard = [(sentence, row) for row in self.results for sentence in _sentences(row)]
        said = []
        for alike in _grouped(heard, lambda pair: _kind(pair[0])).values():
            where = [f"{len(alike)} of {counted(len(self.results), 'run')}"]
            for column, word in (("method", "by"), ("dataset", "on")):
                if len({row[column] for row in self.summary}) > 1:
                    where.append(f"{word} {listed(dict.fromkeys(row[column] for _, row in alike))}")
            sentences = [sentence for sentence, _ in alike]
            opening = "this or the like in" if len(set(sentences)) > 1 else "in"
            said.append(f"{sentences[0]} ({opening} {', '.join(where)})")
        return said


def _k_evidence(records: Mapping[Run, Record]) -> list[Row]:
    """The evidence of each choice of k. The runs on one mask and seed share a choice."""
    by_choice = {}
    for run, record in records.items():
        if evidence := record.get("k_evidence"):
            where = {"dataset": run.dataset, "fold": run.fold, "missing_ratio": run.ratio, "seed": run.settings.seed}
            by_choice[tuple(where.values())] = where | evidence
    return list(by_choice.values())


def _write_table(path: Path, columns: Sequence[str], rows: Sequence[Row]) -> None:
    lines = [[_cell(row[column]) for column in columns] for row in rows]
    path.write_bytes(csv_bytes([columns, *lines]))


def _row(run: Run, record: Record) -> Row:
    asked = run.settings.clusters
    failed = "error" in record
    values = {
        **run.setting,
        "run": run.name,
        "status": "failed" if failed else "ok",
        "dataset": run.dataset,
        "fold": run.fold,
        "k": None if asked == AUTO else asked,
        "k_asked": asked,
        "seed": run.settings.seed,
        "labels": None if failed else labels_file(run),
        **record,
        "warnings": _BETWEEN_WARNINGS.join(record.get("warnings", ())) or None,
    }
    return {column: values.get(column) for column in RESULT_COLUMNS}


def _spread(rows: Sequence[Row], records: Sequence[Record]) -> Row:
    heard = [sentence for row in rows for sentence in _sentences(row)]
    one_of_each_kind = [alike[0] for alike in _grouped(heard, _kind).values()]
    spread: Row = {
        "warned": sum(bool(row["warnings"]) for row in rows),
        "unclear": sum(bool(record.get("unclear")) for record in records),
        "warnings": _BETWEEN_WARNINGS.join(one_of_each_kind) or None,
    }
    for name in (*MEASURES, "k"):
        values = [row[name] for row in rows if row[name] is not None]
        spread[f"{name}_mean"] = statistics.fmean(values) if values else None
        spread[f"{name}_std"] = statistics.stdev(values) if len(values) > 1 else None
    return spread


def _sentences(row: Row) -> list[str]:
    return row["warnings"].split(_BETWEEN_WARNINGS) if row["warnings"] else []


def _kind(sentence: str) -> str:
    """Equal for warnings that differ only in their figures, or in the details after their colon."""
    return re.sub(r"\d[\d, ]*", "0", sentence.partition(": ")[0])


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _cell(value: Any) -> Any:
    """A number to ten digits. As text, one with a minus would get an apostrophe."""
    return Decimal(f"{value:.10g}") if isinstance(value, float) else value
