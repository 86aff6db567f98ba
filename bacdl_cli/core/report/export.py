"""Figures as files. Matplotlib does that in Python, so only processes can share the work."""

import io
import multiprocessing
import signal
import sys
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor

from matplotlib.figure import Figure

from bacdl_cli.core.utils.resources import usable_cores

Exported = tuple[dict[str, bytes], bool]
"""A figure's files by format, and whether a name has letters that only the SVG can show."""

_UNDATED: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
_inherited: dict[str, Figure] = {}
"""The figures, in a forked process."""


def export_all(figures: Mapping[str, Figure], formats: Sequence[str]) -> dict[str, Exported]:
    """Each figure as SVG and in these formats. A fresh process would take longer to start than a fork saves."""
    count = min(usable_cores(), len(figures))
    if count < 2 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        return {key: _export(figure, formats) for key, figure in figures.items()}
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _inherit, (figures,)) as pool:
        largest_first = sorted(figures, key=lambda key: -len(figures[key].axes))
        futures = {key: pool.submit(_export_inherited, key, formats) for key in largest_first}
        return {key: futures[key].result() for key in figures}


def _inherit(figures: Mapping[str, Figure]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _inherited.update(figures)


def _export_inherited(key: str, formats: Sequence[str]) -> Exported:
    return _export(_inherited[key], formats)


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
