import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks, get_tags

from bacdl_cli import BACDL


@pytest.mark.filterwarnings("ignore:method=paper")
def test_the_estimator_gives_the_commands_result(bacdl, blobs, save, method):
    views, _ = blobs(apart=0.6)
    before = [x.copy() for x in views]
    model = BACDL(3, method=method, random_state=2).fit(views)
    done = bacdl("cluster", save("data.npz", views), "-k", 3, "--method", method, "--seed", 2, "-o", "run")
    assert model.labels_.tolist() == model.predict(views).tolist() == done.labels
    assert np.allclose(model.transform(views), np.load("run/embedding.npy"), atol=1e-2)
    assert all(np.array_equal(x, old, equal_nan=True) for x, old in zip(views, before, strict=True))


def test_a_clone_has_the_parameters_and_no_fit(blobs):
    views, _ = blobs()
    model = BACDL(3, lam=2, without=("rotation",)).fit(views)
    copy = clone(model)
    assert copy.get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        copy.predict(views)
    assert set(copy.set_params(n_clusters=2).fit_predict(views)) == {0, 1}
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(views), model.labels_)


def test_data_frames_are_aligned_by_index(blobs):
    views, _ = blobs(apart=0.6)
    frames = [pd.DataFrame(x, [f"s{i:03}" for i in range(120)]) for x in views]
    model = BACDL(3).fit([frame.dropna().sample(frac=1, random_state=r) for r, frame in enumerate(frames)])
    assert pd.Series(model.labels_, model.sample_ids_).sort_index().tolist() == BACDL(3).fit_predict(views).tolist()


def test_k_is_estimated_by_default_and_noise_warns(blobs):
    assert BACDL().fit(blobs()[0]).n_clusters_ == 3
    with pytest.warns(UserWarning, match="no clear structure"):
        BACDL().fit(blobs(apart=0)[0])


@pytest.mark.parametrize(
    ("model", "views", "message"),
    [
        (BACDL(3, lam=-1), [np.eye(9)], "^lam cannot be negative"),
        (BACDL(1), [np.eye(9)], "^n_clusters takes"),
        (BACDL(30), [np.eye(9)], "^n_clusters=30 asks"),
        (BACDL(3, method="x"), [np.eye(9)], "^method takes"),
        (BACDL(3, max_iter=0.5), [np.eye(9)], "^max_iter takes"),
        (BACDL(3, random_state=-1), [np.eye(9)], "^random_state takes"),
        (BACDL(3, n_threads=0), [np.eye(9)], "^n_threads takes"),
        (BACDL(3), [np.eye(9), np.full((9, 2), np.nan)], "X1 has no observed sample"),
        (BACDL(3), np.eye(9), r"pass \[X\]"),
        (BACDL(3), [np.eye(9), np.eye(8)], "8"),
        (BACDL(3), [pd.DataFrame({"id": list("abcd")})], "'id' is not numeric"),
    ],
)
def test_bad_input_is_a_value_error(model, views, message):
    with pytest.raises(ValueError, match=message) as error:
        model.fit(views)
    assert "--" not in str(error.value)


def quick(**parameters):
    return BACDL(3, method="kmeans", **parameters)


@pytest.mark.parametrize(
    "check", ["no_attributes_set_in_init", "get_params_invariance", "set_params", "mixin_order", "valid_tag_types"]
)
def test_scikit_learns_checks_that_need_no_matrix(check):
    getattr(estimator_checks, f"check_{check}")("BACDL", BACDL())


def test_the_tags_describe_a_clusterer_of_incomplete_views():
    tags = get_tags(BACDL())
    assert (tags.estimator_type, tags.input_tags.allow_nan, tags.input_tags.two_d_array) == ("clusterer", True, False)
    assert BACDL().get_metadata_routing().fit.requests == {"batch": None, "guide": None}


def test_a_pipeline_gives_frames_under_the_views_index(blobs):
    index = pd.Index(range(500, 620), name="patient")
    frames = [pd.DataFrame(x, index) for x in blobs()[0]]
    pipeline = make_pipeline(FunctionTransformer(lambda Xs: [2 * x for x in Xs]), quick())
    plain = pipeline.fit_transform(frames)
    pipeline[-1].set_output(transform="pandas")
    expected = pd.DataFrame(plain, index, [f"bacdl{j}" for j in range(plain.shape[1])])
    pd.testing.assert_frame_equal(pipeline.fit_transform(frames), expected)
    pd.testing.assert_frame_equal(pipeline.transform(frames), expected, atol=1e-4)
    assert pipeline.predict(frames).tolist() == pipeline[-1].labels_.tolist()


def test_a_random_state_is_drawn_from(blobs):
    views, _ = blobs(apart=0)

    def labels(random_state):
        with warnings.catch_warnings(action="ignore"):
            return quick(random_state=random_state).fit_predict(views).tolist()

    state = np.random.RandomState(4)
    first = labels(state)
    np.random.seed(4)
    assert labels(None) == first != labels(state)


def test_what_the_command_would_note_is_a_warning(blobs):
    views, _ = blobs(ratio=0)
    views[0][0, 0], views[1][1] = np.nan, 0
    with pytest.warns(UserWarning) as heard:
        quick(beta=3).fit(views)
    said = " ".join(str(warning.message) for warning in heard)
    assert all(words in said for words in ("1 empty cell", "all-zero", "has no beta")) and "--" not in said
    assert {warning.filename for warning in heard} == {__file__}


def test_a_short_list_is_refused_and_a_dict_says_which_view(blobs):
    (a, b), _ = blobs(widths=(10, 10), ratio=0)
    model = quick().fit([a, b])
    with pytest.raises(ValueError, match="the list has 1 view, but the fit had 2"):
        model.predict([b])
    assert model.predict({"X0": a}).tolist() == model.predict([a, np.full_like(b, np.nan)]).tolist()
    assert model.predict({"X1": b}).tolist() == model.predict([np.full_like(a, np.nan), b]).tolist()


def test_a_series_of_batches_is_matched_by_its_index(blobs):
    (x,), classes = blobs(widths=(10,))
    site = pd.Series(np.arange(120) % 2, [f"s{i:03}" for i in range(120)])
    frame = pd.DataFrame(x + 30 * site.to_numpy()[:, None], site.index)
    by_index = quick().fit([frame], batch=site.sample(frac=1, random_state=0))
    assert by_index.labels_.tolist() == quick().fit_predict([frame], batch=site.to_numpy(float)).tolist()
    assert pd.crosstab(classes, by_index.labels_).max().sum() == 120
    with pytest.raises(ValueError, match="batch has 3 values for 120 samples"):
        quick().fit([x], batch=[0, 1, 0])
