from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from bacdl_cli.core.io.common.options import Fitted, ReadOptions
from bacdl_cli.core.io.load import load
from bacdl_cli.core.utils.errors import InputError


def dense(block):
    return block.toarray() if sparse.issparse(block) else block


@dataclass
class Small:
    """One small incomplete dataset, which the tests write in every layout."""

    views: list
    mask: np.ndarray
    y: np.ndarray

    @property
    def ids(self):
        return [f"{row:03}" for row in range(len(self.y))]

    def filled(self, value):
        return [np.where(seen[:, None], x, value) for x, seen in zip(self.views, self.mask.T, strict=True)]

    def present(self):
        return [x[seen] for x, seen in zip(self.views, self.mask.T, strict=True)]

    def index(self, base=1, missing=False):
        return [np.flatnonzero(seen != missing) + float(base) for seen in self.mask.T]

    def matches(self, dataset, mask=True, labels=True):
        """Whether the dataset holds these samples, in this order or under these IDs."""
        order = np.argsort(dataset.ids) if dataset.ids else np.arange(dataset.samples)
        expected = self.mask if mask else np.ones_like(self.mask)
        np.testing.assert_array_equal(dataset.mask[order], expected)
        for view, x, seen in zip(dataset.views, self.views, expected.T, strict=True):
            np.testing.assert_array_equal(dense(view.take(order[seen])), x[seen])
        if labels:
            np.testing.assert_array_equal(dataset.labels[order], self.y)
        else:
            assert dataset.labels is None
        return True


@pytest.fixture
def small():
    rng = np.random.default_rng(0)
    mask = np.ones((14, 3), bool)
    mask[[0, 4, 9], 0] = mask[[1, 4, 13, 6], 1] = mask[[2, 9], 2] = False
    views = [rng.integers(1, 900, (14, width)) / 8 + 1 / 16 for width in (5, 4, 6)]
    return Small(views, mask, np.arange(14) % 3)


@pytest.fixture
def read(tmp_path, monkeypatch):
    """``load`` with options as keywords, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *paths, widths=None, **options: load(paths, ReadOptions(**options), widths and Fitted(widths))


@pytest.fixture
def refusal(read):
    """The one-line message with which ``load`` refuses."""

    def message(*paths, **options):
        with pytest.raises(InputError) as caught:
            read(*paths, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return message
