from dataclasses import fields

import numpy as np

from bacdl_cli.commands.options import InputFlags
from bacdl_cli.core.io.common.options import ReadOptions


def test_every_read_option_has_a_flag():
    assert [*(field.name for field in fields(InputFlags)), "guide"] == [field.name for field in fields(ReadOptions)]


def test_json(bacdl):
    np.savez("d.npz", X0=[[1, 2], [0, 0], [np.nan] * 2, [3, 4]], X1=[[1], [2], [3], [np.nan]], y=list("abba"))
    told = bacdl("inspect", "d.npz", "--zero-rows", "observed", "--json").json
    assert (told["samples"], told["classes"], told["class_sizes"]) == (4, 2, {"a": 2, "b": 2})
    assert [(view["name"], view["features"], view["observed"], view["all_zero"]) for view in told["views"]] == [
        ("X0", 2, 3, 1),
        ("X1", 1, 3, 0),
    ]
    assert told["overlap"] == [[3, 2], [2, 3]]
    assert told["patterns"][0] == {"observed": [True, True], "samples": 2}
    assert told["roles"] == {"views": "X0, X1", "labels": "d.npz:y"}
    assert bacdl("inspect", "d.npz", "--json", "--labels", "none").json["classes"] is None


def test_text(bacdl, sample_data):
    done = bacdl("inspect", sample_data / "digits.mat")
    lines = [" ".join(line.split()) for line in done.out.splitlines()]
    assert lines[0] == "600 samples, 3 views, 6 classes"
    assert "pixels 64 449 74.8% 0 columns dense" in lines
    assert "none 300" in lines
    assert done.err == ""


def test_notices_go_to_standard_error_unless_quiet(bacdl):
    np.savez("d.npz", X0=[[1, np.nan], [2, 3]])
    assert "has 1 empty cell" in bacdl("inspect", "d.npz").err
    assert bacdl("inspect", "d.npz", "--quiet").err == ""


def test_what_cannot_be_clustered_is_shown_with_a_warning(bacdl):
    np.savez("d.npz", X0=[[1], [np.nan]], X1=[[np.nan], [1]])
    done = bacdl("inspect", "d.npz", "--json")
    assert "share no view" in done.json["problem"]
    assert done.err.startswith("warning: this cannot be clustered")


def test_bad_input_is_one_line(bacdl, sample_data):
    assert bacdl("inspect", "absent.mat").refused("absent.mat", "no such file")
    assert bacdl("inspect", sample_data / "digits.mat", "--samples-in", "up").refused("--samples-in", "'up'")
