"""Tables that describe the samples: annotations, labels and masks."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.known import read_truth
from bacdl_cli.core.io.tables.sample_table import read_annotations
from bacdl_cli.core.utils.errors import InputError

CLINICAL = (
    "#Patient\tSample\tMonths\tSubtype\n#STRING\tSTRING\tNUMBER\tSTRING\n#1\t1\t1\t1\n"
    "PATIENT_ID\tSAMPLE_ID\tMONTHS\tSUBTYPE\n"
    "AB-3\tAB-3-01\t[Not Available]\tnone\n"
    "AB-1\tAB-1-01\t7.5\tbasal\n"
    "AB-1\tAB-1-06\t7.5\tluminal\n"
    "AB-2\tAB-2-01\t12\t[Not Available]\n"
    "other\tother-01\tmany\tbasal\n"
)


@pytest.fixture(autouse=True)
def clinical(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("c.txt.gz").write_bytes(gzip.compress(CLINICAL.encode()))


def same(columns, **expected):
    assert list(columns) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(columns[name], values)
    return True


def test_rows_go_by_the_id_column_that_fits():
    columns, notices = read_annotations("c.txt.gz", ["ab.1.01", "AB-2-01", "new", "AB-3-01"], 4)
    assert same(columns, MONTHS=[7.5, 12, np.nan, np.nan], SUBTYPE=["basal", "", "", "none"])
    assert "no row for 1 sample, first 'new'" in notices[-1]


def test_a_patients_rows_are_merged_where_they_agree():
    columns, notices = read_annotations("c.txt.gz", ["AB-1", "AB-3"], 2)
    assert same(columns, MONTHS=[7.5, np.nan], SUBTYPE=["", "none"])
    assert "differ in SUBTYPE" in notices[-1]


def test_samples_share_their_patients_row():
    ids = ["AB-1-01A", "AB-2-01A", "AB-1-11B"]
    columns, _ = read_annotations("c.txt.gz:MONTHS", ids, 3, ReadOptions(id_pattern=r"AB-\d"))
    assert same(columns, MONTHS=[7.5, 12, 7.5])


@pytest.mark.parametrize(
    "text",
    [
        "age,mouse,site\n1.5,q,y\n2,p,x\n",
        "id;age;site\nq;1,5;y\np;2;x\n",
        ",id,age,site\n0,q,1.5,y\n1,p,2,x\n",
        '"age" "site"\n"q" 1.5 "y"\n"p" 2 "x"\n',
        "age,site\n2,x\n1.5,y\n",
        ",age,site\n0,2,x\n1,1.5,y\n",
    ],
)
def test_forms(text):
    Path("a.csv").write_text(text)
    assert same(read_annotations("a.csv", ["p", "q"], 2)[0], age=[2, 1.5], site=["x", "y"])


def test_samples_along_the_top():
    Path("a.csv").write_text(",r,q,p\nage,1,2,3\nsite,x,y,y\n")
    assert same(read_annotations("a.csv", list("pqr"), 3)[0], age=[3, 2, 1], site=list("yyx"))


def test_a_sheet():
    with pd.ExcelWriter("d.xlsx") as book:
        pd.DataFrame({"u": [1.5, 2.5]}).to_excel(book, sheet_name="values")
        pd.DataFrame({"id": ["q", "p"], "dead": [True, False]}).to_excel(book, sheet_name="about", index=False)
    assert same(read_annotations("d.xlsx:about", ["p", "q"], 2)[0], dead=[0, 1])


def test_a_column_with_a_typo_is_kept_as_text_and_named():
    Path("a.csv").write_text("age,code\n" + "".join(f"{age},0{age}\n" for age in range(50, 60)) + "6o,060\n")
    columns, notices = read_annotations("a.csv", None, 11)
    assert (columns["age"][-1], columns["code"][0]) == ("6o", "050")
    assert "'6o'" in notices[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,age\np,1\nq,2\np,3\n", "'p' occurs 2 times"),
        ("id,age\nx,1\ny,2\n", "no ID in a.csv"),
        ("age\n1\n2\n3\n", "3 rows for 2 samples"),
        ("id\np\nq\n", "nothing but IDs"),
        ("id,age\np,#VALUE!\nq,2\n", "#VALUE!"),
        ("Who,What\nid,age\np,1\nq,2\n", "second header"),
    ],
)
def test_refusals(text, words):
    Path("a.csv").write_text(text)
    with pytest.raises(InputError, match=words):
        read_annotations("a.csv", ["p", "q"], 2)


def test_position_needs_samples_in_one_order():
    Path("a.csv").write_text("age\n1\n2\n")
    assert "by position" in read_annotations("a.csv", ["p", "q"], 2)[1][0]
    with pytest.raises(InputError, match="different orders"):
        read_annotations("a.csv", ["p", "q"], 2, ordered=False)


@pytest.mark.parametrize(
    ("ids", "pattern", "expected"),
    [
        (["AB-1-06", "AB.3.01", "AB-2-01"], None, ["luminal", "none", ""]),
        (["AB-1", "AB-3"], None, ["", "none"]),
        (["AB-3-01A", "AB-3-11A", "AB-2-01A"], r"AB-\d", ["none", "none", ""]),
    ],
)
def test_labels_follow_the_same_rules(ids, pattern, expected):
    truth = read_truth("c.txt.gz:SUBTYPE", len(ids), ids, options=ReadOptions(id_pattern=pattern))
    assert np.array([*truth.names, ""])[truth.codes].tolist() == expected


def test_a_class_in_two_spellings_is_one():
    Path("y.txt").write_text("basal\nBasal\nbasal\nAa\nAA\nAa\n")
    truth = read_truth("y.txt", 6, None)
    assert truth.names == ("AA", "Aa", "basal")
    assert "took 'Basal' as 'basal'" in truth.notices[0]


def test_a_mask_follows_the_same_rules(frame, read):
    frame.to_csv("a.csv")
    frame.add_prefix("b").to_csv("b.csv")
    mask = pd.DataFrame({"a": [0] + [1] * 23, "b": 1}, frame.index.str.lower() + "-01")
    mask[::-1].to_csv("m.csv.gz")
    dataset = read("a.csv", "b.csv", mask="m.csv.gz", id_pattern=r"^.-\d+")
    assert dataset.mask.tolist() == mask.astype(bool).to_numpy().tolist()
