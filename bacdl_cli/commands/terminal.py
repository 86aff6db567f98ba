"""Keep users' text from driving the terminal, and our own signs readable in any encoding."""

import codecs
import io
import re
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from rich.console import Console
from rich.segment import Segment
from rich.text import Text

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""All control codes but the tab and the line feed, and those that reverse the direction of text."""
_IN_ASCII = {"█": "#", "✓": "+", "…": "~", "±": "+-"}
_FALLBACK = "bacdl-ascii"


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
