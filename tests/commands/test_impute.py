import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.load import load

TABLES = "rna.csv", "protein.csv"


@pytest.fixture
def tables(bacdl, blobs):
    """Two tables, fitted into run. Ten samples lack protein, and one cell of rna is empty."""
    (rna, protein), _ = blobs(widths=(6, 5), apart=3, ratio=0)
    ids = pd.Index(["=first", *(f"s{i:03}" for i in range(1, 120))], name="id")
    rna, protein = pd.DataFrame(rna.round(4), ids).add_prefix("r"), pd.DataFrame(protein.round(4), ids).add_prefix("p")
    rna.iloc[3, 2] = np.nan
    rna.to_csv("rna.csv")
    protein[:110].to_csv("protein.csv")
    assert bacdl("cluster", *TABLES, "-k", 3, "--method", "kmeans", "-o", "run").status == 0
    return rna, protein


def test_the_output_has_every_value_and_says_which_were_observed(bacdl, tables):
    done = bacdl("impute", "run", *TABLES, "-o", "full.npz", "--json")
    (rna, protein), stored = (table.to_numpy() for table in tables), np.load("full.npz")
    assert np.array_equal(stored["cell_mask_0"], ~np.isnan(rna))
    assert np.array_equal(stored["X0"][~np.isnan(rna)], rna[~np.isnan(rna)]) and np.isfinite(stored["X0"]).all()
    assert np.array_equal(stored["X1"][:110], protein[:110])
    assert np.mean((stored["X1"] - protein)[110:] ** 2) < 0.4 * protein.var(0).mean()
    assert stored["mask"].tolist() == [[True, row < 110] for row in range(120)]
    first, second = done.json["views"]
    assert (first["imputed_cells"], second["imputed_samples"], second["held_out"]) == (1, 10, 110)
    assert first["cells_explained"] > 0.6 and second["explained"] > 0.6
    assert len(done.err.splitlines()) == 2 and json.loads(str(stored["record"]))["imputed"] == done.json["views"]


@pytest.mark.parametrize("name", ["full.mat", "full.h5mu", "full.zarr", "full"])
def test_every_format_reads_back_as_the_npz(bacdl, tables, name):
    for target in ("full.npz", name):
        assert f"wrote {target}" in bacdl("impute", "run", *TABLES, "-o", target).out
    paths = [Path(name)] if Path(name).suffix else [Path(name, table) for table in TABLES]
    dataset, stored = load(paths, ReadOptions(mask="none")), np.load("full.npz")
    assert dataset.ids == tuple(tables[0].index) and dataset.views[1].features == tuple(tables[1].columns)
    for r, view in enumerate(dataset.views):
        np.testing.assert_allclose(view.raw(np.arange(120)), stored[f"X{r}"], rtol=1e-15)
    if name == "full":
        assert Path("full/rna.csv").read_text().splitlines()[1].startswith("'=first,")
        assert np.array_equal(pd.read_csv("full/about/mask.csv", index_col=0), stored["mask"])
        assert np.array_equal(pd.read_csv("full/about/cell_mask_rna.csv", index_col=0), stored["cell_mask_0"])
    if name == "full.h5mu":
        data = pytest.importorskip("mudata").read_h5mu(name)
        assert np.array_equal(data["protein"].obs["observed"], stored["mask"][:, 1])
        assert np.array_equal(data["rna"].layers["observed"], stored["cell_mask_0"])


def test_estimates_that_are_only_means_come_with_a_warning(bacdl, blobs, save):
    data = save("noise.npz", blobs(apart=0)[0])
    assert bacdl("cluster", data, "-k", 2, "--method", "kmeans", "-o", "run").status == 0
    assert "warning: the estimates of view X0" in bacdl("impute", "run", data, "-o", "full.npz", "-q").err


def test_an_output_replaces_nothing_unasked(bacdl, tables):
    assert bacdl("impute", "run", *TABLES, "-o", "run/model.npz", "--force").refused("model.npz")
    assert bacdl("impute", "run", *TABLES, "-o", "run", "--force").refused("run")
    assert bacdl("impute", "run", *TABLES, "-o", "full.csv").refused(".npz", "folder")
    assert bacdl("impute", "run", *TABLES, "-o", "full").status == 0
    Path("full/notes.txt").write_text("mine")
    assert bacdl("impute", "run", *TABLES, "-o", "full").refused("--force")
    assert bacdl("impute", "run", *TABLES, "-o", "full", "--force").status == 0
    assert Path("full/notes.txt").read_text() == "mine"
