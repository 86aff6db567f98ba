import os

from bacdl_cli.core.report import drawing, export


def test_the_share_of_a_fork_that_dies_is_done_by_the_command(monkeypatch):
    figures, ours, draw = {name: drawing.canvas(2, 2)[0] for name in "abc"}, os.getpid(), export._export
    monkeypatch.setattr(export, "usable_cores", lambda: 2)
    with drawing.styled():
        whole = export.export_all(figures, ["png"])
        monkeypatch.setattr(export, "_export", lambda *job: draw(*job) if os.getpid() == ours else os._exit(1))
        again = export.export_all(figures, ["png"])
    assert list(whole) == list(again) == list("abc")
    assert [files["png"][:4] for files, _ in again.values()] == [b"\x89PNG"] * 3
