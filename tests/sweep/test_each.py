"""Several data sets, and published masks, as axes."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest

from bacdl_cli.core.sweep import inputs

GRID = ("--method", "kmeans", "--missing-ratio", 0.3, "--seeds", "0,1")


@pytest.fixture
def sets(bacdl, arrays):
    """Two files of one name, with three classes and with two."""
    for folder, kept in (("a", arrays["y"] < 3), ("b", arrays["y"] < 2)):
        Path(folder).mkdir()
        np.savez(f"{folder}/data.npz", **{name: values[kept] for name, values in arrays.items()})
    return "a/data.npz", "b/data.npz"


def test_each_has_its_own_k_and_the_results_of_its_own_sweep(bacdl, sets, table):
    found = bacdl("sweep", "--each", *sets, *GRID, "-o", "s", "--json").json
    assert [(row["dataset"], row["k"], row["runs"]) for row in found["summary"]] == [("a/data", 3, 2), ("b/data", 2, 2)]
    assert [pick["dataset"] for pick in found["best"]] == ["a/data", "b/data"]
    bacdl("sweep", sets[1], *GRID, "-o", "alone")
    for together, alone in zip(table("s")[2:], table("alone"), strict=True):
        assert all(together[name] == alone[name] for name in ("run", "mask", "acc", "quality", "stability"))


def test_one_data_set_is_in_memory_at_a_time(bacdl, sets, monkeypatch):
    load, views, alive = inputs.load, [], []

    def watched(*args):
        gc.collect()
        alive.append(sum(view() is not None for view in views))
        dataset = load(*args)
        views.append(weakref.ref(dataset.views[0].values))
        return dataset

    monkeypatch.setattr(inputs, "load", watched)
    assert bacdl("sweep", "--each", *sets, *GRID).status == 0
    assert len(alive) > 1 and not any(alive)


def test_only_what_is_new_or_changed_runs(bacdl, sets, arrays):
    def reused(*words):
        done = bacdl("sweep", *words, *GRID, "-o", "s", "--json")
        return done.json["reused"], done.json["planned"], "warning: a/data has other data" in done.err

    assert reused(sets[0]) == (0, 2, False)
    assert reused("--each", *sets) == (2, 4, False)
    assert reused("--each", *sets, "--method", "cbg") == (4, 8, False)
    np.savez(sets[0], **arrays | {"X0": arrays["X0"] + 1})
    assert reused("--each", *sets, "--method", "cbg") == (4, 8, True)
    np.savez(sets[0], **arrays)
    assert reused("--each", *sets, "--method", "cbg")[0] == 8


def test_a_data_set_fails_alone(bacdl, sets, arrays, table):
    Path("=broken.npz").write_bytes(b"PK\x03\x04")
    arrays["X0"][:45] = np.nan
    np.savez("gaps.npz", **arrays)
    done = bacdl("sweep", "--each", "=broken.npz", "gaps.npz", sets[1], *GRID, "--missing-ratio", 0.6, "-o", "s")
    assert done.status == 1 and "warning: =broken: 4 runs will fail" in done.err and "is below the 0.5" in done.err
    assert [(row["dataset"], row["failed"]) for row in table("s", "summary.csv")] == [
        *[("'=broken", "2")] * 2,
        *[("gaps", "2"), ("gaps", "0")],
        *[("data", "0")] * 2,
    ]
    assert bacdl("sweep", "--each", "=broken.npz", "-o", "none").status == 2 and not Path("none").exists()


def test_a_file_that_changes_during_the_sweep_fails_its_runs(bacdl, sets, arrays, table, monkeypatch):
    load = inputs.load

    def changing(inputs, options):
        if str(inputs[0]) == sets[1]:
            np.savez(sets[0], **arrays | {"X0": arrays["X0"] + 1})
        return load(inputs, options)

    monkeypatch.setattr(inputs, "load", changing)
    assert bacdl("sweep", "--each", *sets, *GRID, "-o", "s").status == 1
    assert [row["error"] for row in table("s")] == ["a/data has changed since the sweep began"] * 2 + [""] * 2


def test_mistyped_inputs_are_refused(bacdl, sets):
    assert bacdl("sweep", "--each", sets[0], "absent.npz").refused("absent.npz")
    assert bacdl("sweep", "--each", sets[0], f"./b/../{sets[0]}").refused("given twice")
    assert bacdl("sweep", "--each").refused("no input")


def test_folds_repeat_a_setting_and_each_data_set_has_its_own(bacdl, arrays, table):
    folds = {}
    for seed, name in enumerate(("p", "q")):
        np.savez(f"{name}.npz", **arrays)
        folds[name] = (np.random.default_rng(seed).integers(0, 3, (4, 90, 1)) != [0, 1]).astype(int)
        np.savez(f"{name}_folds.npz", folds=folds[name])
    flags = ("--each", "p.npz", "q.npz", "--mask", "{name}_folds.npz", "--method", "kmeans", "-o", "s")
    assert bacdl("sweep", *flags, "--fold", 2).status == 0
    assert bacdl("sweep", *flags, "--fold", "1-2,4", "--json").json["reused"] == 2
    assert [row["fold"] for row in table("s")] == ["1", "2", "4"] * 2
    for row in table("s"):
        saved = np.loadtxt(Path("s", row["mask"]), delimiter=",", skiprows=1)
        assert (saved == folds[row["dataset"]][int(row["fold"]) - 1]).all()
    assert [(row["runs"], bool(row["acc_std"])) for row in table("s", "summary.csv")] == [("3", True)] * 2
    assert bacdl("sweep", "p.npz", "--mask", "p_folds.npz", "--fold", "4-5").refused("--fold 5 is out of range")


def test_a_config_takes_each(bacdl, sets):
    Path("c.yaml").write_text(f"input: [{', '.join(sets)}]\neach: true\nmethod: kmeans\n")
    assert [row["k"] for row in bacdl("sweep", "--config", "c.yaml", "--json").json["results"]] == [3, 2]
