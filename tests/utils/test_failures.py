"""Whatever stops a save, and wherever, the folder has the old output or the new one, and the user's files."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from bacdl_cli.core.runs.modelfile import load_model
from bacdl_cli.core.runs.write import new_run
from bacdl_cli.core.utils.atomic import atomic_write, holding, replacing
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.scratch import FolderTaken, clear_stale, is_run

OLD = {"run.json": b"old", "labels.csv": b"old", "same.csv": b"same", "parts/a": b"old", "gone/b": b"old"}
NEW = {"run.json": b"new", "labels.csv": b"new", "same.csv": b"same", "parts/a": b"new", "more/c": b"new"}
MINE = {"notes.txt": b"mine", "parts/mine": b"mine"}


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def save(folder, files, force=True):
    with new_run(folder, force, ()) as draft:
        fill(draft, files)


def old_run(folder):
    save(folder, OLD)
    fill(folder, MINE)
    return folder


def without_scratch(files):
    return {name: content for name, content in files.items() if not name.startswith(".bacdl-partial-")}


def failing(steps, error):
    count = itertools.count()

    def operation():
        operation.done = next(count)
        if operation.done in steps:
            raise error

    return operation


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("error", "lasting"),
    [(OSError(errno.ENOSPC, "No space left"), 1), (OSError(errno.EIO, "I/O error"), 999), (KeyboardInterrupt(), 1)],
    ids=["once", "from then on", "ctrl-c"],
)
def test_each_file_operation_of_a_forced_save_fails_in_turn(tmp_path, before_file_operations, contents, error, lasting):
    outcomes = []
    for step in itertools.count():
        run, operation, saved = old_run(tmp_path / str(step)), failing(range(step, step + lasting), error), False
        with suppress(InputError, OSError, KeyboardInterrupt), before_file_operations(operation):
            save(run, NEW)
            saved = True
        if lasting > 1:
            clear_stale(run)
        outcomes.append([OLD | MINE, NEW | MINE].index(without_scratch(contents(run))))
        assert outcomes[-1] or not saved
        save(run, NEW)
        assert without_scratch(contents(run)) == NEW | MINE
        if operation.done < step:
            break
    assert min(outcomes.count(0), outcomes.count(1)) > 10


def states_of(folder, before_file_operations, action):
    """Copies of the folder as a kill before each file operation would leave it."""
    copies = []
    with before_file_operations(lambda: copies.append(shutil.copytree(folder, Path(f"{folder}-{len(copies)}")))):
        action()
    return copies


def test_a_kill_at_any_moment_is_undone_and_so_is_a_kill_of_the_undoing(tmp_path, before_file_operations, contents):
    run, half_done = old_run(tmp_path / "run"), []
    for state in states_of(run, before_file_operations, lambda: save(run, NEW)):
        found = without_scratch(contents(state))
        if found not in (OLD | MINE, NEW | MINE):
            assert "run.json" not in found, "a reader would take a mixture for a run"
            half_done.append(state)
    assert len(half_done) > 5
    before = contents(half_done[0])
    with pytest.raises(InputError, match="has not ended"):
        load_model(half_done[0])
    assert not is_run(half_done[0]) and contents(half_done[0]) == before, "reading changed the folder"
    states_of(half_done[-1], before_file_operations, lambda: clear_stale(half_done[-1]))
    for state in tmp_path.iterdir():
        clear_stale(state)
        assert is_run(state)
        assert without_scratch(contents(state)) in (OLD | MINE, NEW | MINE)
        save(state, OLD)
        assert without_scratch(contents(state)) == OLD | MINE


def test_whatever_a_killed_sweep_has_added_is_known_as_its_own(tmp_path, before_file_operations, contents):
    sweep = tmp_path / "sweep"
    sweep.mkdir()

    def add():
        with holding(sweep, "sweep") as held:
            for files in ({"sweep.json": b"1"}, {"runs/a/x": b"a", "runs/a/y": b"a"}, {"sweep.json": b"2"}):
                with held.adding() as draft:
                    fill(draft, files)

    for state in states_of(sweep, before_file_operations, add):
        assert (state / "runs/a/x").exists() == (state / "runs/a/y").exists()
        with holding(state, "sweep") as held, held.replacing():
            pass
        assert without_scratch(contents(state)) == {}


@pytest.fixture(params=[None, errno.ENOSYS, errno.ENOLCK], ids=["locks", "no flock", "no lock daemon"])
def locks(request, monkeypatch):
    """Takes the file system's locks away or not, and gives the code that does the same in another process."""
    if not request.param:
        return ""
    code = f"import fcntl\ndef flock(*_): raise OSError({request.param}, 'no locks')\nfcntl.flock = flock\n"
    fcntl = pytest.importorskip("fcntl")
    monkeypatch.setattr(fcntl, "flock", fcntl.flock)
    exec(code)
    return code


def test_a_live_commands_scratch_stays_and_a_killed_ones_goes(tmp_path, locks):
    code = """
from pathlib import Path
from bacdl_cli.core.utils.atomic import holding, replacing
with replacing(Path("run"), "run", False), holding(Path("sweep"), "sweep"):
    print(flush=True), input()
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", locks + code], cwd=tmp_path, env=environment, **pipes) as child:
        child.stdout.readline()
        save(tmp_path / "other", NEW)
        assert len(list(tmp_path.rglob(".bacdl-partial-*"))) == 2
        with pytest.raises(FolderTaken, match="another bacdl sweep is working"), holding(tmp_path / "sweep", "sweep"):
            pass
        child.kill()
    save(tmp_path / "run", NEW)
    with holding(tmp_path / "sweep", "sweep"):
        pass
    assert not list(tmp_path.rglob(".bacdl-partial-*"))


def test_another_machines_scratch_goes_after_a_day_and_a_users_lookalike_never(tmp_path):
    fill(tmp_path, {".bacdl-partial-far/host": b"another machine", ".bacdl-partial-mine/notes.txt": b"mine"})
    save(tmp_path / "first", NEW)
    left = list(tmp_path.glob(".bacdl-partial-*"))
    assert len(left) == 2
    for path in left:
        os.utime(path, (0, 0))
    save(tmp_path / "second", NEW)
    assert [path.name for path in tmp_path.glob(".bacdl-partial-*")] == [".bacdl-partial-mine"]


def test_the_loser_of_two_runs_hears_of_the_folder_and_harms_nothing(tmp_path, contents):
    with (
        pytest.raises(FolderTaken, match=r"saved a run in \S*run meanwhile"),
        new_run(tmp_path / "run", False, ()) as draft,
    ):
        fill(draft, NEW)
        save(tmp_path / "run", OLD, force=False)
    assert (contents(tmp_path / "run"), os.listdir(tmp_path)) == (OLD, ["run"])


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), OSError("9 requested and 0 written")])
def test_a_full_disk_is_reported_under_the_outputs_name(tmp_path, monkeypatch, error):
    monkeypatch.chdir(tmp_path)
    for output in (new_run(Path("out"), False, ()), atomic_write(Path("out"))):
        with pytest.raises(InputError, match=r"^cannot write out: (No space|the disk may be full)"), output:
            raise error
    assert os.listdir() == []


def test_an_existing_folder_is_filled_from_inside_as_a_mount_point_must_be(tmp_path, contents):
    (tmp_path / "out/lost+found").mkdir(parents=True)
    inode = (tmp_path / "out").stat().st_ino
    for files, force in ((OLD, False), (NEW, True)):
        with new_run(tmp_path / "out", force, ()) as draft:
            assert os.listdir(tmp_path) == ["out"]
            fill(draft, files)
        assert (contents(tmp_path / "out"), (tmp_path / "out").stat().st_ino) == (files, inode)


def test_a_file_that_is_a_mount_point_is_filled_in_place(tmp_path, monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    fill(tmp_path, {"out.csv": b"old"})
    monkeypatch.setattr(os, "replace", busy)
    with atomic_write(tmp_path / "out.csv") as draft:
        draft.write_bytes(b"new")
    assert ((tmp_path / "out.csv").read_bytes(), os.listdir(tmp_path)) == (b"new", ["out.csv"])


def test_a_new_run_is_on_disk_before_the_old_one_goes(tmp_path, monkeypatch):
    folder, old_when_synced = tmp_path / "run", []
    with replacing(folder, "run", force=False) as draft:
        (draft / "run.json").write_text("old")
    monkeypatch.setattr(os, "fsync", lambda descriptor: old_when_synced.append((folder / "run.json").read_text()))
    with replacing(folder, "run", force=True) as draft:
        (draft / "run.json").write_text("new")
    assert old_when_synced == ["old", "old", "old", "new"]
