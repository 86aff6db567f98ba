"""Set a comparison table in LaTeX, Markdown or HTML, with the users' names as plain text.

The LaTeX is all ASCII and needs no package, so that it compiles in any journal's class.
"""

import re
import unicodedata

from markupsafe import Markup

from bacdl_cli.core.report.comparison import BY_LABELS, BY_QUALITY
from bacdl_cli.core.report.tables import WORSE, Cell, Table

_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
"""An underscore within a word is no markup."""
_MARKS = {WORSE: r"\ast", BY_LABELS: r"\dagger", BY_QUALITY: r"\ddagger"}
_SIGNS = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    # After a row's end, a bracket or a star would be read as an argument of the \\.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\`{}"},
    **{
        "<": "$<$",
        ">": "$>$",
        "|": "$|$",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "†": r"$\dagger$",
        "‡": r"$\ddagger$",
    },
    **{"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_GREEK_NAMES = {
    "SMALL": "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi "
    "chi psi omega",
    "CAPITAL": "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
}
_GREEK = {
    unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}"): f"$\\{name}$"
    for case, names in _GREEK_NAMES.items()
    for name in names.split()
}


def latex_table(table: Table) -> str:
    """A ``table`` to paste or ``\\input``."""
    lines = [r"\hline", _latex_row(list(map(latex_text, table.header))), r"\hline"]
    for block in table.blocks:
        above: list[str] = []
        for row in block:
            # A name that only repeats the one above it is left out.
            names = [name if row.names[: at + 1] != above[: at + 1] else "" for at, name in enumerate(row.names)]
            lines.append(_latex_row([*map(latex_text, names), *map(_latex_cell, row.cells)]))
            above = row.names
        lines.append(r"\hline")
    notes = [rf"\par\smallskip{{\footnotesize\raggedright {latex_text(' '.join(table.notes))}\par}}"]
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.15}",
            rf"\caption{{{latex_text(' '.join(table.caption))}}}\medskip",
            r"\providecommand{\resizebox}[3]{#3}% With the package graphicx, a wide table shrinks to fit.",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
            *lines,
            r"\end{tabular}}",
            *(notes if table.notes else []),
            r"\end{table}",
        ]
    )


def latex_text(text: str) -> str:
    """Text as LaTeX prints it. A letter that LaTeX's own fonts lack is shown by its code, such as U+4E2D."""
    letters = unicodedata.normalize("NFKC", " ".join(text.split()))
    return "".join(map(_latex_letter, letters)).replace("--", "-{}-{}")


def _latex_letter(letter: str) -> str:
    if command := _SIGNS.get(letter) or _GREEK.get(letter):
        return command
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if not (base.isascii() and base.isprintable() and set(accents) <= set(_ACCENTS)):
        return f"{{[}}U+{ord(letter):04X}{{]}}"
    for accent in accents:
        base = f"\\{_ACCENTS[accent]}{{{base}}}"
    return base


def _latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_cell(cell: Cell) -> str:
    if not cell.mean:
        return cell.remark
    parts = [rf"\mathbf{{{part}}}" if cell.is_best else part for part in (cell.mean, cell.sd) if part]
    numbers = r" \pm ".join(parts)
    if cell.is_second:
        numbers = rf"\underline{{{numbers}}}"
    marks = f"^{{{''.join(_MARKS[mark] for mark in cell.marks)}}}" if cell.marks else ""
    return f"${numbers}{marks}$ {cell.remark}".rstrip()


def markdown_table(table: Table) -> str:
    """A pipe table that also reads well as plain text, and under it how to read it."""
    header = list(map(_markdown_text, table.header))
    rows = [[*map(_markdown_text, row.names), *map(_markdown_cell, row.cells)] for row in table.rows]
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in (header, rule, *rows)]
    return "\n".join([*lines, "", _markdown_text(" ".join([*table.caption, *table.notes]))])


def _markdown_text(text: str) -> str:
    """Text on one line, with no effect as markup or HTML."""
    line = re.sub("<(?! )", "&lt;", re.sub("&(?! )", "&amp;", " ".join(text.split())))
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", line)


def _markdown_cell(cell: Cell) -> str:
    numbers = f"{cell.mean} ± {cell.sd}" if cell.sd else cell.mean
    if cell.is_best:
        numbers = f"**{numbers}**"
    elif cell.is_second:
        numbers = f"<ins>{numbers}</ins>"
    return " ".join(part for part in (numbers, _markdown_text(cell.marks), cell.remark) if part)


def html_cell(cell: Cell) -> str:
    """A cell for the page."""
    numbers = f"{cell.mean}\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{cell.sd}" if cell.sd else cell.mean
    if cell.is_best:
        numbers = Markup("<strong>{}</strong>").format(numbers)
    elif cell.is_second:
        numbers = Markup("<u>{}</u>").format(numbers)
    return Markup("{}{} {}").format(numbers, cell.marks, cell.remark)
