"""Masks, round trips, digests and the paper's normalisation, over generated datasets."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse, special, stats

from bacdl_cli.core.data.checks import check_clusterable
from bacdl_cli.core.data.dataset import digest
from bacdl_cli.core.data.missing import SCHEMES, hide_views, missing_shares
from bacdl_cli.core.data.normalize import PaperScaling
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.io.writers.export import write_dataset
from bacdl_cli.core.utils import parallel as blocks
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.spreadsheet import as_text, from_text

quick = settings(
    derandomize=True,
    database=None,
    max_examples=60,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
NAMES = st.text("ab7 0=-'é字", min_size=1, max_size=4)


def observed_values(view):
    rows = view.take(np.flatnonzero(view.observed))
    return rows.toarray() if view.is_sparse else rows


@st.composite
def datasets(draw):
    n, v = draw(st.integers(1, 12)), draw(st.integers(1, 4))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    views = {}
    for name in draw(st.lists(NAMES, min_size=v, max_size=v, unique=True)):
        x = rng.integers(-2, 3, (n, draw(st.integers(1, 12)))).astype(draw(st.sampled_from("fd")))
        x[rng.random(n) < 0.3] = np.nan
        views[name] = sparse.csr_array(x) if draw(st.booleans()) else x
    dataset = from_arrays(views)
    if draw(st.booleans()):
        classes = draw(st.lists(NAMES, min_size=1, max_size=min(n, 3), unique=True))
        labels = np.append(np.arange(len(classes)), rng.integers(-1, len(classes), n - len(classes)))
        named = [replace(view, features=tuple(f"f{at}" for at in range(view.width))) for view in dataset.views]
        ids = tuple(draw(st.lists(NAMES, min_size=n, max_size=n, unique=True)))
        dataset = replace(dataset, views=tuple(named), labels=labels, class_names=tuple(classes), ids=ids)
    return dataset


@pytest.mark.parametrize("name", ["d.npz", "d.mat"])
@quick
@given(dataset=datasets())
def test_round_trip(name, dataset, read, tmp_path):
    write_dataset(dataset, tmp_path / name)
    back = read(name)
    np.testing.assert_array_equal(back.mask, dataset.mask)
    np.testing.assert_array_equal(back.labels, dataset.labels)
    assert (back.ids, back.class_names) == (dataset.ids, dataset.class_names)
    for ours, theirs in zip(back.views, dataset.views, strict=True):
        assert (ours.name, ours.features, ours.is_sparse) == (theirs.name, theirs.features, theirs.is_sparse)
        np.testing.assert_array_equal(observed_values(ours), observed_values(theirs))
        assert (ours.values.data if ours.is_sparse else ours.values).flags.aligned


@quick
@given(st.integers(30, 90), st.integers(2, 6), st.floats(0.01, 1), st.sampled_from(SCHEMES), st.integers(0, 99))
def test_hiding_meets_the_ratio_or_is_impossible(n, v, ratio, scheme, seed):
    dataset = from_arrays([np.ones((n, 1))] * v)
    total = n * v if scheme == "entries" else n
    count = round(ratio * total)
    if {"samples": False, "views": (n - count) * v < n, "entries": total - count < n}[scheme]:
        with pytest.raises(InputError, match="at most"):
            hide_views(dataset, ratio, scheme, seed)
        return
    hidden = hide_views(dataset, ratio, scheme, seed)
    assert hidden.mask.any(1).all()
    assert missing_shares(hidden.mask)[scheme] == pytest.approx(count / total)
    assert scheme != "views" or ((~hidden.mask).sum(0) == count).all()
    assert hidden.views[0].values is dataset.views[0].values
    assert dataset.mask.all()
    np.testing.assert_array_equal(hide_views(dataset, ratio, scheme, seed).mask, hidden.mask)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_gaps_that_are_there_count_towards_the_ratio(scheme, small):
    dataset = from_arrays(small.filled(np.nan))
    ratio = 9 / 14
    mask = hide_views(dataset, ratio, scheme, 0).mask
    assert missing_shares(mask)[scheme] == pytest.approx(ratio)
    assert mask.any(1).all()
    assert not (mask & ~small.mask).any()
    assert (mask != hide_views(dataset, ratio, scheme, 1).mask).any()
    assert hide_views(dataset, 0, scheme, 0) is dataset
    with pytest.raises(InputError, match="below"):
        hide_views(dataset, 0.1, scheme, 0)


def test_hidden_values_do_not_reach_the_fill(small):
    small.views[0][::2, 0] = np.nan
    view = hide_views(from_arrays(small.views), 0.5, "views", 0).views[0]
    assert view.fill[0] == pytest.approx(np.nanmean(small.views[0][view.observed, 0]))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_the_scan_finds_each_kind_of_row_across_blocks(kind, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 4)
    x = np.array([[1, 2], [0, 0], [np.nan] * 2, [np.nan, 4], [1e-30, 0], [3e38, 0], [0, 0]], np.float32)
    with blocks.threads(2):
        view = from_arrays([kind(x)]).views[0]
    assert np.flatnonzero(~view.observed).tolist() == [2]
    assert np.flatnonzero(view.all_zero).tolist() == [1, 6]
    assert observed_values(view)[2] == pytest.approx([6e37, 4])
    assert np.isnan(x[3, 0])


def test_digest_follows_what_a_fit_sees(small, read):
    def of(views, mask=small.mask, y=small.y):
        np.savez("d.npz", **{f"X{r}": x for r, x in enumerate(views)}, mask=mask, y=y)
        return digest(read("d.npz"))

    plain = of(small.views)
    assert plain == of(small.filled(np.nan)) == of(small.filled(np.inf), y=small.y[::-1])
    assert plain != of(small.views, mask=small.mask[::-1])
    small.views[2][0, 0] += 1
    assert plain != of(small.views)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_paper_scaling_is_z_score_then_softmax(kind, small, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 10)
    x, seen = small.filled(np.nan)[0], small.mask[:, 0]
    x[seen, 1], x[seen, 2] = 0.1, x[seen, 2] + 1e9
    view = from_arrays([kind(x)]).views[0]
    z = np.insert(stats.zscore(np.delete(x[seen], 1, axis=1)), 1, 0, axis=1)
    result = PaperScaling.fit(view).apply(view.take(np.flatnonzero(seen)))
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, special.softmax(z, axis=1), rtol=1e-5)


def test_data_frames_are_joined_by_index(small):
    frames = [pd.DataFrame(x, small.ids)[seen][::-1] for x, seen in zip(small.views, small.mask.T, strict=True)]
    dataset = from_arrays(dict(zip("abc", frames, strict=True)))
    assert small.matches(dataset, labels=False)
    assert dataset.ids[0] == "013"
    assert (dataset.views[1].name, dataset.views[1].features) == ("b", ("0", "1", "2", "3"))


@pytest.mark.parametrize(
    ("views", "words"),
    [
        ([], "no views"),
        (np.ones((3, 2)), r"pass \[X\]"),
        ([np.ones(3)], "not a matrix"),
        ([np.ones((3, 2)), np.ones((4, 2))], "X0 has 3, view X1 has 4"),
        ([np.full((3, 2), np.inf)], "infinite"),
        ([np.ones((3, 2)) * 1j], "complex"),
        ([pd.DataFrame({"a": ["x"]})], "column 'a'"),
        ([pd.DataFrame({"a": [1, 2]}, ["p", "p"])], "duplicate"),
    ],
)
def test_bad_arrays(views, words):
    with pytest.raises(InputError, match=words):
        from_arrays(views)


def test_what_can_be_clustered():
    def with_mask(*views):
        return from_arrays([np.where(np.array(seen)[:, None], 1.0, np.nan) for seen in views])

    check_clusterable(with_mask([1, 1, 0, 0, 0], [0, 0, 1, 1, 0], [0, 1, 1, 0, 0]))
    with pytest.raises(InputError, match="2 samples only in X0, X2; 1 sample only in X1"):
        check_clusterable(with_mask([1, 1, 0], [0, 0, 1], [0, 1, 0]))
    with pytest.raises(InputError, match="X1 has no observed sample"):
        check_clusterable(with_mask([1, 1], [0, 0]))


@quick
@given(st.text("=+-@\t\r'a7", max_size=4))
def test_text_is_never_a_formula_and_comes_back(cell):
    assert not as_text(cell).startswith(tuple("=+-@\t\r"))
    assert from_text(as_text(cell)) == cell


def test_the_sample_files_hold_one_dataset(sample_data, read):
    tables = [sample_data / f"{name}.csv" for name in ("pixels", "fourier", "profiles")]
    joined = read(*tables, labels=str(sample_data / "digit_labels.csv"))
    assert [notice.partition(": ")[0] for notice in read(*tables).notices] == list(map(str, tables))
    for name in ("digits.mat", "digits.npz"):
        dataset = read(sample_data / name)
        np.testing.assert_array_equal(dataset.mask, joined.mask)
        assert [dataset.class_names[c] for c in dataset.labels] == [joined.class_names[c] for c in joined.labels]
        for ours, theirs in zip(dataset.views, joined.views, strict=True):
            np.testing.assert_array_equal(observed_values(ours), observed_values(theirs))
