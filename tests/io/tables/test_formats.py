"""The files of R, Weka, Stata and SPSS, older workbooks, and pipes."""

import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FILES = Path(__file__).with_name("formats")
X = pd.DataFrame(np.arange(1, 37).reshape(3, 12).T / 4, [f"S{row}" for row in range(1, 13)], list("uvw"))


def test_dates_long_integers_and_factors_from_r(read):
    dataset = read(FILES / "classes.rds")
    assert dataset.ids[:2] == ("9007199254740993", "9007199254740996")
    assert dataset.views[0].features == ("u", "v", "w")
    np.testing.assert_array_equal(dataset.views[0].values[1], [0.5, 3.5, np.nan])
    assert dataset.notices[0].endswith("left out: ward (text), seen, at (date)")


def test_no_entry_of_an_r_list_vanishes(read, holds):
    dataset = read(FILES / "entries.rds")
    assert [view.name for view in dataset.views] == ["a", "2", "a.3"]
    assert holds(dataset, X) and holds(dataset, X[["u", "v"]], 1) and holds(dataset, X, 2)


def test_a_vector_from_r_gives_labels_by_its_names(read, holds):
    dataset = read(FILES / "study.rda", labels=f"{FILES}/study.rda:group")
    assert holds(dataset, X) and dataset.named_labels().tolist() == ["ko", "wt"] * 6
    assert "read x, and not group, key" in dataset.notices[1]


def test_an_r_object_that_cannot_be_read_is_named_with_the_way_out(refusal):
    message = refusal(FILES / "wrapped.rds")
    assert "of class ExpressionSet" in message and "exprs(x)" in message


@pytest.mark.parametrize("name", ["book.xls", "book.ods"])
def test_older_workbooks(name, read, holds):
    pytest.importorskip("python_calamine")
    assert holds(read(FILES / name), X[["u"]].assign(v=np.arange(1, 13) * 2))


@pytest.mark.parametrize("rows", ["1.5,?,a\n0,2,'b c'\n", "{0 1.5,1 ?}\n{1 2,2 'b c'}\n"])
def test_weka(rows, read):
    above = "% a remark\n@relation r\n@attribute u real [0,9] % in mg\n"
    above += "@attribute 'v w' real\n@attribute class {a,'b c'}\n@data\n"
    Path("a.arff").write_text(above + rows)
    dataset = read("a.arff")
    np.testing.assert_array_equal(dataset.views[0].values, [[1.5, np.nan], [0, 2]])
    assert (dataset.views[0].features, dataset.class_names) == (("u", "v w"), ("a", "b c"))


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels_and_declared_missing_codes(suffix, frame, read, holds):
    pyreadstat = pytest.importorskip("pyreadstat")
    frame = frame.assign(scale=1.0 + np.arange(24) % 5)
    coded = frame.assign(region=1 + np.arange(24) % 2).reset_index()
    labels = {"region": {1: "north", 2: "south"}, "scale": {1: "never", 5: "always"}}
    frame.iloc[3, 0] = np.nan
    coded.loc[3, "p"] = 99 if suffix == "sav" else np.nan
    if suffix == "sav":
        pyreadstat.write_sav(coded, "a.sav", variable_value_labels=labels, missing_ranges={"p": [99]})
    else:
        coded.to_stata("a.dta", write_index=False, value_labels=labels)
    dataset = read(f"a.{suffix}")
    assert holds(dataset, frame) and dataset.annotations["region"][:2].tolist() == ["north", "south"]


@pytest.mark.parametrize("suffix", ["arff", "dta", "sav", "xls", "ods"])
def test_a_damaged_file_gets_one_line(suffix, refusal):
    pytest.importorskip("pyreadstat"), pytest.importorskip("python_calamine")
    source = FILES / f"book.{suffix}"
    Path(f"a.{suffix}").write_bytes(source.read_bytes()[:900] if source.exists() else b"@relation\n\x01\x02" * 40)
    assert "damaged" in refusal(f"a.{suffix}")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once_even_if_other_flags_are_tried(frame, bacdl):
    os.mkfifo("pipe")
    text = frame.mask(frame > 1.2, -999).to_csv()
    threading.Thread(target=Path("pipe").write_text, args=[text], daemon=True).start()
    assert bacdl("inspect", "pipe").refused("24 samples x 5 features; run: bacdl inspect pipe --na -999")


@pytest.mark.parametrize("closed_later", [False, True])
def test_an_unclosed_quote_loses_no_rows(closed_later, frame, refusal):
    text = frame.assign(remark="fine").to_csv().replace("fine\nK-07", '"large\nK-07')
    Path("a.csv").write_text(text.replace("fine\nK-12", '5"\nK-12') if closed_later else text)
    assert "unclosed quote in the line 'K-06," in refusal("a.csv")


def test_footnotes_are_no_samples(frame, read, holds):
    Path("a.csv").write_text(frame.to_csv() + "\nSource: the laboratory's own records\nAll values are in mg,,,,,\n")
    assert holds(read("a.csv"), frame)


def test_text_under_the_name_xls(frame, read, holds):
    frame.to_csv("a.xls", sep="\t")
    assert holds(read("a.xls"), frame)


def test_each_layer_of_an_array_from_r_is_a_view(read):
    dataset = read(FILES / "layers.rds")
    assert [view.name for view in dataset.views] == ["day0", "day7"]
    np.testing.assert_array_equal(dataset.views[1].values, np.arange(30, 60).reshape(3, 10).T / 4)


def test_a_repeated_header_is_no_sample(frame, read, holds):
    Path("a.csv").write_text(frame[:10].to_csv() + frame[10:].to_csv())
    dataset = read("a.csv")
    assert holds(dataset, frame) and "a.csv: skipped 1 repeat of the header" in dataset.notices
