"""Sweep folders as each format version wrote them. They are never rewritten: a later format adds its own."""

import shutil
from pathlib import Path

import pytest


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("version", "method", "refusal"), [(1, "cbg", "will not change"), (2, "kmeans", "another version")]
)
def test_it_opens_whole_and_is_not_mixed_with_new_runs(bacdl, blobs, version, method, refusal):
    frozen = Path(__file__).with_name(f"format-{version}")
    old = shutil.copytree(frozen, Path("old"))
    assert bacdl("report", old, "-o", "page.html").status == 0
    assert method in bacdl("report", old, "--table", "markdown").out
    for run in old.glob("runs/*"):
        assert bacdl("evaluate", run, "--truth", f"{run}/labels.csv:label", "--json").json["acc"] == 1
    data = blobs if version == 1 else frozen.parents[1] / "runs/format-2/data.npz"
    assert bacdl("sweep", data, "-k", 3, "--method", method, "-o", old).refused(refusal)
    assert files(old) == files(frozen)
