"""Turn the doubts about an input into one question, whose answers have been tried.

A reader stops at the first stage that has doubts, since later stages depend on the answer. Here each answer is
followed through all later stages. So the user hears of every doubt at once, and is offered only flags that work.
"""

import shlex
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.utils.errors import Ambiguous, Flags, InputError, combined, words
from bacdl_cli.core.utils.messages import counted, listed

MOST_STAGES = 8

Reader = Callable[[Flags], Dataset]
"""Reads the input with these flags added to the user's."""


@dataclass(frozen=True, eq=False)
class _Reading:
    """Flags that were tried, and the dataset that they give."""

    flags: Flags
    dataset: Dataset
    later_doubts: list[Ambiguous]
    """Those that came up on the way, and got their likeliest answer."""

    @property
    def shape(self) -> str:
        widths = [view.width for view in self.dataset.views]
        features = counted(widths[0], "feature") if len(widths) == 1 else f"{listed(widths)} features"
        return f"{counted(self.dataset.samples, 'sample')} x {features}"


def read_or_ask(read: Reader) -> Dataset:
    """The dataset, unless it can be read in several ways that give different matrices."""
    try:
        return read({})
    except Ambiguous as error:
        first = error
    try:
        likelier = _followed(read, first.flags)
    except InputError as failure:
        # If the other answer works, it is the only one to offer.
        if (only := _other_reading(read, {}, first)) is None:
            cause = failure.doubt if isinstance(failure, Ambiguous) else failure
            raise InputError(f"{first.doubt}; even with {shlex.join(words(first.flags))}, {cause}") from None
        raise _question(first, only[1], None) from None

    other = None
    earlier: Flags = {}
    for doubt in (first, *likelier.later_doubts):
        other = other or _other_reading(read, earlier, doubt)
        earlier = combined(earlier, doubt.flags)
    if other and _are_equal(likelier.dataset, other[1].dataset):
        if not likelier.later_doubts and not other[1].later_doubts:
            return likelier.dataset
        other = None
    raise _question(first, likelier, other) from None


def _followed(read: Reader, flags: Flags) -> _Reading:
    """Read with these flags, and give each further doubt its likeliest answer."""
    doubts: list[Ambiguous] = []
    while True:
        try:
            return _Reading(flags, read(flags), doubts)
        except Ambiguous as doubt:
            extended = combined(flags, doubt.flags)
            if extended == flags or len(doubts) == MOST_STAGES:
                raise
            flags = extended
            doubts.append(doubt)


def _other_reading(read: Reader, earlier: Flags, doubt: Ambiguous) -> tuple[str, _Reading] | None:
    """The first of a doubt's other answers that works, with its condition."""
    for condition, flags in doubt.otherwise.items():
        try:
            return condition, _followed(read, combined(earlier, flags))
        except InputError:
            continue
    return None


def _question(first: Ambiguous, likelier: _Reading, other: tuple[str, _Reading] | None) -> Ambiguous:
    sentences = [doubt.doubt for doubt in (first, *likelier.later_doubts)]
    if other:
        condition, reading = other
        sentences.append(f"if {condition}, {shlex.join(words(reading.flags))} gives {reading.shape}")
    sentences.append(f"the likeliest reading gives {likelier.shape}")
    return Ambiguous("; ".join(sentences), likelier.flags)


def _are_equal(one: Dataset, other: Dataset) -> bool:
    """Whether a fit and its scores would be the same. Sparse views are taken to differ."""
    if len(one.views) != len(other.views) or not np.array_equal(one.mask, other.mask):
        return False
    for ours, theirs in ((one.labels, other.labels), (one.batches, other.batches), (one.guide, other.guide)):
        if not np.array_equal(np.asarray(ours), np.asarray(theirs)):
            return False
    return all(
        not ours.is_sparse and not theirs.is_sparse and np.array_equal(ours.values, theirs.values, equal_nan=True)
        for ours, theirs in zip(one.views, other.views, strict=True)
    )
