from pathlib import Path

import numpy as np
import pytest

LABELS = "1\n1\n0\n0\n0\n0\n"


def run_folder(samples, labels, ids):
    Path("run").mkdir()
    rows = "".join(f"{sample},{label},0.9\n" for sample, label in zip(samples, labels, strict=True))
    Path("run/labels.csv").write_text("sample,label,confidence\n" + rows)
    Path("run/run.json").write_text(f'{{"ids": {str(ids).lower()}}}')


@pytest.mark.parametrize(
    "truth",
    [
        "1\n1\n1\n2\n2\n2\n",
        "1.0\n1\n1e0\n2\n2\n2",
        "-1\n-1\n-1\n1\n1\n1\n",
        "1 1 1 2 2 2\n",
        "a,a,a,b,b,b\n",
        "type 1\ntype 1\ntype 1\ntype 2\ntype 2\ntype 2\n",
        '\ufeff"genotype"\r\n"wt"\r\n"wt"\r\n"wt"\r\n"ko"\r\n"ko"\r\n"ko"\r\n\r\n',
        "Classes of May\n\nkind\na\na\na\n \t\nb\nb\nb\n",
        "wild type\nwild\u00a0type\nwild type \nko\nko\nko\n",
        ",0\n0,5\n1,5\n2,5\n3,7\n4,7\n5,7\n",
        '"x"\n"1" "a"\n"2" "a"\n"3" "a"\n"4" "b"\n"5" "b"\n"6" "b"\n',
        "1,0\n1,0\n1,0\n0,1\n0,1\n0,1\n",
        "age,class\n3,a\n4,a\n3,a\n3,b\n4,b\n3,b\n",
    ],
)
def test_forms_of_a_label_file(truth, bacdl):
    Path("truth.txt").write_bytes(truth.encode())
    done = bacdl("evaluate", "-", "--truth", "truth.txt", "--json", stdin=LABELS)
    assert (done.json["acc"], done.json["classes"], done.err) == (5 / 6, 2, "")


def test_truth_from_a_data_file(bacdl, sample_data):
    np.savetxt("labels.txt", 5 - np.load(sample_data / "digits.npz")["y"], "%d")
    for truth in ("digits.mat", "digits.npz", "digits.mat:truelabel"):
        done = bacdl("evaluate", "labels.txt", "--truth", sample_data / truth)
        assert done.out.split()[:4] == ["accuracy", "1.0000", "NMI", "1.0000"]


def test_a_run_is_joined_on_ids(bacdl):
    run_folder(["007", "'=A1", "7", "new"], [0, 0, 1, 1], ids=True)
    Path("truth.csv").write_text("patient,site,kind\n7,x,b\nother,y,b\n=A1,x,a\n007,y,a\n")
    done = bacdl("evaluate", "run", "--truth", "truth.csv:kind", "--json")
    assert (done.json["acc"], done.json["samples"]) == (1, 3)
    assert "no class for 1 sample" in done.err
    assert bacdl("evaluate", "run", "--truth", "truth.csv").refused("site, kind", "truth.csv:COLUMN")


@pytest.mark.parametrize(("ids", "acc"), [(True, 1), (False, 0.5)])
def test_the_run_says_whether_its_samples_are_ids(ids, acc, bacdl):
    run_folder(range(4), [0, 0, 1, 1], ids)
    Path("truth.csv").write_text("id,label\n0,a\n2,b\n1,a\n3,b\n")
    done = bacdl("evaluate", "run", "--truth", "truth.csv", "--json", "--quiet")
    assert done.json["acc"] == acc
    assert ("matched by position" in done.err) == (not ids)


def test_minus_one_counts_as_wrong(bacdl):
    Path("truth.txt").write_text("a\na\nb\nb\n")
    told = bacdl("evaluate", "-", "--truth", "truth.txt", "--json", stdin="1\n1\n-1\n-1\n").json
    assert (told["acc"], told["unlabelled"], told["clusters"]) == (0.5, 2, 1)


def test_refusals(bacdl):
    Path("truth.txt").write_text("1\n2\n")
    np.savez("d.npz", X0=np.ones((6, 2)), X1=np.ones((6, 2)))
    assert bacdl("evaluate", "-", "--truth", "truth.txt", stdin=LABELS).refused("2 labels", "6 samples")
    assert bacdl("evaluate", "-", "--truth", "truth.txt").refused("standard input is empty")
    assert bacdl("evaluate", "-", "--truth", "d.npz", stdin=LABELS).refused("no labels in d.npz")
    assert bacdl("evaluate", ".", "--truth", "truth.txt").refused("not a run folder")
    assert bacdl("evaluate", "absent", "--truth", "truth.txt").refused("absent", "no such file")
    run_folder(["p", "q"], [0, 1], ids=True)
    Path("truth.csv").write_text("id,label\nx,1\ny,2\n")
    assert bacdl("evaluate", "run", "--truth", "truth.csv").refused("no ID", "'x'", "'p'")


def test_an_id_pattern_joins_samples_to_their_patients(bacdl):
    Path("labels.csv").write_text("sample,label\nP01-tumour,0\nP02-tumour,1\nP03-tumour,1\n")
    Path("truth.csv").write_text("patient,class\nP03,b\nP01,a\nP02,b\n")
    assert bacdl("evaluate", "labels.csv", "--truth", "truth.csv", "--id-pattern", r"P\d+", "--json").json["acc"] == 1
