"""The default method on more samples than it trains on, and with very many clusters."""

import numpy as np
import pytest

from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.methods.default.groups import MOST_GROUPS
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.model.fit import fit


def clustered(views, k):
    return fit(from_arrays(views), Settings("bacdl", k))


def base_partitions(found):
    return [start["name"] for start in found.details["starts"]]


def test_compact_classes_need_no_ensemble(blobs):
    views, classes = blobs((12000, 6000, 3000, 1000))
    found = clustered(views, 4)
    assert base_partitions(found) == ["mixture of all training samples"]
    assert scores(classes, found.prediction.labels)["acc"] > 0.995
    assert found.warnings == []


@pytest.mark.parametrize("seed", [0, 1])
def test_the_clusters_of_a_mixture_are_numbered_by_size(seed):
    rng = np.random.default_rng(0)
    classes = rng.choice(5, 21000, p=[0.1, 0.15, 0.2, 0.25, 0.3])
    x = 3.6 * np.eye(5, 8)[classes] + rng.normal(size=(21000, 8))
    found = fit(from_arrays([x]), Settings("bacdl", 5, seed=seed))
    assert len(base_partitions(found)) == 1
    assert list(found.sizes) == sorted(found.sizes, reverse=True)


def test_rings_still_get_the_ensemble():
    rng, classes = np.random.default_rng(0), np.arange(22000) % 2
    angles = rng.uniform(0, 2 * np.pi, len(classes))
    places = (1 + 2 * classes)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    found = clustered([places + rng.normal(0, 0.1, places.shape) for _ in range(2)], 2)
    assert len(base_partitions(found)) > 1
    assert scores(classes, found.prediction.labels)["acc"] > 0.99


def test_a_large_cloud_is_no_structure():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(22000, 3))
    found = clustered([hidden @ rng.normal(size=(3, 10)) + rng.normal(size=(22000, 10)) for _ in range(2)], 3)
    assert found.warnings[0].startswith("no clear structure")


@pytest.mark.parametrize("apart", [0, 2])
def test_more_clusters_than_the_search_for_gaps_covers_are_found_or_doubted(blobs, apart):
    k = MOST_GROUPS + 2
    views, classes = blobs((8,) * k, apart=apart, ratio=0)
    found = clustered(views, k)
    is_doubted = any(warning.startswith("no clear structure") for warning in found.warnings)
    is_right = scores(classes, found.prediction.labels)["acc"] > 0.9
    assert (is_right, is_doubted) == (bool(apart), not apart)
