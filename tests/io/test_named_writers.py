"""The .h5mu file and the folder of tables give back the dataset that was written."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from bacdl_cli.core.data.sampling import subset
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.io.load import load
from bacdl_cli.core.io.writers.export import write_dataset
from bacdl_cli.core.numeric.linalg import dense


@pytest.fixture
def dataset(blobs):
    """The first sample lacks the first view, and the last has no class."""
    (a, b), classes = blobs(widths=(4, 3), ratio=0)
    a[::5], b[1::5] = np.nan, np.nan
    views = from_arrays({"../a": a.astype(np.float32), "b": sparse.csr_array(b)})
    ids, labels = tuple(f"s{i}" for i in range(120, 0, -1)), np.append(classes[:-1], -1)
    return replace(views, ids=ids, labels=labels, class_names=("x", "y", "z"))


@pytest.mark.parametrize("name", ["out.h5mu", "out"])
def test_values_mask_and_classes_come_back(dataset, tmp_path, name):
    write_dataset(dataset, tmp_path / name)
    if Path(name).suffix:
        back = load([tmp_path / name])
    else:
        tables = sorted((tmp_path / name).glob("*.csv"))
        back = load(tables, ReadOptions(labels=f"{tmp_path / name}/about/samples.csv:label"))
    assert [path.name for path in tmp_path.iterdir()] == [name]
    # MuData lists its samples as they first appear in the modalities.
    back = subset(back, np.array([back.ids.index(sample) for sample in dataset.ids]))
    assert np.array_equal(back.mask, dataset.mask)
    assert back.class_names == dataset.class_names and np.array_equal(back.labels, dataset.labels)
    for new, old in zip(back.views, dataset.views, strict=True):
        rows = np.flatnonzero(old.observed)
        np.testing.assert_allclose(dense(new.raw(rows)), dense(old.raw(rows)), rtol=1e-14)
