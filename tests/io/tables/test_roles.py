"""Text, categories, batches and labels among a view's columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bacdl_cli.core.io.common.options import Fitted, Input, ReadOptions
from bacdl_cli.core.io.load import load
from bacdl_cli.core.utils.errors import Ambiguous

THREE = np.arange(24) % 3


@pytest.mark.parametrize(
    "cells",
    [
        ["checked", "", "redo the stain"] * 8,
        [""] * 23 + ["broken"],
        ["none", "mild", "-"] * 8,
        ["T1", "T2", "3"] * 8,
        [f"{day}.01.2024" for day in range(1, 25)],
        [f"remark number {row}" for row in range(24)],
    ],
)
@pytest.mark.parametrize("place", [0, 3])
def test_text_is_an_annotation(cells, place, frame, read, holds):
    table = frame.reset_index()
    table.insert(place, "about", cells)
    table.to_csv("a.csv", index=False)
    dataset = read("a.csv")
    assert holds(dataset, frame)
    assert dataset.annotations["about"].tolist() == cells
    assert any("about" in notice for notice in dataset.notices)


def test_text_far_down_a_wide_table(frame, read, holds, monkeypatch):
    monkeypatch.setattr("bacdl_cli.core.io.tables.spec._FIRST_CELLS", 1)
    frame.assign(about=[""] * 22 + ["x", "y"]).to_csv("a.csv")
    assert holds(read("a.csv"), frame)


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5"] * 23 + ["1.5o"],
        ["n.d."] * 16 + [f"{row}.5" for row in range(8)],
        [f"{row} {'mg' if row else 'g'}" for row in range(24)],
        [f"{row}%" if row else "0.5" for row in range(24)],
        ["<0.5"] * 20 + ["0.7"] * 4,
        [f"1 {row:03}" for row in range(24)],
    ],
)
def test_numbers_that_are_not_read_are_refused(cells, frame, refusal):
    frame.assign(dose=cells).to_csv("a.csv")
    assert "column 'dose'" in refusal("a.csv")


@pytest.mark.parametrize("form", ["{} mg", "{}%", "${}", "{} €"])
def test_a_column_in_one_unit_holds_numbers(form, frame, read, holds):
    frame = frame.assign(dose=np.r_[np.nan, np.arange(23) % 3 * 12.5])
    frame.assign(dose=frame.dose.map(form.format, na_action="ignore")).to_csv("a.csv")
    assert holds(read("a.csv"), frame)


def test_text_that_may_be_ids_is_not_matched_by_position(frame, read, refusal, holds):
    frame.assign(mouse=frame.index).to_csv("a.csv", index=False)
    frame.add_prefix("b").assign(mouse=frame.index)[::-1].to_csv("b.csv", index=False)
    assert "--id-column mouse" in refusal("a.csv", "b.csv")
    assert holds(read("a.csv"), frame)
    assert read("a.csv", id_column="none").ids is None


def test_the_id_column_that_tables_share(frame, read, holds):
    frame.rename_axis("SAMPLE_ID").reset_index().set_index(
        frame.index.str.replace("K", "T").rename("PATIENT_ID")
    ).to_csv("a.csv")
    frame.add_prefix("b").to_csv("b.csv")
    assert holds(read("a.csv", "b.csv"), frame)


@pytest.mark.parametrize(
    ("name", "given"), [("batch", None), ("Seq_Batch", None), ("plate_id", None), ("day", "day"), ("day", "a.csv:day")]
)
def test_a_batch_is_no_feature(name, given, frame, read, holds):
    frame.assign(**{name: THREE + 1}).to_csv("a.csv")
    dataset = read("a.csv", batch=given)
    assert holds(dataset, frame)
    assert dataset.annotations[name].astype(float).tolist() == (THREE + 1).tolist()


def test_measurements_named_like_a_batch(frame, read, holds):
    frame = frame.assign(run=THREE, plate=frame.p * 2, batch=THREE)
    frame.to_csv("a.csv")
    assert holds(read("a.csv", columns="*,batch"), frame)


def test_categories(frame, read, refusal):
    frame.assign(sex=["male", "female", "NA"] * 7 + ["Male", "female", ""], grade=THREE, note=frame.index + "!").to_csv(
        "a.csv"
    )
    view = read("a.csv", categorical="sex,grade", columns="p").views[0]
    assert view.features == ("p", "sex=female", "sex=male", "grade=0", "grade=1", "grade=2")
    expected = [[0, 1, 1, 0, 0], [1, 0, 0, 1, 0], [np.nan, np.nan, 0, 0, 1]]
    np.testing.assert_array_equal(view.values[:, 1:], expected * 8)
    every = read("a.csv", categorical="all")
    assert (every.views[0].features[5:], list(every.annotations)) == (("grade", "sex=female", "sex=male"), ["note"])
    assert "--categorical: gender is no column" in refusal("a.csv", categorical="gender")
    assert "IDs or labels" in refusal("a.csv", categorical="sex", labels="sex")


def test_new_samples_get_the_fitted_indicators(read):
    Path("a.csv").write_text("id,age,stage\nn1,50,ii\n")
    view = load([Path("a.csv")], None, Fitted([3], {"a": ("age", "stage=i", "stage=ii")})).views[0]
    assert (view.features, view.values.tolist()) == (("age", "stage=i", "stage=ii"), [[50, 0, 1]])


@pytest.mark.parametrize("name", ["gnd", "Y", "target", "class"])
@pytest.mark.parametrize("turn", [False, True])
def test_a_measurement_named_like_labels(name, turn, frame, read, holds):
    frame = (frame.abs() * 300).round().rename(columns={"r": name}).astype(int)
    (frame.T.rename_axis("gene") if turn else frame).to_csv("a.csv")
    dataset = read("a.csv")
    assert holds(dataset, frame)
    assert dataset.labels is None


def test_labels_none_keeps_the_column(frame, read, holds):
    frame.assign(gnd=THREE).to_csv("a.csv")
    assert "left out: gnd (true classes)" in read("a.csv").notices[0]
    assert holds(read("a.csv", labels="none"), frame.assign(gnd=THREE))


@pytest.mark.parametrize(("name", "source"), [("label", "y.csv"), ("kind", "a.csv:kind")])
def test_classes_are_no_feature_when_a_file_gives_the_labels(name, source, frame, read, holds):
    frame.assign(**{name: THREE}).to_csv("a.csv")
    frame.assign(y=THREE).y.to_csv("y.csv")
    dataset = read("a.csv", labels=source)
    assert holds(dataset, frame)
    assert dataset.labels.tolist() == THREE.tolist()


def test_columns(frame, read, refusal, holds):
    frame.columns = ["Area 1 [%]", "Area 2 [%]", "Height 1", "Height 2", "label"]
    frame.to_csv("a.csv")
    frame.add_prefix("b ").to_csv("b.csv")
    assert holds(read("a.csv", columns="Area * [%]"), frame.iloc[:, :2])
    both = read("a.csv", "b.csv", columns="Height [2-9],Area 1 [%]")
    assert holds(both, frame.iloc[:, [0, 3]]) and both.views[1].width == 5
    assert "--columns: Width* is no column" in refusal("a.csv", columns="Height*,Width*")


def test_each_file_has_its_own_flags(frame, read, holds):
    frame.rename(lambda name: f"{name}-01A").to_csv("a.csv")
    frame.T.to_csv("b.csv", sep=";", decimal=",")
    first = Input(Path("a.csv"), ReadOptions(columns="p,q", id_pattern=r"K-\d+"), "first")
    dataset = read(first, Input(Path("b.csv"), ReadOptions(samples_in="columns", decimal="comma")))
    assert holds(dataset, frame[["p", "q"]]) and holds(dataset, frame, 1)
    assert [view.name for view in dataset.views] == ["first", "b"]


def test_names_that_were_kept_from_a_spreadsheet_read_back(read):
    Path("a.csv").write_text("sample,'-a,b\n'=1,1,2\n'-7x,3,4\n")
    dataset = read("a.csv")
    assert (dataset.ids, dataset.views[0].features) == (("=1", "-7x"), ("-a", "b"))


@pytest.mark.parametrize("mice", [list(range(100, 124)), [f"m{row}" for row in range(24)]])
def test_columns_does_not_hide_what_may_be_ids(mice, frame, read):
    frame.assign(mouse=mice).to_csv("a.csv", index=False, columns=["p", "mouse"] if mice[0] == "m0" else ["mouse", "p"])
    assert read("a.csv", columns="p").ids == tuple(map(str, mice))


@pytest.mark.parametrize(
    ("name", "cells", "why"),
    [
        ("Patient", 1 + np.arange(24) // 2 * 7, "record number"),
        ("phone", 5550100 + np.arange(24) ** 2 % 13, "record number"),
        ("zip code", 10001 + THREE * 700, "record number"),
        ("admitdate", 20200314 + THREE, "date"),
        ("dep_code", np.array(["1", "2A", "17", "33"])[np.arange(24) % 4], "record number"),
        ("survey_weight", 0.5 + THREE / 3, "sampling weight"),
        ("weight", 0.5 + THREE / 2, "sampling weight"),
        ("tube", np.arange(101, 125), "row counter"),
        ("visit_date", 20240105 + THREE, "date"),
        ("seen", ["2024-01-05", "2024-02-11", ""] * 8, "date"),
        ("records", ["yes", "no"] * 12, "text"),
    ],
)
def test_bookkeeping_is_left_out_and_said_to_be(name, cells, why, frame, read, holds):
    frame.assign(**{name: cells}).to_csv("a.csv")
    dataset = read("a.csv")
    assert holds(dataset, frame) and dataset.notices[0].endswith(f"left out: {name} ({why})")


@pytest.mark.parametrize(
    ("name", "cells"),
    [("weight", 60.5 + THREE), ("phone", THREE % 2), ("patient", THREE), ("copy_number", 1 + THREE), ("date", THREE)],
)
def test_measurements_under_such_names_stay(name, cells, frame, read, holds):
    frame.assign(**{name: cells}).to_csv("a.csv")
    assert holds(read("a.csv"), frame.assign(**{name: cells}))


def test_a_column_with_few_values_is_never_the_id(frame, read):
    frame.assign(records=["yes", "no"] * 12).to_csv("a.csv", index=False)
    assert (read("a.csv").samples, read("a.csv").ids) == (24, None)


def test_categories_are_features_where_they_outnumber_the_numbers(frame, read):
    answers = {f"q{at}": np.roll(["never", "often"] * 12, at) for at in range(3)}
    frame[["p", "q"]].assign(**answers).to_csv("a.csv")
    assert read("a.csv").views[0].width == 8
    assert read("a.csv", categorical="none").views[0].features == ("p", "q")
    assert load([Path("a.csv")], None, Fitted([2], {"a": ("p", "q")})).views[0].features == ("p", "q")
    frame[["p", "q", "r"]].assign(**answers).to_csv("a.csv")
    assert read("a.csv").views[0].width == 3


def test_a_few_strays_beside_many_features_are_left_out_and_named(frame, read, holds):
    wide = pd.DataFrame(np.random.default_rng(0).lognormal(8, 1, (24, 120)).round(2), frame.index).add_prefix("M")
    wide.assign(QC=THREE // 2).to_csv("a.csv")
    dataset = read("a.csv")
    assert holds(dataset, wide) and "QC (unlike the other columns)" in dataset.notices[0]
    assert read("a.csv", columns="*").views[0].width == 121


def test_constant_strays_count_once_each(frame, read, holds):
    wide = pd.DataFrame(np.random.default_rng(0).lognormal(8, 1, (24, 120)).round(2), frame.index).add_prefix("M")
    wide.assign(gain=2, slot=1, flag=0).to_csv("a.csv")
    assert holds(read("a.csv"), wide)


def test_measurements_beside_many_indicators_stay(frame, read, holds):
    indicators = pd.DataFrame(np.random.default_rng(0).integers(2, size=(24, 120)), frame.index).add_prefix("Q")
    table = (50 * frame).round(1).join(indicators)
    table.to_csv("a.csv")
    assert holds(read("a.csv"), table)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("home_postcode", [*range(48100, 48123), "SGN4412"]),
        ("Rk", np.arange(24) // 2 + 1),
        ("weight", np.arange(24) ** 2 * 977 + 158413),
    ],
)
def test_numbers_that_are_no_measurements(name, cells, frame, read, holds):
    frame.assign(**{name: cells}).to_csv("a.csv")
    assert holds(read("a.csv"), frame)


def test_padded_codes_behind_row_numbers_are_the_ids(frame, read, holds):
    frame.index = pd.Index([f"{row**2:06}" for row in range(24)], name="hh")
    frame.reset_index().to_csv("a.csv")
    assert holds(read("a.csv"), frame)


def test_the_parts_of_a_date_are_no_features(frame, read, holds):
    frame.assign(Year=2013 + THREE, month=np.arange(24) // 2 + 1, hour=7 * THREE).to_csv("a.csv")
    assert holds(read("a.csv"), frame)


@pytest.mark.parametrize("name", ["Caudate", "arachidate", "DATESVAVEPK", "WTSSDWTFDPR", "year", "day"])
def test_a_measurement_is_kept_though_its_name_resembles_a_date_or_a_weight(name, frame, read, holds):
    frame[name] = 3000 + np.random.default_rng(0).permutation(900)[:24]
    frame.to_csv("a.csv")
    assert holds(read("a.csv"), frame)


def test_of_several_label_columns_none_is_taken_until_one_is_named(frame, read, holds):
    frame.assign(diagnosis=THREE, outcome=np.arange(24) % 2).to_csv("a.csv")
    dataset = read("a.csv")
    assert holds(dataset, frame) and dataset.labels is None
    assert any("--labels picks one" in notice for notice in dataset.notices)
    assert read("a.csv", labels="diagnosis").labels.tolist() == THREE.tolist()


def test_hours_beside_a_year_of_study_are_no_date(frame, read):
    frame.assign(year=["Freshman", "Senior"] * 12, hour=frame["p"].abs()).to_csv("a.csv")
    assert "hour" in read("a.csv").views[0].features


def test_shuffled_serial_numbers_are_no_feature(frame, read, holds):
    table = frame.copy()
    table.insert(1, "tag", 7000 + np.random.default_rng(0).permutation(24))
    table.to_csv("a.csv")
    assert holds(read("a.csv"), frame)
    table.astype({"tag": "Int64"}).replace({"tag": {7000: pd.NA}}).to_csv("a.csv")
    assert holds(read("a.csv"), frame)


def test_ranks_doses_and_large_counts_are_features(frame, read, holds):
    shuffled = np.random.default_rng(0).permutation(24)
    counts = frame.assign(reads=np.random.default_rng(0).integers(10**6, size=24))
    for table in (frame.rank().astype(int), frame.assign(dose=5 * shuffled, income_rank=shuffled), counts):
        table.to_csv("a.csv")
        assert holds(read("a.csv"), table)


def test_a_quarter_beside_its_year_is_a_date(frame, read, holds):
    frame.assign(Year=2001 + np.arange(24) // 4, Quarter=1 + np.arange(24) % 4).to_csv("a.csv")
    assert holds(read("a.csv"), frame)


@pytest.mark.parametrize(("column", "flags"), [("tissue", {"--id-column": "none"}), ("well", {"--repeats": "mean"})])
def test_rows_of_one_id_are_replicates_unless_described_differently(column, flags, frame, read):
    frame.index = pd.Index([f"m{row // 2}" for row in range(24)], name="id")
    frame.assign(**{column: ["left", "right"] * 12}).to_csv("a.csv")
    with pytest.raises(Ambiguous) as question:
        read("a.csv")
    assert question.value.flags == flags
