import hashlib
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from bacdl_cli.core.model.fit import PreparedFit


def test_no_grid_varies_beta_and_stages_once(bacdl, blobs, table, monkeypatch):
    built, build = [], PreparedFit.__init__
    monkeypatch.setattr(
        PreparedFit,
        "__init__",
        lambda self, data, *rest, **more: built.append(data) or build(self, data, *rest, **more),
    )
    done = bacdl("sweep", blobs, "--max-iter", 2)
    (folder,) = Path("bacdl-runs").iterdir()
    rows, weights = table(folder), ("0.01", "0.1", "1", "10", "100")
    assert done.status == 0
    assert [(row["lambda"], row["beta"]) for row in rows] == [("1", beta) for beta in weights]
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
        # The default method treats scattered gaps itself, and preprocess fills them.
        data = ("gaps.npz", "--mask", f"s/{row['mask']}") if row["method"] == "bacdl" else ("hidden.npz",)
        bacdl(
            "cluster",
            *data,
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


def test_the_overview_names_the_best_methods(bacdl, blobs):
    command = ("sweep", blobs, "--method", "paper,kmeans", "--missing-ratio", "0,0.2", "--seeds", 0, "-o", "s")
    rows = [line.split() for line in bacdl(*command).out.splitlines()[1:3]]
    assert [row[1:4] for row in rows] == [["0", "kmeans", "kmeans"], ["0.2", "kmeans", "kmeans"]]


def test_the_labels_that_are_pointed_to_are_those_of_the_best_method(bacdl, blobs):
    """The erratic method has the best single run, and the worse mean."""
    Path("mine.py").write_text(
        "import numpy as np\n"
        "from sklearn.cluster import KMeans\n"
        "def steady(views, k, seed):\n"
        "    labels = KMeans(k, n_init=5, random_state=0).fit_predict(np.nan_to_num(np.hstack(views)))\n"
        "    labels[:5] = (labels[:5] + 1) % k\n"
        "    return labels\n"
        "def erratic(views, k, seed):\n"
        "    labels = KMeans(k, n_init=5, random_state=0).fit_predict(np.nan_to_num(np.hstack(views)))\n"
        "    return np.arange(len(labels)) % k if seed else labels\n"
    )
    command = ("sweep", blobs, "--method", "Steady=mine.py:steady,Erratic=mine.py:erratic", "--seeds", "0,1", "-o", "s")
    runs = bacdl(*command, "--json").json["results"]
    assert max(runs, key=lambda run: run["quality"])["method"] == "Erratic"
    named = [run["method"] for run in runs if f"Labels: {Path('s', run['labels'])}" in bacdl(*command).out]
    assert named == ["Steady"]


def test_without_labels_k_is_chosen_and_nothing_is_scored(bacdl, blobs, table):
    done = bacdl("sweep", blobs, "--labels", "none", "--method", "cbg,kmeans", "--seeds", "0,1", "-o", "s")
    evidence = json.loads(Path("s/sweep.json").read_text())["k_evidence"]
    assert done.status == 0 and "true labels" not in done.out
    assert [(entry["missing_ratio"], entry["seed"]) for entry in evidence] == [(0, 0), (0, 1)]
    assert set(evidence[0]["evidence"][0]) >= {"k", "score"}
    for row in table("s"):
        assert (row["k"], row["k_asked"], row["acc"]) == (str(evidence[int(row["seed"])]["k"]), "auto", "")
    assert [row["k"] for row in table("s", "summary.csv")] == ["auto", "auto"]


def test_noise_is_warned_of_and_no_k_is_named(bacdl, save, table):
    save("noise.npz", np.random.default_rng(0).normal(size=(2, 120, 10)))
    command = ("sweep", "noise.npz", "-k", "2,3,auto", "--seeds", "0,1", "-o", "s")
    for done in (bacdl(*command), bacdl(*command, "--quiet")):
        assert "warning: no clear structure" in done.err
        assert "No setting is named best" in done.out and "Best" not in done.out and "Labels:" not in done.out
    assert all("no clear structure" in row["warnings"] for row in table("s") + table("s", "summary.csv"))
    assert [(row["warned"], row["unclear"]) for row in table("s", "summary.csv")] == [("2", "2")] * 3
    assert not bacdl(*command, "--json").json["best"][0]["clear"]


def test_view_weights_reach_the_fit_and_name_the_run(bacdl, blobs):
    flags = (blobs, "--lambda", 1, "--max-iter", 2)
    (plain,) = bacdl("sweep", *flags, "-o", "s", "--json").json["results"]
    (weighted,) = bacdl("sweep", *flags, "--view-weights", "X0=0", "-o", "s", "--json").json["results"]
    bacdl("cluster", *flags, "--view-weights", "X0=0", "-o", "run")
    labels = [Path("s", row["labels"]).read_bytes() for row in (plain, weighted)]
    assert labels[0] != labels[1] == Path("run/labels.csv").read_bytes()


def test_resamples_compare_k_as_cluster_judges_it(bacdl, save):
    rng, classes = np.random.default_rng(0), np.arange(90) % 3
    save("three.npz", [3 * np.eye(3, 8)[classes] + 0.5 * rng.normal(size=(90, 8)) for _ in range(2)])
    flags = ("three.npz", "--method", "kmeans", "--resamples", 5)
    found = bacdl("sweep", *flags, "-k", "6,3", "-o", "s", "--json").json
    alone = bacdl("cluster", *flags, "-k", 6, "--json").json["stability"]
    assert (found["results"][0]["pac"], found["results"][0]["stability"]) == (alone["pac"], alone["ari"])
    assert found["best"][0]["by_stability"]["k"] == 3 and alone["pac"] > 0.05
    assert "Best by stability" in bacdl("sweep", *flags, "-k", "6,3", "-o", "s").out


@pytest.mark.parametrize("named", [False, True])
def test_each_mask_is_saved_once_and_reads_back(bacdl, arrays, table, named):
    inputs = ["data.npz"]
    np.savez("data.npz", **arrays)
    if named:
        inputs, ids = ["a.csv", "b.csv"], pd.Index([f"=s{row}" for row in range(90)], name="id")
        pd.DataFrame(arrays["X0"], ids).add_prefix("f").to_csv("a.csv")
        pd.DataFrame(arrays["X1"], ids).add_prefix("g")[::-1].to_csv("b.csv")
    grid = ("--method", "cbg,kmeans", "-k", 3, "--missing-ratio", "0,0.9", "--seeds", "0,1")
    assert bacdl("sweep", *inputs, *grid, "-o", "s").status == 0
    rows, masks = table("s"), list(Path("s/masks").iterdir())
    assert len(masks) == 3 and {row["mask"] for row in rows} == {f"masks/{path.name}" for path in masks}
    assert all(hashlib.sha256(path.read_bytes()).hexdigest().startswith(path.stem) for path in masks)
    last = rows[-1]
    bacdl("cluster", *inputs, "--method", "kmeans", "-k", 3, "--seed", 1, "--mask", f"s/{last['mask']}", "-o", "run")
    assert Path("run/labels.csv").read_bytes() == Path("s", last["labels"]).read_bytes()


def test_peak_memory_is_each_runs_own(bacdl, blobs, table, monkeypatch):
    fit, calls = PreparedFit.fit, []

    def hungry_at_first(*args):
        held = np.ones(0 if calls else 25_000_000)
        calls.append(held.size)
        time.sleep(0.1)
        return fit(*args)

    monkeypatch.setattr(PreparedFit, "fit", hungry_at_first)
    bacdl("sweep", blobs, "--method", "cbg", "--lambda", "1,2", "-o", "s")
    first, second = (float(row["peak_mb"]) for row in table("s"))
    assert first - second > 150 and second > 0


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
