"""The default method on data that are hard in one known way."""

import numpy as np
import pytest
from scipy import sparse

from bacdl_cli import BACDL
from bacdl_cli.core.analysis.metrics import contingency, scores
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.methods.default import subsample
from bacdl_cli.core.methods.default.ensemble import Ensemble, consensus_solver
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import largest
from bacdl_cli.core.solvers import base as loop
from bacdl_cli.core.utils.messages import SILENT

seeds = pytest.mark.parametrize("seed", range(3))


def recalls(classes, labels):
    """Per class, the share in its main cluster, which must be no other class's."""
    table = contingency(classes, labels)
    assert len(set(table.argmax(1))) == len(table), table
    return table.max(1) / table.sum(1)


@seeds
def test_a_large_class_is_not_split_to_swallow_a_small_one(blobs, seed):
    views, classes = blobs((600, 60, 30, 15), apart=1.3, seed=seed)
    assert recalls(classes, BACDL(4).fit_predict(views)).min() >= 0.85


@seeds
def test_a_wide_noisy_view_does_not_drown_a_narrow_informative_one(seed):
    rng, classes = np.random.default_rng(seed), np.arange(300) % 3
    views = [6 * np.eye(3)[classes] + rng.standard_normal((300, 3)), 50 * rng.standard_normal((300, 1000))]
    views[1][::5] = np.nan
    model = BACDL(3).fit(views)
    assert recalls(classes, model.labels_).min() >= 0.95
    assert model.view_weights_[0] > 5 * model.view_weights_[1]


@seeds
def test_missingness_that_depends_on_the_class(blobs, seed):
    views, classes = blobs((100,) * 4, apart=1.3, ratio=0, seed=seed)
    often = np.random.default_rng(seed).random(400) < 0.8
    views[0][(classes < 2) & often] = views[1][(classes == 2) & often] = views[2][(classes == 0) & ~often] = np.nan
    assert recalls(classes, BACDL(4).fit_predict(views)).min() >= 0.93


@seeds
def test_a_view_that_separates_only_one_cluster_is_heard(blobs, seed):
    views, classes = blobs((50, 50, 100), (12, 12), apart=3, ratio=0.1, seed=seed)
    classes[np.flatnonzero(classes == 2)[::2]] = 3
    special = np.random.default_rng(seed).standard_normal((200, 12))
    special[classes == 3, :2] += 9
    assert recalls(classes, BACDL(4).fit_predict([*views, special])).min() >= 0.95


def test_samples_beyond_the_fitted_ones_are_labelled_as_well(monkeypatch, blobs):
    monkeypatch.setattr(subsample, "POOL", 400)
    monkeypatch.setattr(subsample, "SIZE", 200)
    views, classes = blobs((2000, 2000, 500))
    assert recalls(classes, BACDL(3).fit_predict(views)).min() >= 0.98


def updated(**settings):
    """The solver after its iterations, on three starts that are each wrong on another tenth of the samples."""
    rng, classes = np.random.default_rng(0), np.arange(300) % 3
    views = [np.eye(3, 10)[classes] + rng.standard_normal((300, 10)) for _ in range(2)]
    starts = np.array([(classes + (np.arange(300) // 30 == tenth)) % 3 for tenth in range(3)])
    asked = Settings(**settings).effective()
    solver = consensus_solver(
        subsample.Subsample.of(from_arrays(views), 3, 0), Ensemble(starts, np.full(3, 1 / 3), 3), asked
    )
    loop.run(solver, *asked.stop, SILENT)
    return solver, np.mean(solver.votes().argmax(1) == classes)


def test_the_updates_outvote_the_start_unless_beta_holds_them_to_it():
    assert [updated(**settings)[1] for settings in ({"max_iter": 0}, {}, {"beta": 100})] == [0.9, 1, 0.9]


def test_lambda_parts_the_shared_features_from_the_specific_ones():
    def overlap(lam):
        factors = updated(lam=lam, max_iter=5, tol=0)[0].factors
        return sum(np.vdot(P @ factors.C, Cr) for P, Cr in zip(factors.P, factors.Cr, strict=True))

    assert overlap(100) < overlap(1) / 2 < overlap(0) / 2.1


def test_confidence_is_higher_for_right_labels_and_for_more_views(blobs):
    views, classes = blobs((150,) * 4, apart=0.55)
    model = BACDL(4).fit(views)
    right = contingency(classes, model.labels_).argmax(0)[model.labels_] == classes
    unsure, sure = np.split(right[np.argsort(model.confidence_)], 2)
    assert sure.mean() > unsure.mean() + 0.1
    counts = sum(~np.isnan(x[:, 0]) for x in views)
    one, two, three = (model.confidence_[counts == count].mean() for count in (1, 2, 3))
    assert one < two < three


@pytest.mark.parametrize("width", [20, 1030, 4000])
def test_the_two_round_selection_equals_a_full_sort(width):
    values = np.random.default_rng(0).standard_normal((50, width))
    columns, best = largest(values, 15)
    assert np.array_equal(columns, np.argsort(-values)[:, :15])
    assert np.array_equal(best, -np.sort(-values)[:, :15])


@seeds
def test_large_clusters_in_two_dimensions_are_not_cut_in_two(seed):
    rng, classes = np.random.default_rng(seed), np.arange(3000) % 3
    views = [10 * (classes == own)[:, None] + rng.standard_normal((3000, 2)) for own in (0, 2)]
    lacks = rng.integers(4, size=3000)
    views[0][lacks == 0] = views[1][lacks == 1] = np.nan
    assert recalls(classes[lacks > 1], BACDL(3).fit_predict(views)[lacks > 1]).min() >= 0.9


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize("stray", [-999, 1e9])
def test_one_wild_sample_does_not_spoil_the_others(blobs, kind, stray):
    views = [np.abs(x + 9) for x in blobs(widths=(4, 6), apart=2.5, ratio=0)[0]]
    clean = BACDL(3).fit_predict(views)
    for x in views:
        x[0, ::2] = stray
    assert recalls(clean[1:], BACDL(3).fit_predict(list(map(kind, views)))[1:]).min() >= 0.97


def test_a_sparse_view_of_nearly_all_empty_features_is_reduced_by_those_that_it_has():
    rng, classes, width = np.random.default_rng(0), np.arange(300) % 3, 2_000_000
    words = 1000 * (rng.integers(150, size=(300, 30)) + 100 * classes[:, None])
    x = sparse.csr_array((np.ones(words.size), (np.repeat(np.arange(300), 30), words.ravel())), (300, width))
    model = BACDL(3).fit([x])
    assert scores(classes, model.labels_)["acc"] > 0.98 and (model.predict([x]) == model.labels_).all()
    assert len(model.model_.predictor.state["sources"][0][0]["basis"]) <= 350
