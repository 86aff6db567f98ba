"""AnnData files as views, and the MuData files that cannot be joined."""

import sys
from dataclasses import replace

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from bacdl_cli.core.io.common.options import Input, ReadOptions
from bacdl_cli.core.io.load import load

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def any_type_of_text():
    with anndata.settings.override(allow_write_nullable_strings=True):
        yield


@pytest.fixture
def members(small):
    obs = pd.DataFrame({"celltype": np.array(list("xyz"))[small.y], "depth": np.arange(14)}, small.ids)
    return [
        anndata.AnnData(x, obs, pd.DataFrame(index=[f"{stem}g{at}" for at in range(x.shape[1])]))[seen].copy()
        for x, seen, stem in zip(small.views, small.mask.T, "abc", strict=True)
    ]


def test_files_are_joined_on_their_names(small, members, read):
    members[1].X = sparse.csc_matrix(members[1].X)
    for member, name in zip(members, "abc", strict=True):
        member[::-1].copy().write_h5ad(f"{name}.h5ad")
    dataset = read("a.h5ad", "b.h5ad", "c.h5ad")
    assert small.matches(dataset)
    assert list(dataset.annotations) == ["depth"]
    assert dataset.annotations["depth"].tolist() == list(map(int, dataset.ids))
    assert [view.name for view in read("a.h5ad", "b.h5ad", "c.h5ad", views="c,a").views] == ["c", "a"]


def test_beside_tables(small, members, read):
    members[0].to_df().rename_axis("id").to_csv("a.csv")
    members[1].write_h5ad("b.h5ad")
    members[2].to_df().T.to_csv("c.csv")
    dataset = read("a.csv", "b.h5ad", "c.csv", labels="none")
    assert small.matches(dataset, labels=False)
    members[0].to_df().assign(label=small.y[small.mask[:, 0]]).rename_axis("id").to_csv("a.csv")
    dataset = read("a.csv", "b.h5ad", labels="celltype")
    assert (dataset.class_names, dataset.views[0].width) == (("x", "y", "z"), 5)


@pytest.mark.parametrize(("forms", "pattern"), [(("p-{}", "P.{}", "p-{}"), None), (("{}-a", "{}-b", "{}-c"), r"\d+")])
def test_modalities_that_spell_their_samples_differently(forms, pattern, small, members, read):
    for member, form in zip(members, forms, strict=True):
        member.obs_names = list(map(form.format, member.obs_names))
    mudata.MuData(dict(zip("abc", members, strict=True))).write("d.h5mu")
    dataset = read("d.h5mu", id_pattern=pattern)
    assert small.matches(replace(dataset, ids=tuple(name[-3:] for name in dataset.ids)))


def test_layers(members, read, refusal):
    members[0].layers["counts"] = sparse.csr_matrix(np.round(members[0].X))
    members[0].write_h5ad("a.h5ad")
    members[1].write_h5ad("b.h5ad")
    mudata.MuData({"a": members[0], "b": members[1]}).write("d.h5mu")
    own = Input.of("a.h5ad").under(ReadOptions(layer="counts"))
    for dataset in (read("d.h5mu", layer="counts"), load([own, "b.h5ad"])):
        np.testing.assert_array_equal(dataset.views[0].take(np.arange(11)).toarray(), np.round(members[0].X))
        assert not dataset.views[1].is_sparse
    assert "no layer raw in a.h5ad, but counts" in refusal("a.h5ad", layer="raw")


def test_obs_gives_batches_and_a_measurement_is_no_label(members, read):
    members[0].obs = pd.DataFrame({"y": np.arange(11) ** 2, "lane": [1, 2] * 5 + [1]}, members[0].obs_names)
    members[0].write_h5ad("a.h5ad")
    dataset = read("a.h5ad", batch="lane")
    assert dataset.labels is None
    assert dataset.batches.tolist() == ["1", "2"] * 5 + ["1"]


def test_row_numbers_are_no_ids(small, read, refusal):
    whole = [anndata.AnnData(x) for x in small.views]
    mudata.MuData(dict(zip("abc", whole, strict=True))).write("same.h5mu")
    assert read("same.h5mu").mask.all()
    mudata.MuData({"a": whole[0], "b": whole[1][small.mask[:, 1]].copy()}).write("subset.h5mu")
    np.testing.assert_array_equal(read("subset.h5mu").mask[:, 1], small.mask[:, 1])
    mudata.MuData({name: anndata.AnnData(x) for name, x in zip("abc", small.present(), strict=True)}).write("d.h5mu")
    assert "only row numbers, in different counts" in refusal("d.h5mu")
    whole[0].write_h5ad("a.h5ad")
    pd.DataFrame(small.views[1], pd.Index(small.ids, name="id")).add_prefix("f").to_csv("b.csv")
    assert "a.h5ad does not" in refusal("a.h5ad", "b.csv")


def test_sets_of_samples_are_no_views(members, read, refusal):
    one, other = members[0][:6].copy(), members[0][5:].copy()
    mudata.MuData({"one": one, "other": other}, axis=1).write("d.h5mu")
    assert "axis 1" in refusal("d.h5mu")
    assert read("d.h5mu", views="other").ids == tuple(other.obs_names)
    one.write_h5ad("one.h5ad")
    other.write_h5ad("other.h5ad")
    assert "the same features" in refusal("one.h5ad", "other.h5ad")


@pytest.mark.parametrize(("name", "library"), [("d.h5ad", "anndata"), ("d.h5mu", "mudata"), ("d.zarr", "zarr")])
def test_an_absent_extra_gives_the_install_command(name, library, refusal, monkeypatch, tmp_path):
    (tmp_path / name).write_text("content")
    monkeypatch.setitem(sys.modules, library, None)
    assert f"pip install {library}" in refusal(name)
