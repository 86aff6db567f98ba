"""A sweep folder, read and checked, and the slices of it that a figure can show."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bacdl_cli.core.methods.default.choose_k import Choice
from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.methods.settings import AUTO
from bacdl_cli.core.runs.read import read_choice, require, require_files
from bacdl_cli.core.sweep.folder import read_manifest
from bacdl_cli.core.sweep.results import SETTING
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.spreadsheet import from_text

Frame = Any
"""A ``pandas.DataFrame``."""


@dataclass(frozen=True, eq=False)
class SavedSweep:
    """All that a sweep's report shows."""

    name: str
    samples: int
    runs: int
    seeds: int
    errors: list[str]
    """One for each failed run."""
    measure: str
    """``acc`` where the input had true labels, else ``quality``."""
    rows: Frame
    """Per setting that has a score: ``SETTING`` as text, empty where it does not apply; score, spread and failed."""
    choices: list[Choice]

    @property
    def score(self) -> str:
        """The measure, in words."""
        return "accuracy" if self.measure == "acc" else "quality"

    @property
    def picker(self) -> str:
        """What a best setting owes to the true labels."""
        return "picked with the true labels" if self.measure == "acc" else "picked by quality, without labels"

    def varied(self, column: str) -> list[str]:
        """The methods that have several values of this setting."""
        counts = self.rows.groupby("method", sort=False)[column].nunique()
        return list(counts.index[counts > 1])

    def slice(self, method: str, free: Collection[str]) -> tuple[Frame, list[str]]:
        """A method's rows that differ only in ``free``, and in words how each other setting was fixed.

        A setting stays at its default where the sweep has that, so that the scores pick as little as possible.
        """
        rows, fixed, unsettled = self.rows[self.rows["method"] == method], [], []
        defaults = {"lambda": METHODS[method].defaults.get("lam"), "beta": METHODS[method].defaults.get("beta")}
        usual = {"without": "none", **{key: f"{value:g}" for key, value in defaults.items() if value}}
        for column in (column for column in SETTING if column not in free and rows[column].nunique() > 1):
            if column == "missing_ratio":
                ratios = ordered(self.rows[column])
                value, why = ratios[len(ratios) // 2], "the middle of those tried"
            else:
                value, why = usual.get(column, ""), "the default"
            if (rows[column] == value).any():
                rows = rows[rows[column] == value]
                fixed.append(f"{worded(column, value)} ({why})")
            else:
                unsettled.append(column)
        if unsettled:
            groups = [group for _, group in rows.groupby(unsettled, sort=False)]
            rows = max(groups, key=lambda group: (len(group), -group["failed"].sum(), group["score"].mean()))
            values = ", ".join(worded(column, rows[column].iloc[0]) for column in unsettled)
            fixed.append(f"{values} (the best on average, {self.picker})")
        return rows, fixed


def worded(column: str, value: str) -> str:
    """A setting as a sentence names it."""
    if column == "without":
        return "the full model" if value == "none" else f"without {value}"
    return value if column == "method" else f"{column.replace('_', ' ')} {value}"


def ordered(values: Any) -> list[str]:
    """The distinct values of a numeric setting, rising, with ``auto`` last."""
    return sorted(set(values), key=lambda value: float("inf") if value in (AUTO, "") else float(value))


def read_sweep(folder: Path) -> SavedSweep:
    """Read a sweep folder."""
    manifest = read_manifest(folder)
    require_files(folder, ("results.csv", "summary.csv"), "sweep")
    with reading(folder / "sweep.json", "bacdl sweep record"):
        name, samples = str(manifest["input"]["name"]), int(manifest["input"]["samples"])
        choices = [read_choice(stored) for stored in manifest["k_evidence"] or ()]
    with reading(path := folder / "results.csv", "bacdl result table"):
        results = pd.read_csv(path, dtype=str, na_filter=False)
        errors = [from_text(error) for error in results["error"][results["status"] != "ok"]]
        seeds = results["seed"].nunique()
    if len(errors) == len(results):
        raise InputError(f"no run in {folder} has succeeded, so there is nothing to report; see {path}")
    with reading(path := folder / "summary.csv", "bacdl summary table"):
        summary = pd.read_csv(path, dtype=dict.fromkeys(SETTING, str))
        require(summary["runs"].sum() == len(results), "it does not count the runs of results.csv")
        measure = "acc" if summary["acc_mean"].notna().any() else "quality"
        numbers = {"score": f"{measure}_mean", "spread": f"{measure}_std", "failed": "failed"}
        numbers |= {key: f"{key}_mean" for key in ("acc", "nmi", "quality", "stability", "seconds")}
        rows = (
            summary[list(SETTING)].fillna("").assign(**{key: summary[at].astype(float) for key, at in numbers.items()})
        )
        rows = rows[rows["score"].notna()]
        require(len(rows) and rows["method"].isin(list(METHODS)).all(), "it has no scores, or an unknown method")
        require(not rows.duplicated(list(SETTING)).any(), "a setting has two rows")
        rows["missing_ratio"].astype(float)
        for column in ("k", "lambda", "beta", "anchors"):
            ordered(rows[column])
    return SavedSweep(name, samples, len(results), seeds, errors, measure, rows, choices)
