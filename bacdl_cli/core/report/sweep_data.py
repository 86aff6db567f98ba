"""A sweep folder of any format, read and checked, and the slices of its scores that a figure can show."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
from pandas import DataFrame

from bacdl_cli.core.legacy.folders import upgraded_sweep_table
from bacdl_cli.core.methods.settings import AUTO, METHODS
from bacdl_cli.core.report.phrases import SCORES
from bacdl_cli.core.runs.read import SavedChoice, read_choice, require, require_files
from bacdl_cli.core.sweep.results import SETTING, is_unclear
from bacdl_cli.core.sweep.store import RUNS, Manifest, read_manifest
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.messages import counted
from bacdl_cli.core.utils.spreadsheet import from_text


@dataclass(frozen=True)
class Measure:
    """A column by which methods can be compared: its name in a sentence, and how to read and print it."""

    words: str
    needs: str = ""
    """What a sweep must have had for the column to be filled."""
    lower_is_better: bool = False
    decimals: int = 3
    factor: int = 1
    is_tested: bool = True
    """False where runs in one process repeat each other, so that any difference would be significant."""

    @property
    def sign(self) -> int:
        """The factor that makes a higher value the better one."""
        return -1 if self.lower_is_better else 1

    def text(self, value: float) -> str:
        """A value as a table prints it."""
        return f"{value * self.factor:z.{self.decimals}f}"


MEASURES = {
    **{key: Measure(words, "true labels") for key, words in SCORES.items()},
    "quality": Measure("quality"),
    "stability": Measure("stability", "several seeds or --resamples"),
    "pac": Measure("PAC", "--resamples", lower_is_better=True),
    "seconds": Measure("seconds", lower_is_better=True, decimals=2),
    "peak_mb": Measure("peak MB", "a later release of bacdl", lower_is_better=True, decimals=0, is_tested=False),
}


@dataclass(frozen=True, eq=False)
class SetScores:
    """The settings that have a score on one data set."""

    name: str
    metric: str
    """The key of the measure that is shown."""
    picked_by: str
    """``acc`` where the data set had true labels, else ``quality``. It is the same whatever measure is shown."""
    rows: DataFrame
    """The data set's rows of ``SavedSweep.summary``, with the metric's mean as ``score`` and its sd as ``spread``."""
    repeats: int
    repeated: str
    """What a repeat is: ``seeds``, ``folds``, or ``runs`` for both."""

    @property
    def measure(self) -> Measure:
        """The measure that is shown."""
        return MEASURES[self.metric]

    @property
    def methods(self) -> list[str]:
        """The methods, in the sweep's order."""
        return list(self.rows["method"].unique())

    def varied(self, column: str) -> list[str]:
        """The methods that have several values of this setting."""
        counts = self.rows.groupby("method", sort=False)[column].nunique()
        return list(counts.index[counts > 1])

    def slice(self, method: str, free: Collection[str] = ()) -> tuple[DataFrame, list[str]]:
        """A method's rows that differ only in the ``free`` settings, and in words how each other setting was fixed.

        A setting stays at its default where the sweep has that, so that the scores pick as little as possible.
        """
        rows = self.rows[self.rows["method"] == method]
        fixed, unsettled = [], []
        for column in SETTING:
            if column in free or rows[column].nunique() == 1:
                continue
            value, reason = self._usual_value(method, column)
            if (rows[column] == value).any():
                rows = rows[rows[column] == value]
                fixed.append(f"{worded(column, value)} ({reason})")
            else:
                unsettled.append(column)
        if unsettled:
            groups = [group for _, group in rows.groupby(unsettled, sort=False)]
            rows = max(groups, key=lambda group: (len(group), -group["failed"].sum(), group[self.picked_by].mean()))
            values = ", ".join(worded(column, rows[column].iloc[0]) for column in unsettled)
            fixed.append(f"{values} (the best on average, {how_picked(self.picked_by)})")
        return rows, fixed

    def _usual_value(self, method: str, column: str) -> tuple[str, str]:
        if column == "missing_ratio":
            ratios = ordered(self.rows[column])
            return ratios[len(ratios) // 2], "the middle of those tried"
        defaults = METHODS[method].defaults if method in METHODS else {}
        numbers = {"lambda": defaults.get("lam"), "beta": defaults.get("beta")}
        usual = {"without": "none"} | {name: f"{value:g}" for name, value in numbers.items() if value}
        return usual.get(column, ""), "the default"


@dataclass(frozen=True, eq=False)
class SavedSweep:
    """All that a sweep's report shows. In its tables a setting is text, and empty where it does not apply."""

    folder: Path
    is_quality_joint: bool
    """Whether quality was judged on one graph of all views, and not on each view's own."""
    scheme: str
    samples: dict[str, int]
    """For each data set that could be read."""
    classes: dict[str, int]
    """For each data set whose number of true classes is known."""
    results: DataFrame
    """A row for each run: the setting with the k that was asked for, ``ok``, and ``MEASURES`` as numbers."""
    summary: DataFrame
    """A row for each setting: ``failed``, ``unclear``, and each measure's mean under its key, beside its ``_std``."""
    choices: dict[str, list[SavedChoice]]
    """For each data set, the estimates of k."""
    warnings: list[str]
    quoted: tuple[str, ...] = ()
    """The methods whose scores come from ``--add``. Both tables have their rows."""

    @property
    def measure(self) -> str:
        """``acc`` if some data set had true labels, else ``quality``."""
        return "acc" if self.summary["acc"].notna().any() else "quality"

    @property
    def names(self) -> list[str]:
        """Every data set, in the sweep's order."""
        return list(self.results["dataset"].unique())

    @property
    def methods(self) -> list[str]:
        """Every method, in the sweep's order."""
        return list(self.results["method"].unique())

    @cached_property
    def given_ratios(self) -> dict[str, float]:
        """The measured missing ratio of each data set that was incomplete as given, and was run so."""
        as_given = self.results[self.results["missing_ratio"].astype(float) == 0]
        measured = _numbers(as_given[f"missing_{self.scheme}"]).groupby(as_given["dataset"], sort=False).mean()
        return {name: float(ratio) for name, ratio in measured.items() if ratio > 0}

    def label(self, method: str) -> str:
        """A method's name in a table or a figure."""
        return f"{method} (quoted)" if method in self.quoted and not method.endswith("(quoted)") else method

    def scores(self, metric: str | None = None) -> list[SetScores]:
        """The data sets that have this measure. Without one, each has its accuracy, or else its quality."""
        sets = []
        for name, rows in self.summary.groupby("dataset", sort=False):
            picked_by = "acc" if rows["acc"].notna().any() else "quality"
            shown = metric or picked_by
            rows = rows.assign(score=rows[shown], spread=rows[f"{shown}_std"]).dropna(subset="score")
            runs = self.results[(self.results["dataset"] == name) & ~self.results["method"].isin(self.quoted)]
            repeats = runs[["fold", "seed"]].drop_duplicates()
            varied = [f"{column}s" for column in ("seed", "fold") if repeats[column].nunique() > 1]
            if len(rows):
                sets.append(
                    SetScores(name, shown, picked_by, rows, len(repeats), varied[0] if len(varied) == 1 else "runs")
                )
        return sets

    def courses(self, setting: DataFrame) -> list[tuple[list[float], dict[str, float]]]:
        """For each run of these rows of the summary that kept them: its loss by iteration, and its views' weights."""
        keys = ["dataset", *SETTING]
        runs = self.results[self.results["ok"]].merge(setting[keys], on=keys)
        courses = []
        for name in runs["run"].dropna():
            path = self.folder / RUNS / Path(name).name / "result.json"
            if path.is_file():
                with reading(path, "result of a sweep's run"):
                    stored = json.loads(path.read_bytes())["measures"]
                    weights = {view: float(weight) for view, weight in stored.get("weights", {}).items()}
                    courses.append((list(map(float, stored.get("losses", ()))), weights))
        return courses


def read_sweep(folder: Path) -> SavedSweep:
    """Read a sweep folder."""
    manifest = read_manifest(folder)
    require_files(folder, ("results.csv", "summary.csv"), "sweep")
    with reading(folder / "sweep.json", "bacdl sweep record"):
        samples = {str(each["name"]): int(each["samples"]) for each in manifest["datasets"] if each["samples"]}
        classes = {str(each["name"]): int(each["classes"]) for each in manifest["datasets"] if each["classes"]}
        choices: dict[str, list[SavedChoice]] = {}
        for stored in manifest["k_evidence"] or ():
            choices.setdefault(stored["dataset"], []).append(read_choice(stored))
        warnings = list(map(str, manifest["warnings"]))
        planned = int(manifest.get("planned", 0))
    results = _results(folder / "results.csv", manifest)
    if not results["ok"].any():
        raise InputError(f"no run in {folder} has succeeded, so there is nothing to report; see its results.csv")
    summary = _summary(folder / "summary.csv", manifest, len(results))

    if failed := int((~results["ok"]).sum()):
        warnings.insert(0, f"{failed:,} of {counted(len(results), 'run')} failed")
    if planned > len(results):
        warnings.insert(0, f"the sweep was stopped after {len(results):,} of {planned:,} runs; its command resumes it")
    is_joint = manifest.get("joint_quality", False)
    scheme = manifest["missing_scheme"]
    return SavedSweep(folder, is_joint, scheme, samples, classes, results, summary, choices, warnings)


def _results(path: Path, manifest: Manifest) -> DataFrame:
    with reading(path, "bacdl result table"):
        table = _table(path, manifest)
        table = table.assign(**{key: _numbers(table[key]) for key in MEASURES})
        table = table.assign(ok=table["status"] == "ok", k=table["k_asked"], error=table["error"].map(from_text))
        require(not table.duplicated(["dataset", *SETTING, "fold", "seed"]).any(), "a run has two rows")
        _require_numeric_settings(table)
    return table


def _summary(path: Path, manifest: Manifest, runs: int) -> DataFrame:
    with reading(path, "bacdl summary table"):
        table = _table(path, manifest)
        require(table["runs"].astype(int).sum() == runs, "it does not count the runs of results.csv")
        require(not table.duplicated(["dataset", *SETTING]).any(), "a setting has two rows")
        _require_numeric_settings(table)
        summary = table[["dataset", *SETTING]].assign(
            **{key: _numbers(table[f"{key}_mean"]) for key in MEASURES},
            **{f"{key}_std": _numbers(table[f"{key}_std"]) for key in MEASURES},
            failed=table["failed"].astype(int),
            unclear=[is_unclear(row) for row in table.to_dict("records")],
        )
        require(summary["quality"].notna().any(), "it has no scores")
    return summary


def _table(path: Path, manifest: Manifest) -> DataFrame:
    table = upgraded_sweep_table(pd.read_csv(path, dtype=str, na_filter=False), manifest)
    return table.assign(dataset=table["dataset"].map(from_text), method=table["method"].map(from_text))


def _numbers(column: DataFrame) -> DataFrame:
    return column.where(column != "").astype(float)


def _require_numeric_settings(table: DataFrame) -> None:
    table["missing_ratio"].astype(float)
    for column in ("k", "lambda", "beta", "anchors"):
        ordered(table[column])


def metric_key(sweep: SavedSweep, asked: str) -> str:
    """The key of the measure that ``--metric`` names."""
    keys = {name.lower(): key for key, measure in MEASURES.items() for name in (key, measure.words)}
    if asked.lower() not in keys:
        raise InputError(f"--metric takes {', '.join(MEASURES)}, not {asked!r}")
    key = keys[asked.lower()]
    if sweep.results[key].isna().all():
        measure = MEASURES[key]
        raise InputError(f"this sweep has no {measure.words}, which needs {measure.needs}; try --metric quality")
    return key


def how_picked(metric: str) -> str:
    """What a setting that is best by this measure owes to the true labels."""
    return "picked with the true labels" if metric in SCORES else f"picked by {MEASURES[metric].words}, without labels"


def worded(column: str, value: str) -> str:
    """A setting as a sentence names it."""
    if column == "without":
        return "the full model" if value == "none" else f"without {value}"
    return value if column in ("method", "parameters") else f"{column.replace('_', ' ')} {value}"


def ordered(values: Iterable[str]) -> list[str]:
    """The distinct values of a numeric setting, rising, with ``auto`` last."""
    return sorted(set(values), key=lambda value: float("inf") if value in (AUTO, "") else float(value))
