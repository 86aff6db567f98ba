from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from bacdl_cli import BACDL
from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.model.batches import Correction, without_batches
from bacdl_cli.core.numeric.linalg import dense

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = np.arange(240)
SITES = np.array(list("abcd"))[ROWS // 60]


@pytest.fixture(scope="module")
def study(blobs):
    """Views in which four sites differ far more than three classes do."""
    views, classes = blobs((80, 80, 80), (14, 10), ratio=0.2)
    rng = np.random.default_rng(1)
    shifts = [10 * rng.normal(size=(4, x.shape[1]))[ROWS // 60] for x in views]
    return [x * (1 + ROWS // 60)[:, None] + shift for x, shift in zip(views, shifts, strict=True)], classes


def corrected(x, sites=SITES):
    return without_batches(replace(from_arrays([x]), batches=sites)).views[0].raw(ROWS)


@pytest.mark.parametrize("name", ["bacdl", "cbg", "kmeans"])
def test_clusters_follow_the_classes_and_not_the_batches(study, name):
    views, classes = study
    assert scores(classes, BACDL(3, method=name).fit_predict(views, batch=SITES))["acc"] > 0.95


def test_known_new_and_unknown_batches_are_labelled(study):
    views, classes = study
    model = BACDL(3, method="kmeans").fit([x[:180] for x in views], batch=SITES[:180])
    assert model.predict([x[7:8] for x in views], batch=["a"])[0] == model.labels_[7]
    everyone = model.predict(views, batch=SITES)
    assert everyone[:180].tolist() == model.labels_.tolist() and scores(classes, everyone)["acc"] > 0.95
    assert model.predict([x[:180] for x in views], batch=[None] * 180).tolist() == model.labels_.tolist()
    with pytest.raises(ValueError, match="batch 'd' is new to the run and has 3 samples"):
        model.predict([x[-3:] for x in views], batch=SITES[-3:])


def test_tiny_unknown_and_viewless_batches_are_fitted(study):
    (a, b), classes = study
    sites = SITES.astype(object)
    sites[:2], sites[60], sites[125:130] = "pair", "alone", None
    kept = ~np.isnan(a[:, 0]) | (SITES != "d")
    labels = BACDL(3, method="kmeans").fit_predict([a, np.where((SITES == "d")[:, None], np.nan, b)], batch=sites)
    assert scores(classes[kept], labels[kept])["acc"] > 0.95


def test_a_batch_of_one_keeps_what_other_batches_do_not_explain():
    x = np.random.default_rng(0).normal(size=(240, 30))
    sites = np.where(ROWS == 0, "alone", SITES)
    assert np.corrcoef(corrected(x, sites)[0], x[0])[0, 1] > 0.95


@pytest.mark.parametrize("depth", [0.5, 50])
def test_counts_stay_non_negative_and_lose_their_gains(depth):
    rng = np.random.default_rng(0)
    x = rng.poisson(depth * rng.lognormal(0, 0.7, (4, 40))[ROWS // 60] * rng.gamma(3, 1 / 3, (240, 40)))
    clean = corrected(x)

    def between(values):
        return np.sqrt(values).reshape(4, 60, 40).mean(1).var(0).sum()

    assert clean.min() >= 0 and between(clean) < 0.05 * between(x)


def test_sparse_counts_keep_their_zeros_and_equal_dense_ones():
    x = np.random.default_rng(0).poisson(0.3 * (1 + ROWS // 60)[:, None], (240, 40))
    clean = corrected(sparse.csr_array(x))
    assert clean.nnz == np.count_nonzero(x)
    np.testing.assert_allclose(dense(clean), corrected(x))


@pytest.mark.parametrize("shape", [lambda x: x, np.exp, lambda x: np.maximum(x, 0)])
def test_a_correction_is_undone(shape):
    x = shape(np.random.default_rng(0).normal(size=(240, 12)) + 0.3 * (ROWS // 60)[:, None])
    dataset = replace(from_arrays([x]), batches=SITES)
    correction = Correction.fit(dataset)
    clean = correction.apply(dataset).views[0].raw(ROWS)
    unclipped = clean != 0
    np.testing.assert_allclose(correction.restore(0, clean, ROWS // 60)[unclipped], x[unclipped])


@pytest.mark.parametrize(("sites", "words"), [(ROWS, "a batch of their own"), ([""] * 240, "no sample a batch")])
def test_what_is_no_grouping_is_refused(study, sites, words):
    with pytest.raises(ValueError, match=words):
        BACDL(3).fit(study[0], batch=sites)


def uneven(seed, samples=600):
    """Three classes, of which each of two sites holds mostly one."""
    rng, site = np.random.default_rng(seed), np.arange(samples) % 2
    classes = np.where(rng.random(samples) < 0.75, 2 * site, rng.integers(3, size=samples))
    centres = 0.8 * np.random.default_rng(0).normal(size=(3, 60))
    return centres[classes] + rng.normal(size=(samples, 60)) + 0.8 * rng.normal(size=(2, 60))[site], classes, site


def test_sites_of_uneven_make_up_keep_their_classes_in_the_fit_and_in_new_samples():
    (x, classes, site), (new, new_classes, new_site) = uneven(1), uneven(2)
    model = BACDL(3).fit([x], batch=site)
    found = np.r_[model.labels_, model.predict([new], batch=new_site + 2)]
    assert scores(np.r_[classes, new_classes], found)["ari"] > 0.97


def test_plates_of_shallow_counts_are_removed():
    rng = np.random.default_rng(0)
    classes, plate = rng.integers(3, size=(2, 450))
    types, plates = (np.exp(sd * rng.normal(size=(3, 600)) * (rng.random(600) < 0.2)) for sd in (1, 1.5))
    x = rng.poisson(np.array([0.15, 0.4, 1.2])[plate, None] * rng.lognormal(0, 1, 600) * types[classes] * plates[plate])
    assert scores(classes, BACDL(3).fit_predict([x], batch=plate))["ari"] > 0.9


def test_two_groupings_add_up_though_their_combinations_are_tiny():
    rng = np.random.default_rng(0)
    classes, groupings = rng.integers(3, size=400), rng.integers(12, size=(400, 2))
    x = rng.normal(size=(3, 50))[classes] + rng.normal(size=(400, 50))
    x += sum(3 * rng.normal(size=(12, 50))[levels] for levels in groupings.T)
    assert scores(classes, BACDL(3).fit_predict([x], batch=groupings))["ari"] > 0.95
