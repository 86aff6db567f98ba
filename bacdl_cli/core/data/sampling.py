"""The bounded sample from which a large input is learned.

Each sample draws a ticket from 0 to 1, a hash of the seed and its ID or row, and is taken if the ticket is below its
chance. So a chunk can pick its own share, and the choice depends neither on the chunks nor on the order of the IDs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xxhash
from scipy import sparse

from bacdl_cli.core.data.checks import Coverage, check_clusterable, scan
from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.numeric.arrays import Array, by_group
from bacdl_cli.core.utils.parallel import row_blocks

LARGE = 100_000
"""Up to this many samples, an input is its own learning sample."""
SIZE = 30_000
GUIDING = 1500
RARE = 20
"""A rare view, link between views or batch gets this part of ``SIZE``, or all that it has."""


def tickets(dataset: Dataset, seed: int, start: int = 0) -> Array:
    """Per sample, a number from 0 to 1. ``start`` is the first sample's row in the input."""
    key = xxhash.xxh3_64_intdigest(str(seed).encode())
    if dataset.ids:
        names = (name.encode(errors="surrogatepass") for name in dataset.ids)
        bits = np.fromiter((xxhash.xxh3_64_intdigest(name, key) for name in names), np.uint64, dataset.samples)
        return (bits >> np.uint64(11)) * 2.0**-53
    return np.random.Generator(np.random.PCG64(key).advance(start)).random(dataset.samples)


def common_chance(samples: int) -> float:
    """The chance that every sample of an input has."""
    return 1.0 if samples <= LARGE else SIZE / samples


@dataclass(frozen=True)
class Reserves:
    """Greater chances, for the kinds of sample of which the common chance would give too few."""

    in_any_view: float
    in_both: dict[tuple[int, int], float]
    """For the samples that are in both views of a pair. A rare view is paired with itself."""

    @classmethod
    def of(cls, coverage: Coverage, samples: int) -> "Reserves | None":
        """The reserves for an input of this many samples, if it needs any."""
        common = common_chance(samples)
        pairs = [*((r, r) for r in np.flatnonzero(coverage.observed).tolist()), *coverage.links()]
        wanted = SIZE / max(RARE, len(pairs))
        chances = {pair: min(1.0, wanted / int(coverage.overlap[pair])) for pair in pairs}
        in_both = {pair: chance for pair, chance in chances.items() if chance > common}
        mostly_unseen = common < 1 and coverage.seen < 0.8 * samples
        in_any_view = SIZE / max(coverage.seen, 1) if mostly_unseen else 0.0
        return cls(in_any_view, in_both) if in_any_view or in_both else None

    def chances(self, mask: Array) -> Array:
        """Per sample, its chance as a reserve; 0 for the common kind."""
        chances = np.where(mask.any(1), self.in_any_view, 0.0)
        for (r, s), chance in self.in_both.items():
            np.maximum(chances, chance, out=chances, where=mask[:, r] & mask[:, s])
        return chances


def learning_sample(dataset: Dataset, seed: int) -> tuple[Array, Dataset]:
    """The rising rows of the sample, and those samples: all of them, unless there are over ``LARGE``."""
    if dataset.samples <= LARGE:
        return np.arange(dataset.samples), dataset
    coverage = Coverage.of(dataset)
    check_clusterable(dataset, coverage)
    rows = learning_rows(dataset, coverage, seed)
    return rows, with_own_fill(subset(dataset, rows))


def learning_rows(dataset: Dataset, coverage: Coverage, seed: int) -> Array:
    """The rising rows of the learning sample."""
    chances = np.full(dataset.samples, common_chance(dataset.samples))
    if reserves := Reserves.of(coverage, dataset.samples):
        chances = np.maximum(chances, reserves.chances(dataset.mask))
    if dataset.batches is not None:
        _, batch, sizes = np.unique(dataset.batches, return_inverse=True, return_counts=True)
        chances = np.maximum(chances, SIZE / max(RARE, len(sizes)) / sizes[batch])
    chances[guiding_rows(dataset)] = 1
    return np.flatnonzero(tickets(dataset, seed) < chances)


def guiding_rows(dataset: Dataset) -> Array:
    """The guide's samples that a fit learns from: all of them, or ``GUIDING`` in equal parts from the classes."""
    rows = dataset.guided
    if dataset.guide is None or len(rows) <= GUIDING:
        return rows
    rows, turns = by_group(np.random.default_rng(0).permutation(rows), dataset.guide)
    return np.sort(rows[np.argsort(turns, kind="stable")[:GUIDING]])


def subset(dataset: Dataset, rows: Array) -> Dataset:
    """Some of the samples, without a copy of their values."""
    return replace(
        dataset,
        views=tuple(view.reordered(rows) for view in dataset.views),
        labels=None if dataset.labels is None else dataset.labels[rows],
        ids=dataset.ids and tuple(dataset.ids[row] for row in rows.tolist()),
        annotations={name: column[rows] for name, column in dataset.annotations.items()},
        batches=None if dataset.batches is None else dataset.batches[rows],
        guide=None if dataset.guide is None else dataset.guide[rows],
    )


def copy_of(dataset: Dataset, rows: Array) -> Dataset:
    """Some of the samples, with values of their own."""
    some = subset(dataset, rows)
    return replace(some, views=tuple(replace(view, values=view.values[view.order], order=None) for view in some.views))


def stacked(parts: Sequence[Dataset]) -> Dataset:
    """The samples of several ``copy_of`` one input, in turn, without true classes: each part numbers its own."""

    def view(pieces: Sequence[View]) -> View:
        values = [piece.values for piece in pieces]
        return replace(
            pieces[0],
            values=sparse.vstack(values, format="csr") if pieces[0].is_sparse else np.concatenate(values),
            observed=np.concatenate([piece.observed for piece in pieces]),
            all_zero=np.concatenate([piece.all_zero for piece in pieces]),
            fill=next((piece.fill for piece in pieces if piece.fill is not None), None),
        )

    first = parts[0]
    return replace(
        first.without_labels(),
        views=tuple(map(view, zip(*(part.views for part in parts), strict=True))),
        ids=None if first.ids is None else tuple(name for part in parts for name in part.ids or ()),
        annotations={name: np.concatenate([part.annotations[name] for part in parts]) for name in first.annotations},
    )


def with_own_fill(sample: Dataset) -> Dataset:
    """The sample with its gaps filled by its own means, whatever it was taken from."""

    def filled(view: View) -> View:
        if view.fill is None:
            return view
        rows = np.flatnonzero(view.observed)
        has_gaps = any(scan(view.raw(rows[at])).nans.any() for at in row_blocks(len(rows), view.row_cost))
        return replace(view, fill=view.feature_means() if has_gaps else None)

    return replace(sample, views=tuple(map(filled, sample.views)))
