"""IDs that tools have respelled are one sample; barcodes need a pattern."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from bacdl_cli.core.io.common.ids import cut, match, suggest_pattern, unify
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.utils.errors import InputError


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("AB-12-C", "AB.12.C"),
        ("12-a", "X12.a"),
        ("12-a", "x12_a"),
        ("Mouse 4", "mouse\N{NO-BREAK SPACE}4"),
        ("Mouse 4", " Mouse  4  "),
        ("Mouse 4", "Mouse.4"),
        ("a-1", "a\N{EN DASH}1\N{ZERO WIDTH SPACE}"),
        ("Zoë", "Zoe\N{COMBINING DIAERESIS}"),
    ],
)
def test_spellings_of_one_id(one, other):
    lists, notices = unify([[one, "p"], ["q", other]])
    assert lists == [(one, "p"), ("q", one)]
    assert repr(other) in notices[0]


@pytest.mark.parametrize(("one", "other"), [("007", "7"), ("CD4+", "CD4-"), ("a1", "a-1"), ("Xa", "a"), ("1.1", "11")])
def test_different_ids(one, other):
    assert unify([[one], [other]]) == ([(one,), (other,)], [])


def test_a_difference_that_one_table_uses_is_kept_everywhere():
    lists, _ = unify([["a-1", "A-1", "b-2"], ["A.1", "B.2"]])
    assert lists[1] == ("A-1", "B.2")


def test_frames_are_joined_across_spellings_with_their_values():
    a = pd.DataFrame({"u": [1.0, 2.0, 3.0]}, ["1-a", "2-b", "3-c"])
    b = pd.DataFrame({"v": [30.0, 10.0]}, ["X3.c", "X1.A"])
    dataset = from_arrays([a, b])
    assert dataset.ids == ("1-a", "2-b", "3-c")
    assert dataset.views[1].take(np.array([0, 2])).ravel().tolist() == [10, 30]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("ST-{:02}-01A-R", "ST-{:02}-01B-D7"),
        ("mouse{}_rna", "mouse{}_atac"),
        ("P{:02}", "P{:02}T"),
        ("S-{}-a", "S.{}.b"),
    ],
)
def test_the_suggested_pattern_joins_barcodes(first, second):
    one, other = ([form.format(at) for at in range(start, start + 20)] for form, start in ((first, 0), (second, 3)))
    with pytest.raises(InputError, match="--id-pattern") as caught:
        match(other, one, "b", "a")
    pattern = shlex.split(str(caught.value).partition("--id-pattern ")[2])[0]
    rows, _ = match(cut(other, pattern, "b"), cut(one, pattern, "a"), "b", "a")
    assert rows.tolist() == [-1] * 3 + list(range(17))


def test_a_suggestion_keeps_a_patients_two_samples_apart():
    one, other = ([f"P{at}-{kind}-{end}" for at in range(9) for kind in ("01", "11")] for end in "RD")
    assert re.search(suggest_pattern(one, other), "P3-11-R")[0] == "P3-11"


def test_no_suggestion_for_other_samples():
    assert suggest_pattern([f"S-{at}" for at in range(20)], [f"S-{at}" for at in range(15, 40)]) is None


def test_a_pattern_must_match_and_merge_nothing():
    assert cut(["run1_AB-7_x", "AB.8"], r"AB-\d", "t") == ("AB-7", "AB.8")
    with pytest.raises(InputError, match="matches nothing in 'blank'"):
        cut(["AB-7", "blank"], r"AB-\d", "t")
    with pytest.raises(InputError, match="'AB-7a' and 'AB-7b'"):
        cut(["AB-7a", "AB-7b"], r"AB-\d", "t")


def test_padded_ids_meet_their_labels(small, read):
    ids = [f"p {7 * row}" for row in range(14)]
    savemat("d.mat", {"X1": small.views[0], "X2": small.views[1], "ids": ids})
    pd.Series(small.y, ids, name="label").rename(str.upper)[::-1].to_csv("y.csv")
    dataset = read("d.mat", labels="y.csv")
    assert dataset.ids == tuple(ids)
    np.testing.assert_array_equal(dataset.labels, small.y)


def test_the_pattern_holds_for_arrays_labels_and_masks(small, read):
    np.savez("d.npz", X0=small.views[0], X1=small.views[1], ids=[f"s{name}_rna" for name in small.ids])
    index = pd.Index([f"lab-s{name}" for name in small.ids], name="id")
    pd.Series(small.y, index, name="label")[::-1].to_csv("y.csv")
    pd.DataFrame(small.mask[:, :2].astype(int), index, ["X0", "X1"])[::-1].to_csv("m.csv")
    dataset = read("d.npz", labels="y.csv", mask="m.csv", id_pattern=r"s\d+")
    assert dataset.ids[1] == "s001"
    np.testing.assert_array_equal(dataset.labels, small.y)
    np.testing.assert_array_equal(dataset.mask, small.mask[:, :2])
