"""A run's markers, and its report against annotations, outcomes and artefacts, through the commands."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bacdl_cli.core.report.clusters import missing_section
from bacdl_cli.core.report.heat_map import heat_map_section
from bacdl_cli.core.runs.read import read_run

QUICK = ("--method", "kmeans", "-o", "run")


def report(bacdl, *flags):
    return bacdl("report", "run", "--format", "svg", "--json", *flags)


def by_column(result):
    return {row["column"]: row for row in result["associations"]}


def test_markers_csv_has_every_feature_for_every_cluster_as_scipy_tests_it(bacdl, planted):
    table = pd.read_csv("view2.csv", index_col="id").rename(columns={"gene_0": "=SUM(1,2)"})
    table.to_csv("view2.csv")
    bacdl("cluster", *planted, "-k", 4, *QUICK)
    markers, labels = pd.read_csv("run/markers.csv"), pd.read_csv("run/labels.csv", index_col="sample")["label"]
    assert list(markers) == [
        "cluster",
        "view",
        "feature",
        "effect",
        "p",
        "fdr",
        "median",
        "median_elsewhere",
        "log2_fold_change",
        "one_group_with",
    ]
    assert len(markers) == 4 * 3 * 12
    own = markers.query("cluster == 2 and view == 'view2'").set_index("feature").loc[["'=SUM(1,2)", *table.columns[1:]]]
    inside = labels[table.index] == 2
    p = stats.mannwhitneyu(table[inside], table[~inside]).pvalue
    assert (own.p >= 0.9999 * p).all() and np.isclose(own.p, p, rtol=1e-5).any()
    np.testing.assert_allclose(own.fdr, stats.false_discovery_control(own.p), rtol=1e-5)


def test_annotations_and_survival_are_joined_by_id_and_tested(bacdl, run):
    rng, labels = np.random.default_rng(0), pd.read_csv("run/labels.csv", index_col="sample")["label"]
    columns = {
        "<b>stage": np.where(labels == 0, "_late", "early"),
        "age": rng.normal(60, 9, 200),
        "site": "one",
        "months": rng.exponential(np.where(labels == 0, 5, 40)),
        "status": rng.choice(["1:DECEASED", "0:LIVING"], 200),
    }
    known = pd.DataFrame(columns, pd.Index(labels.index + "-01A", name="id")).sample(180, random_state=0)
    known.to_csv("clinical.csv")
    flags = ("--annotations", "clinical.csv", "--id-pattern", r"s\d+")
    result = report(bacdl, *flags, "--survival", "months,status").json

    tests = by_column(result)
    assert set(tests) == {"<b>stage", "age", "missing pattern"}
    assert tests["<b>stage"]["fdr"] < 1e-20 < 0.01 < tests["age"]["p"]
    assert result["untested"] == [{"column": "site", "reason": "one value throughout"}]
    survival = result["survival"]
    assert (survival["samples"], survival["events"]) == (180, (known["status"] == "1:DECEASED").sum())
    assert survival["p"] < 1e-6
    assert min(survival["clusters"], key=lambda row: row["median"] or np.inf)["cluster"] == 0
    assert "Number at risk" in Path("run/report-figures/survival.svg").read_text(encoding="utf-8")
    assert all(word in Path("run/report-figures/heatmap.svg").read_text("utf-8") for word in ("b&gt;stage", "_late"))
    assert "<b>" not in Path("run/report.html").read_text(encoding="utf-8")

    assert report(bacdl, *flags, "--survival", "months,age", "-q").refused("age", "VALUE")
    assert report(bacdl, "--survival", "months,status").refused("--annotations")
    assert report(bacdl, "--annotations", "nowhere.csv").refused("nowhere.csv")
    assert report(bacdl, "--id-pattern", "s").refused("--annotations")


def test_the_printed_command_tests_the_inputs_annotations_and_not_its_features(bacdl, planted):
    table = pd.read_csv("view1.csv", index_col="id")
    table.assign(tissue=np.where(table.index < "s050", "liver", "lung")).to_csv("view1.csv")
    ids = pd.read_csv("truth.csv", index_col="id").index
    pd.DataFrame({"plate": np.array(["p", "q"])[np.arange(200) % 2]}, ids).to_csv("plates.csv")
    bacdl("cluster", *planted, "-k", 4, "--batch", "plates.csv:plate", *QUICK)
    Path("plates.csv").unlink()
    command = shlex.split(bacdl("report", "run").err.partition("run: bacdl ")[2].splitlines()[0])
    tests = by_column(bacdl(*command, "--json").json)
    assert {name for name, test in tests.items() if not test["technical"]} == {"tissue"}
    assert (tests["tissue"]["samples"], tests["tissue"]["technical"]) == (len(table), False)
    assert tests["tissue"]["effect"] > 0.9
    assert (tests["batch"]["samples"], tests["batch"]["technical"]) == (200, True)
    assert tests["batch"]["p"] > 0.05


def test_clusters_that_follow_the_missing_pattern_or_the_depth_get_a_warning_at_the_top(bacdl, blobs, save):
    (x, y), classes = blobs((50, 50), (10, 10), ratio=0)
    y[(classes == 1) & (np.arange(100) % 5 > 0)] = np.nan
    counts = np.random.default_rng(0).poisson(20 + 20 * classes[:, None], (100, 40))
    bacdl("cluster", save("data.npz", [x, y, counts]), "-k", 2, *QUICK)
    done = report(bacdl)
    assert set(by_column(done.json)) == {"missing pattern", "depth of X2"}
    [warning] = [said for said in done.json["warnings"] if "artefact" in said]
    assert all(name in warning for name in by_column(done.json))
    assert f"warning: {warning}" in " ".join(done.err.split())
    assert warning in Path("run/report.html").read_text(encoding="utf-8").partition("<ul>")[0]


def test_with_many_views_each_one_is_tested_for_being_missing(bacdl, blobs, save):
    views, classes = blobs((40, 40), (4,) * 10, ratio=0.9)
    views[3][(classes == 0) & ~np.isnan(views[0][:, 0])] = np.nan
    bacdl("cluster", save("data.npz", views), "-k", 2, *QUICK)
    assert report(bacdl).json["associations"][0]["column"] == "missing pattern of X3"


def test_the_heat_map_has_the_samples_by_cluster_and_blanks_where_a_view_is_missing(run):
    saved = read_run(Path(run))
    figure = heat_map_section(saved, saved.profile.shown, [], None).figure
    [axes] = [axes for axes in figure.axes if "gene_3" in [name.get_text() for name in axes.get_yticklabels()]]
    cells = axes.images[0].get_array()[[name.get_text() for name in axes.get_yticklabels()].index("gene_3")]
    assert cells.mask.sum() == 8
    high = np.sort(saved.labels)[cells.filled(0) > 0.8]
    assert len(high) > 35
    assert len(set(high)) == 1


def test_resamples_add_the_consensus_matrix(bacdl, planted):
    bacdl("cluster", *planted, "-k", 4, "--resamples", 4, *QUICK)
    result, stored = report(bacdl).json, json.loads(Path("run/run.json").read_text())["stability"]
    assert f"mean ARI of {stored['ari']:.2f}" in result["findings"]["stability"][0]
    assert "stability" in {Path(path).stem for path in result["figures"]}


@pytest.mark.parametrize("flags", [("--annotations", "truth.csv"), ("--survival", "a,b")])
def test_a_sweep_takes_no_annotations(bacdl, planted, flags):
    Path("grid").mkdir()
    Path("grid/sweep.json").write_text("{}")
    assert bacdl("report", "grid", *flags).refused("is a sweep")


def test_flags_for_a_sweep_are_refused_for_a_run(bacdl, run):
    assert bacdl("report", run, "--metric", "nmi").refused("--metric", "is a run")
    assert bacdl("report", run, "--table", "latex").refused("not a sweep")
    assert bacdl("report", run, "--table", "latex", "--json").refused("takes no --json")


def test_a_large_input_is_reported_from_its_learning_sample(bacdl, blobs, save):
    views, _ = blobs((51_000, 51_000), (3, 3), apart=4, ratio=0.3)
    bacdl("cluster", save("data.npz", views), "-k", 2, *QUICK)
    saved = read_run(Path("run"))
    shown = saved.profile.shown
    assert (np.isnan(shown.marker_values[0]).all(1) == np.isnan(views[0][shown.rows, 0])).all()
    assert missing_section(saved).findings[0] == "About 30% of the samples lack at least one view."
