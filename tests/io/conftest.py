from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from bacdl_cli.core.io.common.options import Fitted, ReadOptions
from bacdl_cli.core.io.load import load
from bacdl_cli.core.utils.errors import Ambiguous, InputError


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


def with_flags(options, flags):
    """The options after these flags have taken their place in the command."""
    named = {flag[2:].replace("-", "_"): value or True for flag, value in flags.items()}
    return options | ({"header": False} if "no_header" in named else named)


@pytest.fixture
def refusal(read):
    """The one-line message with which ``load`` refuses. Every flag that it offers must lead to a dataset."""

    def follow(paths, options, rounds):
        try:
            return read(*paths, **options)
        except Ambiguous as error:
            assert rounds, f"the flags lead nowhere: {error}"
            return follow(paths, with_flags(options, error.flags), rounds - 1)

    def message(*paths, **options):
        with pytest.raises(InputError) as caught:
            read(*paths, **options)
        error = caught.value
        assert "\n" not in str(error)
        if isinstance(error, Ambiguous):
            assert follow(paths, with_flags(options, error.flags), 1).mask.any()
            # The other ways rest on conditions that this file need not meet, but each must settle the doubt.
            for flags in error.otherwise.values():
                try:
                    read(*paths, **with_flags(options, flags))
                except InputError as later:
                    assert str(later) != str(error)
        else:
            assert "pass --" not in str(error), "a flag is offered without its command"
        return str(error)

    return message
