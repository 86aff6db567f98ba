"""Lay out a sweep's comparison as a paper's table, and set it in LaTeX, Markdown or HTML.

The LaTeX is all ASCII and needs no package, so that it compiles in any journal's class.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from markupsafe import Markup

from bacdl_cli.core.analysis.comparison import SIGNIFICANCE, mean_ranks
from bacdl_cli.core.report.comparison import BY_LABELS, BY_QUALITY, Comparison, Problem
from bacdl_cli.core.report.phrases import SCORES, capitalised, joined
from bacdl_cli.core.report.sweep_data import Measure, ordered
from bacdl_cli.core.utils.messages import counted

WORSE = "*"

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


@dataclass(frozen=True)
class Cell:
    """What a cell says, in parts that each markup sets in its own way."""

    mean: str = ""
    sd: str = ""
    is_best: bool = False
    is_second: bool = False
    marks: str = ""
    remark: str = ""


@dataclass(frozen=True)
class Row:
    """The names at the start of a row, and its cells."""

    names: list[str]
    cells: list[Cell]


@dataclass(frozen=True)
class Table:
    """A rule is drawn between two blocks of rows. The notes go under the table."""

    header: list[str]
    blocks: list[list[Row]]
    caption: list[str]
    notes: list[str]

    @property
    def rows(self) -> list[Row]:
        """The rows of all blocks."""
        return [row for block in self.blocks for row in block]


def comparison_table(comparisons: Sequence[Comparison], percent: bool = False, methods_in_rows: bool = False) -> Table:
    """One table of one or several measures. With several, each has a block that begins with its name."""
    measures = [
        _in_percent(each.measure) if percent and each.metric in SCORES else each.measure for each in comparisons
    ]
    methods = list(dict.fromkeys(name for each in comparisons for name in each.methods))
    quoted = {name: label for each in comparisons for name, label in each.quoted.items()}
    whole = Comparison(comparisons[0].metric, methods, [p for each in comparisons for p in each.problems], [], quoted)
    lay_out = _methods_down if methods_in_rows else _methods_across

    header, blocks = lay_out(comparisons[0], whole, measures[0])
    if len(comparisons) > 1:
        header = ["score", *header]
        blocks = []
        for comparison, measure in zip(comparisons, measures, strict=True):
            title = measure.words.replace("accuracy", "ACC").replace("purity", "Purity")
            _, parts = lay_out(comparison, whole, measure)
            if not methods_in_rows:
                parts = [[row for part in parts for row in part]]
            for part in parts:
                blocks.append([Row([title, *row.names], row.cells) for row in part])
    remarks = dict.fromkeys(remark for each in comparisons for remark in each.remarks)
    caption = [*_caption(whole, comparisons[0], measures, methods_in_rows), *remarks]
    return Table(header, blocks, caption, _picked_settings(whole))


def _in_percent(measure: Measure) -> Measure:
    return replace(measure, words=f"{measure.words} (%)", decimals=2, factor=100)


def _has_ratios(comparison: Comparison) -> bool:
    return any(float(problem.ratio) or problem.given_ratio for problem in comparison.problems)


def _methods_across(comparison: Comparison, whole: Comparison, measure: Measure) -> tuple[list[str], list[list[Row]]]:
    """The header and the blocks, with a row for each data set and ratio. ``whole`` spans all measures."""
    stub = ["data set", "missing ratio"] if _has_ratios(whole) else ["data set"]
    by_dataset: dict[str, list[Row]] = {}
    for problem in comparison.problems:
        names = [problem.dataset, problem.shown_ratio][: len(stub)]
        cells = [_cell(problem, method, measure) for method in whole.methods]
        by_dataset.setdefault(problem.dataset, []).append(Row(names, cells))
    blocks = list(by_dataset.values())
    if len(blocks) == len(comparison.problems):
        blocks = [[row for block in blocks for row in block]]
    if ranks := _rank_cells(comparison.problems, whole.methods):
        blocks.append([Row(["mean rank", ""][: len(stub)], ranks)])
    return [*stub, *map(whole.label, whole.methods)], blocks


def _methods_down(comparison: Comparison, whole: Comparison, measure: Measure) -> tuple[list[str], list[list[Row]]]:
    """A row for each method, a column for each data set, and a block for each ratio; or of one data set, its ratios."""
    ratios = ordered(problem.ratio for problem in whole.problems)
    by_place = {(problem.dataset, problem.ratio): problem for problem in comparison.problems}
    if len(whole.datasets) == 1:
        (dataset,) = whole.datasets
        shown = {problem.ratio: problem.shown_ratio for problem in whole.problems}
        titles = [f"{dataset}, {shown[ratio]}" if _has_ratios(whole) else dataset for ratio in ratios]
        groups = {"": [by_place.get((dataset, ratio)) for ratio in ratios]}
    else:
        given = {problem.dataset: f" ({problem.shown_ratio})" for problem in whole.problems if problem.given_ratio}
        titles = [dataset + given.get(dataset, "") for dataset in whole.datasets]
        groups = {}
        for ratio in ratios:
            title = "as given" if given and float(ratio) == 0 else ratio
            groups[title] = [by_place.get((dataset, ratio)) for dataset in whole.datasets]

    names_ratio = len(whole.datasets) > 1 and any(map(float, ratios))
    is_ranked = len(titles) > 1 and len(whole.methods) > 1
    blocks = []
    for ratio, problems in groups.items():
        present = [problem for problem in problems if problem]
        ranks = _rank_cells(present, whole.methods) or [Cell()] * len(whole.methods)
        block = []
        for method, rank in zip(whole.methods, ranks, strict=True):
            names = [ratio, whole.label(method)] if names_ratio else [whole.label(method)]
            cells = [_cell(problem, method, measure) if problem else Cell() for problem in problems]
            block.append(Row(names, [*cells, rank] if is_ranked else cells))
        blocks.append(block)
    stub = ["missing ratio", "method"] if names_ratio else ["method"]
    return [*stub, *titles, *(["mean rank"] if is_ranked else [])], blocks


def _cell(problem: Problem, method: str, measure: Measure) -> Cell:
    standing = problem.standings.get(method)
    pick = problem.picks.get(method)
    if standing is None or standing.mean is None:
        return Cell(remark="failed" if standing else "not run")
    ranks = [each.rank for each in problem.standings.values()]
    return Cell(
        mean=measure.text(standing.mean),
        sd="" if standing.sd is None else measure.text(standing.sd),
        is_best=standing.best and len(ranks) > 1,
        is_second=_is_second(standing.rank, ranks),
        marks=(WORSE if standing.worse else "") + (pick.mark if pick else ""),
        remark=f"({standing.failed} of {standing.runs} failed)" if standing.failed else "",
    )


def _is_second(rank: float, ranks: Sequence[float]) -> bool:
    """Of two methods, the second is merely the worse one. After a tie for the first place, nobody is second."""
    return len(ranks) > 2 and sum(other < rank for other in ranks) == 1


def _rank_cells(problems: Sequence[Problem], methods: Sequence[str]) -> list[Cell]:
    """The mean ranks; none for a single method or a single problem."""
    ranks, _ = mean_ranks([problem.standings for problem in problems])
    if len(ranks) < 2 or len(problems) < 2:
        return []
    every = list(ranks.values())
    cells = {
        name: Cell(f"{rank:.2f}", is_best=rank == min(every), is_second=_is_second(rank, every))
        for name, rank in ranks.items()
    }
    return [cells.get(name, Cell()) for name in methods]


def _caption(whole: Comparison, first: Comparison, measures: Sequence[Measure], methods_in_rows: bool) -> list[str]:
    """The sentences that say how to read the table."""
    own = [each for p in whole.problems for name, each in p.standings.items() if name not in whole.quoted]
    fewest = min((each.runs for each in own), default=1)
    most = max((each.runs for each in own), default=1)
    count = str(most) if fewest == most else f"{fewest} to {most}"
    runs = f"mean ± sd over {count} runs" if most > 1 else "one run each"
    words = joined(f"{m.words} (lower is better)" if m.lower_is_better else m.words for m in measures)
    line = "column" if methods_in_rows else "row"

    said = [f"{capitalised(words)}, {runs}."]
    if len(whole.methods) > 1:
        second = ", and the second best is underlined" if len(whole.methods) > 2 else ""
        said.append(f"The best of each {line} is in bold{second}.")
    if any(standing.p is not None for standing in own):
        level = f"p < {SIGNIFICANCE} after Holm's correction in its {line}"
        said.append(f"{WORSE} marks a score worse than the best in a paired t-test ({level}).")
    marks = {pick.mark for problem in whole.problems for pick in problem.picks.values()}
    if BY_LABELS in marks:
        said.append(f"{BY_LABELS} marks the best of several settings, picked with the true labels (optimistic).")
    if BY_QUALITY in marks:
        said.append(f"{BY_QUALITY} marks the best of several settings, picked by quality, without labels.")
    if whole.quoted:
        said.append("Quoted scores come from elsewhere, under other masks, and enter no paired test.")
    if any(standing.failed for standing in own):
        said.append("A mean leaves out failed runs, and a method with any ranks behind those with none.")
    ranks, covered = mean_ranks([problem.standings for problem in first.problems])
    if len(ranks) > 1 and covered < len(first.problems):
        said.append(f"Mean ranks cover the {counted(covered, line)} that all methods ran and some finished.")
    return said


def _picked_settings(whole: Comparison) -> list[str]:
    """For each method that was tuned, a sentence that names its winning settings."""
    notes = []
    for method in whole.methods:
        places: dict[str, dict[str, dict[str, None]]] = {}
        for problem in whole.problems:
            if pick := problem.picks.get(method):
                places.setdefault(pick.words, {}).setdefault(problem.dataset, {})[problem.ratio] = None
        if len(places) == 1:
            notes.append(f"{method} is shown at {next(iter(places))}.")
        elif places:
            settings = [f"{words} for {_named_places(whole, found)}" for words, found in places.items()]
            notes.append(f"{method} is shown at {'; '.join(settings)}.")
    return notes


def _named_places(whole: Comparison, ratios_by_dataset: dict[str, dict[str, None]]) -> str:
    names = []
    for dataset, ratios in ratios_by_dataset.items():
        every_ratio = {problem.ratio for problem in whole.problems if problem.dataset == dataset}
        names.append(dataset if ratios.keys() == every_ratio else f"{dataset} ({', '.join(ratios)})")
    return ", ".join(names)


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
