"""A config says what the flags would."""

import shutil
from pathlib import Path

import pytest

from bacdl_cli.core.io.common.options import Input, ReadOptions
from bacdl_cli.core.runs.config import READ_KEYS, config_text, picked, read_config
from bacdl_cli.core.utils.errors import InputError

KEYS = ("input", "output", "seed", "view_weights", *READ_KEYS)


@pytest.fixture
def config(tmp_path):
    def read(text):
        (tmp_path / "c.yaml").write_text(text, "utf-8")
        return read_config(tmp_path / "c.yaml", KEYS)

    return read


@pytest.mark.parametrize("name", ["2024_01_15", "007", "NO", "1.10", "1e3", "2024-01-15", "0x1F", "true", "12:30"])
def test_names_stay_as_typed(name, config, tmp_path):
    asked = config(f"output: {name}\ninput: [{name}]\nsheet: [{name}]\nlabels: {name}\n")
    assert [asked["output"], *asked["input"]] == [tmp_path / name] * 2
    assert ReadOptions(**picked(asked, READ_KEYS)) == ReadOptions(sheet=name, labels=name)


def test_values_are_converted_as_flags_are(config):
    asked = config("header: No\nfold: 010\nindex-base: 0\nmask:\nseed: null\nlabels: 'null'\n")
    assert ReadOptions(**asked) == ReadOptions(header=False, fold=10, index_base=0, labels="null")


@pytest.mark.parametrize("weights", ["a=2,007=0.5", "[a=2, 007=0.5]", "{a: 2, 007: 0.5}"])
def test_view_weights_in_any_form(weights, config):
    assert config(f"view-weights: {weights}") == {"view_weights": "a=2,007=0.5"}


def test_inputs_with_flags_of_their_own(config, tmp_path):
    asked = config(
        "input:\n- a.csv\n- &b {file: b.txt, name: 1, columns: [LFQ *, x], header: yes}\n- {<<: *b, name: c}\n"
    )
    own = ReadOptions(columns="LFQ *,x", header=True)
    assert asked["input"] == [
        tmp_path / "a.csv",
        Input(tmp_path / "b.txt", own, "1"),
        Input(tmp_path / "b.txt", own, "c"),
    ]
    assert asked["input"][1].without({"header"}).options == ReadOptions(columns="LFQ *,x")


def test_what_is_written_reads_back(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs = [tmp_path / "007", Input(tmp_path / "b.txt", ReadOptions(id_pattern=r"^[^-]+: \d{2}#", fold=2), "null")]
    options = ReadOptions(labels="NO", header=False, index_base=0, batch="about.csv:lane 1", sheet="~")
    asked = config(config_text(inputs, options, {"seed": 3}))
    assert (asked["input"], asked["seed"]) == (inputs, "3")
    located = options.given() | {"batch": (f"{tmp_path}/about.csv:lane 1",)}
    assert picked(asked, READ_KEYS).keys() == located.keys()
    assert ReadOptions(**picked(asked, READ_KEYS)).given() == located


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed: 1\nseed: 2", "given twice"),
        ("seed: [[1]]", "flat list"),
        ("input: [{name: a}]", "{file:"),
        ("input: [{file: a.csv, colums: x}]", "did you mean columns"),
        ("input: [{file: a.csv, header: maybe}]", "true or false"),
        ("[a]: 1", "not valid YAML"),
        ("- seed", "keys and values"),
    ],
)
def test_refusals(text, words, config):
    with pytest.raises(InputError, match=r"c\.yaml") as caught:
        config(text)
    assert words in str(caught.value)


@pytest.mark.parametrize("method", ["cbg", "paper"])
def test_a_released_config_repeats_its_run(method, bacdl):
    shutil.copytree(Path(__file__).parent / "format-1", "old", ignore=shutil.ignore_patterns("models"))
    labels = [line.split(",")[1] for line in Path(f"old/{method}/labels.csv").read_text().splitlines()[1:]]
    assert bacdl("cluster", "--config", f"old/{method}/config.yaml", "--no-save").out.split() == labels
