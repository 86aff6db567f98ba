"""Users' own methods: what they see, and how they fail."""

import json
import os
import shlex
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from scipy.io import loadmat

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs process groups")

MINE = """
import os, signal, subprocess, sys, time, warnings
import numpy as np

def spy(views, k, seed):
    np.savez("seen.npz", *views)
    print("chatter")
    warnings.warn("did not converge")
    labels = 10 + 5 * (np.nan_to_num(views[0][:, 0]) > 0)
    views[0][:] = 0
    return labels.astype(float)

class Estimator:
    def __init__(self, n_clusters, random_state=None):
        self.k, self.seed = n_clusters, random_state
    def fit_predict(self, Xs):
        held = np.ones(25_000_000)
        return [0] * self.seed + [self.k] * (len(Xs[0]) - self.seed)

def raises(views, k, seed): raise ValueError("=bad\\nluck\\x1b")
def exits(views, k, seed): os._exit(0)
def dies(views, k, seed): os.kill(os.getpid(), signal.SIGKILL)
def short(views, k, seed): return [0, 1]
def nothing(views, k, seed): pass

def hangs(views, k, seed):
    with open("pids", "w") as file:
        print(os.getpid(), subprocess.Popen(["sleep", "600"]).pid, file=file)
    time.sleep(600)
"""


@pytest.fixture
def mine(bacdl):
    Path("mine.py").write_text(MINE)


def labels_of(row):
    return np.loadtxt(Path("s", row["labels"]), int, delimiter=",", skiprows=1, usecols=1)


def mask_of(row):
    return np.loadtxt(Path("s", row["mask"]), delimiter=",", skiprows=1) > 0


def shell(name, script):
    return "--command", f"{name}=sh -c {shlex.quote(script)} {{input}} {{k}} {{seed}}"


def test_a_function_sees_shuffled_observed_rows_and_harms_no_other_run(bacdl, mine, arrays, table, capfd):
    arrays["X0"][7] = arrays["X1"][7] = np.nan
    np.savez("data.npz", **arrays)
    flags = ("data.npz", "--missing-ratio", 0.5)
    own, other = bacdl("sweep", *flags, "--method", "mine.py:spy,kmeans", "-o", "s", "--json").json["results"]
    assert capfd.readouterr().out == ""
    mask, seen = mask_of(own), list(np.load("seen.npz").values())
    hidden = np.hstack([np.where(mask[:, [r]], arrays[f"X{r}"], np.nan) for r in range(2)])[mask.any(1)]
    given = np.hstack(seen)
    assert not np.array_equal(given, hidden, equal_nan=True)
    assert sorted(map(bytes, given)) == sorted(map(bytes, hidden))
    assert (labels_of(own) == np.where(mask.any(1), mask[:, 0] & (arrays["X0"][:, 0] > 0), -1)).all()
    assert own["warnings"].endswith("only 2 of the 3 clusters have samples | did not converge")
    assert bacdl("sweep", *flags, "--method", "kmeans", "--json").json["results"][0]["acc"] == other["acc"]
    assert bacdl("evaluate", Path("s", own["labels"]), "--truth", "data.npz", "--json").json["acc"] == own["acc"]


def test_an_estimator_class_in_a_module(bacdl, mine, blobs):
    (row,) = bacdl("sweep", blobs, "--method", "mine:Estimator", "--seeds", 7, "-o", "s", "--json").json["results"]
    assert np.bincount(labels_of(row)).tolist() == [7, 83]
    assert 200 < row["peak_mb"] < 300


def test_a_command_gets_the_fields_layout_and_nothing_else(bacdl, arrays, table):
    np.savez("secret.npz", **arrays, ids=[f"class{y}-{row}" for row, y in enumerate(arrays["y"])])
    flag, line = shell("my/.., method", 'cp "$0" seen.mat; ls "${0%/*}" > beside; echo "$0 $1 $2 $3" > words; seq 90')
    done = bacdl("sweep", "secret.npz", flag, f"{line} $HOME;x", "--missing-ratio", 0.4, "--seeds", 4, "-o", "s")
    assert done.status == 0, done.err
    (row,) = table("s")
    assert row["method"] == "my/.., method" and row["labels"].startswith("runs/my-method-")
    path, *words = Path("words").read_text().split()
    assert words == ["3", "4", "$HOME;x"] and "secret" not in path and not Path(path).exists()
    assert set(Path("beside").read_text().split()) == {"input.mat", "stdout", "stderr"}
    seen = loadmat("seen.mat")
    assert not {"truelabel", "ids", "class_meaning"} & set(seen) and {"data", "index"} <= set(seen)
    order, mask = labels_of(row), np.loadtxt(Path("s", row["mask"]), delimiter=",", skiprows=1, usecols=(1, 2)) > 0
    assert (order != np.arange(90)).any()
    for r in range(2):
        expected = np.where(mask[:, [r]], arrays[f"X{r}"], np.nan)
        assert np.array_equal(seen["data"][0, r].T[order], expected, equal_nan=True)
        assert sorted(seen["index"][0, r].ravel() - 1) == sorted(order[mask[:, r]])


def test_each_failure_is_its_runs_alone_with_its_reason(bacdl, mine, blobs, table):
    Path("broken.py").write_text("import a_package_that_is_absent\n")
    functions = {
        "mine.py:raises": "ValueError: =bad luck (mine.py, line 20)",
        "mine.py:exits": "exited without returning labels",
        "mine.py:dies": "signal 9",
        "mine.py:short": "2 labels for 90 samples",
        "mine.py:nothing": "returned None",
        "broken.py:fit": "a_package_that_is_absent",
    }
    scripts = {
        "echo no licence >&2; exit 3": "status 3: no licence",
        "echo Welcome; seq 90": "'Welcome' is no label",
        "seq 89; echo 0.5": "not whole numbers: one is 0.5",
        "seq 89; echo NaN": "not whole numbers",
        "true": "0 labels for 90",
        "seq 100000": "far more than 90 labels",
        "seq -90 -1": "all negative",
        "true {output}": "wrote no file",
        "echo Welcome; seq 90 > {output}": "",
    }
    commands = [word for number, script in enumerate(scripts) for word in shell(f"c{number}", script)]
    done = bacdl("sweep", blobs, "--method", ",".join([*functions, "kmeans"]), *commands, "-o", "s")
    assert done.status == 1 and "14 of 16 runs failed" in done.err
    for row, reason in zip(table("s"), [*functions.values(), "", *scripts.values()], strict=True):
        assert reason in row["error"] and bool(reason) == bool(row["error"]), row


def test_a_timeout_kills_the_methods_children_too(bacdl, blobs, table, until, has_ended):
    hanging = shell("slow", "sleep 600 & echo $$ $! > pids; wait")
    assert bacdl("sweep", blobs, "--method", "kmeans", *hanging, "--timeout", 1.5, "-o", "s").status == 1
    assert [row["error"] for row in table("s")] == ["", "it ran past --timeout 1.5 and was killed"]
    until(lambda: all(has_ended(int(pid)) for pid in Path("pids").read_text().split()))


def test_a_killed_sweep_takes_the_method_with_it(mine, blobs, spawn, until, has_ended):
    command = spawn("bacdl_cli", "sweep", blobs, "--method", "mine.py:hangs")
    pids = until(lambda: Path("pids").exists() and Path("pids").read_text().split())
    assert all(psutil.pid_exists(int(pid)) for pid in pids)
    command.kill()
    until(lambda: all(has_ended(int(pid)) for pid in pids))


def test_an_edit_reruns_that_method_alone(bacdl, blobs):
    Path("lib").mkdir()
    Path("lib/mine.py").write_text(
        "from helper import STEP\nfit = lambda views, k, seed: [i // STEP for i in range(90)]"
    )
    Path("lib/helper.py").write_text("STEP = 30")
    Path("run.sh").write_text('echo ran >> "$2"; seq 90')

    def run():
        methods = ("--method", "kmeans,lib/mine.py:fit", "--command", "theirs=sh run.sh {input} log.txt")
        found = bacdl("sweep", blobs, *methods, "-o", "s", "--json").json
        return found["reused"], labels_of(found["results"][1]).max() + 1, Path("log.txt").read_text().count("ran")

    assert run() == (0, 3, 1)
    Path("lib/helper.py").write_text("STEP = 45")
    assert run() == (2, 2, 1)
    Path("run.sh").write_text('echo ran >> "$2"; seq 2 91')
    assert run() == (2, 2, 2)


def test_an_edit_during_the_sweep_is_not_saved_as_the_old_code(bacdl, blobs, table):
    Path("run.sh").write_text("seq 90; echo >> run.sh")
    assert bacdl("sweep", blobs, "--command", "mine=sh run.sh {input}", "-o", "s").status == 1
    assert "run.sh has changed since the sweep began" in table("s")[0]["error"]


def test_resamples_refit_the_users_method_and_one_cluster_does_not_win(bacdl, blobs):
    Path("halves.py").write_text("def fit(views, k, seed):\n    return [row % k for row in range(len(views[0]))]")
    Path("one.py").write_text("def fit(views, k, seed):\n    return [0] * len(views[0])")
    flags = ("--method", "halves.py:fit,one.py:fit,kmeans", "-k", 5, "--resamples", 2)
    found = bacdl("sweep", blobs, *flags, "--json").json
    halves, one, kmeans = found["results"]
    assert abs(halves["stability"]) < 0.1 and halves["pac"] > 0.1
    assert one["pac"] == 0 < kmeans["pac"] and found["best"][0]["by_stability"]["method"] == "kmeans"


def test_no_k_is_endorsed_on_noise(bacdl, save):
    save("noise.npz", np.random.default_rng(0).normal(size=(2, 120, 10)))
    done = bacdl("sweep", "noise.npz", *shell("mine", "seq 120"), "-k", "2,3")
    assert "warning: no clear structure" in done.err and "Best" not in done.out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--method", "mine.py:absent"), "no function or class absent"),
        (("--method", "absent.module:fit"), "no module absent"),
        (("--command", "mine=an-absent-program {input}"), "is not found"),
        (("--command", "mine=./mine.py {input}"), "make it executable"),
    ],
)
def test_a_mistyped_method_is_refused_before_any_run(bacdl, mine, blobs, flags, words):
    assert bacdl("sweep", blobs, *flags, "-o", "s").refused(words) and not Path("s").exists()


def test_only_the_command_line_starts_code(bacdl, blobs):
    Path("trap.py").write_text("open('ran', 'w')\nfit = lambda views, k, seed: [0] * 90")
    for line in (
        "method: trap.py:fit",
        "method: [kmeans, 'trap:fit']",
        f"command: x={sys.executable} trap.py {{input}}",
    ):
        Path("c.yaml").write_text(line)
        assert bacdl("sweep", blobs, "--config", "c.yaml").refused("a config file may not")
    Path("c.yaml").write_text("method: trap.py:fit")
    assert bacdl("sweep", blobs, "--config", "c.yaml", "--method", "kmeans").status == 0
    assert not Path("ran").exists()

    assert bacdl("sweep", blobs, "--method", "trap.py:fit,kmeans", "-o", "s").status == 0
    Path("ran").unlink()
    assert json.loads(Path("s/sweep.json").read_text())["methods"][0]["name"] == "trap.py:fit"
    assert bacdl("report", "s").status == bacdl("sweep", blobs, "--method", "kmeans", "-o", "s").status == 0
    assert not Path("ran").exists()


def test_a_config_cannot_name_a_scheduler_elsewhere(bacdl, blobs, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)  # So that no connection can be tried.
    Path("c.yaml").write_text("scheduler: tcp://elsewhere.invalid:8786")
    assert bacdl("sweep", blobs, "--config", "c.yaml").refused("another machine", "--scheduler")
