"""The record of a sweep of format 1 as today's."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame


def sweep_from_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """It had one data set, and only the built-in methods."""
    only = {"fold": None, "classes": None, "labels_digest": None, "error": None} | manifest["input"]
    return manifest | {"datasets": [only], "methods": [], "warnings": []}


def table_from_format_1(table: "DataFrame", dataset: str) -> "DataFrame":
    """results.csv or summary.csv, as text, with the columns that were added later."""
    measures = [f"{name}{suffix}" for name in ("pac", "peak_mb") for suffix in ("", "_mean", "_std")]
    added = dict.fromkeys(["parameters", "fold", "resamples", *measures], "") | {"dataset": dataset}
    return table.assign(**{column: value for column, value in added.items() if column not in table})
