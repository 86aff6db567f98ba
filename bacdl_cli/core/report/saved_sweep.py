"""A sweep folder of any format, read and checked."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pandas import DataFrame

from bacdl_cli.core.report.measures import MEASURES
from bacdl_cli.core.report.sweep_scores import SetScores, ordered
from bacdl_cli.core.runs.read import SavedChoice, read_choice, require, require_files
from bacdl_cli.core.sweep.manifest import read_manifest
from bacdl_cli.core.sweep.results import SETTING, is_unclear
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.spreadsheet import from_text
from bacdl_cli.core.utils.wording import counted

_ADDED_LATER = ("parameters", "fold", "resamples", "pac", "pac_mean", "peak_mb", "peak_mb_mean")


@dataclass(frozen=True, eq=False)
class SavedSweep:
    """All that a sweep's report shows."""

    format_version: int
    samples: dict[str, int]
    """Per data set that could be read."""
    classes: dict[str, int]
    """Per data set whose number of true classes is known."""
    results: DataFrame
    """Per run: ``MEASURES`` as numbers, ``ok``, and the other columns as text, with the k that was asked for."""
    sets: list[SetScores]
    """The data sets on which some run succeeded."""
    choices: dict[str, list[SavedChoice]]
    """Per data set, the estimates of k."""
    warnings: list[str]

    @property
    def measure(self) -> str:
        """``acc`` if some data set had true labels, else ``quality``."""
        return "acc" if any(scores.measure == "acc" for scores in self.sets) else "quality"

    @property
    def names(self) -> list[str]:
        """Every data set, in the sweep's order."""
        return list(self.results["dataset"].unique())


def read_sweep(folder: Path) -> SavedSweep:
    """Read a sweep folder."""
    manifest = read_manifest(folder)
    require_files(folder, ("results.csv", "summary.csv"), "sweep")
    with reading(folder / "sweep.json", "bacdl sweep record"):
        only = str(manifest["input"]["name"])
        samples, classes = (
            {str(entry["name"]): int(entry[key]) for entry in manifest["datasets"] if entry[key]}
            for key in ("samples", "classes")
        )
        choices: dict[str, list[SavedChoice]] = {}
        for stored in manifest["k_evidence"] or ():
            choices.setdefault(stored.get("dataset", only), []).append(read_choice(stored))
        warnings, planned = list(map(str, manifest["warnings"])), int(manifest.get("planned", 0))
    with reading(path := folder / "results.csv", "bacdl result table"):
        results = _table(path, only)
        results = results.assign(**{key: _numbers(results[key]) for key in MEASURES})
        results = results.assign(
            ok=results["status"] == "ok", k=results["k_asked"], error=results["error"].map(from_text)
        )
        require(not results.duplicated(["dataset", *SETTING, "fold", "seed"]).any(), "a run has two rows")
        _require_numeric_settings(results)
    if not results["ok"].any():
        raise InputError(f"no run in {folder} has succeeded, so there is nothing to report; see {path}")
    with reading(path := folder / "summary.csv", "bacdl summary table"):
        summary = _table(path, only)
        require(summary["runs"].astype(int).sum() == len(results), "it does not count the runs of results.csv")
        require(not summary.duplicated(["dataset", *SETTING]).any(), "a setting has two rows")
        _require_numeric_settings(summary)
        every = (_scores(name, rows, results) for name, rows in summary.groupby("dataset", sort=False))
        sets = [scores for scores in every if len(scores.rows)]
        require(len(sets), "it has no scores")

    if failed := int((~results["ok"]).sum()):
        warnings.insert(0, f"{failed:,} of {counted(len(results), 'run')} failed")
    if planned > len(results):
        warnings.insert(0, f"the sweep was stopped after {len(results):,} of {planned:,} runs; its command resumes it")
    return SavedSweep(manifest["format_version"], samples, classes, results, sets, choices, warnings)


def _table(path: Path, only: str) -> DataFrame:
    """A table as text. One of format 1 gets the columns that it lacks, and the name of its ``only`` data set."""
    table = pd.read_csv(path, dtype=str, na_filter=False)
    table = table.assign(**{column: "" for column in _ADDED_LATER if column not in table})
    names = table["dataset"].map(from_text) if "dataset" in table else only
    return table.assign(dataset=names, method=table["method"].map(from_text))


def _numbers(column: DataFrame) -> DataFrame:
    return column.where(column != "").astype(float)


def _require_numeric_settings(table: DataFrame) -> None:
    table["missing_ratio"].astype(float)
    for column in ("k", "lambda", "beta", "anchors"):
        ordered(table[column])


def _scores(name: str, summary: DataFrame, results: DataFrame) -> SetScores:
    means = {key: _numbers(summary[f"{key}_mean"]) for key in MEASURES}
    measure = "acc" if means["acc"].notna().any() else "quality"
    rows = summary[list(SETTING)].assign(
        **means,
        score=means[measure],
        spread=_numbers(summary[f"{measure}_std"]),
        failed=summary["failed"].astype(int),
        unclear=[is_unclear(row) for row in summary.to_dict("records")],
    )
    repeats = results.loc[results["dataset"] == name, ["fold", "seed"]].drop_duplicates()
    repeated = "seeds" if repeats["fold"].nunique() == 1 else "folds" if repeats["seed"].nunique() == 1 else "runs"
    return SetScores(name, measure, rows[rows["score"].notna()], len(repeats), repeated)
