"""From a sweep folder to its comparison table as text."""

from dataclasses import replace
from pathlib import Path

from bacdl_cli.core.io.common.options import items
from bacdl_cli.core.report.comparison import Blocks, compare
from bacdl_cli.core.report.latex import latex_table
from bacdl_cli.core.report.markdown import markdown_table
from bacdl_cli.core.report.saved_sweep import read_sweep
from bacdl_cli.core.sweep.manifest import is_sweep
from bacdl_cli.core.utils.errors import InputError

STYLES = {"latex": latex_table, "markdown": markdown_table}


def comparison_text(
    folder: Path, style: str, metrics: str | None = None, percent: bool = False
) -> tuple[str, list[str]]:
    """The table in one of ``STYLES``, and the sweep's warnings."""
    if style.lower() not in STYLES:
        raise InputError(f"--table takes {' or '.join(STYLES)}, not {style!r}")
    if not is_sweep(folder):
        raise InputError(f"{folder} is not a sweep folder; --table compares the methods that bacdl sweep ran")
    sweep = read_sweep(folder)
    tables = [
        replace(compare(sweep, metric), percent=percent) for metric in dict.fromkeys(items(metrics) or [sweep.measure])
    ]
    return STYLES[style.lower()](tables[0] if len(tables) == 1 else Blocks(tables)), sweep.warnings
