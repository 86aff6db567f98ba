"""Choose the number of clusters without true labels.

Where gaps separate groups, their number is the answer. For classes that overlap, each k gets a few base partitions, and
the best of them is scored by its modularity times its silhouette. That k wins only if it finds classes inside a group.
"""

from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.default import selection
from bacdl_cli.core.methods.default.ensemble import measure
from bacdl_cli.core.methods.default.partitions import MANY_CLUSTERS, QUICK_PLAN, base_partitions
from bacdl_cli.core.methods.default.subsample import SIZE, Subsample, Walk
from bacdl_cli.core.methods.default.warnings import has_clear_structure
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array, row_squares, unit_rows
from bacdl_cli.core.numeric.partitions import silhouette
from bacdl_cli.core.utils.parallel import parallel_map

CANDIDATES = (*range(2, 13), 14, 16, 20, 25, 30, 40, 50, 64, 80, 100, 128)
"""They get coarser as k grows, since the score then changes slowly. The search closes in on the best."""
ANY = Settings().span
PROVISIONAL_K = 6
"""The k that sets the number of neighbours, which must be the same for all candidates."""
SILHOUETTE_SAMPLES = 700
SMALL, MOST_SMALL_GROUPS = 0.15, 2
"""More than two groups of under this share of the average size are fragments, such as near-duplicates, not classes."""


@dataclass(frozen=True)
class Evidence:
    """The measures of one candidate for k."""

    k: int
    modularity: float
    silhouette: float
    score: float
    separate: bool = False
    """Whether this is the number of separated groups."""


@dataclass(frozen=True)
class Choice:
    """The chosen k, whether its clusters are clear, and all candidates."""

    k: int
    clear: bool
    evidence: list[Evidence]

    @property
    def reason(self) -> str:
        """Why this k was chosen, in words that follow ``k = 3``."""
        if any(row.separate and row.k == self.k for row in self.evidence):
            return "is the number of groups that gaps separate"
        if max(self.evidence, key=lambda row: row.score).k == self.k:
            return "has the best score"
        return "suits the groups that gaps separate"


def choose_k(dataset: Dataset, span: range = ANY) -> Choice:
    """Choose k within ``span``, on a bounded sample. The answer depends on no seed."""
    subsample = Subsample.of(dataset, PROVISIONAL_K, 0, 2 * SIZE // 3)
    span = range(span[0], int(np.clip(len(subsample) // 3, span[0], span[-1])) + 1)
    walks = subsample.walks(QUICK_PLAN, PROVISIONAL_K, span[-1], np.random.default_rng(0))
    evidence: dict[int, Evidence] = {}
    partitions: dict[int, Array] = {}

    def try_all(ks: set[int]) -> None:
        new = sorted(ks - evidence.keys())
        for k, (row, labels) in zip(new, parallel_map(lambda k: _try(subsample, walks, k), new), strict=True):
            evidence[k], partitions[k] = row, labels

    untried = _first_candidates(walks["angles"], span)
    while untried:
        try_all(untried)
        best = max(sorted(evidence), key=lambda k: evidence[k].score)
        below = max((k for k in evidence if k < best), default=best)
        above = min((k for k in evidence if k > best), default=best)
        untried = {(below + best) // 2, (above + best + 1) // 2} - evidence.keys()

    subsample = subsample.searched_again(partitions[best])
    groups = subsample.groups.count
    sizes = np.bincount(subsample.groups.labels)
    small_groups = np.count_nonzero(sizes < SMALL * sizes.mean())
    if groups < span[0] or small_groups > MOST_SMALL_GROUPS:
        chosen = best
    elif selection.cuts_between_classes(subsample, partitions[best]):
        # Some group holds several classes, so there are more classes than large groups.
        chosen = max(sorted(evidence), key=lambda k: (k > groups - small_groups, evidence[k].score))
    else:
        chosen = min(groups, span[-1])
    try_all({chosen})
    rows = [replace(evidence[k], separate=k == groups) for k in sorted(evidence)]
    return Choice(chosen, chosen == groups or has_clear_structure(subsample, partitions[chosen], chosen), rows)


def _first_candidates(walk: Walk, span: range) -> set[int]:
    """The usual candidates, the span's ends, and the two sharpest falls in the walk's spectrum."""
    spectrum = np.sort(row_squares(walk.embedding.T))[::-1][1 : span[-1] + 1]
    sharpest_falls = 2 + np.argsort(spectrum[1:] / spectrum[:-1])[:2]
    return {k for k in (*CANDIDATES, *sharpest_falls.tolist()) if k in span} | {span[0], span[-1]}


def _try(subsample: Subsample, walks: dict[str, Walk], k: int) -> tuple[Evidence, Array]:
    """The best of a few base partitions into k clusters, and its measures."""
    plan = QUICK_PLAN if k <= MANY_CLUSTERS else {"angles": ("spectral",)}
    by_name = base_partitions(subsample, walks, plan, k, 1, np.random.default_rng(k))
    partitions = np.vstack(list(by_name.values()))
    measures = measure(subsample, partitions, k)
    best = int(measures.score.argmax())
    step = 1 + len(subsample) // SILHOUETTE_SAMPLES
    width = silhouette(unit_rows(walks["angles"].embedding[::step, : k + 1]), partitions[best, ::step])
    modularity = float(measures.modularity[best])
    return Evidence(k, modularity, width, max(modularity, 0) * width), partitions[best]
