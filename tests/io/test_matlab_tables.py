"""MATLAB's tables keep their row and column names."""

import numpy as np
import pandas as pd
import pytest

from bacdl_cli.core.io.arrays.matlab import mat_io
from bacdl_cli.core.utils.errors import InputError


def save(**variables):
    with mat_io("d.mat") as matio:
        matio.save_to_mat("d.mat", variables, version="v7")


@pytest.fixture
def frames(small):
    ids = [f"p{name}" for name in small.ids]
    return [pd.DataFrame(x, ids).add_prefix(stem) for x, stem in zip(small.views, ("a", "b", "c"), strict=True)]


def test_rows_are_joined_by_name_or_by_an_id_column(small, frames, read):
    a, b, c = (frame[seen] for frame, seen in zip(frames, small.mask.T, strict=True))
    b = b.assign(label=small.y[small.mask[:, 1]].astype(float))[::-1]
    c = c.assign(label=small.y[small.mask[:, 2]].astype(float)).reset_index(names="id")
    save(X1=a, X2=b, X3=c)
    dataset = read("d.mat")
    assert small.matches(dataset)
    assert dataset.views[1].features == ("b0", "b1", "b2", "b3")


def test_text_columns_describe_the_samples(small, frames, read):
    save(rna=frames[0].assign(site=["north", "south"] * 7), protein=frames[1][::-1])
    dataset = read("d.mat", batch="site")
    assert [view.width for view in dataset.views] == [5, 4]
    assert dataset.batches.tolist() == ["north", "south"] * 7
    assert read("d.mat", labels="rna.site").class_names == ("north", "south")
    assert read("d.mat", categorical="site").views[0].width == 7


def test_a_table_that_is_no_view_gives_labels_and_annotations(small, frames, read):
    about = pd.DataFrame({"subtype": np.array(list("xyz"))[small.y], "age": np.arange(14.0)}, frames[0].index)
    save(X1=frames[0], X2=frames[1], X3=frames[2], clinic=about[::-1])
    dataset = read("d.mat")
    assert small.matches(dataset, mask=False)
    assert dataset.annotations["age"].tolist() == list(range(14))


def test_a_bare_vector_follows_only_where_the_order_is_evident(small, frames, read):
    y = small.y[:, None] + 1.0
    save(X1=frames[0], X2=small.views[1].T, X3=frames[2], Y=y)
    assert small.matches(read("d.mat"), mask=False)
    save(X1=frames[0], X2=frames[1][::-1], X3=frames[2], Y=y)
    unsure = read("d.mat")
    assert small.matches(unsure, mask=False, labels=False)
    assert any("pass --labels Y" in notice for notice in unsure.notices)
    assert small.matches(read("d.mat", labels="Y"), mask=False)


def test_a_matrix_cannot_join_tables_in_different_orders(small, frames, refusal):
    save(X1=frames[0], X2=frames[1][::-1], X3=small.views[2])
    assert "d.mat:X3 has no IDs" in refusal("d.mat")


def test_masks_that_are_named_after_their_views_may_be_tables(small, read):
    views = dict(zip(("rna", "protein", "lipid"), small.views, strict=True))
    masks = {f"{name}_mask": pd.DataFrame({"seen": seen}) for name, seen in zip(views, small.mask.T, strict=True)}
    save(**views, **masks, Y=small.y[:, None] + 1.0)
    assert small.matches(read("d.mat"))
    assert read("d.mat", mask="none").mask.all()
    assert read("d.mat", views=("lipid", "rna")).mask.tolist() == small.mask[:, [2, 0]].tolist()


IDS = {
    "row names": lambda mask: mask,
    "a column": lambda mask: mask.reset_index(names="id"),
    "a second column of text": lambda mask: mask.assign(site="north", id=mask.index).reset_index(drop=True),
    "capitals": lambda mask: mask.rename(index=str.upper),
    "a further sample": lambda mask: pd.concat([mask[:1].rename(index=lambda name: "other"), mask]),
}


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("form", ["one table", "a table per view", "a cell of tables", "another file"])
def test_a_mask_with_ids_is_matched_by_them(form, ids, small, frames, read):
    views = dict(zip(("rna", "protein", "lipid"), frames, strict=True))
    mask = pd.DataFrame(small.mask, frames[0].index, list(views))[::-1]
    of_views = {name: IDS[ids](mask[[name]]) for name in views}
    mask = IDS[ids](mask)
    cell = np.empty((1, 3), object)
    for at, name in enumerate(views):
        cell[0, at] = of_views[name]
    masks = {
        "one table": {"mask": mask},
        "a table per view": {f"{name}_mask": of_views[name] for name in views},
        "a cell of tables": {"mask": cell},
        "another file": {},
    }
    save(**views, **masks[form])
    with mat_io("m.mat") as matio:
        matio.save_to_mat("m.mat", {"seen": mask}, version="v7")
    dataset = read("d.mat") if masks[form] else read("d.mat", mask="m.mat")
    assert dataset.mask.tolist() == small.mask.tolist()


def test_a_mask_with_a_column_for_each_sample_is_matched_by_them(small, frames, read):
    mask = pd.DataFrame(small.mask, frames[0].index, list("abc"))[::-1].T
    folds = pd.DataFrame({"train": np.ones(10)}, frames[0].index[:10])
    save(X1=frames[0], X2=frames[1], X3=frames[2], mask=mask, folds=folds)
    assert read("d.mat").mask.tolist() == small.mask.tolist()


def test_a_mask_of_other_samples_is_refused(small, frames, read):
    mask = pd.DataFrame(small.mask, [f"q{row}" for row in range(14)], list("abc"))
    save(X1=frames[0], X2=frames[1], X3=frames[2], mask=mask)
    with pytest.raises(InputError, match="mask has no row for sample 'p"):
        read("d.mat")
    assert read("d.mat", mask="none").mask.all()


def test_tables_without_names_are_matrices(small, read):
    names = [f"Var{at}" for at in range(1, 15)]
    save(**{f"X{r}": pd.DataFrame(x.T, columns=names) for r, x in enumerate(small.views, 1)}, Y=small.y[:, None] + 1.0)
    assert small.matches(read("d.mat"), mask=False)
