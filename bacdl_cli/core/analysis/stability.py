"""Whether the clusters come back when a fifth of the samples is left out: consensus clustering.

The consensus of two samples is the share of the subsamples with both in which they are in one cluster. A sample's
stability is the share of its cluster's other samples that a refit puts with it, on average. It is read off the
contingency table of each refit, so that only the consensus matrix, of a bounded sample, is about pairs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.data.checks import Coverage
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.sampling import learning_sample, subset
from bacdl_cli.core.methods.settings import METHODS, Settings
from bacdl_cli.core.model.fit import PreparedFit
from bacdl_cli.core.model.model import Model
from bacdl_cli.core.numeric.arrays import Array, stochastic_rows
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import SILENT, Progress
from bacdl_cli.core.utils.parallel import parallel_map

FOLDS = 5
"""A subsample leaves out one fold, so it has 80% of the samples."""
CONSENSUS_SAMPLES = 1000
AMBIGUOUS = (0.1, 0.9)
"""The PAC is the share of pairs whose consensus lies strictly between these."""

Clusterer = Callable[[Dataset, int], Array]
"""From a subsample and a seed to its labels, from 0."""


@dataclass(frozen=True, eq=False)
class Refit:
    """A fit of a subsample."""

    labels: Array
    """Per sample, -1 for those left out."""
    table: Array
    """The run's clusters by the refit's: the number of samples in both."""
    ari: float
    model: Model | None
    """Kept only where it has further samples to label."""

    @classmethod
    def of(cls, labels: Array, k: int, rows: Array, found: Array, model: Model | None = None) -> "Refit":
        """Compare the labels ``found`` for these rows with the run's."""
        rows = rows[found >= 0]
        found = found[found >= 0]
        refitted = np.full(len(labels), -1, np.int32)
        refitted[rows] = found
        table = np.zeros((k, max(k, int(refitted.max()) + 1)), np.int32)
        np.add.at(table, (labels[rows], found), 1)
        return cls(refitted, table, scores(labels[rows], found)["ari"], model)


@dataclass(frozen=True, eq=False)
class Stability:
    """What the refits say of a run."""

    resamples: int
    pac: float
    ari: float
    """The mean adjusted Rand index between the run's labels and a refit's."""
    clusters: Array
    """Per cluster, the mean stability of its samples; NaN for an empty one."""
    samples: Array
    """Per sample that was resampled, from 0 to 1; NaN for one in no view."""
    rows: Array
    """The samples of ``consensus``."""
    consensus: Array
    """NaN for a pair that no subsample had."""
    refits: list[Refit]

    def record(self) -> dict[str, Any]:
        """The figures, as JSON holds them."""
        clusters = [None if np.isnan(value) else float(value) for value in self.clusters]
        return {"resamples": self.resamples, "pac": self.pac, "ari": self.ari, "clusters": clusters}

    def of_others(self, dataset: Dataset, labels: Array) -> Array:
        """The stability of any samples of a large input, which each refit's model labels."""
        total = np.zeros(dataset.samples)
        for refit in self.refits:
            assert refit.model is not None
            shares = stochastic_rows(refit.table)
            total += shares[labels, refit.model.label(dataset).labels]
        return np.where(labels >= 0, total / len(self.refits), np.nan)


def stability(
    dataset: Dataset,
    settings: Settings,
    labels: Array,
    resamples: int,
    progress: Progress = SILENT,
    cluster: Clusterer | None = None,
) -> Stability:
    """Refit subsamples with a fit's ``settings``, or else by ``cluster``, and compare with the fit's ``labels``.

    A method that learns a large input from a sample is judged on that sample.
    """
    if cluster or not METHODS[settings.method].fits_on_a_sample:
        return resample(dataset, settings, labels, resamples, progress, cluster)
    rows, sample = learning_sample(dataset, settings.seed)
    found = resample(sample, settings, labels[rows], resamples, progress)
    return replace(found, rows=rows[found.rows])


def resample(
    dataset: Dataset,
    settings: Settings,
    labels: Array,
    resamples: int,
    progress: Progress = SILENT,
    cluster: Clusterer | None = None,
    keep_models: bool = False,
) -> Stability:
    """``stability``, of exactly these samples. With ``keep_models``, ``of_others`` can judge others."""
    progress.stage(f"Refitting {resamples} times")
    assert isinstance(settings.clusters, int)
    k = max(settings.clusters, int(labels.max()) + 1)
    dataset = dataset.without_labels()
    members = np.flatnonzero(labels >= 0)
    if dataset.ids:
        members = np.array(sorted(members, key=dataset.ids.__getitem__))
    if (fewest := len(members) * (FOLDS - 1) // FOLDS) < k:
        raise InputError(f"--resamples keeps {fewest} of {len(members)} samples, too few for {k} clusters")
    links = Coverage.of(dataset).links()

    def refit(stream: tuple[int, Array]) -> Refit:
        seed, fold = stream
        rows = _keeping_links(dataset.mask, members, fold, links)
        if cluster:
            return Refit.of(labels, k, rows, cluster(subset(dataset, rows), seed))
        anchors = settings.anchors and min(settings.anchors, len(rows))
        try:
            prepared = PreparedFit(subset(dataset, rows), settings.method, k, seed, SILENT, settings.view_weights)
            result = prepared.fit(replace(settings, anchors=anchors))
        except InputError as error:
            raise InputError(f"a subsample of --resamples cannot be clustered: {error}") from error
        return Refit.of(labels, k, rows, result.prediction.labels, result.model if keep_models else None)

    shown_rng, folds_rng = np.random.default_rng(settings.seed).spawn(2)
    refits = parallel_map(refit, _folds(len(members), resamples, folds_rng))
    shown = np.sort(shown_rng.choice(members, min(len(members), CONSENSUS_SAMPLES), replace=False))
    consensus = consensus_matrix(np.array([one.labels[shown] for one in refits]))
    samples = _sample_stability(labels, refits)
    sizes = np.bincount(labels[members], minlength=k)
    clusters = np.bincount(labels[members], samples[members], k) / np.where(sizes, sizes, np.nan)
    ari = float(np.mean([one.ari for one in refits]))
    return Stability(resamples, ambiguous_share(consensus), ari, clusters, samples, shown, consensus, refits)


def consensus_matrix(labelings: Array) -> Array:
    """Samples by samples, from refits by samples with -1 for those left out."""
    drawn = (labelings >= 0).astype(np.float32)
    both = (drawn.T @ drawn).astype(np.float64)
    together = np.zeros(both.shape, np.int32)
    for labels in labelings:
        together += (labels[:, None] == labels) & (labels >= 0)
    consensus: Array = together / np.where(both > 0, both, np.nan)
    return consensus


def ambiguous_share(consensus: Array) -> float:
    """The proportion of ambiguous clustering (PAC)."""
    pairs = consensus[np.triu_indices(len(consensus), 1)]
    pairs = pairs[~np.isnan(pairs)]
    return float(np.mean((pairs > AMBIGUOUS[0]) & (pairs < AMBIGUOUS[1])))


def _folds(samples: int, resamples: int, rng: np.random.Generator) -> Iterator[tuple[int, Array]]:
    """Per refit, its seed and which samples it leaves out. Five in turn leave out each sample once."""
    for number in range(resamples):
        if number % FOLDS == 0:
            folds = rng.permutation(samples) % FOLDS
        yield int(rng.integers(2**31)), folds == number % FOLDS


def _keeping_links(mask: Array, members: Array, left_out: Array, links: list[tuple[int, int]]) -> Array:
    """A subsample's rows, with a sample put back wherever a view or a link between views would be lost."""
    kept = ~left_out
    for r, s in links:
        in_both = mask[members, r] & mask[members, s]
        if not (in_both & kept).any():
            kept[in_both.argmax()] = True
    rows: Array = members[kept]
    return rows


def _sample_stability(labels: Array, refits: list[Refit]) -> Array:
    total = np.zeros(len(labels))
    times = np.zeros(len(labels))
    for refit in refits:
        rows = np.flatnonzero(refit.labels >= 0)
        original = labels[rows]
        found = refit.labels[rows]
        mates = refit.table.sum(1)[original] - 1
        kept = refit.table[original, found] - 1
        # With no mate in the subsample, a sample is stable if it stays alone.
        alone = 1 / refit.table.sum(0)[found]
        total[rows] += np.where(mates > 0, kept / np.maximum(mates, 1), alone)
        times[rows] += 1
    return total / np.where(times > 0, times, np.nan)
