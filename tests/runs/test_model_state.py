from dataclasses import replace

import numpy as np

from bacdl_cli import BACDL
from bacdl_cli.core.runs.modelfile import load_model, save_model


def test_numpy_scalars_in_a_state_are_saved(blobs, tmp_path):
    model = BACDL(3).fit(blobs()[0]).model_
    scalars = {"flag": np.False_, "count": np.int64(3), "share": np.float32(0.5)}
    save_model(replace(model, predictor=type(model.predictor)(model.predictor.state | scalars)), tmp_path / "model.npz")
    state = load_model(tmp_path / "model.npz").predictor.state
    assert [state[name] for name in scalars] == [False, 3, 0.5]


def test_a_saved_model_fills_a_gap_from_a_sample_of_the_same_cluster(bacdl, save):
    rng, classes = np.random.default_rng(0), np.arange(300) % 3
    # The second feature is no linear function of the first.
    x = np.array([[0, 0], [10, 40], [20, 0]])[classes] + rng.standard_normal((300, 2))
    run = bacdl("cluster", save("complete.npz", [x]), "-k", 3, "--json").json
    x[::2, 1] = np.nan
    assert bacdl("predict", run["folder"], save("gaps.npz", [x])).labels == run["labels"]
