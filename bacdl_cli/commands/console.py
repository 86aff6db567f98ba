"""The two streams: the result goes to standard output, and progress, notes and errors to standard error.

Users' text never drives the terminal, and our own signs stay readable in any encoding.
"""

import codecs
import io
import json
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TextIO

from rich.console import Console, RenderableType
from rich.live import Live
from rich.segment import Segment
from rich.spinner import Spinner
from rich.text import Text

from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import SILENT, Progress, Step

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""All control codes but the tab and the line feed, and those that reverse the direction of text."""
_IN_ASCII = {"█": "#", "✓": "+", "…": "~", "±": "+-"}
_FALLBACK = "bacdl-ascii"

SHOWN_WEIGHTS = 6


def visible(text: str) -> str:
    """The text with each control code spelled out, such as ``\\x1b``."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class PlainConsole(Console):
    """Reads no text as markup, and lets no control code through but its own."""

    def __init__(self, stderr: bool = False) -> None:
        stream = None if stderr else getattr(sys.stdout, "unfiltered", None)
        super().__init__(file=stream, stderr=stderr, markup=False, highlight=False, emoji=False)

    def render_str(self, text: str, **options: Any) -> Text:
        # Before a table measures its cells, so that the columns stay aligned.
        return super().render_str(visible(text), **options)

    def render(self, *args: Any, **options: Any) -> Iterable[Segment]:
        for segment in super().render(*args, **options):
            yield segment if segment.control else Segment(visible(segment.text), segment.style)


class PlainStream:
    """Standard output for ``print``, with control codes spelled out."""

    def __init__(self, stream: TextIO) -> None:
        self.unfiltered = stream

    def write(self, text: str) -> int:
        self.unfiltered.write(visible(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unfiltered, name)


def tolerate_any_encoding() -> None:
    """Where a stream cannot encode a sign of ours, such as a bar, write one like it; for any other, its escape."""

    def substitute(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeEncodeError)
        signs = error.object[error.start : error.end]
        return "".join(_IN_ASCII.get(sign) or ascii(sign)[1:-1] for sign in signs), error.end

    codecs.register_error(_FALLBACK, substitute)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_FALLBACK)


def out() -> Console:
    """Standard output."""
    return PlainConsole()


def err() -> Console:
    """Standard error."""
    return PlainConsole(stderr=True)


def _say(kind: str, style: str, message: str, console: Console | None = None) -> None:
    (console or err()).print(Text.assemble((f"{kind}: ", style), " ".join(message.splitlines())), soft_wrap=True)


def notices(messages: Iterable[str], quiet: bool) -> None:
    """Say what was inferred or done, unless ``--quiet``."""
    if not quiet:
        for message in messages:
            note(message)


def note(message: str, console: Console | None = None) -> None:
    """Say one such thing. Through the console of a live display, it appears above that."""
    _say("note", "cyan", message, console)


def warn(message: str) -> None:
    """Say what the user should hear even with ``--quiet``."""
    _say("warning", "yellow", message)


def error(message: str) -> None:
    """Say in one line why the command failed."""
    _say("error", "bold red", message)


def print_json(result: Any) -> None:
    """Write a command's result as JSON."""
    sys.stdout.write(json.dumps(result, allow_nan=False) + "\n")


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
        self.name = name
        self.began = time.perf_counter()
        self.last_step = None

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
        note(message, self.console)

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
        notices([message], self.quiet)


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
    console = err()
    display = _Display(console, shows_iterations=verbose or console.is_interactive)
    live = Live(display, console=console, refresh_per_second=12, redirect_stdout=False, transient=True)
    with live if console.is_interactive else nullcontext():
        yield display
        display.end()
