"""Files that ``preprocess`` wrote in format 1 open in every release. Never write them again; add new ones."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import zscore

FROZEN = Path(__file__).with_name("frozen")
RNA = [[1, 2.5], [3, -4], [5, 0.125]]
WORDS = [[0, 1.5, 0], [2, 0, -3], [0, 0, 0]]


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize(("stem", "normalized"), [("format1", "none"), ("format1_paper", "paper")])
def test_format_1(stem, normalized, suffix, read):
    dataset = read(FROZEN / (stem + suffix))
    assert dataset.normalized == normalized
    assert dataset.ids == ("007", "=1+1", "Zoë", "s4")
    assert (dataset.labels.tolist(), dataset.class_names) == ([1, 0, -1, 1], ("ant", "bee"))
    assert dataset.mask.tolist() == [[True, True], [True, False], [False, True], [True, True]]
    assert [(view.name, view.features) for view in dataset.views] == [("rna", ("u", "v")), ("words", ("a", "b", "c"))]
    rna, words = (view.take(np.flatnonzero(view.observed)) for view in dataset.views)
    if normalized == "none":
        assert (rna.tolist(), words.toarray().tolist()) == (RNA, WORDS)
        assert dataset.views[1].all_zero.tolist() == [False, False, False, True]
    else:
        np.testing.assert_allclose(rna, softmax(zscore(RNA), axis=1), rtol=1e-6)
        np.testing.assert_allclose(words, softmax(zscore(WORDS), axis=1), rtol=1e-6)
