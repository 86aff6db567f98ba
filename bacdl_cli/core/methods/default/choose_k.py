"""Choose the number of clusters without labels.

Each k gets a few starts, and a score for classes that overlap: modularity times silhouette. Where some k has separate
clusters, as replicates, ordered classes or rings are, it wins unless the best-scoring k shows more modes.
"""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.default.scoring import best_separate, measure
from bacdl_cli.core.methods.default.starts import FEW_STARTS, MANY_CLUSTERS, build_starts
from bacdl_cli.core.methods.default.subsample import SIZE, Subsample
from bacdl_cli.core.methods.default.valleys import Valleys, has_clear_structure
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array, row_squares, unit_rows
from bacdl_cli.core.numeric.partitions import silhouette
from bacdl_cli.core.utils.threads import parallel_map

CANDIDATES = (*range(2, 13), 14, 16, 20, 25, 30, 40, 50, 64, 80, 100, 128)
"""Coarser as k grows, since the score then changes slowly. The search closes in on the best."""
ANY = Settings().span
PROVISIONAL = 6
"""The k that sets the number of neighbours, which must be the same for all candidates."""


@dataclass(frozen=True)
class Evidence:
    """One candidate."""

    k: int
    modularity: float
    silhouette: float
    leak: float
    separate: bool
    score: float


@dataclass(frozen=True)
class Choice:
    """The chosen k, whether its clusters are clear, and all candidates."""

    k: int
    clear: bool
    evidence: list[Evidence]

    @property
    def reason(self) -> str:
        """Why this k, in words that follow ``k = 3``."""
        if max(self.evidence, key=lambda row: row.score).k == self.k:
            return "has the best score"
        return "is the largest with separate clusters"


def choose_k(dataset: Dataset, span: range = ANY) -> Choice:
    """Try the candidates on a bounded sample, then close in on the best. The answer depends on no seed."""
    subsample = Subsample.of(dataset, PROVISIONAL, 0, 2 * SIZE // 3)
    most = int(np.clip(len(subsample) // 3, span[0], span[-1]))
    walks = subsample.walks(FEW_STARTS, PROVISIONAL, most, np.random.default_rng(0))
    embedding = walks["angles"].embedding

    def trial(k: int) -> tuple[Evidence, Array]:
        plan = FEW_STARTS if k <= MANY_CLUSTERS else {"angles": ("spectral",)}
        partitions = np.vstack(list(build_starts(subsample, walks, plan, k, 1, np.random.default_rng(k)).values()))
        measures = measure(subsample, partitions, k)
        separate = best_separate(subsample, partitions, measures.leak, k, or_apart=True)
        best = int(measures.score.argmax()) if separate is None else separate
        some = slice(None, None, 1 + len(subsample) // 700)
        width = silhouette(unit_rows(embedding[some, : k + 1]), partitions[best, some])
        modularity, leak = float(measures.modularity[best]), float(measures.leak[best])
        return Evidence(k, modularity, width, leak, separate is not None, max(modularity, 0) * width), partitions[best]

    # Separate clusters end in a sharp fall of the embedding's spectrum, which the coarse candidates would step over.
    spreads = np.sort(row_squares(embedding.T))[::-1][1 : most + 1]
    ks = {k for k in CANDIDATES if k <= most} | set((2 + np.argsort(spreads[1:] / spreads[:-1])[:2]).tolist())
    ks = {k for k in ks if span[0] <= k <= most} | {span[0], *([most] if most == span[-1] else [])}
    tried: dict[int, tuple[Evidence, Array]] = {}
    while ks:
        tried |= zip(sorted(ks), parallel_map(trial, sorted(ks)), strict=True)
        best = max(sorted(tried), key=lambda k: tried[k][0].score)
        below = max((k for k in tried if k < best), default=best)
        above = min((k for k in tried if k > best), default=best)
        ks = {(below + best) // 2, (above + best + 1) // 2} - set(tried)
    evidence = [tried[k][0] for k in sorted(tried)]
    if not (separate := [row for row in evidence if row.separate]):
        return Choice(best, has_clear_structure(subsample, tried[best][1], best), evidence)
    shows_more = Valleys.of(subsample, tried[best][1], best).modes() > separate[-1].k
    return Choice(
        best if shows_more and tried[best][0].modularity > separate[-1].modularity else separate[-1].k, True, evidence
    )
