import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from bacdl_cli.core.io.load import load
from bacdl_cli.core.model.fit import PreparedFit
from bacdl_cli.core.sweep.scores import Yardstick, stabilities


def test_no_grid_is_the_papers_and_stages_once(bacdl, blobs, table, monkeypatch):
    built, build = [], PreparedFit.__init__
    monkeypatch.setattr(
        PreparedFit, "__init__", lambda self, data, *rest: built.append(data) or build(self, data, *rest)
    )
    done = bacdl("sweep", blobs, "--max-iter", 2)
    (folder,) = Path("bacdl-runs").iterdir()
    rows, weights = table(folder), ("0.01", "0.1", "1", "10", "100")
    assert done.status == 0
    assert [(row["lambda"], row["beta"]) for row in rows] == [(a, b) for a in weights for b in weights]
    assert {(row["status"], row["k"], row["anchors"], row["stability"]) for row in rows} == {("ok", "3", "", "")}
    assert [data.labels for data in built] == [None]
    assert "uses no labels" in done.out and "picked with the true labels" in done.out
    assert "two seeds or more" in done.err


@pytest.mark.parametrize("scheme", ["samples", "views", "entries"])
def test_a_run_is_preprocess_then_cluster(bacdl, arrays, scheme):
    arrays["X0"][::7, 2] = np.nan
    np.savez("gaps.npz", **arrays)
    hiding = ("--missing-ratio", 0.3, "--missing-scheme", scheme)
    rows = bacdl(
        "sweep",
        "gaps.npz",
        *hiding,
        "--method",
        "bacdl,paper,cbg,kmeans",
        "--lambda",
        "3,0.5",
        "--seeds",
        4,
        "--max-iter",
        5,
        "-o",
        "s",
        "--json",
    ).json["results"]
    shares = bacdl("preprocess", "gaps.npz", *hiding, "--seed", 4, "-o", "hidden.npz", "--json").json["missing"]
    assert len(rows) == 7
    for row in rows:
        bacdl(
            "cluster",
            "hidden.npz",
            "--method",
            row["method"],
            "--lambda",
            row["lambda"] or 1,
            "--seed",
            4,
            "--max-iter",
            5,
            "-o",
            row["run"],
        )
        assert Path("s", row["labels"]).read_bytes() == Path(row["run"], "labels.csv").read_bytes()
        assert {name: row[f"missing_{name}"] for name in shares} == shares
        assert bacdl("evaluate", Path("s", row["labels"]), "--truth", "gaps.npz", "--json").json["acc"] == row["acc"]


def test_summary_stability_and_best(bacdl, blobs):
    grid = ("--method", "cbg,kmeans", "-k", "3,5", "--missing-ratio", "0.2,0.7", "--seeds", "0-2")
    found = bacdl("sweep", blobs, *grid, "-o", "s", "--json").json
    assert len(found["summary"]) == 8
    for setting in found["summary"]:
        rows = [row for row in found["results"] if all(row[x] == setting[x] for x in ("method", "k", "missing_ratio"))]
        assert (setting["runs"], setting["failed"], len(rows)) == (3, 0, 3)
        assert setting["acc_mean"] == pytest.approx(statistics.mean(row["acc"] for row in rows))
        assert setting["acc_std"] == pytest.approx(np.std([row["acc"] for row in rows], ddof=1))
        first, *others = (pd.read_csv(Path("s", row["labels"]))["label"] for row in rows)
        assert rows[0]["stability"] == pytest.approx(np.mean([adjusted_rand_score(first, other) for other in others]))
    assert [pick["missing_ratio"] for pick in found["best"]] == [0.2, 0.7]
    for pick in found["best"]:
        rivals = [row for row in found["summary"] if row["missing_ratio"] == pick["missing_ratio"]]
        assert pick["by_quality"] == max(rivals, key=lambda row: row["quality_mean"])
        assert pick["by_true_labels"] == max(rivals, key=lambda row: row["acc_mean"])


def test_quality_orders_partitions(blobs):
    dataset, rng = load([blobs]), np.random.default_rng(0)
    yardstick, noise = Yardstick.of(dataset), rng.integers(0, 3, 90)
    blurred = np.where(rng.random(90) < 0.4, noise, dataset.labels)
    assert yardstick.quality(dataset.labels, 3) > yardstick.quality(blurred, 3) > yardstick.quality(noise, 3)
    assert yardstick.quality(np.zeros(90, int), 3) < 0.05


def test_stability_ignores_the_numbering_at_any_number_of_seeds():
    labels = np.arange(30) % 3
    assert stabilities([(labels + shift) % 3 for shift in range(50)]) == [1] * 50


def test_without_labels_k_is_chosen_and_nothing_is_scored(bacdl, blobs, table):
    done = bacdl("sweep", blobs, "--labels", "none", "--method", "cbg,kmeans", "--seeds", "0,1", "-o", "s")
    evidence = json.loads(Path("s/sweep.json").read_text())["k_evidence"]
    assert done.status == 0 and "true labels" not in done.out
    assert [(entry["missing_ratio"], entry["seed"]) for entry in evidence] == [(0, 0), (0, 1)]
    assert set(evidence[0]["evidence"][0]) == {"k", "modularity", "silhouette", "gap", "cohesion", "score"}
    for row in table("s"):
        assert (row["k"], row["k_asked"], row["acc"]) == (str(evidence[int(row["seed"])]["k"]), "auto", "")
    assert [row["k"] for row in table("s", "summary.csv")] == ["auto", "auto"]


def test_labels_keep_their_ids(bacdl, sample_data):
    views, truth = [sample_data / "pixels.csv", sample_data / "fourier.csv"], sample_data / "digit_labels.csv"
    (row,) = bacdl("sweep", *views, "--labels", truth, "--method", "kmeans", "-o", "s", "--json").json["results"]
    assert bacdl("evaluate", Path("s", row["labels"]), "--truth", truth, "--json").json["nmi"] == pytest.approx(
        row["nmi"]
    )


def test_the_protocol_runs_on_the_sample_and_flags_win(bacdl, sample_data, table):
    fewer = ("--lambda", 1, "--beta", 0.1, "--missing-ratio", "0.2,0.8", "--max-iter", 2)
    protocol = ("--config", sample_data / "paper_protocol.yaml")
    done = bacdl("sweep", sample_data / "digits_complete.npz", *protocol, *fewer, "-o", "s", "--quiet")
    assert done.status == 0 and "note:" not in done.err and "runs:" not in done.err
    assert [row["missing_samples"] for row in table("s")] == ["0.2"] * 8 + ["0.8"] * 8
    assert bacdl("sweep", sample_data / "digits.mat", *protocol).refused("0.2 is below the 0.5")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("-k", "3,200"), "-k 200"),
        (("--method", "cbg", "--anchors", "6,2"), "--anchors"),
        (("--missing-ratio", "0.2,0.9", "--missing-scheme", "entries"), "0.9"),
        (("--missing-scheme", "rows"), "--missing-scheme"),
        (("--jobs", 2, "--scheduler", "tcp://127.0.0.1:0"), "contradict"),
        (("--scheduler", " "), "takes an address"),
    ],
)
def test_a_bad_plan_is_refused_before_any_run(bacdl, blobs, flags, words):
    assert bacdl("sweep", blobs, *flags, "-o", "s").refused(words)
    assert not Path("s").exists()


def test_the_flags_import_no_numerical_library():
    code = "import sys, bacdl_cli.commands.sweep; print({'numpy', 'joblib', 'distributed'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
