"""A fit's progress on standard error: a line for each stage, and on a terminal or on request for each iteration."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from bacdl_cli.commands import output
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.progress import SILENT, Progress, Step

SHOWN_WEIGHTS = 6


class _Display(Progress):
    """Prints each stage as it ends. On a terminal, a spinner under those lines names the stage that is running."""

    def __init__(self, console: Console, shows_iterations: bool) -> None:
        self.console = console
        self.shows_iterations = shows_iterations
        self.spinner = Spinner("line" if console.options.ascii_only else "dots", style="cyan")
        self.name = ""
        self.began = time.perf_counter()
        self.last_step: Step | None = None

    def stage(self, name: str) -> None:
        self.end()
        self.name, self.began, self.last_step = name, time.perf_counter(), None

    def step(self, step: Step) -> None:
        before, self.last_step = self.last_step, step
        if not self.shows_iterations:
            return
        change = f"{step.change_from(before):.1e}" if before else "-"
        weights = " ".join(f"{weight:.2f}" for weight in step.weights[:SHOWN_WEIGHTS])
        more = " …" if len(step.weights) > SHOWN_WEIGHTS else ""
        line = f"  iteration {step.iteration:>3}  loss {step.loss:<12.6g} change {change:7}  view weights {weights}"
        self.console.print(line + more, style="dim", soft_wrap=True)

    def note(self, message: str) -> None:
        output.note(message, self.console)

    def end(self) -> None:
        """Print the stage that was running."""
        name, self.name = self.name, ""
        if not name:
            return
        if self.console.is_interactive:
            self.console.print(Text.assemble(("✓ ", "green"), self._timed(name)))
        else:
            last = self.last_step
            ending = f", {last.iteration} iterations, loss {last.loss:.6g}" if last else ""
            self.console.print(f"{name}: {time.perf_counter() - self.began:.1f} s{ending}", soft_wrap=True)

    def __rich__(self) -> RenderableType:
        self.spinner.update(text=self._timed(self.name or "Reading"))
        return self.spinner

    def _timed(self, name: str) -> Text:
        return Text.assemble(f"{name:22}", (f"{time.perf_counter() - self.began:5.1f} s", "dim"))


class Notes(Progress):
    """Prints only the notes, for a command that has no stages."""

    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet

    def note(self, message: str) -> None:
        output.notices([message], self.quiet)


def require_one_of(quiet: bool, verbose: bool) -> None:
    """Refuse both flags at once."""
    if quiet and verbose:
        raise InputError("--quiet and --verbose contradict each other; give one")


@contextmanager
def showing_progress(quiet: bool, verbose: bool) -> Iterator[Progress]:
    """Show the stages and iterations that run inside the block."""
    require_one_of(quiet, verbose)
    if quiet:
        yield SILENT
        return
    console = output.err()
    display = _Display(console, shows_iterations=verbose or console.is_interactive)
    live = Live(display, console=console, refresh_per_second=12, redirect_stdout=False, transient=True)
    with live if console.is_interactive else nullcontext():
        yield display
        display.end()
