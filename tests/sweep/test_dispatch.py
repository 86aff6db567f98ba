from concurrent.futures import Future

from bacdl_cli.core.sweep import dispatch as module
from bacdl_cli.core.sweep.dispatch import ATTEMPTS, dispatch
from bacdl_cli.core.sweep.plan import Plan
from bacdl_cli.core.sweep.worker import Result


class Instant:
    """Workers that answer at once, but die of ``poison``."""

    def __init__(self, names, poison=None):
        self.names, self.poison, self.given = list(names), poison, []

    def present(self):
        return list(self.names)

    def submit(self, name, run):
        self.given.append((name, run))
        future = Future()
        future.set_exception(OSError("killed")) if run == self.poison else future.set_result(Result())
        return future

    def forget(self, name):
        pass


def test_each_stage_stays_with_one_worker_when_there_are_enough():
    runs, workers = Plan.of({"seeds": "0-3"}).runs(), Instant("ab")
    assert sorted(run.name for run, _ in dispatch(runs, workers)) == sorted(run.name for run in runs)
    assert len({(name, run.stage) for name, run in workers.given}) == 4


def test_one_stage_is_spread_over_all_workers():
    workers = Instant("abcde")
    assert len(list(dispatch(Plan.of({}).runs(), workers))) == 25
    assert {name for name, _ in workers.given} == set("abcde")


def test_a_run_that_kills_its_workers_fails_alone():
    runs = Plan.of({}).runs()
    workers = Instant("ab", poison=runs[3])
    errors = {run: result.error for run, result in dispatch(runs, workers)}
    assert errors == dict.fromkeys(runs) | {runs[3]: f"its worker was lost {ATTEMPTS} times: killed"}


def test_the_runs_of_a_silent_worker_go_to_one_that_comes_later(monkeypatch):
    class Relieved(Instant):
        def submit(self, name, run):
            if name == "late":
                return super().submit(name, run)
            self.names = []
            return Future()

        def forget(self, name):
            self.names = ["late"]

    monkeypatch.setattr(module, "POLL_SECONDS", 0)
    runs = Plan.of({}).runs()
    assert {run: result.error for run, result in dispatch(runs, Relieved("a"))} == dict.fromkeys(runs)
