from pathlib import Path

import pytest

from bacdl_cli.core.report.publish import Destination
from bacdl_cli.core.utils.errors import InputError


def write(folder, figures, force=False, inputs=()):
    destination = Destination(folder / "report.html", force, inputs)
    destination.check()
    destination.write(repr(figures).encode(), figures)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_second_report_replaces_the_first_and_keeps_the_users_files(tmp_path):
    write(tmp_path, {"map.svg": b"1", "old.svg": b"1", "retouched.svg": b"1"})
    (tmp_path / "report-figures/notes.txt").write_bytes(b"mine")
    (tmp_path / "report-figures/retouched.svg").write_bytes(b"mine")
    write(tmp_path, {"map.svg": b"2"})
    found = contents(tmp_path)
    assert (found["map.svg"], found["notes.txt"], found["retouched.svg"]) == (b"2", b"mine", b"mine")
    assert "old.svg" not in found


@pytest.mark.parametrize("edited", ["report.html", "report-figures/map.svg"])
def test_an_edited_file_needs_force_and_a_refusal_changes_nothing(tmp_path, edited):
    write(tmp_path, {"loss.svg": b"1", "map.svg": b"1"})
    path = tmp_path / edited
    path.write_bytes(b"mine" + path.read_bytes())
    before = contents(tmp_path)
    with pytest.raises(InputError, match="--force"):
        write(tmp_path, {"loss.svg": b"2", "map.svg": b"2"})
    assert contents(tmp_path) == before
    write(tmp_path, {"loss.svg": b"2", "map.svg": b"2"}, force=True)
    assert b"mine" not in path.read_bytes()
    assert path.with_suffix(f".kept{path.suffix}").read_bytes() == before[path.name]


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path, monkeypatch):
    write(tmp_path, {"loss.svg": b"1", "map.svg": b"1"})
    before, write_bytes = contents(tmp_path), Path.write_bytes

    def fail_on_the_map(path, content):
        if path.name == "map.svg":
            raise OSError("no space left")
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", fail_on_the_map)
    with pytest.raises(InputError, match=r"cannot write .*report-figures.*no space"):
        write(tmp_path, {"loss.svg": b"2", "map.svg": b"2"})
    assert contents(tmp_path) == before


def test_an_input_is_never_replaced(bacdl, run):
    Path("link.html").symlink_to("run/labels.csv")
    Path("truth.html").write_bytes(Path("truth.csv").read_bytes())
    before = contents(Path())
    assert bacdl("report", run, "-o", "run/labels.csv", "--force").refused(".html")
    assert bacdl("report", run, "-o", "link.html", "--force").refused("is an input")
    assert bacdl("report", run, "-o", "truth.html", "--truth", "truth.html", "--force").refused("is an input")
    assert bacdl("report", run, "-o", "truth.html").refused("--force")
    assert contents(Path()) == before


def test_the_figures_are_named_after_the_page(bacdl, run):
    done = bacdl("report", run, "-o", "paper/study.html", "--format", "svg", "--quiet")
    assert (done.status, done.out, done.err) == (0, f"{Path('paper/study.html')}\n", "")
    assert {path.suffix for path in Path("paper/study-figures").glob("[!.]*")} == {".svg", ".csv"}
    assert not Path(run, "report.html").exists()


def test_a_report_that_was_stopped_before_its_record_does_not_block_its_rerun(tmp_path):
    (tmp_path / "report-figures").mkdir()
    (tmp_path / "report-figures/map.svg").write_bytes(b"1")
    write(tmp_path, {"loss.svg": b"1", "map.svg": b"1"})
    write(tmp_path, {"loss.svg": b"2"})
    assert set(contents(tmp_path)) == {"report.html", "loss.svg", ".bacdl-written"}
