from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from bacdl_cli.core.data.missing import hide_views
from bacdl_cli.core.io.load import load
from bacdl_cli.core.sweep.scores import Graph, NeighbourGraphs, stabilities


@pytest.fixture
def judge(save, tmp_path):
    def yardstick(views, ratio=0.0):
        dataset = hide_views(load([save(tmp_path / "data.npz", views)]), ratio)
        return NeighbourGraphs.of(dataset), dataset

    return yardstick


@pytest.fixture
def four():
    """Two views of four classes in sorted rows, and the classes."""
    rng, classes = np.random.default_rng(0), np.arange(400) // 100
    return [rng.normal(size=(4, 12))[classes] + 0.6 * rng.normal(size=(400, 12)) for _ in range(2)], classes


def test_modularity_of_a_graph_counted_by_hand():
    graph = Graph(np.arange(4), np.array([[1], [0], [3], [0]]))
    assert graph.modularity(np.array([0, 0, 1, 1])) == pytest.approx(3 / 4 - (2 * 3 + 2 * 1) / 16)
    assert graph.modularity(np.array([0, 0, -1, -1])) == pytest.approx(2 / 4 - 2 * 3 / 16)


def test_the_true_k_beats_merged_split_and_blurred_clusters(judge, four):
    (views, classes), rng = four, np.random.default_rng(1)
    yardstick, _ = judge(views, 0.5)
    split = 2 * classes + (views[0][:, 0] > np.median(views[0][:, 0].reshape(4, -1), axis=1)[classes])
    blurred = np.where(rng.random(400) < 0.2, rng.integers(0, 4, 400), classes)
    assert yardstick.quality(classes) > 0.05 + max(map(yardstick.quality, (classes // 2, split, blurred)))
    assert yardstick.quality(classes) == pytest.approx(0.75, abs=0.03)


def test_chance_and_the_missing_pattern_earn_nothing(judge, four):
    yardstick, dataset = judge(four[0], 0.7)
    worthless = [dataset.mask @ [1, 2], np.zeros(400, int), np.arange(400), np.arange(400) % 7]
    assert [yardstick.quality(labels) for labels in worthless] == pytest.approx([0] * 4, abs=0.03)


def test_ties_do_not_reward_the_order_of_the_rows(judge):
    yardstick, _ = judge([np.random.default_rng(0).integers(0, 2, (400, 2)).astype(float)] * 2)
    assert abs(yardstick.quality(np.arange(400) // 100)) < 0.05


def test_units_storage_and_a_constant_view_do_not_matter(judge, four):
    views, classes = four
    labels = np.roll(classes, 20)
    yardstick, dataset = judge(views)
    rescaled, _ = judge([views[0] * 10.0 ** np.arange(12), views[1] - 5, np.ones((400, 3))])
    stored = replace(dataset, views=tuple(replace(v, values=sparse.csr_array(v.values)) for v in dataset.views))
    for other in (rescaled, NeighbourGraphs.of(stored)):
        assert other.quality(labels) == pytest.approx(yardstick.quality(labels), abs=0.002)


def test_stability_ignores_the_numbering_at_any_number_of_seeds():
    labels = np.arange(30) % 3
    assert stabilities([(labels + shift) % 3 for shift in range(50)]) == [1] * 50
