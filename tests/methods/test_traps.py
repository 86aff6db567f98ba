"""Generated cases whose right answer is plain, and on which a single recipe is confidently wrong."""

import numpy as np
import pytest

from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.methods.default import subsample
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.model.fit import fit

CASES = {}


def case(least=0.95, finds_k=True, warns=()):
    """Registers a generator of views and classes. ``warns`` are the beginnings of the warnings that may appear."""
    return lambda make: CASES.setdefault(make.__name__, (make, least, finds_k, warns))[0]


def gaussians(rng, classes, width, apart):
    centres = apart * rng.standard_normal((classes.max() + 1, width))
    return centres[classes] + rng.standard_normal((len(classes), width))


def with_gaps(rng, views, share=0.4):
    """This share of the samples each lack one view."""
    lacks = np.where(rng.random(len(views[0])) < share, rng.integers(len(views), size=len(views[0])), -1)
    return [np.where((lacks == r)[:, None], np.nan, x) for r, x in enumerate(views)]


@case()
def doses(rng):
    classes = np.arange(400) % 5
    return with_gaps(
        rng, [2 * np.outer(classes, rng.normal(size=d)) + rng.normal(size=(400, d)) for d in (25, 50)]
    ), classes


@case()
def measurements_beside_many_postcodes(rng):
    classes = np.arange(400) % 3
    postcodes = np.eye(150)[rng.integers(150, size=400)]
    return [np.column_stack([50 + gaussians(rng, classes, 10, 3), postcodes])], classes


@case(least=0.98)
def few_features_with_scattered_gaps(rng):
    classes = np.arange(600) % 4
    centres = 12 * np.array([[0, 0, 0, 0], [1, 1, 0, 1], [0, 1, 1, 2], [2, 2, 2, 0]])
    x = centres[classes] + rng.standard_normal((600, 4))
    return [np.where(rng.random(x.shape) < 0.1, np.nan, x)], classes


@case()
def counts_of_varying_depth(rng):
    classes, depth = np.arange(300) % 3, np.geomspace(1, 30, 300)[rng.permutation(300), None]
    rates = [rng.gamma(1, 8, d) * np.exp(gaussians(rng, classes, d, 0.6) / 3) for d in (400, 120)]
    return with_gaps(rng, [rng.poisson(depth * rate) * 1.0 for rate in rates]), classes


@case(warns=("views disagree",))
def omics_beside_age_and_sex(rng):
    classes = np.arange(150) % 3
    person = np.column_stack([rng.uniform(30, 80, 150), rng.random(150) < 0.5])
    return [*(gaussians(rng, classes, d, 0.3) for d in (120, 200, 160)), person], classes


@case(finds_k=False, warns=("views disagree",))
def one_layer_beside_age_and_sex(rng):
    classes = np.arange(160) % 2
    return [
        gaussians(rng, classes, 200, 0.35),
        np.column_stack([rng.uniform(30, 80, 160), rng.random(160) < 0.5]),
    ], classes


@case(finds_k=False, warns=("views disagree", "another grouping"))
def a_view_that_splits_cleanly_alone(rng):
    classes = np.arange(300) % 3
    return [
        gaussians(rng, classes, 50, 0.5),
        gaussians(rng, classes, 60, 0.5),
        gaussians(rng, rng.permutation(classes), 40, 3),
    ], classes


@case()
def repeated_noise(rng):
    classes, noise = np.arange(300) % 3, rng.normal(size=(300, 150))
    return [
        *(gaussians(rng, classes, d, 0.9) for d in (20, 35)),
        *(noise + rng.normal(0, 0.2, noise.shape) for _ in range(6)),
    ], classes


@case(finds_k=False, warns=("views disagree", "another grouping"))
def a_repeated_view_with_clusters_of_its_own(rng):
    classes = np.arange(300) % 3
    other = gaussians(rng, rng.permutation(classes), 20, 2)
    turned = [other @ np.linalg.qr(rng.normal(size=(20, 20)))[0] + rng.normal(0, 0.1, other.shape) for _ in range(4)]
    return [*(gaussians(rng, classes, d, 0.8) for d in (30, 40)), *turned], classes


@case()
def few_samples_link_the_views(rng):
    classes = np.arange(800) % 4
    return with_gaps(rng, [gaussians(rng, classes, d, 0.9) for d in (40, 25)], 0.94), classes


@case()
def batches_measured_other_features(rng):
    classes, batch = np.arange(600) % 3, rng.random(600) < 0.5
    views = [gaussians(rng, classes, 80, 0.6) + rng.normal(size=80) for _ in range(2)]
    for x in views:
        x[batch, :35] = x[~batch, 45:] = np.nan
    return views, classes


@case()
def a_class_without_mutations(rng):
    classes = np.arange(360) % 3
    mutations = rng.random((360, 30)) < np.where(classes == 1, 0, 0.35)[:, None]
    return [gaussians(rng, classes // 2, 15, 1.2), mutations * 1.0], classes


@case()
def missing_views_stored_as_zeros(rng):
    classes = np.arange(400) % 4
    return [
        np.nan_to_num(x) for x in with_gaps(rng, [gaussians(rng, classes, d, 1.8) + 12 for d in (6, 7, 20)], 0.6)
    ], classes


@case()
def rings(rng):
    classes, angle = np.arange(900) % 2, rng.uniform(0, 2 * np.pi, 900)
    return [
        (1 + 1.5 * classes[:, None]) * np.column_stack([np.sin(angle), np.cos(angle)]) + rng.normal(0, 0.12, (900, 2))
    ], classes


@case(least=0.9)
def a_small_study_of_wide_views(rng):
    classes = np.arange(36) % 2
    return with_gaps(rng, [gaussians(rng, classes, d, 0.5) for d in (250, 180)]), classes


@case()
def heavy_tails_and_mixed_units(rng):
    classes = np.arange(400) % 4
    views = [gaussians(rng, classes, d, 1.6) + rng.standard_t(2, (400, d)) / 2 for d in (14, 28)]
    return with_gaps(rng, [x * 10 ** rng.uniform(-4, 4, x.shape[1]) for x in views]), classes


def along_a_gradient(rng, samples, widths):
    place = rng.normal(size=(samples, 1))
    return [place * rng.normal(size=d) + rng.normal(size=(samples, d)) for d in widths]


@case(least=0.99)
def a_small_class_far_from_a_gradient(rng):
    classes = (np.arange(600) < 18) * 1
    views = [x + 3 * np.outer(classes, rng.normal(size=x.shape[1])) for x in along_a_gradient(rng, 600, (30, 45))]
    return with_gaps(rng, views), classes


@case(least=0.99, finds_k=False, warns=("possible failed assays",))
def a_small_class_that_only_one_view_shows(rng):
    classes, views = (np.arange(400) < 25) * 1, along_a_gradient(rng, 400, (35, 50))
    return [views[0] + 4 * np.outer(classes, rng.normal(size=35)), views[1]], classes


@case(least=0.98)
def a_few_controls_far_from_related_classes(rng):
    classes = np.where(np.arange(450) < 12, 3, np.arange(450) % 3)
    views = [gaussians(rng, classes, d, 0.9) + 9 * np.outer(classes == 3, rng.normal(size=d)) for d in (35, 55)]
    return with_gaps(rng, views, 0.3), classes


@case(least=1, finds_k=False, warns=("another grouping",))
def a_small_family_beside_a_large_one_of_two_subtypes(rng):
    classes = (np.arange(400) < 36) * 1
    subtypes = np.where(classes, 0, np.arange(400) % 2)
    return [gaussians(rng, subtypes, d, 0.8) + 4 * np.outer(classes, rng.normal(size=d)) for d in (30, 50)], classes


@case(least=0.98, finds_k=False)
def coin_tosses_among_the_measurements(rng):
    classes = (np.arange(360) < 60) * 1
    return [np.column_stack([rng.normal(4.0 * classes[:, None], 1, (360, 7)), rng.random((360, 2)) < 0.5])], classes


@case(least=0.98)
def a_view_of_coin_tosses(rng):
    classes = (np.arange(360) < 70) * 1
    return [rng.normal(3.0 * classes[:, None], 1, (360, 7)), (rng.random((360, 2)) < 0.5) * 1.0], classes


@case()
def the_telling_features_in_small_units(rng):
    classes = np.arange(300) % 3
    return [np.hstack([1e-4 * gaussians(rng, classes, 12, 2), 500 * rng.normal(size=(300, 40))])], classes


@case(finds_k=False, warns=("views disagree",))
def one_view_holds_the_only_evidence_for_a_factor(rng):
    classes = np.arange(480) % 4
    return [gaussians(rng, factor, 25, 1.3) for factor in (classes // 2, classes // 2, classes % 2)], classes


@case(warns=("views disagree",))
def a_few_markers_beside_wide_views_that_share_a_trend(rng):
    classes, trend = np.arange(360) % 3, rng.normal(size=(360, 1))
    wide = [0.15 * trend * rng.normal(size=d) + rng.normal(size=(360, d)) for d in (70, 100)]
    return [7 * np.eye(3, 4)[classes] + rng.normal(size=(360, 4)), *wide], classes


@case()
def symptom_counts_whose_total_is_the_signal(rng):
    classes = np.arange(390) % 3
    return [rng.poisson(np.array([0.4, 2, 7])[classes, None] * rng.uniform(0.7, 1.4, 30)) * 1.0], classes


@case(least=1)
def conditions_in_triplicate(rng):
    classes = np.arange(21) % 7
    return [gaussians(rng, classes, d, 1.6) for d in (200, 90)], classes


@case(least=0.99)
def a_rare_class(rng):
    classes = np.where(np.arange(1200) < 22, 3, np.arange(1200) % 3)
    return [gaussians(rng, classes, d, 1.3) for d in (30, 45)], classes


@case(least=0.7, finds_k=False, warns=("another grouping",))
def cliques_of_near_duplicate_documents(rng):
    classes = np.arange(600) % 4
    views = [rng.poisson(0.02 * (1 + 6 * (np.arange(d) % 4 == classes[:, None]))) * 1.0 for d in (900, 1100)]
    for x in views:
        for topic in range(3):
            x[topic:48:4] = x[topic]
    return views, classes


def clustered(views, k, **settings):
    return fit(from_arrays(views), Settings(clusters=k, **settings))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", CASES)
def test_the_classes_are_found_with_no_false_warning(name, seed):
    make, least, _, warns = CASES[name]
    views, classes = make(np.random.default_rng(seed))
    found = clustered(views, int(classes.max()) + 1)
    assert scores(classes, found.prediction.labels)["acc"] >= least
    assert all(warning.startswith(warns) for warning in found.warnings), found.warnings
    assert found.model.label(from_arrays(views)).labels.tolist() == found.prediction.labels.tolist()


@pytest.mark.parametrize("name", [name for name, (_, _, finds_k, _) in CASES.items() if finds_k])
def test_so_is_their_number(name):
    views, classes = CASES[name][0](np.random.default_rng(2))
    assert clustered(views, "auto", max_iter=0).choice.k == classes.max() + 1


def test_many_clusters_among_more_samples_than_the_subsample_holds():
    rng, classes = np.random.default_rng(0), np.arange(6000) % 60
    views = with_gaps(rng, [gaussians(rng, classes, 16, 1.1) for _ in range(2)])
    assert scores(classes, clustered(views, 60).prediction.labels)["acc"] >= 0.92


def test_many_overlapping_clusters_in_a_large_input_go_to_a_mixture(monkeypatch):
    monkeypatch.setattr(subsample, "SIZE", 500)
    rng, classes = np.random.default_rng(0), np.arange(8000) % 30
    found = clustered([gaussians(rng, classes, 16, 0.55) for _ in range(2)], 30)
    assert found.model.predictor.state["classifier"]["voters"] is None
    assert scores(classes, found.prediction.labels)["acc"] >= 0.6


def test_the_order_of_the_views_changes_nothing():
    rng, classes = np.random.default_rng(0), np.arange(150) % 4
    views = with_gaps(rng, [gaussians(rng, classes, d, 0.35) for d in (20, 20, 45)])
    first, second = (clustered(own, "auto") for own in (views, views[::-1]))
    assert first.choice == second.choice
    assert first.prediction.labels.tolist() == second.prediction.labels.tolist()
    assert first.model.weights.tolist() == second.model.weights.tolist()[::-1]


def test_no_features_unit_changes_a_label():
    rng, classes = np.random.default_rng(0), np.arange(200) % 4
    views = with_gaps(rng, [gaussians(rng, classes, 20, 0.4), np.exp(gaussians(rng, classes, 20, 0.4))])
    first, second = (clustered(x, 4) for x in (views, [x * 4.0 ** rng.integers(-9, 9, 20) for x in views]))
    assert first.prediction.labels.tolist() == second.prediction.labels.tolist()


def test_two_seeds_agree_where_classes_overlap():
    rng, classes = np.random.default_rng(0), np.arange(500) % 5
    views = with_gaps(rng, [gaussians(rng, classes, d, 0.35) for d in (30, 40)])
    first, second = (clustered(views, 5, seed=seed).prediction.labels for seed in (0, 1))
    assert scores(classes, first)["acc"] < 0.95 < scores(first, second)["ari"]


def test_view_weights_overrule_the_default():
    (*omics, person), classes = omics_beside_age_and_sex(np.random.default_rng(0))
    is_old = (person[:, 0] > np.median(person[:, 0])) * 1
    by_default, overruled = (clustered([*omics, person], 2, view_weights=own) for own in (None, {"X3": 1000}))
    assert scores(is_old, by_default.prediction.labels)["ari"] < 0.1
    assert scores(is_old, overruled.prediction.labels)["acc"] > 0.85
    assert scores(classes, clustered([*omics, person], 3, view_weights="X3=0").prediction.labels)["acc"] >= 0.95


@pytest.mark.parametrize(
    ("weights", "words"),
    [("X9=2", ("X9", "X0, X1")), ("X0", ("NAME=WEIGHT",)), ("X0=-1", ("negative",)), ("X0=0,X1=0", ("no view",))],
)
def test_bad_view_weights_are_refused(bacdl, blobs, save, weights, words):
    data = save("data.npz", blobs(widths=(5, 6))[0])
    assert bacdl("cluster", data, "-k", 3, "--view-weights", weights, "-q").refused("--view-weights", *words)
