"""What ``cluster`` and ``predict`` print."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rich.table import Table

from bacdl_cli.commands import output

if TYPE_CHECKING:
    from bacdl_cli.core.methods.default.choose_k import Choice
    from bacdl_cli.core.methods.predictors.base import Prediction

LINES_AT_ONCE = 65536
SHOWN_CLUSTERS = 30
BAR = 24


def print_labels(prediction: "Prediction") -> None:
    """One integer a line."""
    for start in range(0, len(prediction.labels), LINES_AT_ONCE):
        sys.stdout.write("\n".join(map(str, prediction.labels[start : start + LINES_AT_ONCE].tolist())) + "\n")


def per_sample(prediction: "Prediction", ids: Sequence[str] | None) -> dict[str, Any]:
    """The samples' part of a JSON result."""
    confidence = prediction.confidence.astype(float).round(4).tolist()
    return {"labels": prediction.labels.tolist(), "confidence": confidence, "sample_ids": ids}


def print_clusters(prediction: "Prediction") -> None:
    """A table of the clusters' sizes and mean confidence."""
    import numpy as np

    sizes = np.bincount(prediction.labels + 1)
    confidence = np.bincount(prediction.labels + 1, prediction.confidence) / np.maximum(sizes, 1)
    table = _table("cluster", "samples", "confidence")
    table.add_column()
    used = np.flatnonzero(sizes)
    for i in used[:SHOWN_CLUSTERS]:
        bar = "█" * max(1, round(BAR * sizes[i] / sizes.max()))
        table.add_row(str(i - 1) if i else "no view", f"{sizes[i]:,}", f"{confidence[i]:.2f}", bar)
    if len(used) > SHOWN_CLUSTERS:
        table.add_row(f"{len(used) - SHOWN_CLUSTERS} more", f"{sizes[used[SHOWN_CLUSTERS:]].sum():,}")
    output.out().print("", table)


def print_views(views: Sequence[dict[str, Any]]) -> None:
    """A table of the views' weights."""
    table = _table("view", "observed", "weight")
    table.columns[0].justify = "left"
    for view in views:
        table.add_row(view["view"], f"{view['observed']:,}", f"{view['a']:.2f}")
    output.out().print("", table)


def print_evidence(choice: "Choice") -> None:
    """On standard error, the scores of every candidate for k."""
    table = _table("k", "modularity", "silhouette", "gap", "score")
    table.add_column()
    best = max(row.score for row in choice.evidence) or 1
    for row in choice.evidence:
        numbers = (f"{value:.3f}" for value in (row.modularity, row.silhouette, row.gap, row.score))
        bar = "█" * round(BAR * row.score / best)
        chosen = row.k == choice.k
        table.add_row(str(row.k), *numbers, bar + " chosen" * chosen, style="bold" if chosen else None)
    output.err().print(table)
    output.notices([f"k = {choice.k} {choice.reason}; -k sets it", choice.comparison], quiet=False)


def _table(*titles: str) -> Table:
    table = Table(box=None, header_style="bold", pad_edge=False)
    for title in titles:
        table.add_column(title, justify="right")
    return table
