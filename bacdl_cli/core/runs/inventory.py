"""What a fit needs to know of its input. One pass checks, counts, digests and samples each chunk."""

import operator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bacdl_cli.core.data import sampling
from bacdl_cli.core.data.checks import Coverage, scan
from bacdl_cli.core.data.dataset import Dataset, block_digests, combined, digest
from bacdl_cli.core.data.kinds import SETTLING_SEED, settle
from bacdl_cli.core.data.sampling import Reserves, common_chance, copy_of, tickets
from bacdl_cli.core.io.common.assemble import first_gap, gaps_notice, unseen_notice, zeros_notices
from bacdl_cli.core.io.common.ids import require_distinct
from bacdl_cli.core.io.row_source import RowSource
from bacdl_cli.core.methods.settings import MAX_CLUSTERS, METHODS, Settings
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs.chunks import Chunks
from bacdl_cli.core.utils.limits import require_memory
from bacdl_cli.core.utils.messages import sample_name

Taken = tuple[Array, Dataset]
"""Some rows of an input, and those samples."""


@dataclass(frozen=True, eq=False)
class Inventory:
    """Figures of a whole input, and the samples to fit."""

    samples: int
    coverage: Coverage
    classes: int | None
    digest: str
    rows: Array
    """Those of ``sample`` in the input."""
    sample: Dataset
    notices: tuple[str, ...]
    has_zero_rows: bool = False

    @property
    def is_whole(self) -> bool:
        """Whether the sample is all of the input."""
        return len(self.rows) == self.samples


def survey_dataset(dataset: Dataset, settings: Settings, with_digest: bool) -> Inventory:
    """The inventory of an input that has been read whole."""
    rows = np.arange(dataset.samples)
    sample = dataset
    if METHODS[settings.method].fits_on_a_sample:
        rows, sample = sampling.learning_sample(dataset, settings.seed)
    fingerprint = digest(dataset) if with_digest else ""
    return Inventory(dataset.samples, Coverage.of(dataset), dataset.classes, fingerprint, rows, sample, dataset.notices)


@dataclass(frozen=True, eq=False)
class _Counts:
    """Of a chunk, or of several in turn."""

    coverage: Coverage
    zeros: Array
    gaps: Array
    first_gaps: dict[int, str]
    first_unseen: str
    class_names: frozenset[str]

    def __add__(self, later: "_Counts") -> "_Counts":
        too_many = len(self.class_names) > 100 * MAX_CLUSTERS
        return _Counts(
            self.coverage + later.coverage,
            self.zeros + later.zeros,
            self.gaps + later.gaps,
            later.first_gaps | self.first_gaps,
            self.first_unseen or later.first_unseen,
            self.class_names if too_many else self.class_names | later.class_names,
        )


@dataclass(frozen=True, eq=False)
class _Found:
    """What comes back from a chunk."""

    counts: _Counts
    digests: bytes
    taken: Taken
    id_tickets: Array | None
    """Equal IDs have equal tickets."""


def settle_and_take_inventory(source: RowSource, chunks: Chunks, seed: int, with_digest: bool) -> Inventory:
    """Take the inventory, and decide from its sample what each view holds. All chunks are then read accordingly.

    That decision uses the same sample for every seed, and may turn rows of zeros into missing samples. So another seed,
    or such rows, take a second pass.
    """
    inventory = take_inventory(source, chunks, SETTLING_SEED, with_digest and seed == SETTLING_SEED)
    sample = settle(inventory.sample)
    chunks.source = source = source.settled_as(sample)
    if inventory.has_zero_rows or seed != SETTLING_SEED:
        return take_inventory(source, chunks, seed, with_digest)
    return replace(inventory, sample=sample)


def take_inventory(source: RowSource, chunks: Chunks, seed: int, with_digest: bool) -> Inventory:
    """The inventory of an input that is never read whole. Its sample is the one that ``learning_sample`` would take."""
    chance = common_chance(source.samples)
    cure = "pick fewer views with --views, or fewer features"
    require_memory(8.0 * chance * source.samples * sum(source.widths), f"a sample of {source.name}", cure)
    list(chunks.each(operator.call, source.checks()))

    counts, digests, taken, id_tickets = None, [], [], []
    for found in chunks.map(partial(_look_at, seed, chance, with_digest)):
        counts = counts + found.counts if counts else found.counts
        digests.append(found.digests)
        taken.append(found.taken)
        if found.id_tickets is not None:
            id_tickets.append(found.id_tickets)
    assert counts is not None
    if id_tickets:
        _require_distinct_ids(chunks, np.concatenate(id_tickets), seed, str(source.shown))
    if reserves := Reserves.of(counts.coverage, source.samples):
        taken += chunks.map(partial(_take_reserves, seed, chance, reserves))

    rows, sample = _in_input_order(taken)
    fingerprint = combined(sample, b"".join(digests)) if with_digest else ""
    classes = len(counts.class_names) or None
    notices = _notices(source, counts, sample)
    return Inventory(
        source.samples, counts.coverage, classes, fingerprint, rows, sample, notices, bool(counts.zeros.any())
    )


def _look_at(seed: int, chance: float, with_digest: bool, chunk: Dataset, at: slice) -> _Found:
    drawn = tickets(chunk, seed, at.start)
    return _Found(
        _count(chunk, at),
        block_digests(chunk) if with_digest else b"",
        _take(chunk, at, drawn < chance),
        drawn if chunk.ids else None,
    )


def _count(chunk: Dataset, at: slice) -> _Counts:
    def named(row: int) -> str:
        return sample_name(row if chunk.ids else at.start + row, chunk.ids)

    gaps = np.zeros(len(chunk.views), np.int64)
    first_gaps = {}
    for r, view in enumerate(chunk.views):
        if view.fill is not None:
            nans = scan(view.values).nans * view.observed
            row = int(np.argmax(nans > 0))
            gaps[r] = nans.sum()
            first_gaps[r] = f"{named(row)}, {first_gap(view, row)}"
    coverage = Coverage.of(chunk)
    first_unseen = named(int(chunk.mask.any(1).argmin())) if coverage.seen < chunk.samples else ""
    zeros = np.array([np.count_nonzero(view.all_zero) for view in chunk.views])
    return _Counts(coverage, zeros, gaps, first_gaps, first_unseen, frozenset(chunk.class_names or ()))


def _take(chunk: Dataset, at: slice, chosen: Array) -> Taken:
    rows = np.flatnonzero(chosen)
    return at.start + rows, replace(copy_of(chunk, rows), labels=None, class_names=None, notices=())


def _take_reserves(seed: int, common: float, reserves: Reserves, chunk: Dataset, at: slice) -> Taken:
    drawn = tickets(chunk, seed, at.start)
    return _take(chunk, at, (drawn >= common) & (drawn < reserves.chances(chunk.mask)))


def _in_input_order(taken: list[Taken]) -> Taken:
    rows = np.concatenate([rows for rows, _ in taken])
    sample = sampling.stacked([part for _, part in taken])
    if (np.diff(rows) < 0).any():
        rows, sample = np.sort(rows), copy_of(sample, np.argsort(rows))
    return rows, sampling.with_own_fill(sample)


def _require_distinct_ids(chunks: Chunks, drawn: Array, seed: int, where: str) -> None:
    drawn.sort()
    if len(twice := drawn[1:][drawn[1:] == drawn[:-1]]):
        suspects = chunks.map(partial(_ids_with, seed, twice[:1000]))
        require_distinct([name for names in suspects for name in names], where)


def _ids_with(seed: int, wanted: Array, chunk: Dataset, at: slice) -> list[str]:
    assert chunk.ids
    return [chunk.ids[row] for row in np.flatnonzero(np.isin(tickets(chunk, seed), wanted))]


def _notices(source: RowSource, counts: _Counts, sample: Dataset) -> tuple[str, ...]:
    names = [view.name for view in sample.views]
    notices = [
        gaps_notice(f"{source.shown}:{source.views[names[r]]}", counts.gaps[r], first)
        for r, first in sorted(counts.first_gaps.items())
    ]
    notices += zeros_notices(sample.views, counts.zeros.tolist())
    if unseen := source.samples - counts.coverage.seen:
        notices.append(unseen_notice(unseen, counts.first_unseen))
    return (*source.notices(), *notices)
