import numpy as np
import pytest
from scipy import stats

from bacdl_cli.core.analysis import associations
from bacdl_cli.core.analysis.associations import Column, associate

LABELS = np.arange(120) % 3


def one(values, labels=LABELS, name="x"):
    tests, untested = associate([Column(name, np.asarray(values))], labels)
    return tests[0] if tests else next(iter(untested.values()))


@pytest.mark.parametrize("sizes", [(40, 40, 40), (6, 6, 6), (80, 7, 3)], ids=["even", "small", "unbalanced"])
def test_about_a_twentieth_of_permuted_annotations_have_a_low_p(sizes, monkeypatch):
    monkeypatch.setattr(associations, "MORE_DRAWS", 999)
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(3), sizes)
    n = len(labels)
    kinds = [
        rng.lognormal(size=n),
        np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n).round(1)),
        rng.choice(["a", "b", "c", "d", ""], n, p=[0.45, 0.25, 0.15, 0.05, 0.1]),
        rng.integers(1, 4, n).astype(float),
    ]
    tests, _ = associate([Column("x", rng.permutation(values)) for values in kinds for _ in range(150)], labels)
    assert len(tests) == 600
    assert 0.025 < np.mean([test.p < 0.05 for test in tests]) < 0.075
    assert np.mean([test.effect for test in tests]) < 0.15


def test_numbers_get_kruskal_wallis_and_categories_chi_square_with_one_fdr():
    rng = np.random.default_rng(0)
    age, sex = rng.normal(LABELS), rng.choice(["f", "m"], 120)
    age[:9] = np.nan
    first, second = associate([Column("sex", sex), Column("age", age)], LABELS)[0]
    assert (first.column.name, first.test, first.samples) == ("age", "Kruskal-Wallis", 111)
    assert first.p == pytest.approx(
        stats.kruskal(*(age[9:][LABELS[9:] == c] for c in range(3))).pvalue, rel=1e-9, abs=0
    )
    assert first.fdr == pytest.approx(2 * first.p, rel=1e-9, abs=0)
    assert second.p == pytest.approx(stats.chi2_contingency(stats.contingency.crosstab(LABELS, sex).count).pvalue)
    assert one(np.array(list("xyz"))[LABELS]).effect == pytest.approx(1)


def test_small_expected_counts_get_a_test_that_holds():
    labels = np.repeat([0, 1], [98, 2])
    rare = one((np.arange(100) == 99) * 1.0, labels)
    assert (rare.test, rare.p) == ("Fisher's exact", pytest.approx(0.02))
    wider = one(np.repeat(["a", "b", "c"], [50, 49, 1]), labels)
    assert wider.test == "chi-square, Monte Carlo"
    assert wider.p == pytest.approx(49 / 4950, abs=0.003)


def test_codes_are_categories_since_their_order_may_mean_nothing():
    codes = np.where(LABELS == 0, 2.0, np.where(np.arange(120) % 2, 1, 3))
    assert one(codes).categorical
    assert one(codes).p < 1e-10
    assert one(np.arange(120.0) % 20, name="plate").test.startswith("chi-square")
    assert one(np.arange(120.0) % 20, name="donor_age").test == "Kruskal-Wallis"


def test_the_rarest_categories_are_pooled():
    names, codes = Column("site", np.array([*"zzzaaxy", ""])).categories(3)
    assert (names, codes.tolist()) == (["a", "z", "2 others"], [1, 1, 1, 0, 0, 2, 2, -1])


def test_a_plain_association_is_not_held_back_by_the_number_of_random_tables():
    labels = np.arange(120) % 12
    found = one(labels.astype(str), labels)
    assert found.test == "likelihood-ratio chi-square"
    assert found.p < 1e-20


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([f"note {i % 100}" for i in range(120)], "IDs or free text"),
        (np.arange(120.0) + 1001, "the samples' numbers"),
        (["adrenal"] * 119 + [""], "one value throughout"),
        (np.full(120, np.nan), "no values"),
        (np.where(LABELS == 0, np.arange(120.0), np.nan), "known in one cluster only"),
        (np.r_[0.5, 1.5, np.full(118, np.nan)], "too few values"),
    ],
)
def test_a_column_that_no_test_suits_is_named_with_the_reason(values, reason):
    assert one(values) == reason
