"""Samples in columns: when that is evident, when it is refused, and the columns that are no samples."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bacdl_cli.core.io.common.options import Fitted
from bacdl_cli.core.io.load import load


def genes(frame, name, corner="gene", rename=str):
    frame.rename(rename).T.rename_axis(corner).to_csv(name, sep="\t")


@pytest.mark.parametrize("rename", [lambda name: name.replace("-", "."), str.lower, lambda name: name + "\u00a0"])
def test_ids_in_another_spelling_are_the_samples(rename, frame, read, holds):
    genes(frame, "a.tsv")
    genes(frame * 2, "b.tsv", rename=rename)
    dataset = read("a.tsv", "b.tsv")
    assert holds(dataset, frame) and holds(dataset, frame * 2, 1)


@pytest.mark.parametrize("corner", ["gene", None])
def test_barcodes_get_a_pattern_that_works(corner, frame, read, refusal, holds):
    genes(frame, "a.tsv", corner, "{}-01R".format)
    genes(frame * 2, "b.tsv", corner, "{}-02D".format)
    (pattern,) = shlex.split(refusal("a.tsv", "b.tsv").split("--id-pattern")[1].split(";")[0])
    dataset = read("a.tsv", "b.tsv", id_pattern=pattern)
    assert holds(dataset, frame) and holds(dataset, frame * 2, 1)


def test_shared_genes_never_become_the_samples(frame, read, refusal):
    genes(frame, "a.tsv")
    genes(frame, "b.tsv", rename=lambda name: f"m{name[::-1]}")
    assert "corner cell 'gene'" in refusal("a.tsv", "b.tsv")
    genes(frame, "b.tsv", None, rename=lambda name: f"m{name[::-1]}")
    assert "corner cell 'gene'" in refusal("a.tsv", "b.tsv")
    assert read("a.tsv", "b.tsv", samples_in="rows").samples == 5


def test_few_shared_samples_suffice(frame, read):
    genes(frame[:13], "a.tsv")
    genes(frame[11:], "b.tsv")
    assert read("a.tsv", "b.tsv").samples == 24


def test_two_cohorts_are_not_turned(frame, refusal):
    frame[:12].rename_axis("patient").to_csv("a.csv")
    frame[12:].rename_axis("patient").iloc[:, 1:].to_csv("b.csv")
    assert "corner cell 'patient'" in refusal("a.csv", "b.csv")


@pytest.mark.parametrize("corner", [None, "ID", "sample"])
@pytest.mark.parametrize(
    ("features", "sample"),
    [
        ([f"ENSG0000012345{at}" for at in range(5)], "m{}"),
        (["TP53", "Slc2a1", "ZNF804A", "COL1A1", "XIST"], "m{}"),
        (list("pqrst"), "GSM1000{}"),
    ],
)
def test_accessions_tell_the_sides_apart(corner, features, sample, frame, read, holds):
    frame = frame.set_axis(features, axis=1).set_axis([sample.format(row) for row in range(24)])
    genes(frame, "a.tsv", corner)
    assert holds(read("a.tsv"), frame)


def test_a_table_that_contradicts_itself(frame, refusal):
    frame.set_axis([f"TCGA-AB-12{row:02}" for row in range(24)]).rename_axis("gene").to_csv("a.csv")
    assert "in columns by its corner cell 'gene', but in rows by samples down its side" in refusal("a.csv")


@pytest.mark.parametrize("turn", [False, True])
def test_a_new_cohort_goes_by_the_fitted_names(turn, frame, read, holds):
    (frame.T if turn else frame).rename_axis(None).to_csv("a.csv")
    fitted = {"a": ("q", "r", "s", *(f"other {at}" for at in range(21)))}
    assert holds(load([Path("a.csv")], None, Fitted([24], fitted)), frame)


def body(frame, **leading):
    table = frame.T.reset_index(drop=True)
    for at, (name, cells) in enumerate(leading.items()):
        table.insert(at, name, cells)
    return table


def tsv(table, **how):
    return table.to_csv(sep="\t", index=False, **how)


NAMES = list("pqrst")
EXPORTS = {
    "cBioPortal": lambda f: tsv(body(f, Hugo_Symbol=NAMES, Entrez_Gene_Id=[1, 2, None, 4, 5], Cytoband="1p36.33")),
    "GEO": lambda f: (
        '!Series_title\t"A 5" study"\n' * 3
        + "\n!Sample_title"
        + '\t"a tumour"' * 24
        + "\n!series_matrix_table_begin\n"
        + tsv(body(f, ID_REF=NAMES), quoting=2)
        + "!series_matrix_table_end\n"
    ),
    "featureCounts": lambda f: (
        '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "g.gtf"\n'
        + tsv(body(f, Geneid=NAMES, Chr="1;1", Start=["5;9", 7, 8, 9, 3], End=99, Strand=["+;+", *"--+-"], Length=70))
    ),
    "GCT 1.2": lambda f: "#1.2\n5\t24\n" + tsv(body(f, Name=NAMES, Description="na")),
    "text at the end": lambda f: tsv(body(f, gene=NAMES).assign(product="a kinase", gene_length=900)),
    "row numbers first": lambda f: body(f, gene=NAMES).to_csv(),
    "genes last": lambda f: tsv(body(f).assign(gene=NAMES)),
    "an OTU table": lambda f: (
        "# Constructed from a file\n" + tsv(body(f, **{"#OTU ID": NAMES}).assign(taxonomy="k; p"))
    ),
}


@pytest.mark.parametrize("how", EXPORTS)
def test_exports(how, frame, read, holds):
    Path("a.txt").write_text(EXPORTS[how](frame))
    assert holds(read("a.txt"), frame)


def test_a_gct_files_sample_metadata(frame, read, holds):
    header, rows = tsv(body(frame, id=NAMES, mass=range(5))).split("\n", 1)
    metadata = "tissue\tna" + "\tlung\tskin" * 12 + "\ndose\tna" + "\t0.5" * 24
    Path("a.gct").write_text(f"#1.3\n5\t24\t1\t2\n{header}\n{metadata}\n{rows}")
    dataset = read("a.gct")
    assert holds(dataset, frame)
    assert {name: column[1] for name, column in dataset.annotations.items()} == {"tissue": "skin", "dose": 0.5}


def test_a_gene_without_a_symbol_goes_by_its_number(frame, read, holds):
    Path("a.txt").write_text(tsv(body(frame, Hugo_Symbol=["p", "", *"rst"], Entrez_Gene_Id=range(70, 75))))
    assert holds(read("a.txt"), frame.rename(columns={"q": "71"}))


def test_several_quantities_for_each_sample(frame, read, refusal, holds):
    table = body(
        frame.add_prefix("Intensity ", axis=0), **{"Protein IDs": NAMES, "Gene names": list("PQRST"), "Score": 1.5}
    )
    lfq = frame.add_prefix("LFQ intensity ", axis=0) * 2
    Path("a.txt").write_text(tsv(table.join(body(lfq)).assign(id=range(5))))
    assert "--columns 'LFQ intensity *'" in refusal("a.txt")
    assert holds(read("a.txt", columns="LFQ intensity *"), lfq)
    dataset = read("a.txt", columns="LFQ intensity *", id_column="Gene names", id_pattern=r"K-\d+")
    assert holds(dataset, (frame * 2).rename(columns=str.upper))


def test_a_row_of_totals_below_the_genes(frame, refusal):
    genes(frame.assign(Total=np.round(frame.sum(axis=1), 3)), "a.tsv")
    assert "--ignore-rows Total" in refusal("a.tsv")


def test_labelled_genes_may_be_the_samples(frame, refusal):
    frame.set_axis([f"ENSG000001234{row:02}" for row in range(24)]).assign(label=[0, 1] * 12).to_csv("a.csv")
    assert "in rows by its column 'label'" in refusal("a.csv")


def test_genotypes_down_the_side(read):
    Path("a.csv").write_text("probe,p,q,r\nrs1,AA,AB,AA\nrs2,BB,BB,AB\n")
    view = read("a.csv", categorical="all").views[0]
    assert view.features == ("rs1=AA", "rs1=AB", "rs2=AB", "rs2=BB")
    assert view.values.tolist() == [[1, 0, 0, 1], [0, 1, 0, 1], [1, 0, 1, 0]]


def test_names_of_features_behind_the_samples_cost_no_sample(frame, read, refusal):
    table = frame.reset_index(names="Master.Protein.Accessions")[[*"pqrst", "Master.Protein.Accessions"]]
    table.assign(Modification="none seen").to_csv("a.csv", index=False)
    assert "'Master.Protein.Accessions' names features" in refusal("a.csv")
    assert read("a.csv", samples_in="columns").ids == tuple("pqrst")


@pytest.mark.parametrize(
    "pattern", ["HMDB00{}", "sp|P5{}|VATA_MOUSE", "rs1{}", "k__Bacteria|g__Genus{}", "chr1:1{}-90000"]
)
def test_accessions_down_the_side_are_features(pattern, frame, read, holds):
    frame.columns = [pattern.format(1000 + 7 * at) for at in range(5)]
    genes(frame, "a.tsv", corner=None)
    assert holds(read("a.tsv"), frame)


def test_samples_in_capitals_are_not_taken_for_variants(frame, read, holds):
    frame.index = [f"RS{1001 + row}" for row in range(24)]
    frame.to_csv("a.csv")
    assert holds(read("a.csv"), frame)


def test_the_traits_of_taxa_are_not_transposed_in_silence(refusal):
    traits = ["length", "wings", "gills", "eggs", "drift", "depth", "cases", "moults"]
    scores = np.random.default_rng(0).poisson(np.geomspace(1, 15, 8), (30, 8))
    pd.DataFrame(scores, pd.Index([f"Baetis {row}" for row in range(30)], name="Taxon"), traits).to_csv("a.csv")
    assert "the likeliest reading gives 30 samples x 8 features" in refusal("a.csv")


def test_the_rows_of_a_stata_file_are_its_samples(read):
    rng = np.random.default_rng(0)
    answers = pd.DataFrame(rng.normal(size=(40, 12)) + 5 * rng.normal(size=(40, 1))).add_prefix("q")
    answers.set_axis([f"w{row}" for row in range(40)]).rename_axis("user").to_stata("a.dta")
    assert read("a.dta").samples == 40
    answers.set_axis([f"ENSG{row:011}" for row in range(40)]).rename_axis("gene").to_stata("a.dta")
    assert read("a.dta").samples == 12
