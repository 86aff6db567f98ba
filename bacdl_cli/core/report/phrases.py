"""Pieces of a report's sentences."""

from collections.abc import Iterable

SCORES = {"acc": "accuracy", "nmi": "NMI", "ari": "ARI", "purity": "purity", "fscore": "F-score"}


def joined(words: Iterable[object], most: int = 6, last: str = "and") -> str:
    """``a``, ``a and b``, or ``a, b and 7 more``."""
    said = list(map(str, words))
    if len(said) > most + 1:
        said = [*said[:most], f"{len(said) - most} more"]
    return f"{', '.join(said[:-1])} {last} {said[-1]}" if len(said) > 1 else said[0]


def named(noun: str, names: Iterable[object]) -> str:
    """``cluster 1``, or ``clusters 1 and 4``."""
    names = list(names)
    return f"{noun}s {joined(names)}" if len(names) > 1 else f"{noun} {names[0]}"


def capitalised(text: str) -> str:
    """The text with a capital first letter. Unlike ``str.capitalize``, it leaves ``NMI`` as it is."""
    return text[:1].upper() + text[1:]


def percent(share: float) -> str:
    """A share that never rounds to none or all unless it is."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def p_value(p: float | None) -> str:
    """A p-value or a false discovery rate, as medical journals print it; nothing for None."""
    if p is None:
        return ""
    if p < 0.001:
        return "<0.001"
    if p > 0.99:
        return ">0.99"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_equals(p: float) -> str:
    """What follows ``p`` in a sentence: ``= 0.042`` or ``< 0.001``."""
    text = p_value(p)
    return f"{text[0]} {text[1:]}" if text[0] in "<>" else f"= {text}"
