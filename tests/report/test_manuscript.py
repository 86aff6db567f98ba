"""From clusters to a paper: a guide, hazard ratios, tables, a second cohort, a range of k, and labelled copies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from bacdl_cli import BACDL
from bacdl_cli.core.analysis.associations import Column
from bacdl_cli.core.analysis.cox import cox_model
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
    terms = cox_model(times, events, labels, list("abcd"), [Column("age", age)]).terms
    assert [term.reason for term in terms] == [None, None, "no events", None]
    assert [term.hazard_ratio for term in terms if not term.reason] == pytest.approx(np.exp(best.x), rel=1e-3)
    early = np.where(labels == 1, times / 1e6, times + 1)
    assert cox_model(early, events, labels, list("abcd"), []).terms[0].reason == "the fit does not converge"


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


def test_a_range_of_k_gets_a_consensus_for_each(bacdl, study):
    assert len(bacdl("cluster", "a.csv", "-k", "4-6", "--no-save", "--json").json["sizes"]) >= 4
    told = bacdl("cluster", "a.csv", "-k", "2-4", "--resamples", 3, "-o", "run", "--json").json
    pac = {row["k"]: row["pac"] for row in told["stability"]["by_k"]}
    assert len(told["sizes"]) == 3 and list(pac) == [2, 3, 4] and pac[3] == 0 < pac[4]
    assert "consensus-by-k" in bacdl("report", "run", *SVG, "--json").json["findings"]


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
