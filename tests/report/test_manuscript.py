"""From clusters to a paper: a guide, hazard ratios, tables, a second cohort, a range of k, and labelled copies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from bacdl_cli import BACDL
from bacdl_cli.core.analysis.associations import Column
from bacdl_cli.core.analysis.cox import hazard_ratios
from bacdl_cli.core.analysis.metrics import scores

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = np.arange(240)
CLASSES, IDS = ROWS % 3, [f"s{row}" for row in ROWS]
NAMES = np.array(["=low", "mid, or so", "top"])
SVG = ("--format", "svg")


def table(classes=CLASSES, seed=0, apart=5):
    x = apart * (np.arange(12) % 3 == classes[:, None]) + np.random.default_rng(seed).normal(size=(240, 12))
    return pd.DataFrame(x, pd.Index(IDS, name="id")).add_prefix(f"g{seed}_")


@pytest.fixture
def study(bacdl):
    table().to_csv("a.csv")
    rng = np.random.default_rng(1)
    known = {"days": rng.exponential(np.exp(-CLASSES)), "died": rng.random(240) < 0.8, "age": rng.normal(60, 9, 240)}
    pd.DataFrame(known | {"type": NAMES[CLASSES]}, pd.Index(IDS, name="id")).to_csv("known.csv")


def test_a_guide_picks_the_weaker_grouping_and_bears_wrong_labels():
    weak = ROWS // 3 % 2
    x = np.hstack([table(), table(weak, 1, 2)])
    guide = np.where(ROWS < 36, weak, -1)
    guide[:2] = 1 - guide[:2]
    model = BACDL(2).fit([x], guide=guide)
    assert scores(weak, BACDL(2).fit_predict([x]))["acc"] < 0.7 and model.cluster_names_ == ["0", "1"]
    assert np.mean(model.predict([x]) == weak) > 0.95


def test_a_guide_names_its_clusters_finds_a_further_one_and_is_no_finding(bacdl, study):
    pd.read_csv("known.csv")[:12].query("type != 'top'").to_csv("few.csv", index=False)
    assert bacdl("cluster", "a.csv", "-k", 3, "--guide", "few.csv:type", "-o", "run").labels == CLASSES.tolist()
    found = pd.read_csv("run/labels.csv")
    assert found.name[:3].tolist() == ["'=low", "mid, or so", "new 1"] and found.guided.sum() == 8
    assert bacdl("evaluate", "run", "--truth", "known.csv:type", "--json").json["samples"] == 232
    told = bacdl("report", "run", "--annotations", "known.csv", *SVG, "--json").json
    assert {test["samples"] for test in told["associations"]} == {232}
    bacdl("predict", "run", "a.csv", "-o", "new.csv")
    assert pd.read_csv("new.csv").name.equals(found.name)
    assert bacdl("cluster", "a.csv", "--guide", "few.csv:type", "--method", "kmeans").refused("takes no --guide")
    assert bacdl("cluster", "a.csv", "--guide", "known.csv:type", "-k", 2).refused("3 classes")
    assert bacdl("cluster", "a.csv", "--guide", "known.csv:type").labels == CLASSES.tolist()


def test_hazard_ratios_maximise_the_partial_likelihood_and_a_cluster_without_events_has_none():
    rng, labels = np.random.default_rng(0), ROWS % 4
    age = rng.normal(size=240)
    times, events = rng.exponential(np.exp(-0.4 * labels - age)), (rng.random(240) < 0.8) & (labels != 3)
    order = np.argsort(-times)[labels[np.argsort(-times)] != 3]
    x = np.c_[labels == 1, labels == 2, age][order]
    best = optimize.minimize(lambda b: (np.log(np.cumsum(np.exp(x @ b))) - x @ b)[events[order]].sum(), np.zeros(3))
    terms = hazard_ratios(times, events, labels, list("abcd"), [Column("age", age)]).adjusted.terms
    assert [term.reason for term in terms] == [None, None, "no events", None]
    assert [term.hazard_ratio for term in terms if not term.reason] == pytest.approx(np.exp(best.x), rel=1e-3)
    early = np.where(labels == 1, times / 1e6, times + 1)
    assert (
        hazard_ratios(early, events, labels, list("abcd"), []).adjusted.terms[0].reason == "the fit does not converge"
    )


def test_the_tables_and_the_second_cohort_carry_the_clusters_names(bacdl, study):
    labels = np.array(bacdl("cluster", "a.csv", "-k", 3, "-o", "run").labels)
    flags = ("--annotations", "known.csv", "--survival", "days,died", "--covariates", "age", "--names", "1=Basal", *SVG)
    assert [term["term"] for term in bacdl("report", "run", *flags, "--json").json["survival"]["cox"]] == [
        *("cluster Basal", "cluster 2", "age")
    ]
    first = pd.read_csv("run/report-figures/characteristics.csv").set_index(["characteristic", "level"])["Basal"]
    age = pd.read_csv("known.csv").age[labels == 1]
    assert first["age"].iloc[0].startswith(f"{age.median():.4g} (") and "80 (100%)" in first["type"].tolist()
    assert all("Basal" in Path(f"run/report-figures/{name}.svg").read_text() for name in ("survival", "heatmap", "cox"))

    marker = pd.read_csv("run/markers.csv").iloc[0]
    values = table()[marker.feature]
    expected = values[labels == 0].median(), values[labels != 0].median()
    assert (marker["median"], marker.median_elsewhere) == pytest.approx(expected, rel=1e-5)

    table()[:150].to_csv("b.csv")
    bacdl("predict", "run", "b.csv", "-o", "second.csv")
    told = bacdl("report", "run", "--predicted", "second.csv", *flags, "--json").json
    assert (told["report"], told["sizes"], told["survival"]["samples"]) == ("second.html", [50] * 3, 150)
    assert "240 samples" in told["findings"]["survival-first"][0]
    assert len(told["markers"]) == 30 and all(row["recurs"] for row in told["markers"])


def test_markers_that_a_second_cohort_lacks_do_not_recur_and_a_users_file_stays(bacdl, study):
    bacdl("cluster", "a.csv", "-k", 3, "-o", "run")
    second, shuffled = table(), ["g0_0", "g0_4"]
    second[shuffled] = np.random.default_rng(0).permutation(second[shuffled])
    second.drop(columns="g0_8").to_csv("b.csv")
    bacdl("predict", "run", "b.csv", "-o", "second.csv")
    report = ("report", "run", "--predicted", "second.csv", *SVG, "--json")
    markers = bacdl(*report).json["markers"]
    assert {row["feature"] for row in markers if not row["recurs"]} == set(shuffled)
    assert "g0_8" not in {row["feature"] for row in markers}

    pd.read_csv("second.csv")[:100].to_csv("second.csv", index=False)
    assert bacdl(*report).json["markers"] is None
    Path("second.markers.json").write_text("mine")
    assert "a file of yours" in bacdl("predict", "run", "b.csv", "-o", "second.csv", "--force").err
    assert Path("second.markers.json").read_text() == "mine"


def test_the_reference_the_unit_and_too_few_events(bacdl, study):
    bacdl("cluster", "a.csv", "-k", 3, "-o", "run")
    known = pd.read_csv("known.csv").assign(stage=np.resize(["Stage I", "Stage II", "Stage III", "Stage I"], 240))
    known.assign(few=known.died & (ROWS < 24)).to_csv("known.csv", index=False)
    flags = ("report", "run", "--annotations", "known.csv", "--names", "2=Basal", *SVG, "--json", "--survival")
    told = bacdl(*flags, "days,died", "--reference", "Basal", "--covariates", "stage", "--time-unit", "weeks").json
    assert [term["term"] for term in told["survival"]["cox_unadjusted"]] == ["cluster 0", "cluster 1"]
    assert not told["warnings"] and "Time (weeks)" in Path("run/report-figures/survival.svg").read_text()
    forest, term = Path("run/report-figures/cox.svg").read_text(), told["survival"]["cox"][-1]
    assert ">Stage III<" in forest and f"{term['hazard_ratio']:.2f} ({term['low']:.2f} to {term['high']:.2f})" in forest
    assert f">{term['events']} / 60<" in forest

    assert "too few events" in bacdl(*flags, "days,few", "--covariates", "stage").json["warnings"][0]
    assert bacdl(*flags, "days,died", "--reference", 7).refused("--reference takes one of the clusters")
    assert bacdl("report", "run", "--time-unit", "days").refused("needs --survival")


def test_a_range_of_k_gets_a_consensus_for_each(bacdl, study):
    assert len(bacdl("cluster", "a.csv", "-k", "4-6", "--no-save", "--json").json["sizes"]) >= 4
    told = bacdl("cluster", "a.csv", "-k", "2-4", "--resamples", 3, "-o", "run", "--json").json
    pac = {row["k"]: row["pac"] for row in told["stability"]["by_k"]}
    assert len(told["sizes"]) == 3 and list(pac) == [2, 3, 4] and pac[3] == 0 < pac[4]
    seen = bacdl("report", "run", *SVG, "--json").json
    assert {"k", "k-splits", "consensus-by-k"} <= {Path(path).stem for path in seen["figures"]}
    assert "The PAC is lowest at k = " in seen["findings"]["k"][-1]
    by_k = pd.read_csv("run/labels_by_k.csv")
    assert by_k.columns.tolist() == ["sample", "k2", "k3", "k4"] and by_k["sample"].tolist() == IDS
    assert by_k.k4.tolist() == bacdl("cluster", "a.csv", "-k", 4, "--no-save").labels
    assert bacdl("cluster", "--config", "run/config.yaml", "-o", "again").status == 0
    assert pd.read_csv("again/labels_by_k.csv").equals(by_k)


def test_labels_go_into_a_copy_of_the_cells_with_an_embedding_that_ignores_the_missing_views(bacdl):
    anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
    anndata.settings.allow_write_nullable_strings = True
    cells = mudata.MuData({"a": anndata.AnnData(table()[:180]), "b": anndata.AnnData(table(seed=1)[60:])})
    cells.write("cells.h5mu")
    assert bacdl("cluster", "cells.h5mu", "-o", "out.h5mu").refused("bacdl predict run cells.h5mu -o out.h5mu")
    labels = bacdl("cluster", "cells.h5mu", "-k", 3, "-o", "run").labels
    assert bacdl("predict", "run", "cells.h5mu", "-o", "out.h5ad").refused("one .h5ad")
    assert bacdl("predict", "run", "cells.h5mu", "-o", "out.h5mu").labels == labels
    back = mudata.read("out.h5mu")
    assert back.obs["bacdl"].astype(int).tolist() == labels == BACDL(3).fit_predict(cells).tolist()
    x = back.obsm["X_bacdl"]
    nearest = np.argsort(-x @ x.T)[:, 1:16]
    assert x.shape[1] > 3 and (CLASSES[nearest] == CLASSES[:, None]).all() and np.mean(nearest[:60] >= 60) > 0.5


def test_a_named_method_gets_a_grid_of_its_own_and_one_table_of_several_scores(bacdl, study):
    Path("mine.py").write_text("def fit(views, k, seed, top=1):\n    return views[0][:, :top].argmax(1)\n")
    grid = ("--method", "Ours=mine.py:fit,kmeans", "--param", "Ours.top=2", "--param", "Ours.top=3")
    assert bacdl("sweep", "a.csv", "--labels", "known.csv:type", *grid, "-o", "grid").status == 0
    assert pd.read_csv("grid/results.csv").parameters.dropna().tolist() == ["top=2", "top=3"]
    lines = bacdl("report", "grid", "--table", "markdown", "--metric", "acc,nmi,purity", "--percent").out.splitlines()
    assert [line.split("|")[1].strip() for line in lines[2:5]] == ["ACC (%)", "NMI (%)", "Purity (%)"]
    assert "Ours" in lines[0] and "100.00** †" in lines[2] and bacdl("report", "grid", *SVG).status == 0
    assert bacdl("sweep", "a.csv", "--param", "kmeans.n=2").refused("NAME.KEY")
