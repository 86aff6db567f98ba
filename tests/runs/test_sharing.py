"""What a run folder, a report and a completed file say about people, and how inputs must be linked."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROWS = np.arange(90)
COLUMNS = {
    "who": [f"Ilse Varga {row}" for row in ROWS],
    "patientName": [f"Ilse Varga {row // 3}" for row in ROWS],
    "contact": [f"iv{row % 4}@example.org" for row in ROWS],
    "remark": ["none"] * 89 + ["sister of Ilse Varga"],
    "case": 70_012_345.0 + 7 * ROWS,
    "stage": np.array(["I", "II", "III"])[ROWS % 3].tolist(),
    "age": 30.0 + ROWS * 7 % 50,
    "total_counts": 1e6 + 977.0 * ROWS,
}


def test_nothing_that_is_written_names_anybody(bacdl, blobs):
    stored = {f"annotation_{at}": np.array(cells) for at, cells in enumerate(COLUMNS.values())}
    np.savez("plain.npz", X0=blobs((30, 30, 30), ratio=0)[0][0])
    bacdl("preprocess", "plain.npz", "-o", "ours.npz")
    np.savez("d.npz", **np.load("ours.npz"), **stored, annotation_names=list(COLUMNS))
    assert bacdl("cluster", "d.npz", "-k", 3, "-o", "out/run").status == 0
    assert bacdl("impute", "out/run", "d.npz", "-o", "out/full").status == 0
    assert bacdl("sweep", "d.npz", "-k", 3, "--method", "kmeans", "-o", "out/grid").status == 0
    assert f"--annotations {Path('d.npz').resolve()}" in bacdl("report", "out/run", "--format", "svg").err
    written = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    for encoding in ("utf-8", "utf-32-le"):
        assert not [word for word in ("Varga", "example.org", "70012352") if word.encode(encoding) in written]

    assert bacdl("report", "out/run", "--annotations", "d.npz:contact", "-o", "more.html").status == 0
    assert "iv3@example.org" in Path("more-figures/characteristics.csv").read_text()


def test_the_annotations_of_an_h5ad_are_matched_by_id(bacdl, blobs):
    anndata = pytest.importorskip("anndata")
    (x,), classes = blobs((30, 30, 30), (8,))
    obs = pd.DataFrame(
        {"stage": pd.Categorical(np.array(list("ABC"))[classes])}, pd.Index(map(str, 1000 + ROWS), dtype=object)
    )
    pd.DataFrame(x, obs.index).add_prefix("f")[::-1].to_csv("a.csv", index_label="id")
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(x, obs).write_h5ad("a.h5ad")
    bacdl("cluster", "a.csv", "-k", 3, "-o", "run")
    (test,) = bacdl("report", "run", "--annotations", "a.h5ad", "--json").json["associations"]
    assert (test["column"], test["effect"]) == ("stage", pytest.approx(1))


def test_the_annotations_that_a_run_of_format_3_keeps_are_still_tested(bacdl):
    shutil.copytree(Path(__file__).with_name("format-3") / "annotated" / "run", "run")
    assert "stage" in [test["column"] for test in bacdl("report", "run", "-o", "r.html", "--json").json["associations"]]


@pytest.mark.parametrize(("links", "status"), [(3, 2), (25, 0)])
def test_a_few_colliding_ids_do_not_join_two_experiments(bacdl, links, status):
    rng = np.random.default_rng(0)
    for name, first in (("a", 0), ("b", 500 - links)):
        rows = np.arange(first, first + 500)
        x = 5 * np.eye(4)[rows % 4] + rng.normal(size=(500, 4))
        pd.DataFrame(x, [f"c{row}" for row in rows]).add_prefix(name).to_csv(f"{name}.csv")
    done = bacdl("cluster", "a.csv", "b.csv", "-k", 4, "--no-save")
    assert done.status == status and (not status or done.refused("only 3 samples of 997", "--stack", "--id-pattern"))
