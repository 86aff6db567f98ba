"""What reading takes a view to hold."""

import numpy as np
import pytest

from bacdl_cli import BACDL
from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.data.feature_groups import find_categories, panels_of, with_weighted_categories
from bacdl_cli.core.data.pca import fit_reduction
from bacdl_cli.core.io.in_memory import from_arrays

N = 200


def view_of(x):
    return from_arrays([x]).views[0]


KINDS = {
    "reads": ("counts", lambda rng: rng.poisson(rng.uniform(1, 10, (N, 1)) ** 2 * rng.gamma(1, 5, 100))),
    "intensities": ("counts", lambda rng: rng.lognormal(rng.normal(9, 1, 100), 0.8, (N, 100)).repeat(2, 1)),
    "symptoms": ("amounts", lambda rng: rng.poisson(rng.choice([0.5, 2, 6], (N, 1)), (N, 150))),
    "logarithms": ("amounts", lambda rng: rng.normal(rng.uniform(5, 12, 100), 1, (N, 100))),
    "log expression": ("log", lambda rng: rng.normal(rng.uniform(5, 12, 400), 0.5, (N, 400))),
    "log counts": ("log", lambda rng: np.log1p(rng.poisson(rng.lognormal(-1, 1.5, 400), (N, 400)))),
    "percentages": ("counts", lambda rng: 100 * rng.dirichlet(np.geomspace(0.2, 2, 150), N)),
    "shares": ("amounts", lambda rng: rng.beta(rng.uniform(1, 9, 300), 3, (N, 300))),
    "scores from 0 to 3": ("amounts", lambda rng: rng.binomial(3, 0.2, (N, 30))),
    "mixed units": ("amounts", lambda rng: rng.lognormal(0, 0.7, (N, 40)) * 10.0 ** (5 * (np.arange(40) == 0))),
    "answers and an age": ("amounts", lambda rng: np.c_[rng.integers(1, 6, (N, 35)), rng.integers(18, 90, N)]),
    "ratios beside diagnoses": ("signed", lambda rng: np.c_[rng.normal(size=(N, 10)), rng.random((N, 200)) < 0.02]),
    "words beside a constant": ("sparse", lambda rng: np.c_[rng.random((N, 300)) < 0.03, np.full(N, 2)]),
    "words": ("sparse", lambda rng: rng.poisson(0.03, (N, 800))),
    "ratios": ("signed", lambda rng: rng.normal(size=(N, 50))),
}


@pytest.mark.parametrize("name", KINDS)
def test_the_kind_follows_from_the_values(name):
    kind, make = KINDS[name]
    assert view_of(make(np.random.default_rng(0)) * 1.0).kind == kind


@pytest.mark.parametrize("width", [3, 40])
def test_a_row_of_zeros_is_a_value_only_where_zeros_are_common(width):
    rng = np.random.default_rng(0)
    events, measured = rng.poisson(0.4, (N, width)) * 1.0, rng.normal(7, 1, (N, width))
    events[:50] = measured[:50] = 0
    assert (view_of(events).observed.sum(), view_of(measured).observed.sum()) == (N, N - 50)


def test_blocks_of_empty_cells_are_panels_and_scattered_ones_are_not():
    rng = np.random.default_rng(0)
    x = np.where(rng.random((N, 30)) < 0.03, np.nan, rng.normal(size=(N, 30)))
    assert panels_of(view_of(x)) == []
    x[:90, :10] = x[90:, 10:25] = np.nan
    assert sorted(panel.tolist() for panel in panels_of(view_of(x))) == [
        [*range(10)],
        [*range(10, 25)],
        [*range(25, 30)],
    ]


@pytest.mark.parametrize(("flags", "taken"), [((), "missing"), (("--zero-rows", "observed"), "observed")])
def test_inspect_shows_it_and_the_flag_wins(bacdl, blobs, save, flags, taken):
    views, _ = blobs(ratio=0)
    for x in views:
        x[:30] = 0
    data = save("data.npz", views)
    shown = bacdl("inspect", data, *flags, "--json").json["views"][0]
    assert (shown["kind"], shown["zero_rows"]) == ("signed", taken)
    done = bacdl("cluster", data, "-k", 4, *flags, "--no-save", "--json").json
    assert (min(done["confidence"][:30]) > 0.9) == (taken == "observed")


def test_the_users_kind_overrules_the_guess_and_the_model_remembers_it(bacdl, save):
    rng, classes = np.random.default_rng(0), np.arange(150) % 3
    data = save("data.npz", [np.exp(rng.normal(2, 1, 120) + classes[:, None] + rng.normal(0, 0.6, (150, 120)))])
    guessed = bacdl("cluster", data, "-k", 3, "--json").json
    told = bacdl("cluster", data, "-k", 3, "--kind", "X0=amounts", "--json").json
    assert (guessed["details"]["view_kinds"], told["details"]["view_kinds"]) == (["counts"], ["amounts"])
    assert scores(classes, np.array(guessed["labels"]))["acc"] < 0.6
    assert scores(classes, np.array(told["labels"]))["acc"] == 1
    assert told["folder"] != guessed["folder"]
    assert bacdl("predict", told["folder"], data).labels == told["labels"]
    assert bacdl("cluster", "--config", f"{told['folder']}/config.yaml", "--no-save").labels == told["labels"]
    assert BACDL(3, kinds={"X0": "amounts"}).fit_predict([np.load(data)["X0"]]).tolist() == told["labels"]
    assert bacdl("predict", told["folder"], data, "--kind", "X0=log").refused("remembers")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("X9=log", ("X9", "X0, X1")),
        ("log", ("VIEW=KIND",)),
        ("X0=logs", ("amounts, log",)),
        ("X0=log,X0=signed", ("twice",)),
        ("X0=counts", ("negative",)),
    ],
)
def test_a_bad_kind_is_refused(bacdl, blobs, save, given, words):
    assert bacdl("inspect", save("data.npz", blobs(widths=(5, 6))[0]), "--kind", given).refused("--kind", *words)


def test_adjacent_indicators_that_exclude_one_another_are_one_category():
    rng = np.random.default_rng(0)
    sex, site = np.eye(2)[rng.integers(2, size=N)], np.eye(4)[rng.integers(4, size=N)]
    x = np.c_[sex, rng.normal(size=N), site[:, 1:], 1 + rng.integers(2, size=N), rng.integers(3, size=N)]
    assert find_categories(x) == [[0, 1], [3, 4, 5], [6]]


def test_a_category_counts_as_far_as_any_view_is_related_to_it():
    rng = np.random.default_rng(0)
    related, unrelated = rng.integers(2, size=(2, N))
    dataset = from_arrays([np.c_[related, unrelated], related[:, None] + rng.normal(size=(N, 20))])
    plain = [fit_reduction(r, view) for r, view in enumerate(dataset.views)]
    weighted = with_weighted_categories(dataset, plain, 30)
    assert weighted[0].reducer["scale"] / plain[0].reducer["scale"] == pytest.approx([1, 0])


def test_a_sample_with_gaps_among_ratings_gets_its_label_alone_too():
    rng, classes = np.random.default_rng(0), np.arange(150) % 3
    x = np.rint(rng.normal(size=(150, 6)) + 1.2 * classes[:, None] + 2).clip(1, 5)
    x[rng.random(x.shape) < 0.2] = np.nan
    model = BACDL(3).fit([x])
    assert [model.predict([x[[row]]])[0] for row in range(40)] == model.labels_[:40].tolist()
