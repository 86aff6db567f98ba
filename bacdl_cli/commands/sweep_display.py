"""A sweep's progress on standard error, and its best settings on standard output."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Table

from bacdl_cli.commands import console
from bacdl_cli.commands.console import require_one_of
from bacdl_cli.core.sweep.plan import Run
from bacdl_cli.core.sweep.results import FIT_SETTINGS, SETTING, Row, Tables
from bacdl_cli.core.sweep.study import Study, SweepProgress
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import counted

SHOWN_SETTINGS = 10
PLAIN_LINES = 5


class _Display(SweepProgress):
    """A bar on a terminal, and a line for each fifth of the runs off it."""

    def __init__(self, quiet: bool, verbose: bool) -> None:
        self.quiet = quiet
        self.verbose = verbose
        self.console = console.err()
        self.folder: Path | None = None
        self.total = self.saved = self.failed = 0
        self.since = time.perf_counter()
        self.bar = Progress(
            *(SpinnerColumn(style="cyan"), BarColumn(24), MofNCompleteColumn(), "runs", TimeElapsedColumn()),
            *("spent,", TimeRemainingColumn(), "left", TextColumn("{task.description}", style="red")),
            console=self.console,
            redirect_stdout=False,
        )

    def note(self, message: str) -> None:
        console.notices([message], self.quiet)

    def warn(self, message: str) -> None:
        console.warn(message)

    def began(self, folder: Path, total: int, reused: int) -> None:
        self.folder, self.total, self.saved = folder, total, reused
        self.note(f"{counted(total, 'run')} in {folder}" + (f", {reused} done already" if reused else ""))
        self.task = self.bar.add_task("", total=total, completed=reused)
        if self.console.is_interactive and not self.quiet and reused < total:
            self.bar.start()

    def ended(self, run: Run, error: str | None) -> None:
        self.saved += error is None
        self.failed += error is not None
        count = self.saved + self.failed
        failures = f"{self.failed} failed" if self.failed else ""
        self.bar.update(self.task, completed=count, description=failures)
        due = count * PLAIN_LINES // self.total > (count - 1) * PLAIN_LINES // self.total
        if self.verbose:
            where = f"{run.dataset}, missing ratio {run.ratio:g}, seed {run.settings.seed}"
            self.console.print(f"{count} of {self.total}: {run.name} on {where}: {error or 'ok'}", soft_wrap=True)
        elif due and not (self.quiet or self.console.is_interactive):
            seconds = time.perf_counter() - self.since
            self.console.print(f"{count} of {self.total} runs: {seconds:.1f} s{failures and ', '}{failures}")


@contextmanager
def following(quiet: bool, verbose: bool) -> Iterator[SweepProgress]:
    """Show the progress of the sweep inside the block. If that is cut short, it says what was kept."""
    require_one_of(quiet, verbose)
    display = _Display(quiet, verbose)
    try:
        try:
            yield display
        finally:
            display.bar.live.stop()
    except (KeyboardInterrupt, OSError, InputError):
        if display.folder:
            display.note(
                f"{display.saved} of {display.total} runs are saved; run it again, without --force, for the rest"
            )
        raise


def print_study(study: Study) -> None:
    """The leading settings, or of several data sets and ratios the best in each; then where to go next."""
    tables = study.tables
    picks = [pick for pick in tables.best() if pick["by_quality"]]
    if len(picks) == 1:
        _print_pick(tables, picks[0])
    elif picks:
        _print_overview(tables, picks)
    _line(f"Tables: {study.folder / 'results.csv'} and summary.csv")
    if len(picks) == 1 and picks[0]["clear"]:
        best = picks[0]["by_stability"] or picks[0]["by_quality"]
        _line(f"Labels: {study.folder / _best_run(tables, best)['labels']}")
    if picks:
        compares = len({row["method"] for row in tables.summary}) > 1
        table = " (--table latex prints the comparison)" if compares else ""
        _line(f"Next:   bacdl report {shlex.quote(str(study.folder))}{table}")


def _best_run(tables: Tables, setting: Row) -> Row:
    """The run of the highest quality among the repeats of one setting, which is a row of the summary."""
    finished = [run | {"k": run["k_asked"]} for run in tables.results if run["labels"]]
    repeats = [run for run in finished if all(run[name] == setting[name] for name in ("dataset", *SETTING))]
    return max(repeats, key=lambda run: run["quality"])


def _print_overview(tables: Tables, picks: list[Row]) -> None:
    """One row for each data set and missing ratio."""
    by = "stability" if picks[0]["by_stability"] else "quality"
    has_labels = any(pick["by_true_labels"] for pick in picks)
    varied = [name for name in SETTING if name != "missing_ratio" and _varies(tables.summary, name)]
    table = Table(box=None, header_style="bold", pad_edge=False)
    titles = ["data set", "missing", f"best by {by}", *(["most accurate", "acc"] if has_labels else [])]
    for title in titles:
        table.add_column(title, overflow="fold")
    for pick in picks:
        best = pick["by_stability"] or pick["by_quality"]
        cells = [pick["dataset"], _missing(best), _in_words(best, varied) if pick["clear"] else "no clear structure"]
        if most_accurate := pick["by_true_labels"]:
            cells += [_in_words(most_accurate, varied), _measure(most_accurate, "acc")]
        table.add_row(*cells)
    console.out().print(table, "")


def _varies(rows: list[Row], name: str) -> bool:
    """Whether some method has several values of this setting on one data set. The method itself always counts."""
    methods = {(row["dataset"], row["method"]) for row in rows}
    return name == "method" or len({(row["dataset"], row["method"], row[name]) for row in rows}) > len(methods)


def _missing(row: Row) -> str:
    """The missing ratio; for data that were incomplete already, the measured share of samples that lack a view."""
    if row["missing_ratio"] or not row["missing_samples_mean"]:
        return f"{row['missing_ratio']:g}"
    return f"{row['missing_samples_mean']:.2f}, as given"


def _print_pick(tables: Tables, pick: Row) -> None:
    title = f"Missing ratio {_missing(pick['by_quality'])}"
    steadiest = pick["by_stability"]
    truest = pick["by_true_labels"]
    ranked = tables.ranked(pick["dataset"], pick["missing_ratio"], "pac" if steadiest else "quality")
    methods = {row["method"] for row in ranked}
    most = max(SHOWN_SETTINGS, len(methods))
    some = f"the first {most} of " if most < len(ranked) else ""
    by = "stability under resampling" if steadiest else "quality"
    console.out().print(f"{title}: {some}{counted(len(ranked), 'setting')}, by {by}", style="bold")
    varied = [name for name in (*FIT_SETTINGS, "parameters") if _varies(ranked, name)]
    console.out().print(_table(ranked[:most], ["method", *varied] if len(methods) > 1 or not varied else varied))
    if len(ranked) > 1:
        best = ranked[0]
        if not pick["clear"]:
            _line("No setting is named best without labels: the runs found no clear structure.")
        elif steadiest:
            _line(f"Best by stability, which uses no labels (PAC {best['pac_mean']:.3f}):\n  {_flags(best)}")
        else:
            _line(f"Best by quality, which uses no labels ({best['quality_mean']:.3f}):\n  {_flags(best)}")
        if truest:
            _line(f"Best by accuracy, picked with the true labels ({truest['acc_mean']:.3f}):\n  {_flags(truest)}")
    _line("")


def _line(text: str) -> None:
    console.out().print(text, soft_wrap=True)


def _table(rows: list[Row], varied: list[str]) -> Table:
    measures = [
        name for name in ("pac", "quality", "stability", "acc") if any(row[f"{name}_mean"] is not None for row in rows)
    ]
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for name in (*varied, *measures):
        side: Any = "left" if name in ("method", "without") else "right"
        table.add_column(name, justify=side, overflow="fold", no_wrap=name != "without")
    for row in rows:
        table.add_row(*(_text(row[name]) for name in varied), *(_measure(row, name) for name in measures))
    return table


def _measure(row: Row, name: str) -> str:
    mean = row[f"{name}_mean"]
    spread = row[f"{name}_std"]
    if mean is None:
        return ""
    return f"{mean:.3f}" + (f" ±{spread:.3f}" if name == "acc" and spread is not None else "")


def _text(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _in_words(row: Row, names: list[str]) -> str:
    """These parts of a setting, such as ``cbg, lambda 0.1``."""
    given = {name: _text(row[name]) for name in names if row[name] not in (None, "none")}
    return ", ".join(text if name in ("method", "parameters") else f"{name} {text}" for name, text in given.items())


def _flags(row: Row) -> str:
    """The setting as flags."""
    given = [name for name in ("method", *FIT_SETTINGS) if row[name] not in (None, "none")]
    flags = [f"{'-' if name == 'k' else '--'}{name} {shlex.quote(_text(row[name]))}" for name in given]
    keywords = (shlex.quote(f"{row['method']}.{pair}") for pair in (row["parameters"] or "").split())
    return " ".join([*flags, *(f"--param {keyword}" for keyword in keywords)])
