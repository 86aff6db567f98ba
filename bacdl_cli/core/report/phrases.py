"""Pieces of a report's sentences."""

from collections.abc import Iterable

SCORES = {"acc": "accuracy", "nmi": "NMI", "ari": "ARI", "purity": "purity", "fscore": "F-score"}


def joined(words: Iterable[object], most: int = 6, last: str = "and") -> str:
    """``a``, ``a and b``, ``a, b and 7 more``."""
    said = list(map(str, words))
    *first, final = said if len(said) <= most + 1 else [*said[:most], f"{len(said) - most} more"]
    return f"{', '.join(first)} {last} {final}" if first else final


def named(noun: str, names: Iterable[object]) -> str:
    """``cluster 1``, ``clusters 1 and 4``."""
    names = list(names)
    return f"{noun}{'s' * (len(names) > 1)} {joined(names)}"


def percent(share: float) -> str:
    """A share that never rounds to none or all unless it is."""
    return "under 1%" if 0 < share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def chance(p: float) -> str:
    """A p-value or a false discovery rate, in two digits."""
    return "< 1e-300" if p < 1e-300 else f"{p:.1e}".replace("e-0", "e-") if p < 0.001 else f"{p:#.2g}"
