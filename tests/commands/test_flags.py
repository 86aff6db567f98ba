"""What holds for the flags of every command."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
import typer

from bacdl_cli.commands.app import COMMANDS, app
from bacdl_cli.commands.options import LISTS

KNOWN = typer.main.get_command(app).commands
ARGUMENTS = {"predict": ["run"], "impute": ["run"]}
REQUIRED = {"preprocess": ["-o", "1"], "impute": ["-o", "1"], "evaluate": ["--truth", "1"]}
GRID = {"lam", "beta", "clusters", "method", "command", "anchors", "missing_ratio", "seeds", "fold"}


def valued(command):
    return [flag for flag in KNOWN[command].params if flag.opts[0].startswith("-") and not flag.is_flag]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_flag_that_is_no_list_is_refused_with_two_values(bacdl, command):
    lists = {*LISTS, "without", "param", "annotations", "added", *(GRID if command == "sweep" else ())}
    for flag in (flag for flag in valued(command) if flag.name not in lists):
        words = *ARGUMENTS.get(command, []), "input", *REQUIRED.get(command, []), flag.opts[0], 1, flag.opts[0], 2
        assert bacdl(command, *words).refused(flag.opts[0], "takes one value", "1", "2")


def test_the_values_of_a_list_add_up(bacdl):
    Path("a.csv").write_text("id,p,q,r\n" + "".join(f"s{i},{i}.5,{i * i}.5,{7 - i}.5\n" for i in range(9)))
    flags = "--ignore-columns", "p", "--ignore-columns", "r", "--json"
    assert bacdl("inspect", "a.csv", *flags).json["views"][0]["features"] == 1
    assert bacdl("inspect", "a.csv", "--header", "--no-header").refused("contradict")


@pytest.mark.parametrize("command", ["cluster", "sweep"])
def test_a_config_takes_every_flag(bacdl, command):
    for flag in KNOWN[command].params:
        if (name := flag.opts[0]).startswith("-") and name != "--config":
            Path("c.yaml").write_text(f"{name[2:]}: no\n")
            assert "unknown key" not in bacdl(command, "--config", "c.yaml").err


def test_the_switches_of_a_config_work(bacdl, blobs, save):
    Path("c.yaml").write_text(f"input: {save('d.npz', blobs()[0])}\nk: 3\nno-save: true\njson: yes\nquiet: true\n")
    done = bacdl("cluster", "--config", "c.yaml")
    assert (np.bincount(done.json["labels"]).tolist(), done.err) == ([40] * 3, "")
    assert sorted(os.listdir()) == ["c.yaml", "d.npz"]


def test_the_help_of_cluster_fits_a_screen_and_inspect_has_the_other_flags(bacdl, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    brief, full = (bacdl(command, "--help").out for command in ("cluster", "inspect"))
    assert len(brief.splitlines()) <= 55
    assert not re.search("<(bool|list)", brief + full)
    assert "--index-base" in full and "--index-base" not in brief
