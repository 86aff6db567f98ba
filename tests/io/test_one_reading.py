"""Every reader and writer agrees on what is missing."""

from pathlib import Path

import numpy as np
import pytest

from bacdl_cli.core.data.dataset import digest
from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.writers.export import write_dataset


@pytest.mark.parametrize("name", ["d.npz", "d.mat", "d.zarr"])
def test_gaps_and_observed_zeros_survive_a_conversion(read, small, name):
    views = small.filled(np.nan)
    views[0][5:9, :2], views[1][7] = np.nan, 0
    np.savez("given.npz", *views)
    given = read("given.npz", zero_rows="observed")
    assert digest(given) != digest(read("given.npz"))
    write_dataset(given, Path(name))
    for before, after in zip(given.views, read(name).views, strict=True):
        rows = np.flatnonzero(before.observed)
        np.testing.assert_array_equal(after.observed, before.observed)
        np.testing.assert_array_equal(after.raw(rows), before.raw(rows))


@pytest.mark.parametrize("word", ["Unknown", "N/A", "[Not Available]", "missing", "not reported"])
def test_a_word_for_missing_is_no_class_and_no_level_in_any_format(read, word):
    cells = [word, *"ABABABABA"]
    np.savez("d.npz", X0=np.arange(20.0).reshape(10, 2) + 1, y=cells, stage=cells)
    Path("d.csv").write_text("id,x,label,stage\n" + "".join(f"s{i},{i}.5,{c},{c}\n" for i, c in enumerate(cells)))
    for dataset in map(read, ("d.npz", "d.csv")):
        assert (dataset.class_names, dataset.labels[0], dataset.annotations["stage"][0]) == (("A", "B"), -1, "")


def test_a_name_is_bookkeeping_by_its_words_and_not_by_its_letters():
    assert all(map(names.is_no_label, ["val_idx", "trainIdx", "trainidx", "folds", "test", "y_pred", "numClass"]))
    assert not any(map(names.is_no_label, ["survival_group", "intestine", "country", "kind", "industry", "class_id"]))


def test_damaged_text_is_refused_and_not_patched(refusal):
    np.savez("d.npz", X0=np.ones((2, 3)), ids=np.array([b"caf\xe9", b"caf\xe8"]))
    assert "not UTF-8" in refusal("d.npz")
