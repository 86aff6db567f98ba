"""A fit's progress on standard error: live on a terminal, a few plain lines off it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from bacdl_cli.commands import output
from bacdl_cli.core.utils.progress import SILENT, Progress, Step

SHOWN_STEPS = 6
SHOWN_WEIGHTS = 6


class _Stages(Progress):
    """Keeps the stages with their times, and the iterations."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.done: list[tuple[str, float, list[Step]]] = []
        self.current: tuple[str, float, list[Step]] | None = None

    def stage(self, name: str) -> None:
        self.end()
        self.current = (name, time.perf_counter(), [])

    def step(self, step: Step) -> None:
        if self.current:
            self.current[2].append(step)

    def note(self, message: str) -> None:
        output.note(message, self.console)

    def end(self) -> None:
        if self.current:
            (name, began, steps), self.current = self.current, None
            self.done.append((name, time.perf_counter() - began, steps))


class _Plain(_Stages):
    def end(self) -> None:
        running = self.current
        super().end()
        if running:
            name, seconds, steps = self.done[-1]
            ending = f", {steps[-1].iteration} iterations, loss {steps[-1].loss:.6g}" if steps else ""
            self.console.print(f"{name}: {seconds:.1f} s{ending}", soft_wrap=True)


class _Live(_Stages):
    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self.spinner = Spinner("line" if console.options.ascii_only else "dots", style="cyan")

    def __rich__(self) -> RenderableType:
        grid = Table.grid(padding=(0, 1))
        current = self.current
        for name, seconds, steps in list(self.done):
            grid.add_row(Text("✓", "green"), Text.assemble(f"{name:20}", (f"{seconds:5.1f} s", "dim")))
            if len(steps) > 1:
                grid.add_row("", _iterations(steps, 1))
        if current:
            name, began, steps = current
            grid.add_row(self.spinner, Text.assemble(f"{name:20}", (f"{time.perf_counter() - began:5.1f} s", "dim")))
            if steps:
                grid.add_row("", _iterations(list(steps), SHOWN_STEPS))
        return grid


def _iterations(steps: list[Step], count: int) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for title, width in (("iteration", 9), ("loss", 11), ("change", 7)):
        table.add_column(title, justify="right", min_width=width)
    table.add_column("view weights", no_wrap=True)
    for i in range(max(len(steps) - count, 0), len(steps)):
        step = steps[i]
        weights = " ".join(f"{weight:.2f}" for weight in step.weights[:SHOWN_WEIGHTS])
        more = " …" if len(step.weights) > SHOWN_WEIGHTS else ""
        change = f"{step.change_from(steps[i - 1]):.1e}" if i else ""
        table.add_row(str(step.iteration), f"{step.loss:.6g}", change, weights + more)
    return table


@contextmanager
def showing_progress(quiet: bool) -> Iterator[Progress]:
    """A listener for the stages and iterations run inside the block."""
    console = output.err()
    if quiet:
        yield SILENT
    elif console.is_interactive:
        live = _Live(console)
        with Live(live, console=console, refresh_per_second=12, redirect_stdout=False):
            yield live
            live.end()
    else:
        plain = _Plain(console)
        yield plain
        plain.end()
