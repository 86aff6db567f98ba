import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """24 samples by 5 features, with IDs and names that say nothing of the orientation."""
    values = np.random.default_rng(0).normal(size=(24, 5)).round(3)
    return pd.DataFrame(values, pd.Index([f"K-{row:02}" for row in range(24)], name="id"), list("pqrst"))


@pytest.fixture
def holds():
    """Whether a view has just a frame's samples, features and values, in any order of the samples."""

    def check(dataset, frame, view=0):
        view, rows = dataset.views[view], np.array([dataset.ids.index(name) for name in frame.index])
        assert view.observed.sum() == len(frame)
        assert view.features == tuple(frame.columns)
        values = view.raw(rows)
        np.testing.assert_array_equal(values.toarray() if view.is_sparse else values, frame.to_numpy(float))
        return True

    return check
