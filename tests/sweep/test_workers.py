"""Real processes: the command, its jobs, and a Dask cluster on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import Future
from pathlib import Path

import psutil
import pytest

from bacdl_cli import __version__
from bacdl_cli.core.sweep import inputs, store
from bacdl_cli.core.sweep.plan import Plan
from bacdl_cli.core.sweep.pool import divided, perform_in
from bacdl_cli.core.sweep.worker import Result, Task, by_stage

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

SHUFFLED_THIRDS = "thirds=sh -c 'for i in $(seq 30); do seq 3; done' {input}"
GRID = (
    *("--method", "bacdl,cbg,kmeans", "--command", SHUFFLED_THIRDS, "--lambda", "0.1,1,10", "--max-iter", "3"),
    *("--missing-ratio", "0.2,0.6", "--seeds", "0,1"),
)
TWO_JOBS = ("--jobs", 2, "--threads", 2)
ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture(scope="module")
def serial(blobs, outcome, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    subprocess.run([sys.executable, "-m", "bacdl_cli", "sweep", blobs, *GRID, "-o", folder], check=True)
    return outcome(folder)


def saved():
    return list(Path("s/runs").glob("*/result.json"))


def at_save(monkeypatch, number, act):
    """Call ``act`` as the numbered run is saved."""
    save, calls = store.save, []

    def counting(*args):
        calls.append(args)
        if len(calls) == number:
            act()
        return save(*args)

    monkeypatch.setattr(store, "save", counting)


@pytest.mark.parametrize(("seeds", "workers", "sizes"), [("0", 2, [13, 12]), ("0-3", 2, [25] * 4), ("0", 99, [1] * 25)])
def test_a_stage_is_cut_only_to_keep_workers_busy(seeds, workers, sizes):
    tasks = divided(by_stage(None, "", Plan.of({"seeds": seeds, "method": "paper"}).runs(3)), workers)
    assert [len(task.runs) for task in tasks] == sizes
    assert all(len({run.stage for run in task.runs}) == 1 for task in tasks)


def test_two_jobs_equal_one_though_both_are_killed(bacdl, blobs, serial, outcome, monkeypatch):
    killed = []

    def kill_jobs():
        killed.extend(job for job in psutil.Process().children() if "LokyProcess" in " ".join(job.cmdline()))
        for job in killed:
            job.kill()

    at_save(monkeypatch, 3, kill_jobs)
    assert bacdl("sweep", blobs, *GRID, *TWO_JOBS, "-o", "s").status == 0
    assert len(killed) == 2 and outcome("s") == serial


def test_after_a_death_only_the_interrupted_run_is_retried_by_itself():
    class DiesOnce:
        def __init__(self):
            self.submitted, self.results = [], []

        def room(self, running):
            return 1

        def submit(self, task):
            finished = task.runs if self.submitted else task.runs[:2]
            self.results += map(Result, finished)
            self.submitted.append(task.runs)
            future = Future()
            future.set_result(None)
            return future

        def arrivals(self):
            return self.results

        def fault(self, future):
            return None

        def pause(self):
            pass

    pool = DiesOnce()
    assert [result.run for result in perform_in(pool, [Task(None, "", tuple("abcde"))])] == list("abcde")
    assert pool.submitted == [tuple("abcde"), ("c",), ("d", "e")]


def test_a_run_that_always_kills_its_job_fails_alone(bacdl, blobs, table):
    Path("fatal.py").write_text(
        "import psutil\n"
        "def fit(views, k, seed):\n"
        "    job = psutil.Process().parent().parent()\n"
        "    assert 'LokyProcess' in ' '.join(job.cmdline())\n"
        "    job.kill()\n"
    )
    assert bacdl("sweep", blobs, "--method", "kmeans,fatal.py:fit", *TWO_JOBS, "-o", "s").status == 1
    assert [row["error"].partition(";")[0] for row in table("s")] == ["", "its process died, also when it ran alone"]


@pytest.mark.parametrize(("how", "jobs"), [("kill -9", ()), ("kill -9", TWO_JOBS), ("Ctrl-C", TWO_JOBS)])
def test_a_stopped_command_leaves_no_worker_and_resumes(
    bacdl, blobs, serial, outcome, spawn, until, has_ended, how, jobs
):
    # A longer grid with the same start, so that it cannot end before it is stopped.
    command = spawn("bacdl_cli", "sweep", blobs, *GRID, "--seeds", "2-40", *jobs, "-o", "s", stderr=subprocess.PIPE)
    until(lambda: any(path.parent.name.startswith("thirds") for path in saved()))
    children = command.children(recursive=True)
    if how == "Ctrl-C":
        os.killpg(command.pid, signal.SIGINT)
        said = command.communicate()[1]
        assert "runs are saved" in said and "Traceback" not in said and command.returncode == 130
        assert Path("s/results.csv").exists()
    else:
        command.kill()
        command.wait()
    assert len(children) >= 2 * bool(jobs)
    until(lambda: all(has_ended(child.pid) for child in children))

    before = {path: path.stat().st_mtime_ns for path in saved()}
    assert 0 < bacdl("sweep", blobs, *GRID, "-o", "s", "--json").json["reused"] < 32
    assert outcome("s") == serial
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert not list(Path("s").glob(".bacdl-partial-*"))


@pytest.fixture
def dask(spawn, until, tmp_path):
    """A scheduler, a client, and two workers under their addresses. They run in a folder of their own."""
    distributed = pytest.importorskip("distributed")
    home, note = tmp_path / "elsewhere", tmp_path / "scheduler.json"
    home.mkdir()
    # With the memory monitor off, a worker that a test pauses stays paused.
    env = {"DASK_TEMPORARY_DIRECTORY": str(home), "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False"}
    scheduler = spawn("dask", "scheduler", *ON_LOOPBACK, "--port", 0, "--scheduler-file", note, cwd=home, env=env)
    flags = (*ON_LOOPBACK, "--scheduler-file", note, "--nthreads", 1, "--no-nanny")
    workers = {worker.pid: worker for worker in (spawn("dask", "worker", *flags, cwd=home, env=env) for _ in "ab")}
    until(lambda: note.exists() and note.read_text().rstrip().endswith("\n}"))
    with distributed.Client(json.loads(note.read_text())["address"], set_as_default=False) as client:
        until(lambda: len(client.nthreads()) == 2)
        yield scheduler, client, {name: workers[pid] for name, pid in client.run(os.getpid).items()}


def test_dask_equals_serial_with_a_worker_paused_or_killed(bacdl, blobs, serial, outcome, dask, monkeypatch):
    from dask import config
    from distributed import Status

    scheduler, client, workers = dask
    (first, _), address = workers, client.scheduler.address

    def sweep(folder):
        done = bacdl("sweep", "blobs.npz", *GRID, "--scheduler", address, "-o", folder)
        assert done.status == 0 and outcome(folder) == serial, done.err
        return done

    def pause_on_getting_a_task(dask_worker):
        """The worst moment: the scheduler has given it the task, and it never starts that."""
        handle = dask_worker.stream_handlers["compute-task"]

        def pausing(**message):
            if "perform" in message["key"]:
                dask_worker.status = Status.paused
            handle(**message)

        dask_worker.stream_handlers["compute-task"] = pausing
        dask_worker.unhook = lambda: dask_worker.stream_handlers.update({"compute-task": handle})

    def resume(dask_worker):
        before, dask_worker.status = dask_worker.status, Status.running
        dask_worker.unhook()
        return before.name

    shutil.copy(blobs, ".")
    client.run(pause_on_getting_a_task, workers=[first])
    with monkeypatch.context() as patch:
        patch.delattr(inputs, "load")  # The command has no way to read the file.
        sweep("paused")
    assert client.run(resume, workers=[first]) == {first: "paused"}

    with monkeypatch.context() as patch:
        patch.setattr(inputs.DataFiles, "stamp", lambda _: "files that no worker sees")
        at_save(patch, 3, workers[first].kill)
        assert "the data are sent from here" in sweep("killed").err
    assert len(client.nthreads()) == 1

    client.run(lambda: setattr(sys.modules["bacdl_cli"], "__version__", "99"))
    assert bacdl("sweep", "--each", blobs, "--scheduler", address, "-q").refused("has bacdl 99", "install bacdl-cli")
    client.run(lambda version: setattr(sys.modules["bacdl_cli"], "__version__", version), __version__)

    at_save(monkeypatch, 1, scheduler.kill)
    with config.set({"distributed.comm.timeouts.connect": "2s"}):
        assert bacdl("sweep", blobs, *GRID, "--scheduler", address, "-q").refused("lost the Dask scheduler")


def test_an_unreachable_scheduler(bacdl, blobs):
    dask = pytest.importorskip("dask")
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert bacdl("sweep", blobs, "--scheduler", address).refused("cannot reach", address)


def test_a_malformed_address_leaves_no_client_to_wait_for_at_exit(bacdl, blobs, monkeypatch):
    client = pytest.importorskip("distributed").Client
    made, start = [], client.start
    monkeypatch.setattr(client, "start", lambda self, **options: made.append(self) or start(self, **options))
    assert bacdl("sweep", blobs, "--scheduler", "127.0.0.1:x").refused("cannot reach")
    assert [each.status for each in made] == ["closed"]


def test_a_missing_extra(bacdl, blobs, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert bacdl("sweep", blobs, "--scheduler", "tcp://127.0.0.1:0").refused("dask extra", "pip install")
