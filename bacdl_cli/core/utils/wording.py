"""Pieces of the data layer's messages."""

from collections.abc import Iterable


def listed(names: Iterable[object], most: int = 6) -> str:
    """The first few names, with commas."""
    words = [str(name) for name in names]
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more


def counted(count: int, noun: str) -> str:
    """``1 sample``, ``2 samples``."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def sized(shape: Iterable[int]) -> str:
    """``3 x 4``."""
    return " x ".join(map(str, shape))


def sample_name(row: int, ids: tuple[str, ...] | None) -> str:
    """A sample by its ID, or else by its place."""
    return f"sample {ids[row]!r}" if ids else f"sample {row + 1} (counting from 1)"
