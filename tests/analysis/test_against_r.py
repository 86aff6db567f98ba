"""Survival figures beside those of R's package survival, on a study with one very strong effect."""

import numpy as np
import pytest
from scipy import stats

from bacdl_cli.core.analysis.associations import Column
from bacdl_cli.core.analysis.cox import hazard_ratios
from bacdl_cli.core.analysis.survival import _statistics, compare_survival

TIMES = np.array([1, 2, 2, 3, 4, 5, 6, 8, 9, 11, 12, 14, 15, 18, 20, 23], float)
EVENTS = np.array([1, 1, 1, 1, 0, 1, 1, 1, 0, 1, 1, 0, 1, 1, 0, 1], bool)
LABELS = np.array([1, 1, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0])
LEVEL = np.array([28, 1.1, 9, 0.6, 1, 4, 0.8, 2, 0.5, 1.4, 0.7, 0.9, 3, 0.4, 0.6, 0.5])


def test_hazard_ratios_are_those_of_coxph():
    terms = hazard_ratios(TIMES, EVENTS, LABELS, "01", [Column("level", LEVEL)]).adjusted.terms
    expected = [[54.03303042, 3.45553408, 844.89642104], [2.04396343, 1.31374325, 3.18006313]]
    np.testing.assert_allclose([[term.hazard_ratio, term.low, term.high] for term in terms], expected, rtol=1e-5)


def test_the_statistic_is_that_of_survdiff_and_the_medians_those_of_survfit():
    assert _statistics(TIMES, EVENTS, LABELS[None]) == pytest.approx([11.4690761])
    assert [curve.median for curve in compare_survival(TIMES, EVENTS, LABELS).curves] == [15, 2.5]


def test_proportional_hazards_are_tested_as_by_cox_zph_and_medians_have_the_intervals_of_survfit():
    model = hazard_ratios(TIMES, EVENTS, LABELS, "01", [Column("level", LEVEL)]).adjusted
    assert model.proportional_hazards_p == pytest.approx(0.754301891, rel=1e-5)
    assert [curve.median_interval for curve in compare_survival(TIMES, EVENTS, LABELS).curves] == [(5, None), (1, None)]


def test_each_pair_has_its_own_log_rank_test():
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    times = rng.exponential(np.where(labels == 2, 0.6, 1))
    pairs = compare_survival(times, np.ones(300, bool), labels).pairs
    expected = [stats.logrank(*(times[labels == cluster] for cluster in pair.clusters)).pvalue for pair in pairs]
    assert [pair.p for pair in pairs] == pytest.approx(expected)
    assert [pair.p_adjusted for pair in pairs] == pytest.approx(stats.false_discovery_control(expected))


def test_codes_are_categories_in_the_model_as_they_are_in_table_1():
    terms = hazard_ratios(TIMES, EVENTS, LABELS, "01", [Column("site", np.resize([11.0, 52, 93], 16))]).adjusted.terms
    assert [term.term for term in terms[1:]] == ["site: 52 against 11", "site: 93 against 11"]


def test_permuting_keeps_the_power_for_a_small_cluster_that_dies_early():
    rng, labels, found = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 30, 5]), 0
    for _ in range(10):
        times, limits = rng.exponential(np.where(labels == 2, 1 / 8, 1)), rng.uniform(0, 6, 75)
        found += compare_survival(np.minimum(times, limits), times < limits, labels).p < 0.05
    assert found >= 8


@pytest.mark.parametrize("seed", range(5))
def test_tied_times_give_the_estimates_of_statsmodels(seed):
    from statsmodels.duration.hazard_regression import PHReg

    rng, labels = np.random.default_rng(seed), np.arange(90) % 3
    age, events = rng.normal(60, 9, 90), rng.random(90) < 0.7
    times = np.ceil(rng.exponential(6 / (1 + labels)))
    terms = hazard_ratios(times, events, labels, "abc", [Column("age", age)], reference=1).adjusted.terms
    expected = PHReg(times, np.c_[labels == 0, labels == 2, age], events, ties="efron").fit()
    np.testing.assert_allclose([[term.low, term.high] for term in terms], np.exp(expected.conf_int()), rtol=1e-5)
    np.testing.assert_allclose([term.p for term in terms], expected.pvalues, rtol=1e-4)
