"""The frozen folder is bacdl 0.1's sweep of ``three_blobs``."""

import json
import shutil
from pathlib import Path

import pytest

from bacdl_cli.core.sweep.folder import is_sweep, read_manifest

FROZEN = Path(__file__).with_name("format-1")
GRID = ("--method", "cbg", "--lambda", "0.1,1", "--seeds", "0,1", "--missing-ratio", 0.3, "--max-iter", 5)


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def old(bacdl):
    return shutil.copytree(FROZEN, Path("old"))


def test_it_opens_and_reports(bacdl, old):
    assert is_sweep(old) and [entry["name"] for entry in read_manifest(old)["datasets"]] == ["blobs"]
    assert bacdl("report", old).status == 0


def test_it_resumes_to_what_a_fresh_sweep_gives(bacdl, blobs, old, table):
    assert bacdl("sweep", blobs, *GRID, "--seeds", 2, "-o", old, "--json").json["reused"] == 4
    bacdl("sweep", blobs, *GRID, "--seeds", 2, "-o", "fresh")
    for resumed, fresh in zip(table(old), table("fresh"), strict=True):
        assert all(resumed[name] == fresh[name] for name in ("run", "acc", "quality", "stability", "mask"))
        assert float(resumed["loss"]) == pytest.approx(float(fresh["loss"]), rel=1e-4)
    before, now = files(FROZEN), files(old)
    assert all(now[name] == before[name] for name in before if name.parts[0] == "runs")
    assert all(now[Path(f"{name}-0.1.csv")] == before[Path(f"{name}.csv")] for name in ("results", "summary"))


def test_runs_of_a_method_that_has_changed_are_kept_but_not_reused(bacdl, blobs, old):
    for path in old.glob("runs/*/result.json"):
        saved = json.loads(path.read_text())
        saved["setting"] |= {"method": "bacdl", "beta": 0.1, "without": "none"}
        path.write_text(json.dumps(saved, indent=2) + "\n")
    before = files(old / "runs")
    done = bacdl("sweep", blobs, *GRID[2:], "-o", old, "--json")
    assert done.json["reused"] == 0 and "warning: bacdl 0.1 gave other results, so 4 runs" in done.err
    assert before.items() <= files(old / "runs").items()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--views", "X1,X0"), "other data"),
        (("--labels", "none", "-k", 3), "other true labels"),
        (("--missing-scheme", "views"), "--missing-scheme"),
    ],
)
def test_another_study_is_refused_and_force_starts_afresh(bacdl, blobs, old, flags, words):
    assert bacdl("sweep", blobs, *GRID, *flags, "-o", old).refused(words)
    assert files(old) == files(FROZEN)
    assert bacdl("sweep", blobs, *GRID, *flags, "-o", old, "--force").status == 0
    assert not files(old / "runs").keys() & files(FROZEN / "runs").keys()
