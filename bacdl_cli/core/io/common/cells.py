"""What kind of thing a text cell holds."""

import re
from collections.abc import Iterable, Sequence

_CLINICAL = ("not available", "not applicable", "not evaluated", "not reported", "unknown")
_CODED = {"'--", *(f"[{words}]" for words in (*_CLINICAL, "discrepancy", "pending"))}
"""As TCGA, cBioPortal and the GDC spell it."""
UNKNOWN = {
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "-nan",
    "null",
    "missing",
    "?",
    ".",
    "--",
    *_CLINICAL,
    *_CODED,
}
"""The words for a missing value, in lower case: in features, labels and annotations, whatever the file's format."""
EMPTY = {"none", "-", *UNKNOWN}
"""A gap among numbers. Among words, ``none`` and ``-`` are levels like ``mild`` and ``+``."""
UNCALCULATED = "#FORMULA!"
"""Stands for a workbook's formula that has no stored value."""
ERRORS = {"#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!", UNCALCULATED}
TRUTH = {"true": 1.0, "false": 0.0}
MINUS = "\N{MINUS SIGN}"
_DIGITS = r"\d+([.,]\d*)?|[.,]\d+|\d{1,3}([.,]\d{3})+([.,]\d*)?"
_NUMBER = re.compile(rf"[-+{MINUS}]?(({_DIGITS})(e[-+{MINUS}]?\d+)?|inf|infinity)", re.I | re.A)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = rf"\d{{1,4}}[-./]\d\d?[-./]\d{{1,4}}|\d\d?[- ]?{_MONTH}[- ]?\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
_DATE = re.compile(rf"({_DAY})([ T]\d\d?:\d\d.*)?|\d\d?:\d\d:\d\d", re.I)


def is_empty(cell: str) -> bool:
    """Whether a cell is empty or spells a missing value."""
    return cell.lower() in EMPTY


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None or cell.lower() in TRUTH


def is_whole(cell: str) -> bool:
    """Whether a cell is a whole number, such as ``7`` or ``7.0``."""
    return re.fullmatch(r"[-+]?\d+([.,]0*)?", cell, re.A) is not None


def is_word(cell: str) -> bool:
    """Whether a cell is text."""
    return not is_empty(cell) and not is_number(cell)


def is_date(cell: str) -> bool:
    """Whether a cell is a date or a time of day."""
    return _DATE.fullmatch(cell) is not None


def is_total(cell: str) -> bool:
    """Whether a row of this name sums up the others."""
    return re.fullmatch(r"(grand\W*)?totals?\W*|sum|mean|average", cell, re.I) is not None


def counts_rows(cells: Sequence[str]) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..."""
    start = int(bool(cells) and cells[0] == "1")
    return all(cell == str(number) for number, cell in enumerate(cells, start))


def mostly_words(cells: Iterable[str]) -> bool:
    """Whether most of the cells that hold anything hold text."""
    kinds = [not is_number(cell) for cell in cells if not is_empty(cell)]
    return 2 * sum(kinds) > len(kinds)
