"""Run folders and models as each format version wrote them. They are never rewritten: a later format adds its own."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

STORED = Path(__file__).parent
ROUNDING = 2e-4
"""Confidences are printed to four places."""


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_run_predicts_reports_scores_and_repeats(bacdl, method, version):
    shutil.copytree(STORED / f"format-{version}", "stored")
    run, data = Path("stored", method), "stored/data.npz"
    saved = pd.read_csv(run / "labels.csv")

    placed = bacdl("predict", run, data, "--json").json
    assert placed["labels"] == saved["label"].tolist()
    assert placed["confidence"] == pytest.approx(saved["confidence"].tolist(), abs=ROUNDING)
    assert len(bacdl("report", run, "--json").json["clusters"]) == 3

    truth = saved["label"].copy()
    truth[:9] = (truth[:9] + 1) % 3
    truth.to_csv("truth.csv", index=False)
    assert bacdl("evaluate", run, "--truth", "truth.csv", "--json").json["acc"] == pytest.approx(36 / 45)
    assert len(bacdl("cluster", "--config", run / "config.yaml", "--no-save").labels) == len(saved)


@pytest.mark.parametrize("case", ["sparse-counts", "narrow-view", "zero-rows", "named-features"])
def test_a_format_1_model_gives_new_samples_the_labels_that_it_gave_then(bacdl, method, case):
    folder = STORED / "format-1" / "models" / case
    then = json.loads((folder / "expected.json").read_text())
    now = bacdl("predict", folder / f"{method}.npz", *(folder / name for name in then["inputs"]), "--json").json
    assert now["labels"] == then[method]["labels"]
    assert now["confidence"] == pytest.approx(then[method]["confidence"], abs=ROUNDING)


@pytest.mark.parametrize(
    "model", sorted(STORED.glob("format-[23]/models/*/[bckp]*.npz")), ids=lambda path: "/".join(path.parts[-4:])
)
def test_a_later_model_gives_new_samples_the_labels_that_it_gave_then(bacdl, model):
    then = json.loads(model.with_name("expected.json").read_text())
    now = bacdl("predict", model, model.with_name("new.npz"), *then["flags"], "--json").json
    assert now["labels"] == then[model.stem]["labels"]
    assert now["confidence"] == pytest.approx(then[model.stem]["confidence"], abs=ROUNDING)
    assert bacdl("impute", model, model.with_name("new.npz"), *then["flags"], "-o", "full.npz").status == 0
