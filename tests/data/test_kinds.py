"""What reading takes a view to hold."""

import numpy as np
import pytest

from bacdl_cli.core.data.panels import panels_of
from bacdl_cli.core.io.memory import from_arrays

N = 200


def view_of(x):
    return from_arrays([x]).views[0]


KINDS = {
    "reads": ("counts", lambda rng: rng.poisson(rng.uniform(1, 10, (N, 1)) ** 2 * rng.gamma(1, 5, 100))),
    "intensities": ("counts", lambda rng: rng.lognormal(rng.normal(9, 1, 100), 0.8, (N, 100)).repeat(2, 1)),
    "symptoms": ("amounts", lambda rng: rng.poisson(rng.choice([0.5, 2, 6], (N, 1)), (N, 150))),
    "logarithms": ("amounts", lambda rng: rng.normal(rng.uniform(5, 12, 100), 1, (N, 100))),
    "scores from 0 to 3": ("amounts", lambda rng: rng.binomial(3, 0.2, (N, 30))),
    "mixed units": ("amounts", lambda rng: rng.lognormal(0, 0.7, (N, 40)) * 10.0 ** (5 * (np.arange(40) == 0))),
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
