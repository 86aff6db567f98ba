from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from bacdl_cli import BACDL
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.model.cohort import Choices, Cohort

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def study(blobs):
    """A model of values like log expression, and new samples with their classes."""
    views, classes = blobs((100, 100, 100), (30, 12), apart=1.5, ratio=0)
    views = [x + 8 for x in views]
    return BACDL(3, method="kmeans").fit([x[:200] for x in views]), [x[200:] for x in views], classes[200:]


@pytest.fixture(scope="module")
def counts():
    """Makes counts of three classes at this depth."""
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 1, 60) * rng.lognormal(0, 0.7, (3, 60))
    return lambda depth: rng.poisson(depth * rates[np.arange(150) % 3] * rng.gamma(2, 0.5, (150, 60)))


CHANGES = {
    "unlogged": lambda x: 2**x,
    "logged": lambda x: np.log2(x),
    "shifted": lambda x: x + 100,
    "scaled": lambda x: x * 3,
    "z-scored": lambda x: (x - x.mean(0)) / x.std(0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_other_units_in_one_view_are_refused_and_rescaled(study, change):
    model, (a, b), _ = study
    with pytest.raises(ValueError, match=r"view X1 does not resemble.*rescale=True.*as_is=True"):
        model.predict([a, CHANGES[change](b)])
    assert model.predict({"X0": CHANGES[change](a)}, rescale=True).tolist() == model.predict({"X0": a}).tolist()


def test_z_scores_are_noticed_within_the_range_of_a_narrow_view():
    x = np.random.default_rng(0).normal(size=(300, 2)) + 4 * (np.arange(300) % 2)[:, None]
    with pytest.raises(ValueError, match="centred or z-scored"):
        BACDL(2, method="kmeans").fit([x]).predict([(x - x.mean(0)) / x.std(0)])


def test_one_cluster_one_sample_and_a_mild_cohort_effect_pass(study):
    model, views, classes = study
    labels = model.predict(views)
    for rows in (classes == 0, classes == 2, [5], [5, 6]):
        assert model.predict([x[rows] for x in views]).tolist() == labels[rows].tolist()
    moved = [x + 0.5 * np.random.default_rng(1).normal(size=x.shape[1]) for x in views]
    assert np.mean(model.predict(moved) == labels) > 0.95


def test_a_rare_cluster_of_large_values_passes(blobs):
    (x,), _ = blobs((100, 100), (20,))
    rare = 30 + np.random.default_rng(0).normal(size=(8, 20))
    model = BACDL(3, method="kmeans").fit([np.vstack([x, rare[:3]])])
    assert set(model.predict([rare[3:]])) == {model.labels_[-1]}


def test_a_lone_far_sample_is_labelled_with_no_confidence(blobs, method):
    views, _ = blobs(ratio=0)
    model, own = BACDL(3, method=method).fit(views), [x[:1] for x in views]
    assert model.predict_confidence(own) == pytest.approx(model.confidence_[:1], abs=0.01)
    with pytest.warns(UserWarning, match="does not resemble"):
        assert model.predict_confidence([10 * x for x in own])[0] < 0.001


def test_a_sample_of_a_cluster_that_was_not_fitted_has_no_confidence(blobs):
    (x,), classes = blobs((20,) * 6, (40,), apart=4)
    model = BACDL(5, method="kmeans").fit([x[classes < 5]])
    confidence = model.predict_confidence([x])
    assert confidence[classes == 5].max() < 0.01 < 0.5 < confidence[classes < 5].min()


def test_one_stray_cell_in_a_wide_view_does_not_make_a_sample_far(blobs):
    (x,), _ = blobs(widths=(400,), apart=1)
    model = BACDL(3, method="kmeans").fit([x])
    x[0, 0] = 60
    assert model.predict_confidence([x[:1]])[0] > 0.01


def test_one_stray_count_does_not_make_a_sample_unlike_the_fitted_ones():
    rng = np.random.default_rng(0)
    rates = rng.lognormal(2, 0.5, 60) * rng.lognormal(0, 0.7, (3, 60))
    x = rng.poisson(rates[np.arange(330) % 3])
    model, new = BACDL(3).fit([x[:300]]), x[300:]
    new[:3, 0] = 300
    assert model.predict_confidence([new])[:3].min() > 0.5


def test_counts_may_have_another_depth_only_if_it_moves_no_label(counts):
    by_direction = BACDL(3, method="cbg").fit([counts(4)])
    for depth in (1, 40):
        assert pd.crosstab(by_direction.predict([counts(depth)]), by_direction.labels_).max().sum() > 140
    for changed in (np.log1p(counts(4)), counts(4) + 100):
        with pytest.raises(ValueError, match="logged or shifted"):
            by_direction.predict([changed])
    assert len(BACDL(3, method="cbg").fit([counts(0.2)]).predict([counts(20)])) == 150
    with pytest.raises(ValueError, match="times theirs"):
        BACDL(3, method="paper").fit([counts(4)]).predict([counts(40)])


def test_rescaling_needs_ten_samples(study):
    model, views, _ = study
    with pytest.raises(ValueError, match=r"needs 10 samples.*view X0 has 9"):
        model.predict([x[:9] for x in views], rescale=True)


def adjusted(model, views, **choices):
    dataset = from_arrays(views)
    cohort = Cohort.of(model.model_, dataset, Choices(named=True, **choices))
    dataset = cohort.aligned(dataset)
    return cohort.adjusted(dataset, cohort.groups(dataset)).views[0].raw(np.arange(dataset.samples))


def test_rescaling_undoes_any_rising_function_with_ties_and_gaps(counts):
    x = counts(1)[:100].astype(float)
    x[::7, 3] = np.nan
    model = BACDL(3, method="kmeans").fit([x])
    np.testing.assert_array_equal(adjusted(model, [np.log1p(x) - 2], rescale=True), x)
    kept_sparse = adjusted(model, [sparse.csr_array(np.sqrt(x))], rescale=True)
    np.testing.assert_array_equal(kept_sparse.toarray(), x)


def test_each_batch_is_rescaled_alone(study):
    model, (a, _), _ = study
    both = model.predict({"X0": np.vstack([a + 50, 2**a])}, batch=np.repeat([1, 2], 100), rescale=True)
    assert both.tolist() == 2 * model.predict({"X0": a}).tolist()


def test_a_sparse_view_that_lacks_features_stays_sparse(counts):
    x, names = counts(0.3).astype(float), [f"g{j}" for j in range(60)]
    model = BACDL(3, method="kmeans").fit([pd.DataFrame(x, columns=names)]).model_
    dataset = from_arrays([sparse.csr_array(x[:, :9:-1])])
    dataset = replace(dataset, views=(replace(dataset.views[0], features=tuple(names[:9:-1])),))
    (view,) = Cohort.of(model, dataset, Choices()).aligned(dataset).views
    assert view.is_sparse
    np.testing.assert_allclose(view.take(np.arange(150)).toarray(), np.where(np.arange(60) < 10, x.mean(0), x))
