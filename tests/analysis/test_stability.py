from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from bacdl_cli.core.analysis import stability as module
from bacdl_cli.core.analysis.stability import ambiguous_share, consensus_matrix, stability
from bacdl_cli.core.data.sampling import subset
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.model.fit import fit
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.parallel import threads


def judged(dataset, resamples=5, method="kmeans", k=3, **more):
    run = fit(dataset, Settings(method, k, **more))
    return run.prediction.labels, stability(dataset, run.settings, run.prediction.labels, resamples)


def test_the_consensus_counts_only_subsamples_that_have_both():
    consensus = consensus_matrix(np.array([[0, 0, 1, -1], [1, 0, 0, -1], [0, 0, -1, 1]]))
    assert np.allclose(consensus[[0, 1, 0, 2], [1, 2, 3, 3]], [2 / 3, 1 / 2, 0, np.nan], equal_nan=True)
    assert ambiguous_share(consensus) == 2 / 5


def test_clear_clusters_are_stable_and_noise_is_not(blobs):
    clear, noise = (judged(from_arrays(blobs(apart=apart, ratio=0)[0]), 10)[1] for apart in (3, 0))
    assert (clear.pac, clear.ari, clear.samples.min()) == (0, 1, 1)
    assert noise.pac > 0.4 and noise.ari < 0.5 and noise.clusters.max() < 0.8


def test_the_figures_are_those_of_counting_pairs(blobs):
    labels, found = judged(from_arrays(blobs(apart=0.4)[0]))
    refits = np.array([refit.labels for refit in found.refits])
    assert ((refits >= 0).sum(1) == 96).all() and ((refits >= 0).sum(0) == 4).all()
    assert found.ari == pytest.approx(np.mean([adjusted_rand_score(labels[r >= 0], r[r >= 0]) for r in refits]))
    for i, own in enumerate(labels):
        mates = (labels == own) & (np.arange(120) != i)
        shares = [np.mean(r[mates & (r >= 0)] == r[i]) for r in refits if r[i] >= 0]
        assert found.samples[i] == pytest.approx(np.mean(shares))
    assert found.clusters == pytest.approx([found.samples[labels == c].mean() for c in range(3)])


def test_a_view_of_one_sample_or_a_thin_link_fails_no_refit(blobs, method):
    views = blobs(ratio=0)[0]
    views[0][63:], views[1][:60], views[2][1:] = np.nan, np.nan, np.nan
    views[0][5] = np.nan
    found = judged(from_arrays(views), method=method, max_iter=2)[1]
    assert np.flatnonzero(np.isnan(found.samples)).tolist() == [5]
    assert all(refit.labels[0] >= 0 and refit.labels[60:63].max() >= 0 for refit in found.refits)


def test_neither_threads_nor_the_order_of_ids_move_the_result(blobs):
    dataset = replace(from_arrays(blobs(apart=0.4)[0]), ids=tuple(f"s{row}" for row in range(120)))
    order = np.random.default_rng(0).permutation(120)
    with threads(3):
        shuffled = judged(subset(dataset, order))[1]
    plain = judged(dataset)[1]
    assert (shuffled.pac, shuffled.samples.tolist()) == (plain.pac, plain.samples[order].tolist())


def test_the_matrix_is_bounded(blobs, monkeypatch):
    monkeypatch.setattr(module, "CONSENSUS_SAMPLES", 50)
    found = judged(from_arrays(blobs()[0]))[1]
    assert (found.consensus.shape, len(set(found.rows)), len(found.samples)) == ((50, 50), 50, 120)


def test_too_few_samples_for_a_subsample_are_refused(blobs):
    with pytest.raises(InputError, match="keeps 4 of 6 samples, too few for 5"):
        judged(from_arrays(blobs((2, 2, 2), ratio=0)[0]), k=5)
