import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from bacdl_cli.core.analysis import profile as profiles
from bacdl_cli.core.analysis.profile import PER_VIEW, SIZE, Support
from bacdl_cli.core.analysis.projection import project
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.numeric.neighbours import nearest_neighbours


def profile(dataset, labels, k):
    return profiles.profile(dataset, labels, k, dataset, Support.of(dataset, labels, k), is_clear=True)


def test_a_views_support_is_how_well_it_tells_held_out_samples():
    rng, labels = np.random.default_rng(0), np.arange(1200) % 2
    # Means two standard deviations apart allow 84% of the samples to be placed, which is 68% beyond chance.
    views = [apart * labels[:, None] * np.eye(12)[0] + rng.normal(size=(1200, 12)) for apart in (9, 2, 0)]
    angle = rng.uniform(0, 2 * np.pi, 1200)
    rings = (1 + labels[:, None]) * np.c_[np.sin(angle), np.cos(angle)]
    support = Support.of(from_arrays([*views, rings]), labels, 2).of_views
    np.testing.assert_allclose(support, [1, 0.68, 0, 1], atol=0.06)


@pytest.mark.parametrize("k", [2, 40])
def test_views_that_are_unrelated_to_the_clusters_have_no_support_and_next_to_no_marker(k):
    rng = np.random.default_rng(0)
    rare = sparse.csr_array(rng.random((800, 600)) < 0.05, dtype=float)
    found = profile(
        from_arrays([rng.standard_normal((800, 200)), rng.lognormal(0, 2, (800, 100)), rare]), np.arange(800) % k, k
    )
    assert found.support.max() < 0.15
    assert np.isnan(found.rivals).all()
    assert all(sum(map(len, view.leading)) <= 1 + k / 10 for view in found.markers)


def test_a_cluster_that_a_view_lacks_has_no_support_there_and_a_tiny_one_can_have_it_all():
    labels = np.repeat([0, 1, 2], [60, 4, 30])
    x = labels[:, None] * 20 + np.random.default_rng(0).standard_normal((94, 4))
    gapped = np.where((labels == 2)[:, None], np.nan, x)
    np.testing.assert_allclose(profile(from_arrays([x, gapped]), labels, 3).support[1], [1, 1, np.nan], atol=0.01)


def test_the_shown_sample_is_bounded_and_keeps_a_rare_cluster_and_a_rare_view():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [20_000, 6])
    x, rare = rng.standard_normal((2, len(labels), 4))
    rare[300:] = np.nan
    rows = profile(from_arrays([x, rare]), labels, 2).shown.rows
    assert len(rows) <= SIZE + PER_VIEW + 6
    assert (labels[rows] == 1).sum() == 6
    assert (rows < 300).sum() >= PER_VIEW


def mapped(views, labels):
    """The map, and how far neighbours on it share their missing pattern."""
    dataset, k = from_arrays(views), labels.max() + 1
    points = project(profile(dataset, labels, k).shown.points, k, np.random.default_rng(0))
    patterns = np.unique(dataset.mask, axis=0, return_inverse=True)[1].ravel()
    is_shared = patterns[nearest_neighbours(points, 10)] == patterns[:, None]
    chance = np.sum((np.bincount(patterns) / len(patterns)) ** 2)
    return points, (is_shared.mean() - chance) / (1 - chance)


def test_the_map_of_noise_has_no_islands_and_does_not_show_the_missing_pattern(blobs):
    views, _ = blobs((240,), (40, 15), apart=0, ratio=0.7)
    points, by_pattern = mapped(views, KMeans(3, random_state=0).fit_predict(np.nan_to_num(np.hstack(views))))
    assert by_pattern < 0.1
    # Points spread evenly over a disc score about 0.4.
    assert max(silhouette_score(points, KMeans(k, random_state=0).fit_predict(points)) for k in (2, 3, 4)) < 0.47


def test_the_map_parts_real_clusters_and_leaves_them_their_spread(blobs):
    views, labels = blobs((80, 80, 80), ratio=0.7)
    points, by_pattern = mapped(views, labels)
    assert by_pattern < 0.1
    assert silhouette_score(points, labels) > 0.6
    assert all(pdist(points[labels == c]).max() > 0.1 * pdist(points).max() for c in range(3))
