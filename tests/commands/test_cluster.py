import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bacdl_cli.core.methods.settings import ABLATIONS
from bacdl_cli.core.runs.profilefiles import read_stability

COMMAND = [sys.executable, "-m", "bacdl_cli"]


@pytest.fixture
def data(bacdl, blobs, save):
    views, classes = blobs(apart=0.7)
    return save("data.npz", views, y=classes)


def test_the_main_job_finds_the_digits_and_the_paper_method_warns_that_it_does_not(bacdl, sample_data):
    def accuracy(name, *flags):
        done = bacdl("cluster", sample_data / name, "--lambda", 1, "--beta", 0.1, *flags)
        assert "k = 6, the number of classes" in done.err
        assert ("near chance" in done.err) == bool(flags)
        return bacdl("evaluate", "-", "--truth", sample_data / name, "--json", stdin=done.out).json["acc"]

    assert accuracy("digits.mat") == accuracy("digits.npz") > 0.85
    assert accuracy("digits.mat", "--method", "paper") < 0.35


def test_the_run_folder_agrees_with_what_was_printed(bacdl, data):
    labels = bacdl("cluster", data, "-o", "run").labels
    table, weights, history = (pd.read_csv(f"run/{name}.csv") for name in ("labels", "weights", "history"))
    record = json.loads(Path("run/run.json").read_text())
    assert list(table) == ["sample", "label", "confidence"]
    assert table["label"].tolist() == labels
    assert weights["observed"].tolist() == [np.isfinite(np.load(data)[f"X{r}"][:, 0]).sum() for r in range(3)]
    assert (weights["a"].sum(), (weights["b"] ** 2).sum()) == pytest.approx((1, 1))
    assert np.allclose(history["loss"], history[["reconstruction", "alienation", "consensus"]].sum(axis=1))
    assert history["iteration"].tolist() == list(range(record["iterations"] + 1))
    assert np.load("run/embedding.npy").shape == (120, 3)
    assert record["format_version"] == 4
    assert record["details"]["beta_in_loss"] == pytest.approx(0.1 / np.sqrt(3 * 120 * 3))


def test_a_saved_config_repeats_the_run_from_another_folder(bacdl, data, method, monkeypatch):
    bacdl("cluster", data, "--method", method, "--seed", 3, "-k", 4, "--max-iter", 5, "-o", "first")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    bacdl("cluster", "--config", "../first/config.yaml", "-o", "again")
    assert Path("again/labels.csv").read_text() == Path("../first/labels.csv").read_text()


def test_flags_win_over_a_config(bacdl, data):
    Path("c.yaml").write_text("lambda: 1e-2\nbeta: 5\nk: 4\n")
    settings = bacdl("cluster", data, "--config", "c.yaml", "--beta", 2, "--json").json["settings"]
    assert (settings["lambda"], settings["beta"], settings["clusters"]) == (0.01, 2, 4)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *((name, ("--without", part)) for name in ("bacdl", "paper") for part in ABLATIONS),
        *((name, (flag, 4)) for name in ("bacdl", "paper") for flag in ("--lambda", "--beta", "-k")),
        *(("cbg", (flag, 6)) for flag in ("--lambda", "--anchors", "-k")),
    ],
    ids=str,
)
def test_an_option_changes_the_fit(bacdl, data, name, flags):
    plain, changed = (bacdl("cluster", data, "--method", name, *more, "--json").json for more in ((), flags))
    assert plain["loss"] != changed["loss"]
    assert plain["folder"] != changed["folder"]


@pytest.mark.parametrize(
    ("flags", "iterations", "stopped"),
    [
        (("--max-iter", 0), 0, "max-iter"),
        (("--max-iter", 2, "--tol", 0), 2, "max-iter"),
        (("--tol", 9), 1, "converged"),
    ],
)
def test_max_iter_and_tol_end_the_fit(bacdl, data, method, flags, iterations, stopped):
    done = bacdl("cluster", data, "--method", method, *flags, "--json").json
    assert (done["iterations"], done["stopped"]) == (iterations, stopped)


def test_a_flag_that_the_method_lacks_is_reported(bacdl, data):
    assert "--method cbg has no --beta" in bacdl("cluster", data, "--method", "cbg", "--beta", 1, "-q").err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("-k", 121), ("-k 121", "120 samples")),
        (("-k", 1), ("-k", "from 2")),
        (("--lambda", -1), ("--lambda", "negative")),
        (("--beta", "nan"), ("--beta", "nan")),
        (("--method", "bacd"), ("--method", "bacdl, paper, cbg, kmeans")),
        (("--without", "rotate"), ("--without", "rotation")),
        (("--without", "shared,specific"), ("keep one",)),
        (("--resamples", 1), ("--resamples", "from 2")),
        (("--resamples", 5, "-k", 100), ("--resamples", "96 of 120")),
        (("--no-save", "-o", "run"), ("contradict",)),
        (("--method", "cbg", "--anchors", 2), ("--anchors", "k = 3")),
        (("--config", "typo.yaml"), ("lamda", "did you mean lambda")),
        (("-o", "data.npz/run"), ("cannot write",)),
    ],
    ids=str,
)
def test_a_bad_request_gets_one_line_and_leaves_no_run(bacdl, data, flags, words):
    Path("typo.yaml").write_text("lamda: 1\n")
    assert bacdl("cluster", data, *flags, "-q").refused(*words)
    assert {path.name for path in Path().rglob("*")} <= {"data.npz", "typo.yaml", "bacdl-runs"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: [x, np.where(x > 2, np.inf, x)], ("X1", "infinit")),
        (lambda x: [x, x[:-1, :3]], ("X1", "119")),
        (lambda x: [np.ones_like(x)], ("no feature varies",)),
    ],
)
def test_bad_data_get_one_line(bacdl, blobs, save, change, words):
    assert bacdl("cluster", save("bad.npz", change(blobs(ratio=0)[0][0])), "-k", 3, "-q").refused(*words)


def test_a_run_is_replaced_only_with_force_and_the_users_files_stay(bacdl, data):
    bacdl("cluster", data, "-o", "run")
    Path("run/notes.txt").write_text("mine")
    assert bacdl("cluster", data, "-k", 4, "-o", "run").refused("--force")
    assert bacdl("cluster", data, "-k", 999, "-o", "run", "--force").status == 2
    assert pd.read_csv("run/labels.csv")["label"].nunique() == 3
    bacdl("cluster", data, "-k", 4, "-o", "run", "--force")
    assert pd.read_csv("run/labels.csv")["label"].nunique() == 4
    assert Path("run/notes.txt").read_text() == "mine"


def test_a_folder_that_is_no_run_is_never_replaced(bacdl, data):
    Path("mine").mkdir()
    Path("mine/labels.csv").write_text("mine")
    assert bacdl("cluster", data, "-o", "mine", "--force").refused("not a run folder")
    assert Path("mine/labels.csv").read_text() == "mine"


def test_the_same_command_twice_uses_one_folder_and_no_save_none(bacdl, data):
    quiet = bacdl("cluster", data, "--no-save", "--quiet")
    assert (quiet.err, os.listdir()) == ("", ["data.npz"])
    assert bacdl("cluster", data).labels == bacdl("cluster", data).labels == quiet.labels
    assert len(os.listdir("bacdl-runs")) == 1


def test_a_run_that_lost_a_file_is_saved_again(bacdl, data):
    model = Path(bacdl("cluster", data, "--method", "kmeans", "--json").json["folder"], "model.npz")
    model.unlink()
    assert bacdl("cluster", data, "--method", "kmeans").status == 0 and model.exists()


def test_a_terminal_gets_live_iterations_and_a_summary(data):
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    command = [*COMMAND, "cluster", data, "--resamples", "2"]
    child = subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment)
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", 0) as stream, contextlib.suppress(OSError):
        while chunk := stream.read(65536):
            shown += chunk
    assert child.wait() == 0
    assert all(word in shown for word in (b"iteration", b"view weights", b"confidence", b"stability", b"PAC"))
    assert b"bacdl report bacdl-runs" in shown


def test_a_closed_pipe_ends_quietly(data):
    with subprocess.Popen([*COMMAND, "cluster", data, "-q"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.close()
        assert child.stderr.read() == b""


def test_ctrl_c_exits_with_130_and_leaves_no_run(data):
    command = [*COMMAND, "cluster", data, "--max-iter", "100000000", "--tol", "0", "-o", "run"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as child:
        next(line for line in child.stderr if line.startswith("Scoring"))
        child.send_signal(signal.SIGINT)
        assert "Traceback" not in child.stderr.read()
    assert (child.returncode, os.listdir()) == (130, ["data.npz"])


@pytest.mark.parametrize("words", [["--help"], ["cluster", "--help"], ["sweep", "--help"], ["--version"]])
def test_help_imports_no_numerical_library(words):
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], *words], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "sklearn", "pandas", "matplotlib"}


def test_resamples_give_a_table_a_record_and_a_matrix_that_agree(bacdl, blobs, save, method):
    views = blobs(apart=0.5)[0]
    for view in views:
        view[7] = np.nan
    done = bacdl("cluster", save("a.npz", views), "-k", 3, "--method", method, "--resamples", 3, "-o", "run", "--json")
    table, record = pd.read_csv("run/stability.csv"), json.loads(Path("run/run.json").read_text())
    assert (list(table), table["sample"].tolist()) == (["sample", "stability"], list(range(120)))
    assert np.flatnonzero(table["stability"].isna()).tolist() == [7]
    assert done.json["stability"] == record["stability"]
    saved = read_stability(Path("run"), record)
    means = table["stability"].groupby(np.array(done.json["labels"])).mean().reindex(range(3))
    assert np.allclose(saved.clusters, means, atol=1e-4, equal_nan=True)
    assert (saved.resamples, saved.consensus.shape, 7 in saved.rows) == (3, (119, 119), False)


def test_resamples_are_repeated_by_the_config_on_any_threads_and_ignore_true_labels(bacdl, data):
    first = bacdl("cluster", data, "--resamples", 3, "--threads", 1, "--json").json
    again = bacdl(
        "cluster", "--config", f"{first['folder']}/config.yaml", "--labels", "none", "--threads", 3, "-o", "b"
    )
    assert Path("b/stability.csv").read_text() == Path(first["folder"], "stability.csv").read_text()
    assert f"PAC {first['stability']['pac']:.2f}" in again.err
    plain = bacdl("cluster", data, "--json").json
    assert (plain["labels"], "stability" in plain) == (first["labels"], False)
    assert plain["folder"] != first["folder"]


def test_verbose_logs_every_iteration_and_evaluate_takes_several_runs(bacdl, blobs, save):
    views, classes = blobs()
    data = save("known.npz", views, y=classes)
    for k in (2, 3):
        done = bacdl("cluster", data, "-k", k, "--method", "cbg", "--tol", 0, "--max-iter", 4, "-v", "-o", f"k{k}")
    assert [line.split()[1] for line in done.err.splitlines() if "view weights" in line] == list("01234")
    both = bacdl("evaluate", "k2", "k3", "--truth", data, "--json").json
    assert both[1] == {"labels": "k3"} | bacdl("evaluate", "k3", "--truth", data, "--json").json
    assert [line.split()[::8] for line in bacdl("evaluate", "k2", "k3", "--truth", data).out.splitlines()] == [
        *(["labels", "clusters"], ["k2", "2"], ["k3", "3"])
    ]
    assert bacdl("cluster", data, "-v", "-q").refused("contradict")
