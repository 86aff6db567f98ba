"""Files as other programs export them are read rightly, or refused with a whole command that then works."""

import gzip
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata
from scipy import io, sparse

SAMPLES = [f"P{507 + 2 * row}" for row in range(30)]
GENES = [f"FBtr{4000 + 7 * at}" for at in range(40)]
CELLS = ["".join(np.random.default_rng(row).choice(list("ACGT"), 16)) + "-1" for row in range(30)]
NOISE = np.random.default_rng(0).random((30, 40))


def levels(features=GENES, samples=SAMPLES):
    return pd.DataFrame(np.random.default_rng(1).normal(20, 1, (30, len(features))).round(2), samples, features)


def counts():
    return pd.DataFrame(np.random.default_rng(2).poisson(40, (30, 40)), SAMPLES, GENES)


def by_feature(table, corner="gene"):
    table.T.to_csv("a.csv", index_label=corner)


def with_visits():
    pd.concat([levels(), levels() + 1]).assign(visit=np.repeat(["first", "last"], 30)).to_csv(
        "a.csv", index_label="who"
    )


def with_peptides():
    rows = levels().stack().rename_axis(["run", "protein"]).reset_index(name="amount")
    pd.concat([rows, rows]).assign(peptide=np.arange(2400.0) / 7).to_csv("a.csv", index=False)


def with_form_status():
    table = levels([f"item{at}" for at in range(40)])
    for at, form in ((40, "pain"), (20, "diet")):
        table.insert(at, f"{form}_done", np.arange(30) % 3)
    table.to_csv("a.csv", index_label="id")


def with_statistics():
    table = counts().T
    table.assign(score=NOISE[0] - 0.5, chance=NOISE[1] / 100).to_csv("a.csv", index_label="gene")


def in_plates():
    levels()[:12].to_csv("a.csv", index_label="id")
    levels().iloc[12:, ::-1].to_csv("b.csv", index_label="id")


def with_two_quantities():
    table = counts().T
    pd.concat([table.add_suffix(".reads"), (table / table.sum()).add_suffix(".share")], axis=1).to_csv(
        "a.csv", index_label="gene"
    )


def with_lists_of_numbers():
    with_two_quantities()
    lists = {"hits": ["4;4;3", "6", "7", "2"] * 10, "sites": ["0;1", "2", *[""] * 38]}
    pd.read_csv("a.csv").assign(**lists).to_csv("a.csv", index=False)


def with_a_p_value_after_each_sample():
    table = levels().T
    for at in range(30, 0, -1):
        table.insert(at, "p", NOISE[at - 1], allow_duplicates=True)
    table.to_csv("a.csv", index_label="probe")


def with_spread_between_the_groups():
    table = levels().T
    table.insert(15, "first_sd", table.iloc[:, :15].std(axis=1))
    table.to_csv("a.csv", index_label="gene")


def described_compounds():
    table = np.exp(levels(samples=[f"{'ABC'[row % 3]}_{row // 3 + 1}" for row in range(30)]) / 2 + 8 * NOISE[0]).T
    pd.concat([pd.DataFrame({"mass": 900 * NOISE[1]}, GENES), table], axis=1).to_csv("a.csv", index_label="compound")


def with_units():
    header, *rows = levels().to_csv(index_label="id").splitlines(keepends=True)
    Path("a.csv").write_text("".join([header, "unit" + ",mg/l" * 40 + "\n", *rows]))


def with_several_codes():
    table = levels().mask(NOISE < 0.02, -7).mask(NOISE > 0.98, -8)
    table.iloc[:3, 5] = 999.9
    table.to_csv("a.csv", index_label="id")


def with_described_assays():
    rows = levels().stack().rename_axis(["patient", "assay"]).reset_index(name="amount")
    rows.assign(well=rows.index // 40, limit=rows.index % 40, missed=rows.index % 40 / 7).to_csv("a.csv", index=False)


def with_thousands():
    (counts() + 1000).map("{:,}".format).to_csv("a.csv", index_label="id")


def with_years():
    levels([1900 + at * at for at in range(40)]).to_csv("a.csv", index=False)


def with_tickers():
    words = [f"{'abcdefgh'[at % 8]}_{'vwxyz'[at // 8]}" for at in range(40)]
    table = levels(words, [word.upper() for word in words[:30]]) * 10.0 ** (np.arange(40) % 7)
    table.to_csv("a.csv", index_label="Symbol")


def with_wavelengths():
    table = levels(400 + 7.3 * np.arange(40), [f"Sample{row + 1}" for row in range(30)])
    by_feature(table, "nm")


REFUSED = {
    "two quantities": ("--columns '*.reads'", with_two_quantities),
    "lists of numbers": ("--columns '*.reads'", with_lists_of_numbers),
    "p-values": ("--ignore-columns p", with_a_p_value_after_each_sample),
    "a spread": ("--ignore-columns first_sd", with_spread_between_the_groups),
    "compounds": ("--samples-in columns --ignore-columns mass", described_compounds),
    "units": ("--ignore-rows a:2", with_units),
    "several codes": ("--na -8,-7,999.9", with_several_codes),
    "a word": ("--na 'too low'", lambda: levels().mask(NOISE < 0.05, "too low").to_csv("a.csv", index_label="id")),
    "described assays": ("--long patient,assay,amount", with_described_assays),
    "thousands": ("--decimal point", with_thousands),
    "tickers": ("--samples-in rows", with_tickers),
    "an axis": ("--samples-in columns", with_wavelengths),
    "below scores": ("--na -2", lambda: (counts() % 5 + 1).mask(NOISE < 0.08, -2).to_csv("a.csv", index_label="id")),
    "years": ("--header", with_years),
    "a code": ("--na -77", lambda: levels().mask(NOISE < 0.05, -77).to_csv("a.csv", index_label="id")),
    "undetected": ("--na 0", lambda: by_feature(levels().mask(NOISE < 0.2, 0))),
    "unassigned reads": ("--ignore-rows N_unmapped", lambda: by_feature(counts().assign(N_unmapped=90_000))),
    "a sum": ("--ignore-rows All", lambda: by_feature(counts().assign(All=counts().sum(axis=1)))),
    "statistics": ("--ignore-columns score,chance", with_statistics),
    "shares": ("--samples-in columns", lambda: by_feature(counts().div(counts().sum(axis=1), axis=0), "clade")),
    "unknown genes": ("--samples-in", lambda: by_feature(levels([f"{'QXZ'[at % 3]}{at}" for at in range(40)]), "")),
    "visits": ("--repeats mean", with_visits),
    "peptides": ("--long run,protein,amount", with_peptides),
    "form status": ("--ignore-columns diet_done,pain_done", with_form_status),
    "plates": ("--stack", in_plates),
}


def shape_of(done):
    return done.json["samples"], [view["features"] for view in done.json["views"]]


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_prints_a_command_that_reads_the_file_rightly(bacdl, name):
    flags, write = REFUSED[name]
    write()
    done = bacdl("inspect", *sorted(Path().glob("*.csv")), "--json")
    assert done.refused("; run: bacdl inspect a.csv", flags)
    assert shape_of(bacdl(*shlex.split(done.err.partition("; run: bacdl ")[2]))) == (30, [40])


@pytest.mark.parametrize(
    "table",
    [
        counts(),
        counts() // 45,
        levels([f"ch{101 + at // 2}_{('mean', 'sd')[at % 2]}" for at in range(20)]),
        pd.DataFrame(np.exp(9 * NOISE**9).round(), SAMPLES, GENES),
        np.log1p(1e4 * (counts() // 35).div((counts() // 35).sum(axis=1), axis=0)),
        levels([f"item{at + 1}" for at in range(38)]).round().assign(age=20 + 60 * NOISE[:, 0], BMI=NOISE[:, 1]),
        levels([f"q{at + 1}" for at in range(12)]).round().assign(age=np.arange(30) * 2.5, sex=np.arange(30) % 2),
        levels([f"f{at}" for at in range(8)], [f"{'Ab' * (1 + row % 5)}{chr(97 + row % 26)}" for row in range(30)]),
        pd.DataFrame(NOISE * (NOISE > 0.3), SAMPLES, GENES),
    ],
)
def test_an_ordinary_table_needs_no_flag(bacdl, table):
    table.to_csv("a.csv", index_label="id")
    assert shape_of(bacdl("inspect", "a.csv", "--json")) == (30, [table.shape[1]])


def rerun(bacdl, *words):
    """The result of following the printed commands, and the last of them."""
    while (done := bacdl(*words)).status:
        assert done.refused("; run: bacdl ")
        words, before = shlex.split(done.err.partition("; run: bacdl ")[2]), words
        assert words != list(before)
    return done, " ".join(words)


def test_a_printed_command_leaves_the_other_tables_whole(bacdl):
    with_units()
    levels().add_prefix("m").to_csv("b.csv", index_label="id")
    done, _ = rerun(bacdl, "inspect", "--json", "--", "a.csv", "b.csv")
    assert [view["observed"] for view in done.json["views"]] == [30, 30]
    levels().to_csv("a.csv")
    levels().add_prefix("m").to_csv("b.csv", index=False)
    assert "run:" not in bacdl("inspect", "a.csv", "b.csv").err


@pytest.mark.parametrize("config", ["na: -999", "seed: 0"])
def test_a_printed_command_keeps_every_missing_value(bacdl, config):
    levels().mask(NOISE < 0.05, -999).mask(NOISE > 0.99, "ND").to_csv("a.csv", index_label="id")
    Path("c.yaml").write_text(config)
    _, line = rerun(bacdl, "cluster", "a.csv", "-k", "2", "--no-save", "--config", "c.yaml")
    assert sorted(line.rpartition("--na ")[2].split(",")) == ["-999", "ND"]


def test_totals_are_no_sample_whatever_else_is_left_out(bacdl):
    levels(samples=[*SAMPLES[:-1], "Total"]).to_csv("a.csv", index_label="id")
    done, _ = rerun(bacdl, "inspect", "a.csv", "--json", "--ignore-rows", SAMPLES[3])
    assert done.json["samples"] == 28


def test_years_beside_a_word_are_a_header(bacdl):
    levels(range(1980, 2020)).round().to_csv("a.csv", index_label="country")
    assert shape_of(bacdl("inspect", "a.csv", "--json")) == (30, [40])


def test_an_ignored_first_column_does_not_name_the_features(read):
    levels().T.reset_index(names="gene").to_csv("a.csv", index_label="order")
    assert read("a.csv", samples_in="columns", ignore_columns="order").views[0].features == tuple(GENES)


@pytest.mark.parametrize("name", ["P{1}_{0}", "{0}_{1}", "Intensity {0}_{1}", "{0}_{1} read count"])
def test_groups_of_samples_are_no_quantities(bacdl, name):
    table = counts().set_axis([name.format(group, n) for group in ("pre", "post") for n in range(1, 16)])
    by_feature(table.mul([1] * 15 + [3] * 15, axis=0))
    assert shape_of(bacdl("inspect", "a.csv", "--json")) == (30, [40])


def test_a_file_s_own_na_replaces_the_shared_one(bacdl):
    for name in "ab":
        levels().mask(NOISE < 0.05, -77).to_csv(f"{name}.csv", index_label="id")
    Path("c.yaml").write_text("input: [a.csv, {file: b.csv, na: none}]\nna: -77\nclusters: 2\n")
    said = bacdl("cluster", "--config", "c.yaml", "--no-save").err
    assert "a.csv has" in said and "b.csv has" not in said


@pytest.mark.parametrize(("how", "expected"), [("mean", [2, 5]), ("sum", [4, 5]), ("first", [1, np.nan])])
def test_repeats_are_merged_and_further_words_mean_missing(read, how, expected):
    Path("a.csv").write_text("id,u,v\np,1,n.d.\nq,7,8\np,3,5\n")
    np.testing.assert_array_equal(read("a.csv", repeats=how, na="n.d.").views[0].values[0], expected)


def test_stacked_files_keep_their_values_and_are_told_apart(read):
    in_plates()
    dataset = read("a.csv", "b.csv", stack=True, batch="file")
    np.testing.assert_array_equal(dataset.views[0].values, levels())
    assert dataset.batches.tolist() == ["a"] * 12 + ["b"] * 18


def test_a_numbered_feature_is_not_taken_for_the_id_column(read):
    levels(range(1, 41)).T.to_csv("a.csv", index_label="peak no")
    dataset = read("a.csv", samples_in="columns", id_column="peak no")
    assert (list(dataset.ids), dataset.views[0].width) == (SAMPLES, 40)


def test_a_10x_matrix_gives_a_view_per_feature_type(bacdl):
    Path("cells").mkdir()
    with gzip.open("cells/GSM1_matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_array(counts().T))
    features = pd.DataFrame({"id": GENES, "name": GENES, "type": ["Gene Expression"] * 32 + ["Antibody Capture"] * 8})
    features.to_csv("cells/GSM1_features.tsv.gz", sep="\t", header=False, index=False)
    Path("cells/GSM1_barcodes.tsv").write_text("\n".join(CELLS))
    for path in ("cells", "cells/GSM1_matrix.mtx.gz"):
        assert shape_of(bacdl("inspect", path, "--json")) == (30, [32, 8])
    Path("cells/GSM1_barcodes.tsv").write_text("\n".join(CELLS[1:]))
    assert bacdl("inspect", "cells").refused("29 barcodes")


def test_an_h5ad_with_measurements_in_obsm_and_counts_in_raw(bacdl):
    anndata = pytest.importorskip("anndata")
    proteins = counts().iloc[:, :6].set_axis(pd.Index(CELLS, dtype=object)).rename(columns=str)
    obsm, raw = {"adt": proteins.to_numpy(), "X_pca": NOISE}, {"X": counts().to_numpy()}
    anndata.settings.allow_write_nullable_strings = True
    anndata.AnnData(NOISE[:, :9], proteins[[]], obsm=obsm, raw=raw).write_h5ad("a.h5ad")
    assert bacdl("inspect", "a.h5ad").refused("--obsm adt")
    assert shape_of(bacdl("inspect", "a.h5ad", "--obsm", "adt", "--layer", "raw", "--json")) == (30, [40, 6])
    assert shape_of(bacdl("inspect", "a.h5ad", "--obsm", "none", "--json")) == (30, [9])


def test_r_files_and_archives_and_named_views(bacdl):
    tables = {"rna": levels(), "lab": levels(list("uvw"))}
    rdata.write_rds("a.rds", {name: table.reset_index(drop=True) for name, table in tables.items()})
    assert shape_of(bacdl("inspect", "a.rds", "--json")) == (30, [40, 3])
    Path("a.rds").write_bytes(Path("a.rds").read_bytes()[:200])
    assert bacdl("inspect", "a.rds").refused("damaged")
    with zipfile.ZipFile("a.zip", "w") as file:
        file.writestr("a.csv", levels().to_csv(index_label="id"))
        file.writestr("__MACOSX/._a.csv", b"\0\5")
    assert [view["name"] for view in bacdl("inspect", "rna=a.zip", "--json").json["views"]] == ["rna"]


def test_parquet_parts_with_an_integer_index(read):
    pytest.importorskip("pyarrow")
    Path("a.parquet").mkdir()
    for part in range(2):
        levels(samples=pd.Index(np.arange(30) ** 2, name="eid"))[part::2].to_parquet(f"a.parquet/part-{part}.parquet")
    dataset = read("a.parquet")
    assert (dataset.ids[:2], dataset.samples, dataset.views[0].width) == (("0", "4"), 30, 40)


def test_one_semicolon_among_measurements_is_a_typo_and_no_list(bacdl):
    table = levels().astype(str)
    table.iloc[4, 7] = "20;5"
    table.to_csv("a.csv", index_label="id")
    assert bacdl("inspect", "a.csv").refused("'20;5' is not a number")
