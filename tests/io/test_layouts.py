"""One dataset in each layout of .mat and .npz reads back to the same arrays; the unclear ones are refused."""

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from bacdl_cli.core.io.arrays.matlab import mat_io

NAN = np.nan
WORDS = np.array(["ant", "bee", "cat"])


def cell(entries):
    row = np.empty((1, len(entries)), object)
    for at, entry in enumerate(entries):
        row[0, at] = entry
    return row


def turned(views):
    return cell([x.T for x in views])


def numbered(pattern, values, start=1):
    return {pattern.format(at): value for at, value in enumerate(values, start)}


def structs(**fields):
    array = np.empty((1, 3), [(name, object) for name in fields])
    for name, values in fields.items():
        array[name] = cell(values)
    return array


INCOMPLETE = {
    "NaN rows": lambda s: {"X": cell(s.filled(NAN)), "Y": s.y + 1},
    "NaN columns": lambda s: {"fea": turned(s.filled(NAN)).T, "gnd": s.y[:, None]},
    "mixed sides": lambda s: {"X": cell([s.filled(NAN)[0].T, *s.filled(NAN)[1:]]), "gt": s.y},
    "index and NaN": lambda s: {
        "data": turned(s.filled(NAN)),
        "index": cell(s.index()),
        "truelabel": cell([s.y + 1] * 3),
        "MissingStatus": np.eye(14, 3),
    },
    "index from 0": lambda s: {"X": cell(s.filled(1e9)), "index": cell(s.index(0)), "Y": s.y},
    "index over infinities": lambda s: {"X": cell(s.filled(np.inf)), "idx": cell(s.index()), "Y": s.y},
    "index of the NaNs": lambda s: {"X": cell(s.filled(NAN)), "index": cell(s.index(1, True)), "Y": s.y},
    "named missing": lambda s: {"X": cell(s.views), "missing_idx": cell(s.index(1, True)), "Y": s.y},
    "numbered index": lambda s: {**numbered("x{}", s.views), **numbered("index{}", s.index()), "Y": s.y},
    "present rows": lambda s: {"X": cell(s.present()), "index": cell(s.index()), "Y": s.y},
    "present columns from 0": lambda s: {"X": turned(s.present()), "index": cell(s.index(0)), "Y": s.y},
    "present rows, unsorted": lambda s: {
        "X": cell([x[::-1] for x in s.present()]),
        "index": cell([rows[::-1] for rows in s.index()]),
        "Y": s.y,
    },
    "present rows and labels": lambda s: {
        "X": cell([sparse.csc_array(x) for x in s.present()]),
        "index": cell(s.index()),
        "Y": cell([s.y[seen] for seen in s.mask.T]),
    },
    "present rows, mixed sides": lambda s: {
        "X": cell([s.present()[0].T, *s.present()[1:]]),
        "index": cell(s.index()),
        "Y": s.y,
    },
    "present rows, mask": lambda s: {"X": cell(s.present()), "mask": s.mask, "Y": s.y},
    "present rows, missing list": lambda s: {"X": cell(s.present()), "ind": cell(s.index(1, True)), "Y": s.y},
    "zero fill": lambda s: {**numbered("V{}", s.filled(0)), "ind": s.mask * 1.0, "label": s.y},
    "zero fill, any name": lambda s: {"X": cell(s.filled(0)), "W": s.mask.T * 1.0, "Y": s.y},
    "zero fill, 1 is missing": lambda s: {"X": cell(s.filled(0)), "M": ~s.mask, "Y": s.y},
    "zero fill, lists of any name": lambda s: {"X": cell(s.filled(0)), "kept": cell(s.index()), "Y": s.y},
    "mask per view": lambda s: {"X": cell(s.views), "mask": cell(list(s.mask.T)), "Y": s.y},
    "sparse": lambda s: {"X": turned(map(sparse.csc_array, s.filled(0))), "mask": s.mask, "Y": s.y},
    "sparse with NaN": lambda s: {"X": turned(map(sparse.csc_array, s.filled(NAN))), "Y": s.y},
    "struct": lambda s: {"views": dict(zip("abc", s.filled(NAN), strict=True)), "labels": s.y},
    "struct of any name": lambda s: {"study": {**dict(zip("abc", s.filled(NAN), strict=True)), "gt": s.y}},
    "all in a struct": lambda s: {"set": {"X": cell(s.views), "y": s.y, "index": cell(s.index())}},
    "struct array": lambda s: {"view": structs(data=s.present(), index=s.index(), name=WORDS), "Y": s.y},
    "cell of structs": lambda s: {"S": cell([{"fea": x} for x in s.filled(NAN)]), "Y": s.y},
    "X10 after X9": lambda s: {**dict(sorted(numbered("X_{}", s.filled(NAN), 9).items())), "truth": s.y},
    "loose names": lambda s: {**dict(zip(["hog", "lbp", "gist"], s.filled(NAN), strict=True)), "Y": s.y},
    "loose names, mask": lambda s: {**dict(zip("abc", s.filled(0), strict=True)), "W": s.mask, "Y": s.y},
    "loose names with digits": lambda s: {
        **dict(zip(["hog", "vgg16", "vgg19"], s.filled(NAN), strict=True)),
        "Y": s.y,
    },
    "joined copy beside": lambda s: {"X": np.hstack(s.views), **numbered("X{}", s.filled(NAN)), "Y": s.y},
    "one-hot": lambda s: {"X": cell(s.filled(NAN)), "Y": np.eye(3)[s.y]},
    "one-hot columns of +1/-1": lambda s: {"X": cell(s.filled(NAN)), "Y": 2 * np.eye(3)[s.y].T - 1},
    "labels side by side": lambda s: {"X": cell(s.filled(NAN)), "Y": np.column_stack([s.y] * 3)},
    "numbered labels": lambda s: {"X": cell(s.filled(NAN)), **numbered("y{}", [s.y] * 3)},
    "labels twice": lambda s: {"X": cell(s.filled(NAN)), "Y": s.y, "gt": s.y + 1, "classes": WORDS},
    "cell of text labels": lambda s: {"X": cell(s.filled(NAN)), "labels": cell(WORDS[s.y].tolist())},
    "cell of number labels": lambda s: {"X": cell(s.filled(NAN)), "labels": cell(s.y.tolist())},
    "labels of any name": lambda s: {"X": cell(s.filled(NAN)), "stage": s.y, "split": s.y % 2},
    "char labels": lambda s: {"X": cell(s.filled(NAN)), "labels": WORDS[s.y]},
}


@pytest.mark.parametrize("layout", INCOMPLETE)
def test_mat_layouts(layout, small, read):
    savemat("d.mat", INCOMPLETE[layout](small))
    assert small.matches(read("d.mat"))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csc_array])
def test_version_7_3(kind, small, read):
    stored = {
        "data": cell([kind(x.T) for x in small.filled(0)]),
        "index": cell([rows[:, None] for rows in small.index()]),
        "truelabel": cell([np.array([word]) for word in WORDS[small.y]]),
    }
    with mat_io("d.mat") as matio:
        matio.save_to_mat("d.mat", stored, version="v7.3")
    dataset = read("d.mat")
    assert small.matches(dataset)
    assert dataset.views[0].is_sparse == (kind is sparse.csc_array)
    assert dataset.class_names == tuple(WORDS)


def test_version_4(small, read):
    savemat("d.mat", {**numbered("X{}", small.filled(NAN)), "Y": small.y * 1.0}, format="4")
    assert small.matches(read("d.mat"))


NPZ = {
    "ours": lambda s: {**numbered("X{}", s.filled(NAN), 0), "y": s.y},
    "view_0": lambda s: {**numbered("view_{}", s.filled(NAN), 0), "labels": WORDS[s.y], "n_views": 3},
    "columns": lambda s: {**numbered("X{}", [x.T for x in s.filled(NAN)]), "y": WORDS[s.y].astype("S")},
    "mask": lambda s: {**numbered("X{}", s.filled(1e9), 0), "mask": s.mask, "y": s.y},
    "present rows": lambda s: {**numbered("X{}", s.present()), **numbered("idx{}", s.index(0)), "y": s.y},
    "positional": lambda s: numbered("arr_{}", [*s.filled(NAN), s.y], 0),
    "Fortran": lambda s: {**numbered("X{}", map(np.asfortranarray, s.filled(NAN))), "y": s.y},
    "big-endian": lambda s: {**numbered("X{}", [x.astype(">f8") for x in s.filled(NAN)]), "y": s.y},
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("layout", NPZ)
def test_npz_layouts(layout, save, small, read):
    save("d.npz", **NPZ[layout](small))
    assert small.matches(read("d.npz"))


def test_one_array_file_per_view(small, read):
    a, b, c = small.filled(NAN)
    np.save("a.npy", a)
    sparse.save_npz("b.npz", sparse.csc_array(b))
    savemat("c.mat", {"colour": c})
    np.save("y.npy", small.y)
    dataset = read("a.npy", "b.npz", "c.mat", labels="y.npy")
    assert small.matches(dataset)
    assert [view.name for view in dataset.views] == ["a", "b", "c"]


def test_array_files_must_not_say_that_their_rows_differ(small, refusal):
    np.savez("a.npz", X=small.views[0], y=small.y)
    np.savez("b.npz", X=small.views[1], y=small.y[::-1])
    assert "different orders" in refusal("a.npz", "b.npz")
    np.savez("b.npz", X=small.views[1], index=np.arange(14)[::-1])
    assert "b.npz:index" in refusal("a.npz", "b.npz")


def test_view_and_class_names(small, read):
    savemat("d.mat", {"X": cell(small.views), "Y": small.y})
    assert [view.name for view in read("d.mat").views] == ["X{1}", "X{2}", "X{3}"]
    names = {"view_meaning": cell(["a", "b", "c"]), "class_meaning": cell(["z", "y", "x"])}
    savemat("d.mat", {"X": cell(small.views), "Y": small.y + 9, **names})
    dataset = read("d.mat")
    assert [view.name for view in dataset.views] == ["a", "b", "c"]
    assert dataset.class_names == ("z", "y", "x")


def test_picked_views_keep_their_own_masks(small, read):
    savemat("d.mat", {"X": cell(small.views), "index": cell(small.index()), "Y": small.y})
    dataset = read("d.mat", views="X{3},X{1}")
    assert [view.width for view in dataset.views] == [6, 5]
    np.testing.assert_array_equal(dataset.mask, small.mask[:, [2, 0]])


def test_folds_apply_only_when_asked_for(small, read, refusal):
    savemat("d.mat", {"X": cell(small.views), "Y": small.y, "folds": cell([small.mask[::-1], small.mask])})
    assert small.matches(read("d.mat"), mask=False)
    assert small.matches(read("d.mat", fold=2))
    assert small.matches(read("d.mat", mask="d.mat:folds", fold=2))
    assert "--fold 1 to 2" in refusal("d.mat", mask="folds")
    assert "--fold 3" in refusal("d.mat", mask="folds", fold=3)


def test_lists_in_another_file_need_their_meaning(small, read, refusal):
    savemat("d.mat", {"X": cell(small.views), "Y": small.y})
    savemat("m.mat", {"S": cell([{"indx": rows} for rows in small.index(1, True)])})
    assert "--index-lists" in refusal("d.mat", mask="m.mat")
    assert small.matches(read("d.mat", mask="m.mat", index_lists="missing"))
    assert "out of range" in refusal("d.mat", mask="m.mat", index_lists="missing", index_base=0)


def test_zero_filled_views_are_missing_unless_a_flag_says_otherwise(small, read):
    savemat("d.mat", {"X": cell(small.filled(0)), "Y": small.y})
    dataset = read("d.mat")
    assert small.matches(dataset)
    np.testing.assert_array_equal(dataset.views[1].all_zero, ~small.mask[:, 1])
    assert "as missing" in dataset.notices[0]
    assert read("d.mat", zero_rows="observed").mask.all()


def test_square_views(small, read, refusal):
    square = np.random.default_rng(0).random((14, 14))
    savemat("d.mat", {"X": cell([square, small.views[0].T])})
    np.testing.assert_array_equal(read("d.mat").views[0].values, square.T)
    savemat("d.mat", {"X": cell([square, square]), "Y": small.y})
    assert "--samples-in" in refusal("d.mat")
    np.testing.assert_array_equal(read("d.mat", samples_in="columns,rows").views[1].values, square)


def test_like_shapes_need_labels_nans_widths_or_a_flag(small, read, refusal):
    savemat("d.mat", {"X": turned([small.views[0]] * 2)})
    assert "--samples-in" in refusal("d.mat")
    assert read("d.mat", widths=[5, 5]).samples == read("d.mat", samples_in="columns").samples == 14
    savemat("d.mat", {"X": turned([small.filled(NAN)[0], small.views[0]])})
    assert read("d.mat").samples == 14


def test_triplets(small, read, refusal):
    views = [sparse.coo_array(x) for x in small.filled(0)[::2]]
    lists = cell([np.column_stack([x.row + 1, x.col + 1, x.data]) for x in views])
    savemat("d.mat", {"X": lists, "Y": small.y})
    for view, x in zip(read("d.mat").views, views, strict=True):
        np.testing.assert_array_equal(view.values.toarray(), x.toarray())
    savemat("d.mat", {"X": lists})
    assert "triplets" in refusal("d.mat")


def test_stacks(small, read, refusal):
    graphs = [x @ x.T for x in small.views]
    savemat("d.mat", {"A": np.dstack(graphs), "Y": small.y})
    dataset = read("d.mat")
    np.testing.assert_array_equal(dataset.views[2].values, graphs[2])
    assert "stack of graphs" in dataset.notices[0]
    savemat("d.mat", {"X": np.arange(14 * 20.0).reshape(14, 4, 5), "Y": small.y})
    assert "14 x 4 x 5" in refusal("d.mat")


def test_a_view_of_one_feature_is_not_dropped(small, read):
    savemat("d.mat", {"views": {"a": small.views[0], "b": small.views[1][:, :1]}, "Y": small.y})
    assert [view.width for view in read("d.mat").views] == [5, 1]
    savemat("d.mat", {"a": small.views[0], "b": small.views[1][:, :1], "Y": small.y})
    assert "did not use b" in read("d.mat").notices[0]


def test_logical_views_are_not_masks(small, read):
    savemat("d.mat", {"X": cell([x > 50 for x in small.views]), "Y": small.y})
    view = read("d.mat").views[1]
    np.testing.assert_array_equal(view.take(np.arange(14)), small.views[1] > 50)


def test_minus_one_is_a_class_only_beside_plus_one(small, read):
    np.savez("d.npz", X0=small.views[0], y=np.where(small.y, 1, -1))
    assert read("d.npz").class_names == ("-1", "1")
    np.savez("d.npz", X0=small.views[0], y=small.y - 1)
    np.testing.assert_array_equal(read("d.npz").labels, small.y - 1)


def test_new_samples_may_be_one_and_lack_views(small, read):
    np.savez("d.npz", X0=small.views[0][:1], X2=np.full((1, 6), NAN))
    dataset = read("d.npz", widths=[5, 4, 6])
    assert [(view.name, view.width) for view in dataset.views] == [("X0", 5), ("X2", 6)]
    assert dataset.mask.tolist() == [[True, False]]
    np.savez("d.npz", X1=small.views[1][0])
    assert read("d.npz", widths=[5, 4, 6]).views[0].values.shape == (1, 4)
    savemat("d.mat", {"data": turned([x[:1] for x in small.views])})
    assert read("d.mat", widths=[5, 4, 6]).mask.shape == (1, 3)


REFUSED = {
    "contradicts the NaNs": lambda s: {"X": cell(s.filled(NAN)), "index": cell(s.index()[::-1])},
    "sample 2 (counting from 1) missing in d.mat:X{1}": lambda s: {
        "X": cell(s.filled(NAN)),
        "index": cell([s.index()[0][1:], *s.index()[1:]]),
    },
    "index 15 of view 1 is out of range": lambda s: {"X": cell(s.views), "index": cell(s.index(2))},
    "more than once": lambda s: {"X": cell(s.views), "index": cell([[1, 1, 2]] * 3)},
    "2 index lists for 3 views": lambda s: {"X": cell(s.views), "index": cell(s.index()[:2])},
    "is for 13 samples": lambda s: {"X": cell(s.views), "mask": s.mask[1:]},
    "--index-lists": lambda s: {"X": cell(s.views), "mask": ~s.mask},
    "X{2} holds complex": lambda s: {"X": cell([s.views[0], s.views[1] * 1j])},
    "X{1} holds an infinite value in sample 1 ": lambda s: {"X": cell(s.filled(np.inf))},
    "X{2} is not a matrix of numbers": lambda s: {"X": cell([s.views[0], "text"])},
    "disagree on the number of samples": lambda s: {"X": cell(s.present())},
    "X1 is 14 x 5, d.mat:X2 is 13 x 5": lambda s: {"X1": s.views[0], "X2": s.views[0][1:]},
    "has 13 labels": lambda s: {"X": cell(s.views), "Y": s.y[1:]},
    "several labellings": lambda s: {"X": cell(s.views), "Y": s.y, "gt": np.sort(s.y)},
    "different orders": lambda s: {"X": cell(s.views), "Y": cell([s.y, s.y, s.y[::-1]])},
    "--labels none": lambda s: {"X": cell(s.views), "Y": s.mask},
    "whole numbers": lambda s: {"X": cell(s.views), "Y": cell([s.y + 0.5] * 3)},
    "several sets of views": lambda s: {"train": cell(s.views), "test": cell(s.views)},
    "holds no views": lambda s: {"folds": cell([s.mask, s.mask])},
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals_name_the_cause(words, small, refusal):
    savemat("d.mat", REFUSED[words](small))
    assert words in refusal("d.mat")


def test_our_layout_is_never_turned_to_make_counts_agree(refusal):
    np.savez("d.npz", X0=np.ones((50, 20)), X1=np.ones((49, 20)))
    assert "X0 has 50, d.npz:X1 has 49" in refusal("d.npz")


def named(pattern, values):
    return dict(zip(map(pattern.format, ("rna", "protein", "image")), values, strict=True))


OTHER_NAMES = {
    "masks named after views": lambda s: {**named("{}", s.views), **named("{}_mask", s.mask.T)},
    "indexes named after views": lambda s: {**named("X_{}", s.present()), **named("idx_{}", s.index(0))},
    "an index behind each view": lambda s: {**numbered("X{}", s.present()), **numbered("X{}_idx", s.index(0))},
    "rows under any name": lambda s: {**numbered("X{}", s.present()), **numbered("ids{}", s.index(0))},
    "a mask under any name": lambda s: {**numbered("X{}", s.present()), "W": s.mask},
    "is_missing": lambda s: {**numbered("X{}", s.views), "is_missing": ~s.mask},
}


@pytest.mark.parametrize("layout", OTHER_NAMES)
def test_marks_under_other_names(layout, small, read):
    np.savez("d.npz", **OTHER_NAMES[layout](small), y=small.y)
    assert small.matches(read("d.npz"))


def test_index_lists_stacked_into_a_matrix(small, read):
    small.mask[6, 1], small.mask[5, 2] = True, False
    np.savez("d.npz", **numbered("X{}", small.present()), index=np.array(small.index(0)), y=small.y)
    assert small.matches(read("d.npz"))


def test_views_in_orders_of_their_own_are_not_matched_by_position(small, read, refusal):
    orders = [np.arange(14), np.arange(14)[::-1], np.arange(14)]
    np.savez("d.npz", **numbered("X{}", small.views), **numbered("index{}", orders), y=small.y)
    assert "--mask none" in refusal("d.npz")
    assert small.matches(read("d.npz", mask="none"), mask=False)
    for ids in (np.array(small.ids), np.arange(1001, 1015)):
        np.savez("d.npz", **numbered("X{}", small.views), **numbered("ids{}", [ids[own] for own in orders]))
        assert "other IDs" in refusal("d.npz")


def test_numeric_ids_are_no_positions(small, read, refusal):
    np.savez("d.npz", **numbered("X{}", small.present()), **numbered("ids{}", small.index(1001)))
    assert "other IDs" in refusal("d.npz")
    np.savez("d.npz", X0=small.views[0], ids=np.arange(1001, 1015))
    assert read("d.npz").ids[:2] == ("1001", "1002")


def test_classes_in_the_cell_of_views(small, read):
    savemat("d.mat", {"data": cell([*small.views, small.y[:, None]])})
    assert "--labels 'data{4}'" in read("d.mat").notices[0]
    assert small.matches(read("d.mat", labels="data{4}"), mask=False)


@pytest.mark.parametrize("shape", [-1, (1, -1)])
def test_one_new_sample_in_named_views(shape, small, read):
    np.savez("d.npz", rna=small.views[0][0].reshape(shape), image=small.views[2][0].reshape(shape))
    views = read("d.npz", widths=[5, 4, 6]).views
    assert {view.name: view.values.tolist() for view in views} == {
        "rna": small.views[0][:1].tolist(),
        "image": small.views[2][:1].tolist(),
    }
