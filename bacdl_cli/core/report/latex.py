"""The comparison table as LaTeX that needs no package and is all ASCII, so that it compiles in any journal's class."""

import unicodedata

from bacdl_cli.core.report.comparison import BY_LABELS, BY_QUALITY, WORSE, Blocks, Cell, Comparison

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


def latex_table(comparison: Comparison | Blocks) -> str:
    """A ``table`` to paste or ``\\input``."""
    stub, rule = comparison.stub, r"\hline"
    lines = [_row([escaped(title) for title in (*stub, *comparison.methods)]), rule]
    before = None
    for (dataset, *ratio), cells in comparison.rows():
        lines += [rule] if ratio and before not in (None, dataset) else []
        lines.append(_row([escaped(dataset) if dataset != before else "", *map(escaped, ratio), *map(_cell, cells)]))
        before = dataset
    if ranks := comparison.rank_row():
        lines += [rule, _row(["mean rank", *[""] * (len(stub) - 1), *map(_cell, ranks)])]
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.15}",
            rf"\caption{{{escaped(' '.join(comparison.caption()))}}}\medskip",
            r"\providecommand{\resizebox}[3]{#3}% With the package graphicx, a wide table shrinks to fit.",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * (len(stub) + len(comparison.methods))}}}",
            *(rule, *lines, rule),
            r"\end{tabular}}",
            r"\end{table}",
        ]
    )


def escaped(text: str) -> str:
    """Text as LaTeX prints it. A letter that LaTeX's own fonts lack is shown by its code, such as U+4E2D."""
    return "".join(map(_letter, unicodedata.normalize("NFKC", " ".join(text.split())))).replace("--", "-{}-{}")


def _letter(letter: str) -> str:
    if command := _SIGNS.get(letter) or _GREEK.get(letter):
        return command
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if not (base.isascii() and base.isprintable() and set(accents) <= set(_ACCENTS)):
        return f"{{[}}U+{ord(letter):04X}{{]}}"
    for accent in accents:
        base = f"\\{_ACCENTS[accent]}{{{base}}}"
    return base


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: Cell) -> str:
    numbers = r" \pm ".join(rf"\mathbf{{{part}}}" if cell.bold else part for part in (cell.mean, cell.sd) if part)
    marks = f"^{{{''.join(_MARKS[mark] for mark in cell.marks)}}}" if cell.marks else ""
    return " ".join(filter(None, [numbers and f"${numbers}{marks}$", cell.remark]))
