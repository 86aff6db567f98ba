"""The commands and code that the documentation shows are run as typed."""

import io
import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

from bacdl_cli.commands.app import app

ROOT = Path(__file__).parents[1]
README, RECIPES = ROOT / "README.md", ROOT / "docs" / "recipes.md"
TUTORIAL = ROOT / "docs" / "tutorial.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md")), ROOT / "sample_data" / "README.md"]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def code_blocks(page, language):
    """The text of a Markdown page's fenced blocks in this language."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    """The lines of a page's ``sh`` blocks that start with ``bacdl``."""
    lines = "".join(code_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("bacdl ")]


ON_THE_SAMPLE = [page for page in PAGES if any("sample_data/" in line for line in commands(page))]


def split(line):
    """A line's words, with ``a{b,c}`` written out as a shell does."""
    words = []
    for word in shlex.split(line, comments=True):
        braces = re.fullmatch(r"(\S*)\{(\S+,\S+)\}(\S*)", word)
        words += [braces[1] + part + braces[3] for part in braces[2].split(",")] if braces else [word]
    return words


def run_line(bacdl, line):
    """Run ``bacdl`` commands joined by ``|`` or ``&&``, perhaps with ``> FILE``. All must succeed."""
    words, stdin = [], ""
    for word in [*split(line), "&&"]:
        if word not in ("|", "&&"):
            words.append(word)
            continue
        *args, target = words if ">" in words else [*words, ">", None]
        assert (args[0], args[-1]) == ("bacdl", ">"), line
        done = bacdl(*args[1:-1], stdin=stdin)
        assert done.status == 0, f"{line}\n{done.err}"
        if target:
            Path(target).write_text(done.out, encoding="utf-8")
        words, stdin = [], done.out if word == "|" else ""
    return done


def needs_the_readers_own(line):
    """Whether the line names a file, folder or scheduler that neither the repository nor an earlier line gives."""
    words = split(line)
    for before, word in pairwise(words):
        is_folder = before in ("report", "predict", "impute", "evaluate") and not word.startswith("-")
        is_input = before not in ("-o", "--output", ">") and (is_folder or re.search(r"\w\.[a-z]\w+(:|$)", word))
        if is_input and not word.startswith(("sample_data/", "bacdl-runs/")) and not Path(word.split(":")[0]).exists():
            return True
    return "--scheduler" in words


@pytest.fixture
def run_page(bacdl, sample_data):
    """Run a page's commands in order, beside a copy of sample_data/. Gives each line's result.

    Lines that need the reader's own files are left out, and so are the sweeps of minutes that ask for several jobs.
    """
    shutil.copytree(sample_data, "sample_data")
    return lambda page: {
        line: run_line(bacdl, line)
        for line in commands(page)
        if not needs_the_readers_own(line) and not re.search("^bacdl sweep .* --jobs", line)
    }


def write_studies():
    """The files that the recipes name, each with three classes."""
    rng, classes = np.random.default_rng(0), np.arange(150) % 3
    ids = pd.Index([f"P{row}" for row in range(150)], name="patient")

    def table(prefix, width):
        x = 4 * (np.arange(width) % 3 == classes[:, None]) + rng.normal(size=(150, width))
        return pd.DataFrame(x, ids, [f"{prefix}{at}" for at in range(width)])

    rna = table("G", 30).T.rename_axis("gene")
    rna.iloc[:, :100].to_csv("rna.tsv", sep="\t")
    table("prot", 12)[20:110].to_csv("protein.csv")
    pd.DataFrame({"subtype": np.array(list("ABC"))[classes]}, ids)[:9].query("subtype != 'C'").to_csv("known.csv")
    return table("G", 30), table("CD", 9)[:100]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("recipe", RECIPES.read_text(encoding="utf-8").split("\n## ")[1:], ids=lambda text: text[:12])
def test_a_recipe_runs_as_typed(bacdl, sample_data, recipe):
    shutil.copytree(sample_data, "sample_data")
    rna, adt = write_studies()
    if ".h5mu" in recipe:
        anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
        anndata.settings.allow_write_nullable_strings = True
        mudata.MuData({"rna": anndata.AnnData(rna), "adt": anndata.AnnData(adt)}).write("cells.h5mu")
    Path("recipe.md").write_text(recipe, encoding="utf-8")
    done = {line: run_line(bacdl, line) for line in commands(Path("recipe.md"))}
    assert done and not any("warning" in done[line].err for line in done if "study" not in line)
    assert all(len(set(result.labels)) == 3 for line, result in done.items() if line.startswith("bacdl cluster"))


def test_a_line_may_pipe_and_redirect(bacdl, sample_data):
    shutil.copy(sample_data / "digits.npz", ".")
    line = "bacdl cluster digits.npz --method kmeans --no-save | bacdl evaluate - --truth digits.npz > scores  # note"
    run_line(bacdl, line)
    assert Path("scores").read_text().startswith("accuracy")


def test_the_readme_commands_run_without_a_warning(run_page):
    done = run_page(README)
    assert "cluster" in {line.split()[1] for line in done}
    assert not any("warning" in result.err for result in done.values())


def test_the_readme_set_up_lines_cluster_the_sample_and_are_what_ci_runs(bacdl, run_page):
    first, second = (block.strip() for block in code_blocks(README, "sh")[:2])
    assert len(run_line(bacdl, first.rpartition(".venv/bin/")[2]).labels) == 600
    assert second in (ROOT / ".ci" / "run").read_text()


@pytest.mark.parametrize(
    "page", [page for page in ON_THE_SAMPLE if page not in (README, RECIPES, TUTORIAL)], ids=name_of
)
def test_a_pages_examples_on_the_sample_run(run_page, page):
    assert run_page(page)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name_of)
def test_every_example_has_only_commands_and_flags_that_exist(page):
    known = typer.main.get_command(app).commands
    for line in commands(page):
        for before, word in pairwise(split(line)):
            if before == "bacdl" and not word.startswith("-"):
                flags = {flag for option in known[word].params for flag in (*option.opts, *option.secondary_opts)}
            elif before != "bacdl" and re.match("--?[a-z]", word):
                assert word.partition("=")[0] in {*flags, "--help", "-h"}, line


def test_the_python_examples_run(run_page):
    names = {}
    exec("".join(code_blocks(ROOT / "docs" / "python.md", "python")), names)
    assert any(hasattr(value, "labels_") for value in names.values())


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_tutorial_shows_what_its_commands_give(run_page):
    *_, scores = run_page(TUTORIAL).values()
    (shown,) = [block for block in code_blocks(TUTORIAL, "text") if block.startswith("labels ")]
    real, printed = (pd.read_csv(io.StringIO(text), sep=r"\s+", index_col=0) for text in (scores.out, shown))
    pd.testing.assert_frame_equal(real, printed, atol=0.03)
    assert {"map.pdf", "k-splits.pdf"} <= {path.name for path in Path("digits/report-figures").iterdir()}
