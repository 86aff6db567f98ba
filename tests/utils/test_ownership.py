"""What --force and -o may replace, in folders of today and of earlier formats."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from bacdl_cli.core.report.publish import Destination
from bacdl_cli.core.utils.ledger import LEDGER, fingerprint, sealed

TESTS = Path(__file__).parents[1]
FROZEN = {"run": TESTS / "runs/format-2/kmeans", "sweep": TESTS / "sweep/format-2"}
COMMANDS = {"run": "cluster", "sweep": "sweep"}
SEEDED = {"run": "config.yaml", "sweep": "results.csv"}


@pytest.fixture
def command(bacdl, blobs, save):
    """Saves a run or sweep in out/."""
    save("data.npz", blobs()[0])
    return lambda kind, *more: bacdl(COMMANDS[kind], "data.npz", "-k", 3, "--method", "kmeans", "-o", "out", *more)


@pytest.fixture(params=["earlier", "today"])
def make(request, command):
    """Puts a run or sweep with its report in out/."""

    def folder(kind):
        if request.param == "today":
            assert command(kind, "--seed" if kind == "run" else "--seeds", 7).status == 0
            Destination(Path("out/report.html"), False, ()).write(b"page", {"map.svg": b"map"})
            return
        shutil.copytree(FROZEN[kind], "out")
        listing = json.dumps({"map.svg": hashlib.sha256(b"map").hexdigest()}).encode()
        write({"out/report.html": sealed(b"page"), "out/report-figures/map.svg": b"map"})
        write({"out/report-figures/.bacdl-checksums.json": listing})

    return folder


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


@pytest.mark.parametrize("kind", COMMANDS)
def test_force_replaces_all_of_ours_and_nothing_of_the_users(command, make, contents, kind):
    make(kind)
    old = contents("out")
    names = ("notes.txt", "report-figures/mine.svg", "runs/notes.txt", "runs/cbg-0123456789ab/labels.csv")
    write({f"out/{name}": b"mine" for name in names})
    Path("out/link").symlink_to("notes.txt")
    assert command(kind, "--force").status == 0
    found = contents("out")
    assert {name for name in found if found[name] == b"mine"} == {*names, "link"}
    assert found[SEEDED[kind]] != old[SEEDED[kind]]
    assert not [name for name in old if name in found and name.startswith(("report", "runs/"))]


@pytest.mark.parametrize(("kind", "name"), [("run", "config.yaml"), ("run", "labels.csv"), ("sweep", "results.csv")])
def test_a_file_of_ours_that_was_edited_is_the_users(command, make, contents, kind, name):
    make(kind)
    write({f"out/{name}": Path("out", name).read_bytes() + b"# checked\n"})
    before = contents("out")
    assert command(kind, "--force").refused(f"out/{name}", "move it away")
    assert contents("out") == before
    Path("out", name).rename("out/mine")
    assert command(kind, "--force").status == 0


def test_an_edited_report_outlives_its_run(command, make):
    make("run")
    write({"out/report.html": b"mine", "out/report-figures/map.svg": b"mine"})
    assert command("run", "--force").status == 0
    assert Path("out/report.html").read_bytes() == Path("out/report-figures/map.svg").read_bytes() == b"mine"


@pytest.mark.parametrize("kind", COMMANDS)
@pytest.mark.parametrize("length", [0, 1, 90, None], ids=["empty", "a brace", "cut short", "deleted"])
def test_force_is_the_way_out_of_a_truncated_record(command, make, kind, length):
    make(kind)
    record = Path("out", f"{kind}.json")
    write({record: record.read_bytes()[:length]})
    if length is None and Path("out", LEDGER).exists():
        record.unlink()
    assert kind == "sweep" or command(kind).refused("--force")
    assert command(kind, "--force").status == 0
    assert json.loads(record.read_bytes())["input"]["name"] == "data"


@pytest.mark.parametrize("kind", COMMANDS)
@pytest.mark.parametrize("record", [b'{"format_version": 1, "mine": 1}', b'{"format_version": 1, "mi', b"[]", b""])
def test_another_programs_folder_is_never_ours(command, contents, kind, record):
    write({f"out/{kind}.json": record, "out/labels.csv": b"mine", "out/results.csv": b"mine"})
    before = contents("out")
    assert command(kind, "--force").refused(f"not a {kind} folder")
    assert contents("out") == before


def test_a_sweep_is_no_run_and_a_run_no_sweep(command, make):
    for kind, other in (("run", "sweep"), ("sweep", "run")):
        make(kind)
        assert command(other, "--force").refused(f"not a {other} folder but a {kind} folder")
        shutil.rmtree("out")


@pytest.mark.parametrize("kind", COMMANDS)
def test_no_output_file_takes_the_place_of_a_file_of_a_run_or_sweep(bacdl, make, contents, kind):
    make(kind)
    before = contents("out")
    for name in (name for name in before if not name.startswith("report")):
        Path("link.npz").symlink_to(Path("out", name))
        for target in (Path("out", name), "link.npz"):
            assert bacdl("predict", FROZEN["run"], "data.npz", "-o", target, "--force").refused(f"part of a {kind}")
        assert bacdl("preprocess", "data.npz", "-o", "link.npz", "--force").refused(f"part of a {kind}")
        Path("link.npz").unlink()
    assert contents("out") == before
    assert bacdl("preprocess", "data.npz", "-o", "out/mine.npz").status == 0


def test_a_run_without_a_ledger_is_never_replaced(bacdl, command, contents):
    shutil.copytree(TESTS / "runs/format-1/kmeans", "out")
    before = contents("out")
    assert command("run", "--force").refused("will not change")
    assert bacdl("predict", "out", "data.npz", "-o", "out/labels.csv", "--force").refused("part of a run")
    assert contents("out") == before


def test_a_strangers_ledger_reaches_nothing_outside_its_folder(command):
    command("run")
    write({"far/thesis.txt": b"mine"})
    Path("out/link").symlink_to("../far")
    with Path("out", LEDGER).open("a") as ledger:
        for name in ("../far/thesis.txt", "link/thesis.txt", str(Path("far/thesis.txt").resolve())):
            ledger.write("\n" + json.dumps([name, *fingerprint(Path("far/thesis.txt"))]))
    assert command("run", "--force").status == 0
    assert Path("far/thesis.txt").read_bytes() == b"mine"
