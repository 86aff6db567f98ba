"""The search for separated groups, and the test for structure."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bacdl_cli import BACDL
from bacdl_cli.core.analysis.metrics import contingency
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.methods.default.selection import has_structure
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.methods.default.warnings import clusters_in_one_group
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.model.fit import fit


def subsample_of(views, k=3):
    return Subsample.of(from_arrays(views), k, 0)


def are_intact(classes, labels):
    table = contingency(classes, labels)
    return len(set(table.argmax(1))) == len(table) and (table.max(1) >= 0.95 * table.sum(1)).all()


def plain_classes(rng, samples, k):
    """Two views in which the classes are ten standard deviations apart, along directions of their own."""
    classes = rng.permutation(np.arange(samples) % k)
    directions = [np.linalg.qr(rng.normal(size=(width, k)))[0].T for width in rng.integers(8, 40, 2)]
    return [7 * axes[classes] + rng.normal(size=(samples, axes.shape[1])) for axes in directions], classes


def with_category(rng, views):
    levels = np.eye(rng.integers(2, 6))
    return [np.c_[views[0], levels[rng.integers(len(levels), size=len(views[0]))]], views[1]]


def with_outliers(rng, views):
    for x in views:
        x[:3] += rng.normal(0, 15, (3, x.shape[1]))
    return views


def with_trend(rng, views):
    age = rng.uniform(-2, 2, (len(views[0]), 1))
    return [x + age * rng.normal(size=x.shape[1]) for x in views]


@pytest.mark.parametrize("nuisance", [with_category, with_outliers, with_trend])
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 10**6), samples=st.integers(150, 400), k=st.integers(2, 5))
def test_a_nuisance_leaves_plain_classes_intact(nuisance, seed, samples, k):
    rng = np.random.default_rng(seed)
    views, classes = plain_classes(rng, samples, k)
    found = fit(from_arrays(nuisance(rng, views)), Settings(clusters=k))
    assert are_intact(classes[3:], found.prediction.labels[3:])
    assert (found.details["separated_groups"], found.warnings) == (k, [])


@pytest.mark.parametrize(("apart", "groups"), [(3, 1), (4.5, 1), (7, 2)])
def test_a_gap_needs_a_distance_of_over_five_standard_deviations(apart, groups):
    rng, classes = np.random.default_rng(0), np.arange(600) % 2
    assert subsample_of([apart * np.outer(classes, [1, 0, 0]) + rng.normal(size=(600, 3))]).groups.count == groups


@pytest.mark.parametrize("levels", [2, 3, 5])
def test_piles_of_equal_values_are_no_groups(levels):
    found = subsample_of([np.random.default_rng(0).integers(levels, size=(1000, 3)) * 1.0])
    assert found.groups.count == 1 and not has_structure(found, 4)


def test_samples_that_lack_the_same_cell_are_no_group():
    rng, classes = np.random.default_rng(0), np.arange(1200) % 3
    x = 9 * rng.normal(size=(3, 10))[classes] + rng.normal(size=(1200, 10))
    x[rng.random(x.shape) < 0.05] = np.nan
    assert subsample_of([x]).groups.count == 3


def test_a_class_that_the_subsample_would_miss_gets_a_cluster():
    rng = np.random.default_rng(0)
    classes = rng.permutation(np.repeat(range(3), [15_000, 9_975, 25]))
    x = 10 * np.eye(3, 12)[classes] + rng.normal(size=(25_000, 12))
    assert are_intact(classes, fit(from_arrays([x]), Settings(clusters=3)).prediction.labels)


def test_two_moons_are_two_groups_whatever_k_is():
    rng, classes = np.random.default_rng(0), np.arange(800) % 2
    angle = rng.uniform(0, np.pi, 800) + np.pi * classes
    x = np.c_[np.cos(angle) + classes, np.sin(angle) + 0.5 * classes] + rng.normal(0, 0.05, (800, 2))
    found = fit(from_arrays([x]), Settings(clusters="auto"))
    assert found.choice.k == 2 and are_intact(classes, found.prediction.labels)


@pytest.mark.parametrize(("draw", "most"), [("normal", 1), ("uniform", 1), ("exponential", 6)])
def test_a_single_mode_seldom_passes_for_structure(draw, most):
    """The null is symmetric, so a strongly skewed mode passes more often: in about one draw of ten."""

    def passes(seed):
        rng = np.random.default_rng(seed)
        factors = np.c_[getattr(rng, draw)(size=200), rng.normal(size=(200, seed % 3))]
        factors /= factors.std(0)
        views = [factors @ rng.normal(size=(factors.shape[1], d)) + rng.normal(size=(200, d)) for d in (30, 12)]
        return has_structure(subsample_of(views), 2 + seed % 4)

    assert sum(map(passes, range(30))) <= most


def test_classes_that_overlap_pass_for_structure():
    rng, classes = np.random.default_rng(0), np.arange(300) % 3
    found = subsample_of([2.4 * np.eye(3, 8)[classes] + rng.normal(size=(300, 8)) for _ in range(2)])
    assert found.groups.count == 1 and has_structure(found, 3)


def test_strays_from_other_clusters_do_not_bridge_the_valley_in_a_group():
    rng, classes = np.random.default_rng(0), np.arange(900) % 3
    x = np.array([[0, 0, 0], [5, 0, 0], [0, 30, 0]])[classes] + rng.normal(size=(900, 3))
    subsample = subsample_of([x])
    labels = classes.copy()
    labels[np.argsort(np.abs(x[:, 0] - 2.5) + np.abs(x[:, 1]))[:4]] = 2
    assert subsample.groups.count == 2
    assert clusters_in_one_group(subsample, labels, 3) == []
    cut_in_halves = np.where(classes < 2, 0, 1 + (x[:, 2] > 0))
    assert clusters_in_one_group(subsample, cut_in_halves, 3) == [[1, 2]]


@pytest.mark.parametrize(("share", "items", "seed"), [(0.75, 6, 1), (0.75, 6, 3), (0.8, 6, 1), (0.85, 4, 2)])
def test_a_group_that_one_view_shows_does_not_displace_the_classes_of_yes_no_answers(share, items, seed):
    rng, classes = np.random.default_rng(seed), np.arange(120) % 2
    chance_of_yes = np.where(classes[:, None] == np.arange(items) % 2, share, 1 - share)
    answers = (rng.random((120, items)) < chance_of_yes).astype(float)
    shows_the_group = rng.normal(size=(120, 4)) + 10 * (rng.random(120) < 0.12)[:, None]
    shows_the_classes = rng.normal(size=(120, 4)) + 2 * classes[:, None]
    labels = BACDL(2).fit([answers, np.hstack([shows_the_group, shows_the_classes])]).labels_
    assert contingency(classes, labels).max(axis=1).sum() >= 0.95 * 120
