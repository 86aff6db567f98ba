"""Packed tables, comments, workbooks and Parquet."""

import gzip
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import Font

from bacdl_cli.core.io.tables import files
from bacdl_cli.core.io.tables import grid as records
from bacdl_cli.core.utils.errors import InputError


def pack(frame, path, **how):
    if str(path).endswith(".zst"):
        Path(path).write_bytes(pytest.importorskip("pyarrow").compress(frame.to_csv(**how).encode(), "zstd"))
    else:
        frame.to_csv(path, **how)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "zst", "tar", "tar.gz", "tar.xz", "GZ"])
def test_packed(suffix, frame, read, holds):
    pack(frame, f"rna.tsv.{suffix}", sep="\t")
    dataset = read(f"rna.tsv.{suffix}")
    assert holds(dataset, frame)
    assert (dataset.name, dataset.views[0].name) == ("rna", "rna")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "zst", "tar.gz"])
def test_a_packed_table_that_is_cut_off_is_refused(suffix, refusal):
    path = Path(f"a.csv.{suffix}")
    pack(pd.DataFrame(np.random.default_rng(0).random((9000, 1))), path, index=False)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert "truncated" in refusal(path)


def test_packed_files_that_are_no_table(frame, refusal):
    with zipfile.ZipFile("two.zip", "w") as archive:
        archive.writestr("a.csv", frame.to_csv())
        archive.writestr("b.csv", frame.to_csv())
    assert "exactly one file" in refusal("two.zip")
    Path("d.mat.gz").write_bytes(gzip.compress(b"MATLAB"))
    assert "unpack it first" in refusal("d.mat.gz")
    frame.to_csv("plain.csv.gz", compression=None)
    assert "damaged" in refusal("plain.csv.gz")


def test_the_limit_holds_for_what_a_file_unpacks_to(refusal, monkeypatch):
    asked = []

    def limit(size, where):
        asked.append(size)
        if size > 1e8:
            raise InputError(f"{where} is too large")

    monkeypatch.setattr(files, "require_memory", limit)
    monkeypatch.setattr(files, "_TELLING_BYTES", 1 << 20)
    Path("a.csv.gz").write_bytes(gzip.compress(b"0," * (1 << 19)) * 1000)
    assert "unpacked, is too large" in refusal("a.csv.gz")
    assert len(asked) < 5


@pytest.mark.parametrize("turn", [False, True])
def test_text_beyond_memory_waits_on_disk(turn, frame, read, holds, monkeypatch):
    monkeypatch.setattr(records, "IN_MEMORY", 100)
    frame = frame.rename(lambda name: name + "é" * 130)
    (frame.T if turn else frame.assign(site="x")).to_csv("a.csv", index_label=False)
    assert holds(read("a.csv", samples_in="columns" if turn else "rows"), frame)


COMMENTED = {
    "as wide as the table": lambda t: "#Name,P,Q,R,S,T\n#STRING" + ",NUMBER" * 5 + "\n#1,1,1,1,1,1\n" + t,
    "more than the rows": lambda t: "## a line; of a tool's\n" * 150 + t,
    "an open quote": lambda t: '# 5" disks\n' + t,
    "padded": lambda t: "#version 2.4,,,,,\n" + t,
    "within and below": lambda t: t.replace("K-07", "# checked, twice\nK-07") + "#end\n",
    "a marked header": lambda t: "# made today\n#Sample ID" + t[2:],
    "saved by a spreadsheet": lambda t: '"#Name, in full",P,Q,R,S,T\n#1,1,1,1,1,1\n' + t,
}


@pytest.mark.parametrize("how", COMMENTED)
def test_comments(how, frame, read, holds):
    Path("a.csv").write_text(COMMENTED[how](frame.to_csv()))
    assert holds(read("a.csv"), frame)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("marked", [3, 24])
def test_ids_that_begin_with_a_hash_are_no_comments(header, marked, frame, read):
    frame.index = [f"{'#' * (row < marked)}m{row}" for row in range(24)]
    frame.to_csv("a.csv", header=header)
    assert read("a.csv").ids == tuple(frame.index)


def workbook(frame, **cells):
    frame.to_excel("a.xlsx", engine="openpyxl")
    book = openpyxl.load_workbook("a.xlsx")
    for address, value in cells.items():
        book.active[address] = value
    book.active["XFD50000"].font = Font(bold=True)
    book.save("a.xlsx")


def test_formatting_and_na_in_a_workbook(frame, read, holds):
    workbook(frame, C3="#N/A")
    frame.iloc[1, 1] = np.nan
    assert holds(read("a.xlsx"), frame)


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"C3": "=B3*2"}, "cell C3 is a formula"),
        ({"A4": "#REF!"}, "cell A4 holds the spreadsheet error #REF!"),
        ({"D1": "#NAME?"}, "cell D1"),
        ({"F25": "#DIV/0!"}, "cell F25"),
        ({"A4": "#N/A"}, "line 4 has no ID"),
        ({"ZZ40000": "x"}, "cell ZZ40000 lies far outside"),
    ],
)
def test_a_workbooks_faults_are_named(cells, words, frame, refusal):
    workbook(frame, **cells)
    assert words in refusal("a.xlsx")


def test_faults_in_columns_that_are_not_read(frame, read, holds):
    workbook(frame, C3="=B3*2", D3="#REF!")
    assert holds(read("a.xlsx", ignore_columns="q,r"), frame[["p", "s", "t"]])
    assert holds(read("a.xlsx", columns="p"), frame[["p"]])


def store_results(results):
    """Write into the formulas what a spreadsheet program would."""
    with zipfile.ZipFile("a.xlsx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    sheet = members["xl/worksheets/sheet1.xml"].decode().replace("<v></v>", "<v />").replace("<v/>", "<v />")
    for address, (kind, value) in results.items():
        cell = f'<c r="{address}"><f>1</f><v /></c>'
        assert cell in sheet
        sheet = sheet.replace(cell, f'<c r="{address}" t="{kind}"><f>1</f><v>{value}</v></c>')
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        for name, content in (members | {"xl/worksheets/sheet1.xml": sheet}).items():
            archive.writestr(name, content)


def test_calculated_formulas(frame, read, refusal, holds):
    workbook(frame, B2="=1", C2="=1", D2="=1")
    store_results({"B2": ("n", 2.5), "C2": ("str", ""), "D2": ("e", "#N/A")})
    frame.iloc[0, :3] = 2.5, np.nan, np.nan
    assert holds(read("a.xlsx"), frame)
    workbook(frame, B2="=1", B3="=1")
    store_results({"B2": ("n", 0), "B3": ("n", 0)})
    assert "cell B2 is a formula" in refusal("a.xlsx")


def test_a_column_of_errors_in_text_is_no_annotation(frame, refusal):
    frame.assign(q="#REF!").to_csv("a.csv")
    assert "line 2, column 3 holds the spreadsheet error #REF!" in refusal("a.csv")


PARQUET = {
    "index": lambda f: f,
    "unnamed index": lambda f: f.rename_axis(None),
    "ID column": lambda f: f.reset_index(),
    "genes down the side": lambda f: f.T.rename_axis("gene"),
    "nullable": lambda f: f.convert_dtypes(),
    "numbers as text": lambda f: f.astype({"p": str}),
    "long": lambda f: f.rename_axis(index="sample", columns="feature").stack().rename("value").reset_index(),
}


@pytest.mark.parametrize("how", PARQUET)
def test_parquet(how, frame, read, holds):
    frame.iloc[3, 2] = np.nan
    PARQUET[how](frame).to_parquet("a.parquet")
    assert holds(read("a.parquet"), frame)


def test_parquet_columns_have_a_tables_roles(frame, read, holds):
    frame.index = pd.Index(range(2**60, 2**60 + 24), name="id")
    site = pd.Categorical(["x", "y", None] * 8)
    frame.assign(site=site, label=pd.array([1, 2, None] * 8), seen=pd.Timestamp("2020-01-02")).to_parquet("a.parquet")
    dataset = read("a.parquet")
    assert holds(dataset, frame.rename(str))
    assert (dataset.class_names, dataset.annotations["site"][:3].tolist()) == (("1", "2"), ["x", "y", ""])


def test_parquet_refusals(frame, refusal, monkeypatch):
    frame.to_parquet("a.parquet")
    Path("b.parquet").write_bytes(Path("a.parquet").read_bytes()[:-20])
    assert "damaged" in refusal("b.parquet")
    about = SimpleNamespace(num_rows=10**12, num_columns=100, num_row_groups=0)
    monkeypatch.setattr("bacdl_cli.core.io.tables.frames.read_metadata", lambda path: about)
    assert "GB of memory" in refusal("a.parquet")
