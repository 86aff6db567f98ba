import numpy as np
import pytest

from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.methods.default.choose_k import choose_k


@pytest.mark.parametrize(
    "options",
    [
        *({"sizes": (30,) * k, "apart": 3} for k in (2, 3, 5, 9, 23)),
        {"sizes": (15, 15), "apart": 4, "ratio": 0},
        {"sizes": (100, 100), "apart": 20, "ratio": 0},
        {"sizes": (150, 150), "widths": (2,), "apart": 20},
        {"sizes": (400, 80, 25), "apart": 2},
    ],
    ids=str,
)
def test_k_is_exact_on_well_separated_classes(blobs, options):
    choice = choose_k(from_arrays(blobs(**options)[0]))
    assert (choice.k, choice.clear) == (len(options["sizes"]), True)


@pytest.mark.parametrize("samples", [60, 300])
@pytest.mark.parametrize("widths", [(2, 3), (20, 200)])
@pytest.mark.parametrize("kind", ["normal", "uniform", "lognormal"])
def test_noise_has_no_clear_structure(samples, widths, kind):
    draw = getattr(np.random.default_rng(0), kind)
    assert not choose_k(from_arrays([draw(size=(samples, width)) for width in widths])).clear


def test_with_no_k_and_no_labels_the_evidence_is_shown(bacdl, blobs, save):
    done = bacdl("cluster", save("data.npz", blobs()[0]), "--no-save")
    assert set(done.labels) == {0, 1, 2}
    assert [line.split()[0] for line in done.err.splitlines() if line.rstrip().endswith("chosen")] == ["3"]
    assert "modularity" in done.err
    assert "warning" not in done.err


def test_auto_overrules_the_labels(bacdl, blobs, save):
    views, classes = blobs()
    assert len(bacdl("cluster", save("data.npz", views, y=classes % 2), "-k", "auto", "--json").json["sizes"]) == 3


def test_noise_gets_a_warning_even_when_quiet(bacdl, blobs, save):
    done = bacdl("cluster", save("data.npz", blobs(apart=0)[0]), "--no-save", "--quiet")
    assert len(done.labels) == 120
    assert done.err.startswith("warning: no clear structure")


@pytest.mark.parametrize("levels", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_a_category_that_goes_with_the_classes_does_not_split_them(levels, seed):
    rng = np.random.default_rng(seed)
    classes = rng.choice(3, 600, p=[0.45, 0.35, 0.2])
    is_important = np.arange(9) // 3 == classes[:, None]
    ratings = np.rint(2.1 + 2.3 * is_important + 0.65 * rng.normal(size=(600, 9))).clip(1, 5)
    category = np.where(rng.random(600) < 0.6, classes % levels, rng.integers(levels, size=600))
    assert choose_k(from_arrays([np.hstack([ratings, np.eye(levels)[category]])])).k == 3
