"""Hide views on purpose, and measure how much is missing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import listed

SCHEMES = ("samples", "views", "entries")


def missing_shares(mask: Array) -> dict[str, float]:
    """The ratio by each scheme's measure: samples that lack a view, the emptiest view, sample-view pairs."""
    return {
        "samples": float((~mask.all(1)).mean()),
        "views": float((~mask).mean(0).max()),
        "entries": float((~mask).mean()),
    }


def missing_patterns(mask: Array, most: int = 32) -> dict[str, Any]:
    """The commonest sets of observed views with their numbers of samples, and how many sets there are."""
    packed = np.ascontiguousarray(np.packbits(mask, axis=1))
    _, first, counts = np.unique(packed.view(f"S{packed.shape[1]}"), return_index=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:most]
    patterns = [{"observed": mask[first[at]].tolist(), "samples": int(counts[at])} for at in commonest]
    return {"patterns": patterns, "pattern_count": len(counts)}


def scheme_of(asked: str | None, views: Sequence[str] = ()) -> str:
    """The scheme that ``--missing-scheme`` and ``--missing-views`` ask for."""
    if asked is not None and asked not in SCHEMES:
        raise InputError(f"--missing-scheme takes samples, views or entries, not {asked!r}")
    if views and asked not in (None, "views"):
        raise InputError(f"--missing-views gives each of its views the ratio, so leave out --missing-scheme {asked}")
    return "views" if views else asked or "samples"


def hide_views(
    dataset: Dataset, ratio: float, scheme: str = "samples", seed: int = 0, only: Sequence[str] = ()
) -> Dataset:
    """Hide views until ``ratio`` is missing by the scheme's measure. Every sample keeps a view.

    Gaps that the dataset already has count towards the ratio. Under the scheme ``views``, ``only`` may name the views
    that lose samples, or number them from 1. Values are shared, not copied.
    """
    chosen = _chosen_views(dataset, only)
    if not 0 <= ratio <= 1:
        raise InputError(f"--missing-ratio is a share from 0 to 1, not {ratio:g}")
    if seed < 0:
        raise InputError(f"a seed is a whole number from 0, not {seed}")
    if ratio == 0:
        return dataset
    if len(dataset.views) == 1:
        raise InputError("--missing-ratio needs two views or more, since every sample keeps one")
    mask = dataset.mask.copy()
    rng = np.random.default_rng(seed)
    if scheme == "samples":
        _by_samples(mask, ratio, rng)
    elif scheme == "entries":
        _by_entries(mask, ratio, rng)
    else:
        has_other_view = np.asarray(mask[:, ~chosen].any(axis=1))
        mask[:, chosen] = _by_views(mask[:, chosen], ratio, has_other_view, rng)
    views = []
    for view, seen in zip(dataset.views, np.ascontiguousarray(mask.T), strict=True):
        if view.observed.any() and not seen.any():
            raise InputError(f"--missing-ratio {ratio:g} leaves no sample in view {view.name}; lower it")
        hidden = replace(view, observed=seen, all_zero=view.all_zero & seen)
        # Gaps are filled from what stays observed, so that hidden values leave no trace.
        views.append(hidden if view.fill is None else replace(hidden, fill=hidden.feature_means()))
    return replace(dataset, views=tuple(views))


def _chosen_views(dataset: Dataset, asked: Sequence[str]) -> Array:
    """For each view, whether it may lose samples."""
    names = [view.name for view in dataset.views]
    chosen = np.full(len(names), not asked)
    for name in asked:
        if name in names:
            chosen[names.index(name)] = True
        elif name.isdecimal() and 1 <= int(name) <= len(names):
            chosen[int(name) - 1] = True
        else:
            raise InputError(f"--missing-views takes {listed(names, 12)}, or their numbers from 1, not {name!r}")
    return chosen


def _to_hide(ratio: float, total: int, already: int, spare: int, what: str) -> int:
    count = round(ratio * total) - already
    if count < 0:
        raise InputError(f"--missing-ratio {ratio:g} is below the {already / total:.3g} of {what} already")
    if count > spare:
        most = (already + spare) * 1000 // total / 1000
        raise InputError(
            f"--missing-ratio {ratio:g} would leave a sample with no view; here it can be {most:g} at most"
        )
    return count


def _by_samples(mask: Array, ratio: float, rng: np.random.Generator) -> None:
    n, v = mask.shape
    complete = np.flatnonzero(mask.all(1))
    count = _to_hide(ratio, n, n - len(complete), len(complete), "samples that lack a view")
    kept = np.arange(v) < rng.integers(1, v, size=(count, 1))
    mask[rng.permutation(complete)[:count]] = rng.permuted(kept, axis=1)


def _spare(mask: Array, rng: np.random.Generator) -> Array:
    """The mask without one random view of each sample."""
    spare = mask.copy()
    spare[np.arange(len(mask)), (mask * (1 + rng.random(mask.shape, np.float32))).argmax(1)] = False
    return spare


def _by_entries(mask: Array, ratio: float, rng: np.random.Generator) -> None:
    spare = np.flatnonzero(_spare(mask, rng))
    count = _to_hide(ratio, mask.size, int((~mask).sum()), len(spare), "entries that are missing")
    mask.flat[rng.permutation(spare)[:count]] = False


def _by_views(mask: Array, ratio: float, has_other_view: Array, rng: np.random.Generator) -> Array:
    """The mask with that share of each view hidden. A sample with no other view keeps one of these."""
    samples, views = mask.shape
    needed = mask & ~has_other_view[:, None]
    most = samples - math.ceil(needed.any(axis=1).sum() / views)
    gaps = (~mask).sum(axis=0)
    _to_hide(ratio, samples, int(gaps.max()), most - int(gaps.max()), "samples that a view lacks")
    hidden = round(ratio * samples)
    home = _homes(needed, samples - hidden, rng) if needed.any() else np.full(samples, -1)
    if home is None:
        raise InputError(f"--missing-ratio {ratio:g} would leave a sample with no view; lower it")
    for r in range(views):
        spare = np.flatnonzero(mask[:, r] & (home != r))
        mask[rng.permutation(spare)[: hidden - gaps[r]], r] = False
    return mask


def _homes(mask: Array, room: int, rng: np.random.Generator) -> Array | None:
    """For each sample a view that it keeps, at most ``room`` to a view: a flow from patterns to views."""
    from scipy.sparse import coo_array, csgraph

    patterns, which, sizes = np.unique(mask, axis=0, return_inverse=True, return_counts=True)
    p, v = patterns.shape
    pattern, view = np.nonzero(patterns)
    source = p + v
    sink = p + v + 1
    tails = np.concatenate([np.full(p, source), pattern, p + np.arange(v)]).astype(np.int32)
    heads = np.concatenate([np.arange(p), p + view, np.full(v, sink)]).astype(np.int32)
    members = np.split(np.lexsort((rng.random(len(mask)), which.ravel())), np.cumsum(sizes)[:-1])
    # First try an even split of each pattern over its views, which favours no view.
    even = -(-sizes[pattern] // patterns.sum(1)[pattern])
    for limit in (even, sizes[pattern]):
        capacity = np.concatenate([sizes, limit, np.full(v, room)]).astype(np.int32)
        graph = coo_array((capacity, (tails, heads)), shape=(sink + 1, sink + 1)).tocsr()
        result = csgraph.maximum_flow(graph, source, sink)
        if result.flow_value == mask.any(1).sum():
            home = np.full(len(mask), -1)
            for rows, counts in zip(members, result.flow[:p, p : p + v].toarray(), strict=True):
                home[rows[: counts.sum()]] = np.repeat(np.arange(v), counts)
            return home
    return None
