import numpy as np
import pytest
from scipy import stats

from bacdl_cli.core.analysis.comparison import mean_ranks, standings


def compared(lower_is_better=False, **methods):
    return standings({name: dict(enumerate(scores)) for name, scores in methods.items()}, lower_is_better)


def test_the_tests_are_paired_by_repeat_and_corrected_as_holm_has_it():
    rng = np.random.default_rng(0)
    masks = rng.uniform(0.3, 0.8, 8)
    scores = {
        name: masks - gap + 0.01 * stats.zscore(rng.normal(size=8))
        for name, gap in {"a": 0, "b": 0.05, "c": 0.02, "d": 0.004}.items()
    }
    repeats = {name: dict(enumerate(own)) for name, own in scores.items()}
    found = standings(repeats | {"b": dict(reversed(repeats["b"].items()))})
    raw = [stats.ttest_rel(scores["a"], scores[name]).pvalue for name in "bcd"]
    assert raw == sorted(raw)
    assert [found[name].p for name in "bcd"] == pytest.approx(np.maximum.accumulate(np.multiply(raw, [3, 2, 1])))
    assert [(own.best, own.worse) for own in found.values()] == [(1, 0), (0, 1), (0, 1), (0, 0)]
    assert (found["b"].mean, found["b"].sd) == pytest.approx((scores["b"].mean(), scores["b"].std(ddof=1)))


@pytest.mark.filterwarnings("error")
def test_ties_share_their_rank_and_a_constant_gap_is_certain():
    found = compared(a=[0.1 + 0.2, 0.5], b=[0.3, 0.5], c=[0.2, 0.4], once=[0.1])
    assert [(own.rank, own.best, own.p) for own in found.values()] == [
        (1.5, True, None),
        (1.5, True, None),
        (3, False, 0),
        (4, False, None),
    ]


def test_failing_on_the_hard_masks_does_not_make_a_method_best():
    found = compared(steady=[0.8, 0.4, 0.8], lucky=[0.9, None, 0.9], broken=[None] * 3)
    assert [(own.rank, own.best, own.failed, own.worse) for own in found.values()] == [
        (1, True, 0, False),
        (2, False, 1, False),
        (3, False, 3, False),
    ]


def test_mean_ranks_cover_the_problems_that_all_ran_and_some_finished():
    problems = [
        compared(a=[1], b=[2]),
        compared(a=[1], b=[2], lower_is_better=True),
        compared(a=[None], b=[0]),
        compared(a=[1]),
        compared(a=[None], b=[None]),
    ]
    assert mean_ranks(problems) == (pytest.approx({"a": 5 / 3, "b": 4 / 3}), 3)
