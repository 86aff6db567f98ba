import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from bacdl_cli import BACDL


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
        (BACDL(3, lam=-1), [np.eye(9)], "negative"),
        (BACDL(3), np.eye(9), r"pass \[X\]"),
        (BACDL(3), [np.eye(9), np.eye(8)], "8"),
        (BACDL(3), [pd.DataFrame({"id": list("abcd")})], "'id' is not numeric"),
    ],
)
def test_bad_input_is_a_value_error(model, views, message):
    with pytest.raises(ValueError, match=message):
        model.fit(views)
