"""The comparison table as Markdown, aligned so that it also reads well as plain text."""

import re

from bacdl_cli.core.report.comparison import Blocks, Cell, Comparison

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
"""An underscore within a word is no markup."""


def markdown_table(comparison: Comparison | Blocks) -> str:
    """A pipe table, and under it how to read it."""
    header = [escaped(title) for title in (*comparison.stub, *comparison.methods)]
    rows = [[*map(escaped, names), *map(_cell, cells)] for names, cells in comparison.rows()]
    if ranks := comparison.rank_row():
        rows.append(["mean rank", *[""] * (len(comparison.stub) - 1), *map(_cell, ranks)])
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [map(str.ljust, row, widths) for row in (header, ["-" * width for width in widths], *rows)]
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", escaped(" ".join(comparison.caption()))])


def escaped(text: str) -> str:
    """Text on one line, with no effect as markup or HTML."""
    line = re.sub("<(?! )", "&lt;", re.sub("&(?! )", "&amp;", " ".join(text.split())))
    return _MARKUP.sub(r"\\\g<0>", line)


def _cell(cell: Cell) -> str:
    numbers = " ± ".join(filter(None, (cell.mean, cell.sd)))
    return " ".join(filter(None, [f"**{numbers}**" if cell.bold else numbers, escaped(cell.marks), cell.remark]))
