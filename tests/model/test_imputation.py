import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression

from bacdl_cli import BACDL

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def related(n=300, widths=(12, 20, 8), seed=0):
    """Views that are linear in three factors, with a tenth of their variance noise."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n, 3))
    return [factors @ rng.normal(size=(3, w)) + 0.55 * rng.normal(size=(n, w)) + 5 for w in widths]


def fitted(views, **more):
    return BACDL(2, method="kmeans").fit(views, **more)


def explained(guess, true):
    return 1 - np.sum((guess - true) ** 2) / np.sum((true - true.mean(0)) ** 2)


def without(x, rows):
    x = x.astype(np.result_type(x, np.float32))
    x[rows] = np.nan
    return x


@pytest.fixture(scope="module")
def study():
    views = related()
    return fitted([x[:200] for x in views]), [x[200:] for x in views]


def test_a_view_that_all_new_samples_lack_is_estimated_as_well_as_reported(study):
    model, (a, _, c) = study
    guess = model.impute({"X0": a})["X2"]
    assert explained(guess, c) > 0.8
    assert model.imputation_score({"X0": a})["X2"] == pytest.approx(explained(guess, c), abs=0.05)
    np.testing.assert_allclose(model.impute({"X0": a[:1]})["X2"], guess[:1], atol=1e-4)


def test_cells_are_estimated_from_the_rest_and_observed_values_stay(study):
    model, (_, b, _) = study
    gaps = np.random.default_rng(0).random(b.shape) < 0.2
    complete, mask = model.impute({"X1": without(b, gaps)}, return_mask=True)
    assert np.array_equal(mask["X1"], ~gaps) and not mask["X0"].any()
    assert np.array_equal(complete["X1"][~gaps], b[~gaps])
    assert np.mean((complete["X1"] - b)[gaps] ** 2) < 0.25 * b.var(0).mean()


def test_a_view_that_the_others_say_nothing_of_gets_its_means_and_a_score_of_0():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(60, 500)), rng.lognormal(0, 2, (60, 300))
    model = fitted([a, without(b, slice(40, None))])
    guess = model.impute([a, without(b, slice(40, None))])[1][40:]
    assert np.sum((guess - b[40:]) ** 2) < 1.02 * np.sum((b[:40].mean(0) - b[40:]) ** 2)
    assert model.imputation_score({"X0": a})["X1"] == pytest.approx(0, abs=0.03)


def test_the_score_is_for_the_views_that_the_samples_have():
    a, b, _ = related()
    noise = np.random.default_rng(1).normal(size=(300, 10))
    model = fitted([a, b, noise])
    assert model.imputation_score({"X2": noise})["X1"] < 0.05 < 0.7 < model.imputation_score({"X0": a})["X1"]


def test_a_curved_relation_is_followed():
    x = np.random.default_rng(0).uniform(-2, 2, (300, 2))
    y = np.cos(2 * x)
    assert explained(fitted([x[:200], y[:200]]).impute({"X0": x[200:]})["X1"], y[200:]) > 0.9


def test_sparse_counts_get_non_negative_estimates_like_dense_ones():
    a, b, _ = related(widths=(12, 40, 1))
    counts = np.random.default_rng(0).poisson(np.exp((b - 5) / 2 - 1))
    guess, same = (
        fitted([a[:200], kind(counts[:200])]).impute({"X0": a[200:]})["X1"] for kind in (sparse.csr_array, np.array)
    )
    linear = LinearRegression().fit(a[:200], counts[:200]).predict(a[200:])
    assert guess.min() >= 0 and explained(guess, counts[200:]) > explained(linear, counts[200:]) > 0
    np.testing.assert_allclose(guess, same, atol=1e-3)


def test_estimates_are_in_the_units_of_their_batch():
    a, b, _ = related()
    site = np.arange(300) % 2
    a, b = a + 50 * site[:, None], b * (1 + 2 * site[:, None]) + 100 * site[:, None]
    given = [a, without(b, slice(200, None))]
    guess = fitted(given, batch=site).impute(given, batch=site)[1]
    assert explained(guess[200::2], b[200::2]) > 0.7 and explained(guess[201::2], b[201::2]) > 0.7


def test_rescaled_samples_get_estimates_in_their_own_units(study):
    model, (a, b, _) = study
    guess = model.impute({"X0": a, "X1": without(100 * b, slice(30))}, rescale=True)["X1"]
    assert np.array_equal(guess[30:], 100 * b[30:]) and explained(guess[:30], 100 * b[:30]) > 0.7


def test_frames_come_back_as_frames_with_the_absent_features():
    a, b, _ = (pd.DataFrame(x, range(1000, 1300)).add_prefix("f") for x in related())
    complete = fitted({"a": a[:200], "b": b[:200]}).impute({"b": b.iloc[200:, :4:-1]})
    pd.testing.assert_frame_equal(complete["b"].iloc[:, 5:], b.iloc[200:, 5:], check_exact=True)
    assert explained(complete["b"].to_numpy()[:, :5], b.to_numpy()[200:, :5]) > 0.7
    assert list(complete) == ["a", "b"] and complete["a"].columns.equals(a.columns)


@pytest.mark.parametrize("views", [related(4, (3, 2)), related(30, (1,)), [related(30)[0], np.ones((30, 2))]])
def test_with_nothing_to_learn_from_the_estimate_is_the_mean(views):
    given = [*views[:-1], without(views[-1], 0)]
    np.testing.assert_allclose(fitted(given).impute(given)[-1][0], views[-1][1:].mean(0))
