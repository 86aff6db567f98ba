import numpy as np
import pytest
from scipy import stats

from bacdl_cli.core.analysis import survival
from bacdl_cli.core.analysis.survival import compare_survival, read_follow_up
from bacdl_cli.core.utils.errors import InputError

TIMES = np.array([5.0, 8, 2])


def test_two_clusters_agree_with_scipy():
    rng, labels = np.random.default_rng(0), np.arange(100) % 2
    times, events = np.ceil(rng.exponential(10 + 10 * labels)), rng.random(100) < 0.7
    groups = [stats.CensoredData.right_censored(times[labels == c], ~events[labels == c]) for c in (0, 1)]
    assert compare_survival(times, events, labels).p == pytest.approx(stats.logrank(*groups).pvalue)


def test_a_curve_has_its_steps_median_and_numbers_at_risk():
    times, events = np.array([1.0, 2, 3, 4, 5, np.nan, 1]), np.array([1, 0, 1, 1, 0, np.nan, 1])
    result = compare_survival(times, events, np.array([0, 0, 0, 0, 0, 0, -1]))
    [curve] = result.curves
    assert curve.at(np.array([0, 1, 3, 9])) == pytest.approx([1, 0.8, 0.8 * 2 / 3, 0.8 / 3])
    assert (curve.median, curve.at_risk(3), result.samples, result.events, result.p) == (4, 3, 5, 3, None)


@pytest.mark.parametrize("sizes", [(40, 40, 40), (6, 6, 6), (80, 7, 3)], ids=["even", "small", "unbalanced"])
def test_about_a_twentieth_of_permuted_outcomes_have_a_low_p(sizes, monkeypatch):
    monkeypatch.setattr(survival, "MOST_PERMUTATIONS", 199)
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(3), sizes)
    times, events = rng.exponential(size=len(labels)), rng.random(len(labels)) < 0.5
    p = [compare_survival(times, events, rng.permutation(labels)).p for _ in range(400)]
    assert 0.025 < np.mean(np.array(p) < 0.05) < 0.08


def test_a_cluster_that_left_before_any_event_and_no_events_at_all():
    labels = np.repeat([0, 1, 2], [30, 30, 4])
    times = np.r_[np.arange(10, 40.0), np.arange(20, 50.0), np.ones(4)]
    assert compare_survival(times, labels < 2, labels).p == compare_survival(times[:60], labels[:60] < 2, labels[:60]).p
    assert compare_survival(times, np.zeros(64), labels).p is None


@pytest.mark.parametrize(
    "status",
    [
        [1.0, 0, np.nan],
        ["TRUE", "FALSE", ""],
        ["1:DECEASED", "0:LIVING", ""],
        ["1:Recurred/Progressed", "0:DiseaseFree", ""],
        ["Dead", "alive", ""],
        ["yes", "No", ""],
    ],
)
def test_events_are_read_as_people_write_them(status):
    follow_up = read_follow_up("days, to end,status", {"days, to end": TIMES, "status": np.array(status)})
    np.testing.assert_equal([follow_up.times, follow_up.events], [[5, 8, np.nan], [1, 0, np.nan]])


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("status", [2.0, 1, 1]),
        ("status", [1.0, -1, -1]),
        ("censored", [1.0, 0, 0]),
        ("alive", ["no", "yes", "yes"]),
        ("status", ["1:LIVING", "0:DECEASED", "0:DECEASED"]),
        ("status", ["Dead", "Alive", "transplant"]),
    ],
)
def test_an_unclear_event_is_refused_until_its_value_is_named(name, status):
    annotations = {"days": TIMES, name: np.array(status)}
    with pytest.raises(InputError, match=f"days,{name}=VALUE"):
        read_follow_up(f"days,{name}", annotations)
    value = status[0] if isinstance(status[0], str) else int(status[0])
    assert read_follow_up(f"days,{name}={value}", annotations).events.tolist() == [1, 0, 0]


def test_times_that_only_the_dead_have_are_refused_until_the_others_are_given():
    annotations = {"death": np.array([5, np.nan, np.nan]), "seen": np.array([np.nan, 8, -2]), "dead": np.r_[1.0, 0, 0]}
    with pytest.raises(InputError, match="death/OTHER,dead"):
        read_follow_up("death,dead", annotations)
    follow_up = read_follow_up("death/seen,dead", annotations)
    np.testing.assert_equal(follow_up.times, [5, 8, np.nan])
    assert "1 sample" in follow_up.notices[0]


@pytest.mark.parametrize(
    ("asked", "word"),
    [("days", "two columns"), ("day,state", "no column 'day'"), ("state,days", "holds text"), ("days,state=x", "'x'")],
)
def test_a_wrong_request_says_what_is_wrong(asked, word):
    with pytest.raises(InputError, match=word):
        read_follow_up(asked, {"days": TIMES, "state": np.array(["dead", "alive", "dead"])})
