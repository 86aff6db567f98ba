import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bacdl_cli.core.report.options import SweepOptions
from bacdl_cli.core.report.sweep_data import read_sweep
from bacdl_cli.core.report.sweep_page import sweep_page


@pytest.fixture
def sweep(bacdl, planted):
    def run(*flags):
        done = bacdl("sweep", *planted, *flags, "--max-iter", 2, "--jobs", 1, "-o", "sweep")
        assert done.status == 0, done.err
        return pd.read_csv("sweep/summary.csv")

    return run


def sections(*metric):
    return {section.key: section for section in sweep_page(read_sweep(Path("sweep")), SweepOptions(metric)).sections}


def test_each_varied_setting_has_a_figure_that_says_what_is_fixed(bacdl, sweep):
    grid = ("--lambda", "1,10", "--beta", "0.1,5", "--without", "consensus", "--missing-ratio", "0.3,0.8")
    summary = sweep("--labels", "truth.csv", "--method", "paper", *grid, "--seeds", "0,1")
    found = sections()
    assert list(found) == [
        "by-missing-ratio",
        "lambda-beta-paper",
        "ablations-paper",
        "best",
        "convergence",
        "view-weights",
    ]

    full = summary[summary["without"] == "none"]
    cells = full[full["missing_ratio"] == 0.8].pivot(index="lambda", columns="beta", values="acc_mean")
    heat = found["lambda-beta-paper"]
    assert heat.figure.axes[0].collections[0].get_array().tolist() == cells.to_numpy().tolist()
    assert "the full model (the default); missing ratio 0.8 (the middle of those tried)" in heat.about

    usual = full[(full["lambda"] == 1) & (full["beta"] == 0.1)]
    points, _, (bars,) = found["by-missing-ratio"].figure.axes[0].containers[0]
    assert list(points.get_ydata()) == usual["acc_mean"].tolist()
    assert [(bar[1, 1] - bar[0, 1]) / 2 for bar in bars.get_segments()] == pytest.approx(usual["acc_std"].tolist())
    assert "picked with the true labels" in found["best"].findings[0]

    by_nmi = sections("nmi")
    assert list(by_nmi["by-missing-ratio"].figure.axes[0].containers[0][0].get_ydata()) == usual["nmi_mean"].tolist()
    assert by_nmi["ablations-paper"].figure.axes[0].get_xlabel() == "NMI"

    result = bacdl("report", "sweep", "--format", "svg", "--json").json
    assert (result["kind"], result["measure"], len(result["figures"])) == ("sweep", "acc", 5)
    assert found["best"].findings[0] in Path("sweep/report.html").read_text(encoding="utf-8")


def test_a_setting_without_its_default_is_picked_and_the_report_says_how(sweep):
    sweep("--labels", "truth.csv", "--method", "cbg,kmeans", "--lambda", "2,3")
    found = sections()
    assert list(found)[:5] == ["comparison", "methods", "by-lambda", "best", "time-memory"]
    assert "Held fixed for cbg: lambda " in found["methods"].about
    assert "(the best on average, picked with the true labels)" in found["methods"].about


def test_without_labels_quality_is_shown_with_the_evidence_for_k(sweep):
    sweep("--method", "kmeans", "-k", "2,4,auto")
    found = sections()
    assert list(found) == ["by-k", "k", "best", "convergence"]
    axes = found["by-k"].figure.axes[0]
    assert (axes.get_ylabel(), [label.get_text() for label in axes.get_xticklabels()]) == (
        "Quality",
        ["2", "4", "auto"],
    )
    assert "without labels" in found["best"].findings[0]


def test_an_ablation_counts_only_beyond_the_spread_over_seeds(sweep):
    summary = sweep("--method", "paper", "-k", 4, "--without", "shared,rotation", "--seeds", "0,1").set_index("without")
    summary.loc[["none", "shared", "rotation"], ["quality_mean", "quality_std"]] = [
        [0.7, 0.01],
        [0.5, 0.01],
        [0.6, 0.2],
    ]
    summary.to_csv("sweep/summary.csv")
    assert sections()["ablations-paper"].findings == ["Leaving out shared (-0.200) lowers the quality of paper."]


def test_resampling_adds_pac_and_settings_without_structure_are_not_endorsed(bacdl, sweep):
    summary = sweep("--method", "kmeans", "-k", "3,7", "--resamples", 3)
    best = sections()["best"]
    assert "PAC" in best.table.header and best.findings[1].endswith(f"PAC {summary['pac_mean'].min():.3f}.")
    assert f"| {summary['pac_mean'][summary['quality_mean'].idxmax()]:.3f} ‡" in (
        bacdl("report", "sweep", "--table", "markdown", "--metric", "pac").out
    )
    summary.assign(unclear=1).to_csv("sweep/summary.csv", index=False)
    assert sections()["best"].findings == ["No setting can be called best: the runs found no clear structure."]


def test_folds_are_the_repeats(bacdl, blobs, save):
    views, classes = blobs(ratio=0)
    masks = np.ones((2, 120, 3), int)
    masks[0, :30, 0] = masks[1, 30:60, 1] = 0
    bacdl(
        "sweep", save("d.npz", views, y=classes, folds=masks), "--fold", "1-2", "--method", "cbg,kmeans", "-o", "sweep"
    )
    found = sections()
    assert "over 2 runs" in found["comparison"].about and "the mean of 2 folds" in found["methods"].about


def test_failed_runs_are_listed(sweep):
    summary = sweep("--method", "cbg", "-k", 4, "--anchors", "4,6,8")
    summary.loc[1, ["failed", "quality_mean"]] = 1, None
    summary.to_csv("sweep/summary.csv", index=False)
    results = pd.read_csv("sweep/results.csv", dtype=str)
    results.loc[1, ["status", "error"]] = "failed", "out of memory"
    results.to_csv("sweep/results.csv", index=False)
    found = sections()
    assert found["failed"].table.rows == [("1", "out of memory")]
    assert [label.get_text() for label in found["by-anchors"].figure.axes[0].get_xticklabels()] == ["4", "8"]


def test_a_damaged_or_newer_sweep_is_refused_in_one_line(bacdl, sweep):
    sweep("--method", "kmeans", "-k", "2,3")
    assert bacdl("report", "sweep", "--truth", "truth.csv").refused("--labels")
    cases = [
        ("sweep.json", lambda text: json.dumps(json.loads(text) | {"format_version": 99}), "upgrade bacdl"),
        ("sweep.json", lambda text: text[:40], "sweep.json"),
        ("summary.csv", lambda text: text[: len(text) // 2], "summary.csv"),
        ("summary.csv", lambda text: text.replace("kmeans,2,", "kmeans,two,"), "summary.csv"),
        ("results.csv", lambda text: "", "results.csv"),
        ("results.csv", lambda text: text.replace(",ok,", ",failed,"), "no run"),
    ]
    for name, damage, word in cases:
        path = Path("sweep", name)
        whole = path.read_text()
        path.write_text(damage(whole))
        assert bacdl("report", "sweep").refused(word)
        path.write_text(whole)


def test_the_convergence_and_the_weights_are_those_of_the_run(bacdl, planted, sweep):
    sweep("--method", "cbg", "-k", 4, "--lambda", 1)
    bacdl("cluster", *planted, "--method", "cbg", "-k", 4, "--lambda", 1, "--max-iter", 2, "-o", "run")
    found = sections()
    losses, weights = pd.read_csv("run/history.csv").loss, pd.read_csv("run/weights.csv").weight
    assert found["convergence"].figure.axes[0].lines[0].get_ydata() == pytest.approx(losses)
    assert [bar.get_height() for bar in found["view-weights"].figure.axes[0].patches] == pytest.approx(weights)


def test_incomplete_files_show_their_measured_ratio_and_lambda_points_to_the_paper(bacdl, planted):
    done = bacdl("sweep", *planted, "-k", 4, "--method", "bacdl,kmeans", "--lambda", "1,10", "-o", "sweep")
    assert "--method paper" in done.err and "0.12, as given" in done.out
    assert "| 0.12, as given |" in bacdl("report", "sweep", "--table", "markdown").out
    summary = " ".join(sweep_page(read_sweep(Path("sweep")), SweepOptions()).summary)
    assert "lack a view is 12% in" in summary and "--method paper" in summary
