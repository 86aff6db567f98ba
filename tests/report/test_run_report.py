import base64
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from bacdl_cli.core.analysis import profile as support
from bacdl_cli.core.model.fit import PreparedFit
from bacdl_cli.core.report.plots import short
from bacdl_cli.core.report.run_page import run_page
from bacdl_cli.core.report.stability import choice_in_words
from bacdl_cli.core.report.study import study
from bacdl_cli.core.runs.read import read_choice, read_run
from bacdl_cli.core.solvers.base import History


def sections(folder):
    run = read_run(Path(folder))
    return {section.key: section for section in run_page(run, None, study(run, {}), verbose=True).sections}


def test_the_one_view_that_separates_a_cluster_is_named_with_its_features(bacdl, planted):
    labels = np.array(bacdl("cluster", *planted, "-k", 4, "-o", "run").labels)
    order = pd.read_csv("run/labels.csv")["sample"]
    c, d = (np.bincount(labels[order.between(*ends)]).argmax() for ends in (("s100", "s149"), ("s150", "s199")))
    for path in planted:
        Path(path).unlink()

    result = bacdl("report", "run", "--truth", "truth.csv", "--format", "svg", "--json").json
    cluster = result["clusters"][d]
    assert (cluster["only_view"], cluster["separated_by"]) == ("view2", ["view2"])
    assert {f["name"] for f in cluster["features"] if f["view"] == "view2" and f["fdr"] < 1e-3} == {"gene_3", "gene_11"}
    assert f"Only view view2 separates cluster {d} " in cluster["sentence"]
    assert "(50 samples, 25%) has high gene_3" in cluster["sentence"] and "gene_11" in cluster["sentence"]
    assert f"it mixes with cluster {c}." in cluster["sentence"]
    assert sum(other["only_view"] is not None for other in result["clusters"]) == 1

    html = Path(result["report"]).read_text(encoding="utf-8")
    assert cluster["sentence"] in html
    assert f"Only view view2 separates cluster {d}." in html.partition("</header>")[0]
    assert result["scores"].items() <= bacdl("evaluate", "run", "--truth", "truth.csv", "--json").json.items()
    keys = {"map", "support", "profile", "heatmap", "clusters", "confusion", "missing"}
    assert {Path(path).stem for path in result["figures"]} - {"associations"} == keys
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)"', html))
    assert not re.search(r"https?:|url\(|@import|<script", html)


@pytest.mark.parametrize(
    ("method", "curves"),
    [
        ("paper", ["loss", "reconstruction", "alienation", "consensus"]),
        ("cbg", ["loss", "reconstruction", "penalty"]),
        ("kmeans", ["loss"]),
    ],
)
def test_each_method_shows_what_it_has(bacdl, planted, method, curves):
    bacdl("cluster", *planted, "-k", 4, "--method", method, "-o", "run")
    found = sections("run")
    assert [axes.get_title() for axes in found["loss"].figure.axes] == curves


def test_a_method_with_no_loss_and_no_predictor_is_saved_and_reported(bacdl, planted, monkeypatch):
    whole = PreparedFit.fit

    def bare(*args):
        fit = whole(*args)
        details = {"starts": [{"name": "means", "score": 0.4}, {"name": "graph", "score": 0.7}]}
        return replace(fit, history=History(), model=replace(fit.model, predictor=None), details=details)

    monkeypatch.setattr(PreparedFit, "fit", bare)
    assert bacdl("cluster", *planted, "-k", 4, "--method", "kmeans", "-o", "run").status == 0
    found = sections("run")
    assert "loss" not in found
    assert found["start"].findings == ["Of 2 base partitions, “graph” has the best score."]


def test_the_evidence_for_k_is_shown_whatever_its_measures_are_called():
    rows = [{"k": k, "held_out": k / 10, "score": score} for k, score in ((2, -9.0), (3, -1.0), (4, -1.5))]
    findings = choice_in_words(read_choice({"k": 3, "clear": True, "evidence": rows}))
    assert findings == ["k = 3 has the best score.", "Also worth a try with -k: 4."]


def test_a_run_of_format_1_says_what_needs_a_new_run_and_takes_annotations(bacdl):
    shutil.copytree(Path(__file__).parents[1] / "runs" / "format-1" / "bacdl", "old")
    pd.read_csv("old/labels.csv")["label"].map(dict(enumerate("abc"))).rename("kind").to_csv("a.csv", index=False)
    result = bacdl("report", "old", "--annotations", "a.csv", "--format", "svg", "--json").json
    assert "need a new run" in result["summary"][-1]
    assert not {"map", "heatmap"} & set(result["findings"])
    assert result["clusters"][1]["features"][0]["fdr"] is None
    assert result["associations"][0]["effect"] == pytest.approx(1)


def test_one_complete_view_with_an_estimated_k_and_no_iteration(bacdl):
    rng = np.random.default_rng(0)
    np.savez("one.npz", X0=np.repeat([[0.0] * 4, [9.0] * 4], 20, axis=0) + rng.standard_normal((40, 4)))
    flags = ("--method", "paper", "--max-iter", 0, "-o", "run", "--json")
    k = bacdl("cluster", "one.npz", "-k", "auto", *flags).json["settings"]["clusters"]
    found = sections("run")
    assert found["k"].findings[0] == f"k = {k} has the best score."
    assert not {"missing", "artefacts", "support"} & set(found)
    assert found["loss"].findings[0].startswith("No iteration ran")
    assert not any("view" in sentence.lower() for sentence, _ in found["features"].folds)


def test_doubtful_samples_are_the_least_sure_of_those_with_a_label(bacdl):
    x = np.random.default_rng(0).standard_normal((40, 3))
    x[7] = np.nan
    np.savez("gap.npz", X0=x, X1=x + 1)
    bacdl("cluster", "gap.npz", "-k", 2, "--method", "kmeans", "-o", "run")
    saved, found = pd.read_csv("run/labels.csv"), sections("run")
    least = saved[saved["label"] >= 0].sort_values("confidence", kind="stable")["sample"][:10]
    assert [int(row[0]) for row in found["doubtful"].table.rows] == least.tolist()
    assert "Samples in no view get the label -1; this run has 1." in found["missing"].findings


def test_the_map_has_a_bounded_number_of_points(bacdl, planted, monkeypatch):
    monkeypatch.setattr(support, "SIZE", 40)
    bacdl("cluster", *planted, "-k", 4, "--method", "kmeans", "-o", "run")
    section = sections("run")["map"]
    points = sum(len(points.get_offsets()) for points in section.figure.axes[0].collections)
    assert 40 <= points <= 60
    assert section.about.startswith(f"{points} of the samples")


def test_names_are_escaped_in_the_page_and_literal_in_figures(bacdl):
    names = ["<script>x", "$\\oops{$", "_hidden", "遺伝子", "long" * 80, "bell\a"]
    values = 9 * (np.arange(90) % 3)[:, None] + np.random.default_rng(0).standard_normal((90, 6))
    table = pd.DataFrame(values, pd.Index([f"s{i}" for i in range(90)], name="id"), names)
    table.rename(index=lambda name: f"=<b>{name}").to_csv("_$a$&.csv")
    pd.Series(np.repeat(["<i>", "$x^$"], 45), "=<b>" + table.index, name="label").to_csv("truth.csv")
    bacdl("cluster", "_$a$&.csv", "-k", 3, "--method", "kmeans", "-o", "run")
    done = bacdl("report", "run", "--truth", "truth.csv", "--format", "png", "-q", "--verbose")
    assert (done.status, len(done.err.splitlines())) == (0, 1)
    assert "show as boxes" in done.err

    html = Path("run/report.html").read_text(encoding="utf-8")
    assert not re.search("<script|<b>|<i>", html)
    assert all(text in html for text in ("&lt;script&gt;x", ">=&lt;b&gt;s", "long" * 80))
    figures = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]*)', html)]
    texts = {text for figure in figures for text in figure.itertext()}
    assert {"$x^$", "<i>", *names[:4]} <= texts


def test_a_long_name_keeps_both_ends():
    assert short("expression_of_many_genes_batch_2", 16) == "express…batch_2"
    assert short("遺伝子" * 9, 10) == "遺伝…伝子"


def rewritten(change):
    def damage(path):
        stored = json.loads(path.read_text())
        path.write_text(json.dumps(stored | change))

    return damage


def halved(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_a_damaged_or_newer_run_is_refused_in_one_line(bacdl, run):
    needed = ("run.json", "profile.json", "history.csv", "labels.csv", "samples.npz")
    cases = [(name, damage, name) for name in needed for damage in (halved, Path.unlink)]
    cases += [
        ("run.json", rewritten({"format_version": 99}), "upgrade bacdl"),
        ("run.json", rewritten({"views": [{"view": "x"}]}), "run.json"),
        ("profile.json", rewritten({"views": []}), "profile.json"),
        ("labels.csv", lambda path: path.write_text(path.read_text().replace(",3,", ",9,")), "k = 4"),
    ]
    for name, damage, word in cases:
        path = Path(run, name)
        whole = path.read_bytes()
        damage(path)
        assert bacdl("report", run).refused(word)
        path.write_bytes(whole)
    assert bacdl("report", "nowhere").refused("does not exist")
    assert bacdl("report", run, "--format", "gif").refused("--format", "gif")
    assert not list(Path(run).glob("*report*"))


def test_help_needs_no_numerical_library_and_a_report_no_pyplot():
    script = (
        "import sys, bacdl_cli.commands.app\n"
        "assert not {'numpy', 'matplotlib', 'pandas', 'jinja2'} & set(sys.modules)\n"
        "import bacdl_cli.core.report.publish\n"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_survey_gets_a_profile_and_its_clusters_are_described_by_their_largest_effects(bacdl):
    rng, segments = np.random.default_rng(0), np.arange(600) % 3
    answers = pd.DataFrame(rng.normal(size=(600, 6)) + 5 * (np.arange(6) % 3 == segments[:, None])).add_prefix("q")
    home = np.where(rng.random(600) < np.where(segments == 1, 0.62, 0.01), "priv", "rent")
    survey = answers.mask(rng.random((600, 6)) < 0.05).assign(Home=home)
    survey.to_csv("survey.csv", index=False)
    labels = np.array(bacdl("cluster", "survey.csv", "--categorical", "Home", "-k", 3, "-o", "run").labels)
    told, cluster = bacdl("report", "run", "--format", "svg", "--json").json, np.bincount(labels[1::3]).argmax()
    assert f"Home=priv in {np.mean(home[labels == cluster] == 'priv'):.0%} (" in told["clusters"][cluster]["sentence"]
    assert not {"loss", "start", "doubtful", "support"} & set(told["findings"])

    profile = pd.read_csv("run/report-figures/profile.csv", index_col="feature")
    expected = [survey.q2.mean(), *survey.q2.groupby(labels).mean(), survey.q2.isna().mean()]
    assert profile.loc["q2", ["all", "0", "1", "2", "gaps"]].tolist() == pytest.approx(expected, rel=1e-5)
    assert profile.loc["Home=priv", "all"] == pytest.approx(np.mean(home == "priv"), rel=1e-5)
    assert 'style="background: #' in Path("run/report.html").read_text(encoding="utf-8")


def test_a_run_without_structure_is_not_said_to_be_separated(bacdl):
    rng = np.random.default_rng(0)
    trend = rng.normal(size=(400, 1))
    np.savez("cloud.npz", X0=5 * trend + rng.normal(size=(400, 6)), X1=5 * trend + rng.normal(size=(400, 6)))
    assert "no clear structure" in bacdl("cluster", "cloud.npz", "-k", 2, "-o", "run").err
    told = bacdl("report", "run", "--format", "svg", "--json").json
    assert not re.search("separates|separate (it|every)", json.dumps([told["summary"], told["findings"]]))
    assert all(cluster["features"] and not cluster["separated_by"] for cluster in told["clusters"])
