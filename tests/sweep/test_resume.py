import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from bacdl_cli.core.model.fit import PreparedFit
from bacdl_cli.core.sweep import inputs as outline
from bacdl_cli.core.sweep import store, study
from bacdl_cli.core.utils.atomic import holding
from bacdl_cli.core.utils.errors import InputError

GRID = ("--method", "cbg", "--lambda", "0.1,1", "--seeds", "0,1", "--missing-ratio", 0.3)


def failing(monkeypatch, owner, name, call, error):
    """Let the numbered call of a function raise, after it has done its work."""
    real, calls = getattr(owner, name), []

    def function(*args):
        calls.append(result := real(*args))
        if len(calls) == call:
            raise error
        return result

    monkeypatch.setattr(owner, name, function)


@pytest.mark.parametrize(
    ("owner", "name", "error", "status", "kept"),
    [
        (PreparedFit, "fit", KeyboardInterrupt(), 130, 2),
        (store, "write_labels", OSError(errno.ENOSPC, "No space left on device"), 2, 2),
        (PreparedFit, "fit", ArithmeticError("bad\nluck"), 1, 3),
    ],
)
def test_the_same_command_does_what_is_left(bacdl, blobs, outcome, monkeypatch, owner, name, error, status, kept):
    bacdl("sweep", blobs, *GRID, "-o", "whole")
    failing(monkeypatch, owner, name, 3, error)
    assert bacdl("sweep", blobs, *GRID, "-o", "s").status == status
    assert len(list(Path("s/runs").iterdir())) == kept
    assert bacdl("sweep", blobs, *GRID, "-o", "s", "--json").json["reused"] == kept
    assert outcome("s") == outcome("whole")


def test_a_failure_is_recorded_as_text(bacdl, blobs, table, monkeypatch):
    failing(monkeypatch, PreparedFit, "fit", 1, InputError("=view is odd"))
    done = bacdl("sweep", blobs, *GRID, "-o", "s", "--quiet")
    assert done.status == 1 and "1 of 4 runs failed" in done.err
    assert [(row["status"], row["error"]) for row in table("s")] == [("failed", "'=view is odd"), *[("ok", "")] * 3]
    assert [(row["runs"], row["failed"]) for row in table("s", "summary.csv")] == [("2", "1"), ("2", "0")]
    assert "uses no labels" in done.out and "--lambda 1\n" in done.out


def test_other_grids_reuse_runs_and_damaged_ones_are_redone(bacdl, blobs, outcome, table):
    bacdl("sweep", blobs, *GRID, "-o", "s")
    before = outcome("s")
    assert bacdl("sweep", blobs, *GRID, "--lambda", 10, "-o", "s", "--json").json["reused"] == 4
    first, second = (Path("s", row["labels"]) for row in table("s")[:2])
    first.write_text("")
    second.with_name("result.json").write_text("{")
    done = bacdl("sweep", blobs, *GRID, "-o", "s", "--json")
    assert done.json["reused"] == 2 and "leave out 2 runs" in done.err
    assert outcome("s") == before


@pytest.mark.parametrize("change", ["other data", "other true labels", "--missing-scheme", "version of bacdl"])
def test_a_change_is_never_mixed_in(bacdl, arrays, outcome, monkeypatch, change):
    np.savez("data.npz", **arrays)
    command = ["sweep", "data.npz", *GRID, "-o", "s"]
    bacdl(*command)
    before = outcome("s")
    Path("s/notes.txt").write_text("mine")
    if change == "other data":
        arrays["X1"][5, 5] += 1
    elif change == "other true labels":
        arrays["y"][0] = 1
    elif change == "--missing-scheme":
        command += [change, "views"]
    else:
        for module in (outline, study):
            monkeypatch.setattr(module, "__version__", "99")
    np.savez("data.npz", **arrays)
    assert bacdl(*command).refused(change, "--force")
    assert outcome("s") == before
    assert bacdl(*command, "--force", "--json").json["reused"] == 0
    assert Path("s/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["results.csv", "sweep.json"])
def test_a_folder_that_is_no_sweep_is_left_alone(bacdl, blobs, name):
    Path("mine").mkdir()
    Path("mine", name).write_text("{}")
    assert bacdl("sweep", blobs, *GRID, "-o", "mine", "--force").refused("not a", "sweep")
    assert {path.name: path.read_text() for path in Path("mine").iterdir()} == {name: "{}"}


def test_force_spares_the_input_and_the_users_files(bacdl, blobs):
    bacdl("sweep", blobs, *GRID, "-o", "s")
    inside = shutil.copy(blobs, "s/runs")
    mine = [next(Path("s/runs").glob("cbg-*")) / "notes.txt", Path("s/masks/mine.csv"), Path("s/report-figures/a.svg")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    assert bacdl("sweep", inside, "--method", "kmeans", "-o", "s", "--force").status == 0
    assert Path(inside).exists() and [path.read_text() for path in mine] == ["mine"] * 3
    assert [path.parent.name[:6] for path in Path("s/runs").glob("*/labels.csv")] == ["kmeans"]
    (mask,) = set(Path("s/masks").iterdir()) - set(mine)
    assert bacdl("sweep", blobs, "--mask", mask, "-o", "s", "--force").refused("its own input")


def test_an_edited_table_is_never_replaced(bacdl, blobs):
    bacdl("sweep", blobs, *GRID, "-o", "s")
    Path("s/summary.csv").write_text("my own column")
    assert bacdl("sweep", blobs, *GRID, "-o", "s", "--force").refused("summary.csv", "move it away")
    assert Path("s/summary.csv").read_text() == "my own column"


@pytest.mark.parametrize("size", [0, 60])
def test_a_truncated_record_is_written_anew_and_no_run_is_lost(bacdl, blobs, outcome, size):
    bacdl("sweep", blobs, *GRID, "-o", "s")
    before = outcome("s"), Path("s/sweep.json").read_bytes()
    Path("s/sweep.json").write_bytes(before[1][:size])
    assert bacdl("report", "s").refused("the sweep's own command writes it anew")
    assert bacdl("sweep", blobs, *GRID, "-o", "s", "--json").json["reused"] == 4
    assert (outcome("s"), Path("s/sweep.json").read_bytes()) == before


def test_one_command_at_a_time(bacdl, blobs, outcome):
    bacdl("sweep", blobs, *GRID, "-o", "s")
    before = outcome("s")
    with holding(Path("s"), "sweep"):
        assert bacdl("sweep", blobs, *GRID, "-o", "s", "--force").refused("another bacdl sweep")
    assert outcome("s") == before


def test_a_newer_format_is_refused(bacdl, blobs):
    bacdl("sweep", blobs, *GRID, "-o", "s")
    Path("s/sweep.json").write_text(json.dumps({"format_version": 3}))
    assert bacdl("sweep", blobs, "-o", "s", "--force").refused("format version 3", "upgrade bacdl")
