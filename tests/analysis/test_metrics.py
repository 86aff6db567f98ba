from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics

from bacdl_cli.core.analysis.metrics import contingency, scores
from bacdl_cli.core.utils.errors import InputError


@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_independent_implementations(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=60)
    labels = np.where(rng.random(60) < 0.6, truth + 1, rng.integers(4, size=60))
    (_, false_pairs), (missed_pairs, true_pairs) = metrics.pair_confusion_matrix(truth, labels)
    assert scores(truth, labels) == pytest.approx(
        {
            "acc": max((np.array(order)[labels] == truth).mean() for order in permutations(range(4))),
            "nmi": metrics.normalized_mutual_info_score(truth, labels),
            "ari": metrics.adjusted_rand_score(truth, labels),
            "purity": sum(np.bincount(truth[labels == c]).max() for c in set(labels)) / 60,
            "fscore": 2 * true_pairs / (2 * true_pairs + false_pairs + missed_pairs),
        }
    )


@pytest.mark.parametrize("truth", [[0, 0, 1, 2], [0, 0, 0], [0, 1, 2], [0]])
def test_a_renaming_scores_one(truth):
    assert list(scores(np.array(truth), 10**12 - np.array(truth)).values()) == pytest.approx([1] * 5)


def test_unlabelled_samples_are_wrong_not_a_cluster():
    truth = np.array([0, 0, 1, 1, 2, 2])
    result = scores(truth, np.array([0, 0, 1, 1, -1, -1]))
    assert result["acc"] == result["purity"] == result["nmi"] == pytest.approx(4 / 6)
    assert result["ari"] == pytest.approx(metrics.adjusted_rand_score(truth, [0, 0, 1, 1, 2, 3]))
    assert set(scores(truth, np.full(6, -1)).values()) == {0}


def test_unknown_truth_is_left_out():
    truth, labels = np.array([0, 0, 5, -1]), np.array([3, 3, 1, 3])
    assert scores(truth, labels)["acc"] == 1
    assert contingency(truth, labels).tolist() == [[0, 2], [1, 0]]


def test_nothing_to_score():
    with pytest.raises(InputError, match="2 labels but 3"):
        scores(np.zeros(3, int), np.zeros(2, int))
    with pytest.raises(InputError, match="no sample"):
        scores(np.full(2, -1), np.zeros(2, int))
