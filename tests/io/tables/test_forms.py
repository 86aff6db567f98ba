"""Tables as people save them give the clean files' dataset, or a message that names the cause."""

import io
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from bacdl_cli.core.io.tables.text import parse_text

FILES = ("a.csv", "b.csv", "c.csv")
WORDS = np.array(["ant", "bee", "cat"])


def frames(small, ids=None, corner="id"):
    """A frame per view, with only the present samples, each in an order of its own."""
    index = pd.Index(small.ids if ids is None else ids, name=corner)
    return [
        pd.DataFrame(x, index, [f"{name[0]}_{letter}" for letter in "uvwxyz"[: x.shape[1]]])[seen].sample(
            frac=1, random_state=len(x.T)
        )
        for name, x, seen in zip(FILES, small.views, small.mask.T, strict=True)
    ]


def write(tables, **how):
    for name, table in zip(FILES, tables, strict=False):
        table.to_csv(name, **how)


def edit(name, change):
    Path(name).write_bytes(change(Path(name).read_text()).encode())


def test_join_on_ids(small, read):
    write(frames(small))
    pd.Series(WORDS[small.y], small.ids, name="kind")[::-1].to_csv("y.csv")
    dataset = read(*FILES, labels="y.csv")
    assert small.matches(dataset)
    assert sorted(dataset.ids) == small.ids
    assert dataset.ids[:11] == tuple(frames(small)[0].index)
    assert [view.name for view in dataset.views] == ["a", "b", "c"]
    assert dataset.views[1].features == ("b_u", "b_v", "b_w", "b_x")


SAVED_AS = {
    "semicolons": lambda t: t.replace(",", ";"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda t: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', t),
    "tabs": lambda t: t.replace(",", "\t"),
    "bars": lambda t: t.replace(",", "|"),
    "aligned": lambda t: t.replace(",", "   "),
    "spaces after commas": lambda t: t.replace(",", ", "),
    "BOM and CRLF": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "CR": lambda t: t.replace("\n", "\r"),
    "blank lines": lambda t: t.replace("\n", "\n\n"),
    "empty rows": lambda t: t.replace("\n", "\n,,,,,\n", 3) + ",,,,,\n",
    "trailing tab": lambda t: t.replace(",", "\t").replace("\n", "\t\n"),
    "trailing tab below the header": lambda t: t.replace(",", "\t").replace("\n", "\t\n").replace("\t\n", "\n", 1),
    "R's short header": lambda t: t.removeprefix("id,"),
    "R's write.table": lambda t: t.removeprefix("id,").replace(",", " "),
    "unnamed index": lambda t: t.removeprefix("id"),
    "title": lambda t: "Measurements of May\n\n" + t,
    "padded title": lambda t: "Measurements of May,,,,,\n,,,,,\n" + t,
    "comments": lambda t: "# made by a tool, version 2\n# today\n" + t,
    "empty margin": lambda t: "".join(f",{line}\n" for line in t.splitlines()),
    "no header": lambda t: t.partition("\n")[2],
    "index beside IDs": lambda t: "".join(f"{n - 1 if n else ''},{x}\n" for n, x in enumerate(t.splitlines())),
    "IDs last": lambda t: re.sub(r"(?m)^(\w+),(.*)$", r"\2,\1", t),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_forms_of_one_table(how, small, read):
    write(frames(small))
    edit("a.csv", SAVED_AS[how])
    assert small.matches(read(*FILES), labels=False)


@pytest.mark.parametrize("corner", ["gene", "Hugo_Symbol", None])
def test_genes_down_the_side(corner, small, read):
    write([table.T.rename_axis(corner) for table in frames(small, [f"P{name}" for name in small.ids])])
    dataset = read(*FILES)
    assert small.matches(dataset, labels=False)
    assert dataset.views[0].samples_in == "columns"
    assert dataset.views[0].features[0] == "a_u"


def test_a_gene_corner_is_not_overridden_by_shared_genes(small, read, refusal):
    write(frames(small, [f"G{name}" for name in small.ids], "gene"))
    assert "corner cell 'gene'" in refusal(*FILES)
    assert small.matches(read(*FILES, samples_in="rows"), labels=False)


def test_a_lone_table_says_which_way_it_was_read(small, read):
    write([frames(small)[0].T.rename_axis(None)])
    assert read("a.csv", header=True).notices[0].startswith("a.csv: 5 samples (a_u, a_v, ...) x 11 features (007, ")


def test_one_table_turned(small, read):
    a, b, c = frames(small, [f"P{name}" for name in small.ids])
    write([a, b.T.rename_axis(None), c])
    assert small.matches(read(*FILES), labels=False)
    assert read("b.csv", widths=[5, 4, 6]).views[0].width == 4


def test_shared_features_and_samples_need_the_flag(small, read, refusal):
    a = frames(small, [f"P{name}" for name in small.ids], None)[0]
    write([a.T, a.T * 2])
    assert "--samples-in" in refusal(*FILES[:2])
    assert read(*FILES[:2], samples_in="columns").samples == 11


def test_batches_of_samples_are_not_taken_for_features(small, read, refusal):
    a = frames(small, [f"P{name}" for name in small.ids])[0]
    write([a, a.rename("new {}".format)])
    assert "hardly an ID" in refusal(*FILES[:2])
    assert read(*FILES[:2], samples_in="rows").samples == 22


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("gap", ["", "NA", "nan"])
def test_by_position(header, index, gap, small, read):
    write(map(pd.DataFrame, small.filled(np.nan)), header=header or index, index=index, na_rep=gap)
    np.savetxt("y.txt", small.y)
    dataset = read(*FILES, labels="y.txt")
    assert small.matches(dataset)
    assert dataset.ids is None


def test_columns_without_names(small, read, refusal):
    write([pd.DataFrame(x.T) for x in small.filled(np.nan)], header=False, index=False, na_rep="NaN")
    assert "--samples-in columns" in refusal(*FILES)
    assert small.matches(read(*FILES, samples_in="columns"), labels=False)


def test_an_empty_row_in_a_lone_table_is_unclear(read, refusal):
    Path("a.csv").write_text("u,v\n1.5,2\n,\n3.5,4\n")
    assert "line 3 is empty" in refusal("a.csv")
    Path("a.csv").write_text("u,v\n1.5,2\nNA,\n3.5,4\n,\n")
    assert read("a.csv").mask[:, 0].tolist() == [True, False, True]


def test_row_numbers_are_not_joined_as_ids(small, refusal):
    write(map(pd.DataFrame, small.present()))
    assert "disagree on the number of samples" in refusal(*FILES)


@pytest.mark.parametrize("corner", ["id", "PatientID", "mouse_id", "mouse", "Record No.", None])
def test_numeric_ids(corner, small, read):
    write(frames(small, range(100, 114), corner))
    assert small.matches(read(*FILES), labels=False)


def test_numeric_ids_under_another_name(small, read, refusal):
    write(frames(small, range(100, 114), "cage"))
    assert "--id-column cage" in refusal(*FILES)
    assert small.matches(read(*FILES, id_column="cage"), labels=False)
    assert read("a.csv", id_column="none").views[0].width == 6


@pytest.mark.parametrize(("name", "given"), [("label", None), ("Class", None), ("y", None), ("kind", "kind")])
@pytest.mark.parametrize("text", [False, True])
def test_a_label_column_is_no_feature(name, given, text, small, read):
    labels = pd.Series(WORDS[small.y] if text else small.y, small.ids)
    write([table.assign(**{name: labels}) for table in frames(small)])
    assert small.matches(read(*FILES, labels=given))


def test_a_column_that_may_be_labels_is_mentioned(small, read):
    a = frames(small)[0]
    write([a.assign(kind=pd.Series(small.y, small.ids))])
    assert "a_y, kind)" in read("a.csv").notices[0]
    assert read("a.csv", ignore_columns="kind").views[0].width == 5


def test_scattered_gaps_are_filled_and_counted(read):
    Path("a.csv").write_text("id,u,v\np,1,N/A\nq,,4\nr,5,8\ns,?,null\n")
    dataset = read("a.csv")
    assert dataset.views[0].take(np.arange(3)).tolist() == [[1, 6], [3, 4], [5, 8]]
    assert dataset.mask[:, 0].tolist() == [True, True, True, False]
    assert "has 2 empty cells" in dataset.notices[1]


def test_thousands(read, refusal):
    Path("a.csv").write_text("u;v\n1,234;5\n2,500;7\n")
    assert "--decimal" in refusal("a.csv")
    assert read("a.csv", decimal="comma").views[0].values[0, 0] == 1.234
    assert read("a.csv", decimal="point").views[0].values[0, 0] == 1234
    Path("a.csv").write_text("u;v\n1.234,5;5\n2,25;7\n")
    assert read("a.csv").views[0].values[0, 0] == 1234.5
    Path("a.csv").write_text('u,v\n"1,234.5",5\n2.25,7\n')
    assert read("a.csv").views[0].values[0, 0] == 1234.5


def test_one_new_sample(read):
    Path("a.csv").write_text("id,u,v\n007,1.5,2\n")
    dataset = read("a.csv", widths=[2, 1])
    assert (dataset.ids, dataset.views[0].values.tolist()) == (("007",), [[1.5, 2]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,u,v\np,1,2\nq,3,4\np,5,6\n", "'p' occurs 2 times"),
        ("id,u,v\np,1,2\nq,3,oops\nr,5,6\n", "line 3, column 'v': 'oops'"),
        ("id,u,v\np,1,2\nq,3,1_0\nr,5,6\n", "'1_0'"),
        ("id,u,v\np,1,2\nq,3,4\nr,5", "line 4 has 2 fields"),
        ("id,u,v\np,1,2\nq,3,4,5\nr,5,6\n", "line 3 has 4 fields"),
        ("id,u,v\np,1,2\n,3,4\nr,5,6\n", "line 3 has no ID"),
        ("id,u,v\np,1,2\nq,3,inf\nr,5,6\n", "infinite value in sample 'q'"),
        ("id,u,v\np,1,2\nq,3,4\nTotal,4,6\n", "--ignore-rows Total"),
        ("id,u,v\nunit,mg,mg\np,1,2\nq,3,4\nr,5,6\n", "second header"),
        ("name a b c\nfree fat 1 2 3\nsalt 1 2 3\nraw oil 1 2 3\nraw egg 4 5 6\nold egg 4 5 6\n", "needs quotes"),
        ("id,u,v\n", "no samples"),
        (",u\n0.5,1\n1.5,2\n", "--id-column 1"),
        ("u,cage\n" + "".join(f"0.5,{n}\n" for n in range(50, 80, 3)), "--id-column cage"),
        ("id,label\np,1\nq,2\n", "no features"),
        ("id;u;v\np;1,5;2.25\nq;3,5;4\n", "decimal"),
        ("400,410,420\n.1,.2,.3\n.2,.3,.4\n.5,.6,.7\n", "--header"),
        ("id,u\nJos\xe9,1\n", "not UTF-8"),
    ],
)
def test_refusals_name_the_cause(text, words, refusal):
    Path("a.csv").write_bytes(text.encode("latin-1"))
    assert words in refusal("a.csv")


def test_ids_in_only_some_tables(small, refusal):
    write(frames(small))
    pd.DataFrame(small.views[1]).add_prefix("f").to_csv("b.csv", index=False)
    assert "b.csv has none" in refusal(*FILES)


def test_labels_and_masks_without_ids_need_one_order(small, refusal):
    write(frames(small))
    np.savetxt("y.txt", small.y)
    np.savetxt("m.txt", small.mask)
    assert "add an ID column" in refusal(*FILES, labels="y.txt")
    assert "add an ID column" in refusal(*FILES, mask="m.txt")


def test_a_mask_table_goes_by_id_and_view_name(small, read):
    write([pd.DataFrame(x, small.ids).add_prefix("f") for x in small.views])
    pd.DataFrame(small.mask, small.ids, ["a", "b", "c"]).iloc[::-1, ::-1].to_csv("m.csv")
    assert small.matches(read(*FILES, mask="m.csv"), labels=False)


def test_workbooks(small, read, refusal):
    with pd.ExcelWriter("d.xlsx") as book:
        for name, table in zip("abc", frames(small), strict=True):
            table.to_excel(book, sheet_name=name, startrow=2, startcol=1)
        pd.Series(WORDS[small.y], small.ids, name="kind").to_excel(book, sheet_name="truth")
    assert "--sheet" in refusal("d.xlsx")
    dataset = read("d.xlsx", sheet="a,b,c", labels="d.xlsx:truth")
    assert small.matches(dataset)
    assert [view.name for view in dataset.views] == ["a", "b", "c"]


def test_a_sheet_of_notes_is_passed_over(small, read):
    with pd.ExcelWriter("d.xlsx") as book:
        pd.Series(["Measured in May"]).to_excel(book, sheet_name="notes", index=False, header=False)
        frames(small)[0].to_excel(book, sheet_name="values")
    assert read("d.xlsx").samples == 11


def test_h5mu(small, read):
    with warnings.catch_warnings(action="ignore"):
        mudata, anndata = pytest.importorskip("mudata"), pytest.importorskip("anndata")
        modalities = dict(zip("cab", map(anndata.AnnData, frames(small)), strict=True))
        modalities["a"].X = sparse.csr_matrix(modalities["a"].X)
        data = mudata.MuData(modalities)
        data.obs["cell_type"] = pd.Series(WORDS[small.y], small.ids)
        with anndata.settings.override(allow_write_nullable_strings=True):
            data.write("d.h5mu")
    dataset = read("d.h5mu")
    assert small.matches(dataset)
    assert [(view.name, view.is_sparse) for view in dataset.views] == [
        ("c", False),
        ("a", True),
        ("b", False),
    ]
    assert dataset.ids == tuple(data.obs_names)
    assert read("d.h5mu", views="b", labels="none").labels is None


@pytest.mark.parametrize("corner", [None, "ID"])
@pytest.mark.parametrize(
    "ids", [range(1001, 1015), [f"{row:03}" for row in range(14)], [f"2020-01-{day}" for day in range(10, 24)]]
)
def test_numeric_ids_along_the_top(corner, ids, small, read):
    write([table.T.rename_axis(corner) for table in frames(small, ids)])
    assert small.matches(read(*FILES), labels=False)


@pytest.mark.parametrize(("name", "ignored"), [("Entrez_Gene_Id", None), ("Length", None), ("mass", "mass")])
def test_a_column_about_the_genes_is_no_sample(name, ignored, small, read):
    tables = [table.T.rename_axis("Hugo_Symbol") for table in frames(small, [f"P{name}" for name in small.ids])]
    tables[0].insert(0, name, range(7150, 7155))
    write(tables)
    dataset = read(*FILES, ignore_columns=ignored)
    assert small.matches(dataset, labels=False)
    assert (f"left out: {name} (about the features)" in dataset.notices[0]) == (not ignored)


def test_ids_with_a_point_are_no_feature(read, refusal):
    Path("a.csv").write_text("sample,u\n1.1,5\n1.10,6\n")
    assert "--id-column sample" in refusal("a.csv")
    assert read("a.csv", id_column="sample").ids == ("1.1", "1.10")


@pytest.mark.parametrize("turn", [False, True])
def test_values_are_exact_in_every_block(turn, read, refusal, monkeypatch):
    monkeypatch.setattr("bacdl_cli.core.utils.parallel.BLOCK_CELLS", 64)
    values = np.random.default_rng(0).normal(size=(30, 8))
    values[:10], values[20:] = values[:10].round(9), values[20:] * 1e-40
    table = pd.DataFrame(values).add_prefix("f").rename("s{}".format)
    side = "columns" if turn else "rows"
    write([table.T if turn else table])
    np.testing.assert_array_equal(read("a.csv", samples_in=side).views[0].values, values)
    edit("a.csv", lambda text: text.replace(repr(values[25, 6].item()), "oops"))
    place = "column 27, row 'f6'" if turn else "line 27, column 'f6'"
    assert f"{place}: 'oops'" in refusal("a.csv", samples_in=side)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["TRUE", "", "False"], [1, np.nan, 0]),
        (["true", "2.5", " nULL "], [1, 2.5, np.nan]),
        (["", " 1e3 ", "\N{MINUS SIGN}.5"], [np.nan, 1000, -0.5]),
        (["NA", "NA", "NA"], [np.nan] * 3),
        (['"1"', "+2.", "12345678901234567890"], [1, 2, 12345678901234567890.0]),
    ],
)
def test_spellings_of_values(cells, expected, read):
    Path("a.csv").write_text("id,u\n" + "".join(f"s{row},{cell}\n" for row, cell in enumerate(cells)))
    np.testing.assert_array_equal(read("a.csv").views[0].values[:, 0], expected)


@pytest.mark.parametrize("cell", ["0x1F", "1e", "1 2", "1d3", "3+4j", "5%", "1.2.3", "- 1"])
def test_near_numbers_are_refused(cell, refusal):
    Path("a.csv").write_text(f"id,u\np,1\nq,2\nr,{cell}\n")
    assert f"line 4, column 'u': {cell!r}" in refusal("a.csv")


def test_quoted_cells(read, refusal):
    Path("a.csv").write_text('id,"u\n(mg)",v\n"a,b",1,2\n"c ""d""","3",4\n')
    dataset = read("a.csv")
    assert (dataset.ids, dataset.views[0].features) == (("a,b", 'c "d"'), ("u\n(mg)", "v"))
    assert dataset.views[0].values.tolist() == [[1, 2], [3, 4]]
    edit("a.csv", lambda text: text + "e,5\n")
    assert "line 5 has 2 fields" in refusal("a.csv")


@pytest.mark.parametrize(("text", "expected"), [("1.5,2,\n", [1.5, 2, np.nan]), (",1.5,2\n", [np.nan, 1.5, 2])])
def test_a_new_sample_with_a_gap_at_the_edge(text, expected, read):
    Path("a.csv").write_text(text)
    np.testing.assert_array_equal(read("a.csv", widths=[3]).views[0].values, [expected])


def test_new_samples_that_fit_either_way_up_are_in_rows(read):
    Path("a.csv").write_text("1.5,2.5\n3.5,4.5\n")
    assert read("a.csv", widths=[2]).views[0].values.tolist() == [[1.5, 2.5], [3.5, 4.5]]


@pytest.mark.parametrize("last", ["", "3"])
def test_a_label_column_that_starts_empty_is_no_feature(last, read):
    Path("a.csv").write_text("id,u,label\n" + "".join(f"s{row},1.5,\n" for row in range(60)) + f"s60,2.5,{last}\n")
    dataset = read("a.csv")
    assert (dataset.views[0].features, dataset.class_names) == (("u",), (last,) if last else None)


def test_numbered_features_above_counts_are_no_sample(read):
    Path("a.csv").write_text("gene_id,p,q\n7157,10,30\n672,20,40\n")
    Path("b.csv").write_text("sample_id,7157,672\np,10,20\nq,30,40\n")
    for name in FILES[:2]:
        dataset = read(name)
        assert (dataset.ids, dataset.views[0].values.tolist()) == (("p", "q"), [[10, 20], [30, 40]])


def test_savetxt_that_ends_with_missing_samples(small, read):
    for name, values in zip(FILES, small.filled(np.nan), strict=True):
        np.savetxt(name, values)
    assert small.matches(read(*FILES), labels=False)


@pytest.mark.parametrize("columns", [range(1, 200), range(0, 197), range(3, 5), range(2, 190), range(40, 60)])
def test_a_stretch_of_a_wide_table_has_its_own_cells(columns):
    cells = np.arange(5 * 200).reshape(5, 200).astype(str)
    text = "".join(",".join(row) + "\n" for row in cells)
    grid = parse_text(io.BytesIO(text.encode()), "wide")
    assert grid.cells.pick([0, 1, 4], list(columns)).flat() == cells[[0, 1, 4]][:, columns].ravel().tolist()


@pytest.mark.parametrize(
    ("above", "below"),
    [("", ",mg,mg,g,g,cm\n"), (",blood,,,urine,\n", ""), ("who,blood,,,urine,\n", ",mg,mg,g,g,cm\n")],
)
def test_units_and_group_titles_are_skipped(above, below, frame, read, holds):
    header, body = frame.to_csv().split("\n", 1)
    Path("a.csv").write_text(f"{above}{header}\n{below}{body}")
    dataset = read("a.csv")
    assert holds(dataset, frame)
    assert any("titles or units" in notice for notice in dataset.notices)


def test_a_sample_of_words_is_not_taken_for_a_header(frame, read):
    frame = frame.astype(object)
    frame.iloc[3] = "n.d."
    frame.to_csv("a.csv")
    assert read("a.csv", na="n.d.").ids == tuple(frame.index)


def test_short_lines_among_footnotes_are_footnotes(frame, read, holds):
    Path("a.csv").write_text(frame.to_csv() + ",,,,,\nSource:,,,,,\nThe office for statistics,,,,,\nT14,,,,,\n")
    dataset = read("a.csv")
    assert holds(dataset, frame) and dataset.samples == 24


def test_a_header_of_years_is_no_title_above_its_units(frame, read, holds):
    frame.columns = ["2019", "2020", "2021", "2022", "2023"]
    header, body = frame.to_csv().split("\n", 1)
    Path("a.csv").write_text(f"{header}\n,kg,kg,kg,kg,kg\n{body}")
    assert holds(read("a.csv"), frame)


def test_spaces_do_not_split_a_range_of_ages(frame, read):
    frame.to_csv("a.csv", index=False)
    Path("ages.txt").write_text("18 to 24\n25 to 34\n" * 12)
    assert read("a.csv", labels="ages.txt").classes == 2
