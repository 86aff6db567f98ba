"""``bacdl inspect``: show how the input is read."""

from typing import Any

from rich.table import Table

from bacdl_cli.commands import console
from bacdl_cli.commands.options import InputFlags, Inputs, Json, Quiet
from bacdl_cli.core.utils.messages import counted, listed

SHOWN_PATTERNS = 8
SHOWN_OVERLAPS = 8


def inspect(inputs: Inputs, reading: InputFlags, as_json: Json = False, quiet: Quiet = False) -> None:
    """Show how the input is read: views, missing samples, classes.

    INPUT is one .mat, .npz, .zarr or .h5mu, or a table or .h5ad per view. All commands that read views take these.

    \b
    bacdl inspect data.mat
    bacdl inspect data.mat --mask folds.mat --fold 1
    bacdl inspect rna.csv protein.csv --labels subtypes.csv
    """
    from bacdl_cli.core.analysis.summary import summarize
    from bacdl_cli.core.io.load import load
    from bacdl_cli.core.utils.parallel import threads

    with threads():
        summary = summarize(load(inputs, reading.options()))
    console.notices(summary["notices"], quiet)
    if summary["problem"]:
        console.warn(f"this cannot be clustered: {summary['problem']}")
    if as_json:
        console.print_json(summary)
    else:
        _show(summary)


def _table(first: str, *others: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column(first, overflow="fold")
    for name in others:
        table.add_column(name, justify="right", overflow="fold")
    return table


def _show(summary: dict[str, Any]) -> None:
    screen = console.out()
    n = summary["samples"]
    views = summary["views"]
    classes = {None: "no labels", 1: "1 class"}.get(summary["classes"], f"{summary['classes']} classes")
    screen.print(f"{counted(n, 'sample')}, {counted(len(views), 'view')}, {classes}", style="bold")
    screen.print(
        f"{summary['complete']} samples have every view; "
        f"{summary['missing']['entries']:.1%} of sample-view pairs are missing\n"
    )
    table = _table("view", "features", "observed", "coverage", "all zero", "samples in", "stored")
    for view in views:
        cells = view["features"], view["observed"], f"{view['observed'] / n:.1%}", view["all_zero"]
        table.add_row(view["name"], *map(str, cells), view["samples_in"], "sparse" if view["sparse"] else "dense")
    screen.print(table)
    _show_scaling(views)
    if summary["complete"] < n:
        _show_gaps(summary)

    facts = dict(summary["roles"])
    if summary["class_sizes"]:
        facts["classes"] = listed((f"{name} ({size})" for name, size in summary["class_sizes"].items()), 12)
    if summary["normalized"] != "none":
        facts["normalized"] = summary["normalized"]
    table = _table("read as")
    table.add_column("from", overflow="fold")
    for role, source in facts.items():
        table.add_row(role, source)
    screen.print("", table)


def _show_scaling(views: list[dict[str, Any]]) -> None:
    table = _table("view")
    for title in ("holds", "scaled by the default method"):
        table.add_column(title, overflow="fold")
    for view in views:
        steps = [view["scaling"]]
        if view["all_zero"]:
            steps.append("all-zero samples are " + ("missing" if view["zero_rows"] == "missing" else "values"))
        if view["panels"]:
            steps.append("blocks of empty cells are missing")
        table.add_row(view["name"], view["kind"], "; ".join(steps))
    console.out().print("", table)


def _show_gaps(summary: dict[str, Any]) -> None:
    screen = console.out()
    names = [view["name"] for view in summary["views"]]
    if 1 < len(names) <= SHOWN_OVERLAPS:
        table = _table("samples in both", *names)
        for name, counts in zip(names, summary["overlap"], strict=True):
            table.add_row(name, *map(str, counts))
        screen.print("", table)
    table = _table("views missing", "samples")
    shown = summary["patterns"][:SHOWN_PATTERNS]
    for pattern in shown:
        lacking = [name for name, seen in zip(names, pattern["observed"], strict=True) if not seen]
        table.add_row(listed(lacking, 12) or "none", str(pattern["samples"]))
    if rest := summary["samples"] - sum(pattern["samples"] for pattern in shown):
        table.add_row(counted(summary["pattern_count"] - len(shown), "other pattern"), str(rest))
    screen.print("", table)
