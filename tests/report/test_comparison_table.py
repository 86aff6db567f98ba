import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

from bacdl_cli.core.analysis.comparison import standings
from bacdl_cli.core.report.comparison import BY_LABELS, Comparison, Pick, Problem, compare
from bacdl_cli.core.report.options import SweepOptions
from bacdl_cli.core.report.page import Page, render
from bacdl_cli.core.report.sweep_data import read_sweep
from bacdl_cli.core.report.sweep_methods import comparison_section
from bacdl_cli.core.report.sweep_page import sweep_page
from bacdl_cli.core.report.tables import comparison_table, latex_table, latex_text, markdown_table

HOSTILE = ["[a]_1 & 50% #$", r"*\input{x}~^", '<b>|"x"--`y', "café β 中\x1b\n2", "}{"]


@pytest.fixture
def hostile():
    """A comparison whose data sets and methods have every awkward name."""
    scores = [[0.9, 0.91, 0.92], [0.5, 0.52, 0.51], [0.95, 0.7, 0.9], [0.99, None, 0.99], [None] * 3]
    row = standings({name: dict(enumerate(own)) for name, own in zip(HOSTILE, scores, strict=True)})
    picks = {HOSTILE[1]: Pick("lambda 1", BY_LABELS)}
    return Comparison("acc", HOSTILE, [Problem(name, "0.5", row, picks) for name in HOSTILE], [" ".join(HOSTILE)])


def cells(markdown):
    return [[cell.strip() for cell in line[2:-2].split(" | ")] for line in markdown.splitlines() if line[:2] == "| "]


def test_markdown_marks_the_best_the_worse_the_picked_and_the_failed(hostile):
    text = markdown_table(comparison_table([hostile]))
    header, _, first, *_, ranks = cells(text)
    assert header[2:5] == [r"\[a\]\_1 & 50% #\$", r"\*\\input{x}\~^", r'&lt;b>\|"x"--\`y']
    assert first[2:] == [
        *(
            "**0.910 ± 0.010**",
            r"0.510 ± 0.010 \*†",
            "<ins>0.850 ± 0.132</ins>",
            "0.990 ± 0.000 (1 of 3 failed)",
            "failed",
        )
    ]
    assert ranks == ["mean rank", "", "**1.00**", "3.00", "<ins>2.00</ins>", "4.00", "5.00"]
    assert "Holm" in text and "† marks the best of several settings, picked with the true labels" in text


def test_latex_is_ascii_with_every_name_escaped(hostile):
    text = latex_table(comparison_table([hostile]))
    assert text.isascii() and r"$\mathbf{0.910} \pm \mathbf{0.010}$ & $0.510 \pm 0.010^{\ast\dagger}$" in text
    assert list(map(latex_text, HOSTILE)) == [
        r"{[}a{]}\_1 \& 50\% \#\$",
        r"{*}\textbackslash{}input\{x\}\textasciitilde{}\textasciicircum{}",
        r"$<$b$>$$|$\texttt{\char34}x\texttt{\char34}-{}-{}\`{}y",
        r"caf\'{e} $\beta$ {[}U+4E2D{]}{[}U+001B{]} 2",
        r"\}\{",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_with_no_package(hostile, tmp_path):
    every_letter = latex_text(" ".join(map(chr, range(0x400))))
    body = f"\\listoftables\n{latex_table(comparison_table([hostile]))}\n{every_letter}"
    (tmp_path / "paper.tex").write_text(f"\\documentclass{{article}}\\begin{{document}}{body}\n\\end{{document}}")
    for _ in range(2):
        done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stdout


def test_the_page_shows_names_as_text_and_the_best_in_bold(hostile):
    html = render(Page("sweep", "", {}, [], [], [comparison_section(hostile)]), {}).decode()
    assert "<strong>0.910\xa0±\xa00.010</strong>" in html and "&lt;b&gt;" in html and "<b>" not in html


@pytest.fixture
def study(bacdl, blobs, save):
    """Two data sets with true labels and one without, by a tuned method, the baseline and one of the user's."""
    for seed, name in enumerate(("a_1.npz", "=b.npz", "c.npz")):
        views, classes = blobs(apart=0.6, ratio=0, seed=seed)
        save(name, views, **({} if name == "c.npz" else {"y": classes}))
    Path("_my.py").write_text("def fit(views, k, seed):\n    return [i % k for i in range(120 - seed)]\n")
    flags = ("--method", "cbg,kmeans,_my.py:fit", "--lambda", "0.1,100", "--missing-ratio", "0.1,0.6", "-k", 3)
    done = bacdl("sweep", "--each", "a_1.npz", "=b.npz", "c.npz", *flags, "--seeds", "0,1", "--max-iter", 3, "-o", "s")
    assert "Traceback" not in done.err
    return pd.read_csv("s/results.csv")


def test_a_study_of_several_data_sets_gets_its_table_and_a_panel_for_each(bacdl, study):
    done = bacdl("report", "s", "--table", "markdown", "--metric", "NMI")
    header, _, *rows, ranks = cells(done.out)
    assert header == ["data set", "missing ratio", "cbg", "kmeans", r"\_my.py:fit"]
    assert [row[:2] for row in rows] == [[name, ratio] for name in ("a_1", "=b") for ratio in ("0.1", "0.6")]
    runs = study.query("dataset == 'a_1' and missing_ratio == 0.6 and method == 'cbg'")
    picked = runs[runs["lambda"] == runs.groupby("lambda")["acc"].mean().idxmax()]["nmi"]
    assert f"{picked.mean():.3f} ± {picked.std():.3f}" in rows[1][2] and "†" in rows[1][2] and "†" not in rows[1][3]
    assert rows[1][4].endswith("(1 of 2 failed)") and ranks[4] == "3.00"
    assert "Left out for lack of true labels: c." in done.out
    assert "warning: 6 of 48 runs failed" in done.err and not Path("s/report.html").exists()

    sweep = read_sweep(Path("s"))
    assert [problem.picks["cbg"].mark for problem in compare(sweep, "quality").problems] == list("††††‡‡")
    page = sweep_page(sweep, SweepOptions())
    assert [section.key for section in page.sections] == [
        *("comparison", "critical-difference", "by-missing-ratio", "by-lambda", "best", "time-memory"),
        *("convergence", "view-weights", "failed"),
    ]
    figure = page.sections[2].figure
    assert [(axes.get_title(), axes.get_ylabel()) for axes in figure.axes] == [
        *(("a_1", "Accuracy"), ("=b", "Accuracy"), ("c", "Quality"))
    ]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["cbg", "kmeans", "_my.py:fit"]


def test_a_sweep_of_format_1_has_its_table_and_its_page(bacdl):
    shutil.copytree(Path(__file__).parents[1] / "sweep/format-1", "s")
    assert cells(bacdl("report", "s", "--table", "markdown").out)[2] == ["blobs", "0.3", "0.944 ± 0.000 †"]
    cell = bacdl("report", "s", "--format", "svg", "--json").json["comparison"]["cells"][0]
    assert (cell["method"], cell["runs"], cell["picked"]) == ("cbg", 2, "lambda 0.1")
    assert bacdl("report", "s", "--table", "word").refused("latex or markdown")
    assert bacdl("report", "s", "--table", "latex", "--metric", "auc").refused("--metric takes")
    assert bacdl("report", "s", "--table", "latex", "--metric", "pac").refused("--resamples")
    assert bacdl("report", ".", "--table", "latex").refused("not a sweep folder")


@pytest.fixture
def four_sets(bacdl, blobs, save):
    for seed in range(4):
        views, classes = blobs(apart=0.5, ratio=0, seed=seed)
        save(f"set{seed}.npz", views, y=classes)
    grid = ("--method", "kmeans,cbg,paper", "--missing-ratio", "0.1,0.6", "--seeds", "0,1", "--max-iter", 3)
    assert bacdl("sweep", "--each", *(f"set{seed}.npz" for seed in range(4)), *grid, "-o", "s").status == 0
    return pd.read_csv("s/results.csv").pivot_table("acc", "dataset", "method")


def test_ranks_and_wins_are_counted_over_the_data_sets(bacdl, four_sets):
    ranks = bacdl("report", "s", "--reference", "cbg", "--format", "svg", "--json").json["ranks"]
    assert ranks["mean"] == pytest.approx(four_sets.rank(axis=1, ascending=False).mean().to_dict())
    assert ranks["friedman_p"] == pytest.approx(stats.friedmanchisquare(*four_sets.T.to_numpy()).pvalue)
    # Demšar's table has q = 2.343 for three methods.
    assert ranks["critical_difference"] == pytest.approx(2.343 * (3 * 4 / (6 * 4)) ** 0.5, abs=1e-3)
    wins = {duel["against"]: duel["wins"] for duel in ranks["against"]}
    assert wins == {other: (four_sets.cbg > four_sets[other]).sum() for other in ("kmeans", "paper")}
    assert bacdl("report", "s", "--reference", "NEMO").refused("one of the methods")

    header, _, *rows = cells(bacdl("report", "s", "--table", "markdown", "--methods-in", "rows").out)
    assert header == ["missing ratio", "method", "set0", "set1", "set2", "set3", "mean rank"]
    assert [row[:2] for row in rows] == [[r, name] for r in ("0.1", "0.6") for name in ("kmeans", "cbg", "paper")]


def test_quoted_scores_are_read_as_papers_print_them_and_enter_no_paired_test(bacdl, four_sets):
    def table(*lines, header="Dataset;Missing ratio;Method;ACC"):
        Path("q.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
        return bacdl("report", "s", "--add", "q.csv", "--table", "markdown")

    done = table("SET0;0,1;Deep;99,9 ± 1,2", "set1;60%;cbg;0.2", "set2;0.1;Deep;-", "other;0.1;Deep;50")
    header, _, first, _, _, fourth, *_ = cells(done.out)
    assert header[5:] == ["Deep (quoted)", "cbg (quoted)"] and "left out 1 row" in done.err
    assert first[5] == "**0.999 ± 0.012**" and "\\*" not in "".join(first) and fourth[6] == "0.200"
    assert table("set0;0.1;Deep;80", "set1;0.1;Deep;0.8").refused("all in percent")
    assert table("set0;0.1;Deep;0.8", "set0;0.1;Deep;0.7").refused("given twice")
    assert table("set0;0.1;Deep;0.8", "set0;0.1;DEEP.;0.7").refused("given twice")
    assert table("set0;50;Deep;0.8").refused("from 0 to 1")
    assert table("set0;0.1;Deep;good").refused("is not a score")
    assert table("other;0.1;Deep;0.8").refused("no row", "set0")
    assert table("set0;Deep;0.8", header="dataset;method;acc").refused("needs the columns")
