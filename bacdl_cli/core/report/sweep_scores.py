"""One data set's mean scores in a sweep, and the slices of them that a figure can show."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from pandas import DataFrame

from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.methods.settings import AUTO
from bacdl_cli.core.report.measures import MEASURES
from bacdl_cli.core.sweep.results import SETTING


@dataclass(frozen=True, eq=False)
class SetScores:
    """The settings that have a score on one data set."""

    name: str
    measure: str
    """``acc`` where the data set had true labels, else ``quality``."""
    rows: DataFrame
    """Per setting: ``SETTING`` as text, empty where it does not apply; score, spread, failed, unclear, ``MEASURES``."""
    repeats: int
    repeated: str
    """What a repeat is: ``seeds``, ``folds``, or ``runs`` for both."""

    @property
    def score(self) -> str:
        """The measure, in words."""
        return MEASURES[self.measure].words

    @property
    def picker(self) -> str:
        """What a best setting owes to the true labels."""
        return "picked with the true labels" if self.measure == "acc" else "picked by quality, without labels"

    @property
    def methods(self) -> list[str]:
        """In the sweep's order."""
        return list(self.rows["method"].unique())

    def varied(self, column: str) -> list[str]:
        """The methods that have several values of this setting."""
        counts = self.rows.groupby("method", sort=False)[column].nunique()
        return list(counts.index[counts > 1])

    def slice(self, method: str, free: Collection[str]) -> tuple[DataFrame, list[str]]:
        """A method's rows that differ only in ``free``, and in words how each other setting was fixed.

        A setting stays at its default where the sweep has that, so that the scores pick as little as possible.
        """
        rows, fixed, unsettled = self.rows[self.rows["method"] == method], [], []
        of_method = METHODS[method].defaults if method in METHODS else {}
        defaults = {"lambda": of_method.get("lam"), "beta": of_method.get("beta")}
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
    return value if column in ("method", "parameters") else f"{column.replace('_', ' ')} {value}"


def ordered(values: Any) -> list[str]:
    """The distinct values of a numeric setting, rising, with ``auto`` last."""
    return sorted(set(values), key=lambda value: float("inf") if value in (AUTO, "") else float(value))
