"""What ``cluster`` and ``predict`` print."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.table import Table

from bacdl_cli.commands import console

if TYPE_CHECKING:
    from bacdl_cli.core.methods.default.choose_k import Choice
    from bacdl_cli.core.runs.labelling import Form, Labelled, Tally

SHOWN_CLUSTERS = 30
SHOWN_K = 5
BAR = 24


def form(as_json: bool) -> "Form | None":
    """How each sample's label is to be printed. A terminal gets a summary instead."""
    if as_json:
        return "json"
    return None if sys.stdout.isatty() else "lines"


def print_as_lines(labelled: "Labelled") -> None:
    """One integer a line."""
    sys.stdout.writelines(labelled.text("lines"))


def print_as_json(labelled: "Labelled", before: Mapping[str, Any]) -> None:
    """One object: these members, then ``labels``, ``confidence`` and ``sample_ids``."""
    sys.stdout.write(json.dumps(before, allow_nan=False).removesuffix("}") + (", " if before else ""))
    sys.stdout.writelines(labelled.text("json"))
    sys.stdout.write("}\n")


def print_tally(tally: "Tally", stability: Mapping[str, Any] | None = None) -> None:
    """A table of the clusters' sizes and mean confidence; and their stability, from that part of run.json."""
    sizes = tally.sizes
    sums = {"confidence": tally.confidence} | ({"stability": tally.stability} if stability else {})
    table = _table("cluster", "samples", *sums)
    table.add_column()
    (used,) = sizes.nonzero()
    for i in used[:SHOWN_CLUSTERS]:
        means = (f"{total[i] / sizes[i]:.2f}" if i else "" for total in sums.values())
        bar = "█" * max(1, round(BAR * sizes[i] / sizes.max()))
        table.add_row(str(i - 1) if i else "no view", f"{sizes[i]:,}", *means, bar)
    if len(used) > SHOWN_CLUSTERS:
        table.add_row(f"{len(used) - SHOWN_CLUSTERS} more", f"{sizes[used[SHOWN_CLUSTERS:]].sum():,}")
    console.out().print("", table)
    if stability:
        console.out().print("", stability_in_words(stability), sep="\n")


def stability_in_words(stability: Mapping[str, Any]) -> str:
    """The figures for the whole run, and how to read them."""
    return (
        f"stability over {stability['resamples']} subsamples: "
        f"PAC {stability['pac']:.2f} (0 is best), ARI {stability['ari']:.2f} (1 is best)"
    )


def print_views(views: Sequence[dict[str, Any]]) -> None:
    """A table of each view's samples, its weight, and how well it tells the clusters alone."""
    table = _table("view", "observed", "weight", "support")
    table.columns[0].justify = "left"
    for view in views:
        support = "" if view["support"] is None else f"{view['support']:.2f}"
        table.add_row(view["view"], f"{view['observed']:,}", f"{view['weight']:.2f}", support)
    console.out().print("", table)
    console.out().print("Support is how well the view alone tells the clusters: 0 is chance, 1 is always.", style="dim")


def print_evidence(choice: "Choice") -> None:
    """On standard error, the measures and the score of the best candidates for k."""
    table = _table("k", "modularity", "silhouette", "score")
    table.add_column(no_wrap=True)
    best = max(row.score for row in choice.evidence)
    ranked = sorted(choice.evidence, key=lambda row: (row.k != choice.k, not row.separate, -row.score))
    for row in sorted(ranked[:SHOWN_K], key=lambda row: row.k):
        numbers = (f"{value:.3f}" for value in (row.modularity, row.silhouette, row.score))
        bar = "█" * round(BAR / 5 * row.score / best) if best > 0 else ""
        marks = (" separate" if row.separate else "") + (" chosen" if row.k == choice.k else "")
        table.add_row(str(row.k), *numbers, bar + marks, style="bold" if row.k == choice.k else None)
    console.err().print(table)
    console.notices([f"k = {choice.k} {choice.reason}; -k sets it"], quiet=False)


def _table(*titles: str) -> Table:
    table = Table(box=None, header_style="bold", pad_edge=False)
    for title in titles:
        table.add_column(title, justify="right")
    return table
