import io
import sys
from pathlib import Path

import pandas as pd
import pytest
from rich.table import Table
from rich.text import Text

from bacdl_cli.commands import console as output
from bacdl_cli.commands.console import tolerate_any_encoding

HOSTILE = "a\x1b]0;title\x07\x9b2J\u202e"


def test_no_command_lets_an_escape_code_in_a_name_through(bacdl, blobs):
    name = f"{HOSTILE}.csv"
    pd.DataFrame(blobs(ratio=0)[0][0]).add_prefix("f").rename(index="s{}".format).to_csv(name, index_label="id")
    for line in (("inspect", name), ("preprocess", name, "-o", f"{HOSTILE}.npz"), ("cluster", f"no{name}")):
        done = bacdl(*line)
        assert "a\\x1b]0;title" in done.out + done.err
        assert not set("\x1b\x07\x9b\u202e") & set(done.out + done.err)
    assert Path(f"{HOSTILE}.npz").exists()


def test_a_terminal_keeps_our_colours_and_its_columns(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    table = Table("view", "n", box=None)
    table.add_row("\x1b[2J", "1")
    table.add_row("rna", "2")
    output.out().print(table, Text("\x1b[2J", "bold"))
    header, first, second, last = capsys.readouterr().out.splitlines()
    assert "\x1b[1m" in header and last == "\x1b[1m\\x1b[2J\x1b[0m"
    assert first.startswith(" \\x1b[2J") and len(first) == len(second)


@pytest.mark.parametrize(
    ("encoding", "shown"), [("ascii", "### +-1 \\xe9"), ("latin-1", "### ±1 é"), ("utf-8", "███ ±1 é")]
)
def test_a_bar_is_a_bar_in_any_encoding(monkeypatch, encoding, shown):
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), encoding))
    tolerate_any_encoding()
    for console, stream in ((output.out(), sys.stdout), (output.err(), sys.stderr)):
        console.print("███ ±1 é")
        assert stream.buffer.getvalue().decode(encoding) == shown + "\n"
