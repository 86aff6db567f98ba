"""Figures as files. Matplotlib does that in Python, so only processes can share the work."""

import io
import multiprocessing
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection

from matplotlib.figure import Figure

from bacdl_cli.core.utils.resources import usable_cores

Exported = tuple[dict[str, bytes], bool]
"""A figure's files by format, and whether a name has letters that only the SVG can show."""

_UNDATED: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


def export_all(figures: Mapping[str, Figure], formats: Sequence[str]) -> dict[str, Exported]:
    """Each figure as SVG and in these formats. Forks do a share each, and what one fails to send is done here."""
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    count = min(usable_cores(), len(figures)) if can_fork else 1
    keys = sorted(figures, key=lambda key: -len(figures[key].axes))

    def share(turn: int) -> dict[str, Exported]:
        return {key: _export(figures[key], formats) for key in keys[turn::count]}

    def send(turn: int, reader: Connection, writer: Connection) -> None:
        reader.close()  # So that sending fails if the command has gone.
        with suppress(BaseException):
            writer.send(share(turn))

    readers = []
    for turn in range(1, count):
        reader, writer = multiprocessing.Pipe(duplex=False)
        with writer, suppress(OSError):
            multiprocessing.get_context("fork").Process(target=send, args=(turn, reader, writer), daemon=True).start()
        readers.append(reader)
    done = share(0) if figures else {}
    for reader in readers:
        with reader, suppress(EOFError, OSError):
            done |= reader.recv()
    return {key: done.get(key) or _export(figure, formats) for key, figure in figures.items()}


def _export(figure: Figure, formats: Sequence[str]) -> Exported:
    files = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for kind in dict.fromkeys(("svg", *formats)):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=kind, metadata=_UNDATED[kind])
            figure.set_layout_engine(None)
            files[kind] = buffer.getvalue()
    return files, len(files) > 1 and any("missing from font" in str(warning.message) for warning in caught)
