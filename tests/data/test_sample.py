from dataclasses import replace

import numpy as np
import pytest

from bacdl_cli.core.data import sampling
from bacdl_cli.core.data.checks import check_clusterable
from bacdl_cli.core.data.dataset import digest
from bacdl_cli.core.data.sampling import learning_sample, subset
from bacdl_cli.core.io.in_memory import from_arrays


@pytest.fixture
def views(monkeypatch):
    monkeypatch.setattr(sampling, "LARGE", 2000)
    monkeypatch.setattr(sampling, "SIZE", 600)
    return list(np.random.default_rng(0).random((3, 10_000, 2)))


def test_the_sample_is_spread_over_the_input_and_depends_on_the_seed(views):
    rows, sample = learning_sample(from_arrays(views), 0)
    assert np.bincount(rows // 2500) == pytest.approx([150] * 4, abs=40)
    assert np.array_equal(sample.views[1].take(np.arange(len(rows))), views[1][rows])
    assert len(np.intersect1d(rows, learning_sample(from_arrays(views), 1)[0])) < 70


def test_rare_views_links_and_batches_are_kept(views):
    views[0][5001:], views[1][:5000], views[2][20:] = np.nan, np.nan, np.nan
    dataset = replace(from_arrays(views), batches=np.where(np.arange(10_000) < 9990, "big", "small"))
    rows, sample = learning_sample(dataset, 0)
    assert {*range(20), 5000, *range(9990, 10_000)} <= set(rows) and len(rows) < 750
    check_clusterable(sample)


def test_samples_in_no_view_do_not_crowd_out_the_others(views):
    views[0][1000:] = np.nan
    assert learning_sample(from_arrays(views[:1]), 0)[1].mask.sum() == pytest.approx(600, abs=60)


def test_the_order_of_the_ids_does_not_move_the_sample(views):
    dataset = replace(from_arrays(views), ids=tuple(map(str, range(10_000))))
    backwards = subset(dataset, np.arange(10_000)[::-1])
    assert learning_sample(dataset, 0)[1].ids == learning_sample(backwards, 0)[1].ids[::-1]


def test_the_digest_moves_with_what_a_fit_sees_and_with_nothing_else(views):
    def with_cell(row, value):
        values = views[0].copy()
        values[row, 1] = value
        return replace(plain, views=(replace(plain.views[0], values=values), *plain.views[1:]))

    views[0][3] = np.nan
    plain = from_arrays(views)
    assert digest(plain) == digest(with_cell(3, 1)) == digest(replace(plain, labels=np.zeros(10_000, int)))
    others = (
        with_cell(9999, 2),
        subset(plain, np.arange(10_000)[::-1]),
        replace(plain, ids=tuple(map(str, range(10_000)))),
        replace(plain, batches=np.full(10_000, "a")),
    )
    assert len({digest(dataset) for dataset in (plain, *others)}) == 5
