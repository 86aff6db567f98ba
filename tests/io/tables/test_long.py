"""Tables with a row per measurement or event."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bacdl_cli.core.io.common.options import Fitted
from bacdl_cli.core.io.load import load
from bacdl_cli.core.io.tables import pivot


def melted(frame, names=("sample", "feature", "value")):
    return frame.stack().reset_index().set_axis(list(names), axis=1)


def test_the_usual_headers_need_no_flag(frame, read, holds):
    other = frame.iloc[5:, :2] * 2
    pd.concat([melted(frame).assign(View="rna"), melted(other).assign(View="cna")]).to_csv("a.csv")
    dataset = read("a.csv")
    assert holds(dataset, frame) and holds(dataset, other, 1)
    assert [view.name for view in read("a.csv", views="cna,rna").views] == ["cna", "rna"]
    assert holds(read("a.csv", views="cna"), other)


@pytest.mark.parametrize("names", [("patient", "analyte", "level"), ("mouse", "assay", "level")])
def test_other_headers_are_refused_with_the_flag(names, frame, read, refusal, holds):
    melted(frame, names).to_csv("a.csv", index=False)
    assert f"--long {','.join(names)}" in refusal("a.csv")
    assert holds(read("a.csv", long=",".join(names)), frame)


def test_genes_first(frame, refusal):
    melted(frame.T, ("gene", "sample", "tpm")).to_csv("a.csv", index=False)
    assert "--long sample,gene,tpm" in refusal("a.csv")


def test_columns_by_number(frame, read, holds):
    melted(frame).to_csv("a.csv", index=False, header=False)
    assert holds(read("a.csv", long="1,2,3"), frame)


def test_a_wide_table_may_have_such_headers(frame, read, holds):
    frame = frame.rename(columns={"p": "feature", "q": "value"})
    frame.rename_axis("sample").to_csv("a.csv")
    assert holds(read("a.csv"), frame)


def test_a_measurement_without_a_row_is_a_gap(frame, read, holds):
    melted(frame).drop(index=7).to_csv("a.csv", index=False)
    frame.iloc[1, 2] = np.nan
    assert holds(read("a.csv"), frame)


def test_counts_that_leave_out_their_zeros(frame, read, holds):
    counts = (frame.abs() * 1.5).round()
    counts.iloc[0], counts["p"] = 1, 1
    melted(counts).query("value > 0").to_csv("a.csv", index=False)
    dataset = read("a.csv")
    assert holds(dataset, counts)
    assert "with no row as 0" in dataset.notices[1]


def test_abundances_that_list_few_pairs(read, holds):
    names = [f"m{at}" for at in range(12)]
    table = pd.DataFrame(np.diag(np.arange(12) + 0.5), names, [f"taxon {name}" for name in names])
    melted(table).query("value > 0").to_csv("a.csv", index=False)
    assert holds(read("a.csv"), table)


def test_scores_from_one_have_gaps(frame, read, holds):
    scores = pd.DataFrame(np.arange(120).reshape(24, 5) % 4 + 1.0, frame.index, frame.columns)
    scores.iloc[1::2, 2] = np.nan
    melted(scores).dropna().to_csv("a.csv", index=False)
    assert holds(read("a.csv"), scores)


EVENTS = "Hugo_Symbol\tKind\tTumor_Sample_Barcode\nTP53\tSNP\tK-01\nTP53\tDEL\tK-01\nATM\tSNP\tK-03\n\tSNP\tK-04\n"


@pytest.mark.parametrize("large", [False, True])
def test_events_are_counted(large, frame, read, refusal, holds, monkeypatch):
    monkeypatch.setattr(pivot, "DENSE_CELLS", 1 if large else 100)
    Path("m.maf").write_text(EVENTS + "MYB\tSNP\tK-05\n\tSNP\tK-06\n")
    frame.T.rename_axis(None).to_csv("rna.csv")
    assert "--long Tumor_Sample_Barcode,Hugo_Symbol" in refusal("m.maf")
    dataset = read("m.maf", "rna.csv", long="Tumor_Sample_Barcode,Hugo_Symbol")
    expected = pd.DataFrame(
        [[2, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 1], [0, 0, 0]], frame.index[[1, 3, 4, 5, 6]], ["TP53", "ATM", "MYB"]
    )
    assert holds(dataset, expected) and holds(dataset, frame, 1)
    assert dataset.views[0].is_sparse == large


def test_events_by_view(read):
    Path("m.maf").write_text(EVENTS)
    dataset = read("m.maf", long="Tumor_Sample_Barcode,Hugo_Symbol,,Kind")
    assert [(view.name, view.features) for view in dataset.views] == [("SNP", ("TP53", "ATM")), ("DEL", ("TP53",))]


def test_new_events_are_zero_for_the_other_fitted_features(read):
    Path("march_mut.csv").write_text("sample,feature\nn1,TP53\n")
    fitted = {"rna": ("TP53", "MYB"), "mut": ("ATM", "TP53", "RB1")}
    view = load([Path("march_mut.csv")], None, Fitted([2, 3], fitted)).views[0]
    assert (view.features, view.values.tolist()) == (("TP53", "ATM", "RB1"), [[1, 0, 0]])


def test_labels_and_batches_of_a_long_table(frame, read, holds, refusal):
    table = melted(frame).assign(
        group=np.repeat(["wt", "ko"] * 12, 5), batch=np.repeat([1, 2], 60), unit=list("ab") * 60
    )
    table.to_csv("a.csv", index=False)
    dataset = read("a.csv")
    assert holds(dataset, frame)
    assert (dataset.labels.tolist(), dataset.annotations["batch"].tolist()) == ([1, 0] * 12, [1] * 12 + [2] * 12)
    assert "'unit' varies within a sample" in refusal("a.csv", labels="unit")


def test_a_repeated_row_counts_once(frame, read, holds):
    pd.concat([melted(frame), melted(frame)[:2]]).to_csv("a.csv", index=False)
    assert holds(read("a.csv"), frame)


@pytest.mark.parametrize(
    ("rows", "flag", "words"),
    [
        ("p,u,1\nq,u,2\np,u,3\n", None, "line 4 gives 'p' another value of 'u' than line 2"),
        ("p,u,1\nq,u,high\n", None, "line 3, column 'value': 'high'"),
        ("p,u,1\np,,2\n", None, "line 3 names no feature"),
        ("p,u,1\n,v,2\n", None, "line 3 has no ID"),
        ("p,u,1\n", "sample", "SAMPLE,FEATURE"),
        ("p,u,1\n", "sample,gene", "no column gene"),
        ("p,u,1\n", "sample,feature,level", "no column level"),
    ],
)
def test_refusals(rows, flag, words, refusal):
    Path("a.csv").write_text("sample,feature,value\n" + rows)
    assert words in refusal("a.csv", long=flag)


def test_indicators_by_country_and_year_are_a_long_table(frame, read, refusal, holds):
    table = melted(frame, ("Country", "Indicator Name", "Level, in percent"))
    pd.concat([table.assign(Year=year) for year in (2010, 2020)]).to_csv("a.csv", index=False)
    assert "a row per measurement" in refusal("a.csv")
    assert holds(read("a.csv", long="Country,Indicator Name,3", repeats="mean"), frame)
