"""Keep users' IDs and names text when a spreadsheet opens a CSV file that we wrote."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula.

    A cell that already looks escaped gets one more, so that ``from_text`` is an exact inverse.
    """
    return "'" + cell if cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """Undo ``as_text``."""
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(_FORMULA_STARTS) else cell
