import numpy as np
import pytest

from bacdl_cli.core.methods.predictors import Prediction
from bacdl_cli.core.runs.labelling import label_rows, share_cells, table_rows


@pytest.mark.parametrize("start", [0, 9_000, 99_990_000, 12_345_678_901])
def test_bulk_rows_are_those_that_python_would_format(start):
    rng = np.random.default_rng(0)
    labels, confidence = rng.integers(-1, 1000, 21_000), rng.random(21_000, np.float32)
    confidence[:5] = 0, 1, 0.99996, 0.03125, 0.00004
    pairs = enumerate(zip(labels.tolist(), confidence.tolist(), strict=True), start)
    expected = [f"{row},{label},{share:.4f}" for row, (label, share) in pairs]
    assert label_rows(start, None, Prediction(labels, confidence, labels)).decode().splitlines() == expected


def test_ids_stay_text_and_an_unknown_share_is_empty():
    rows = table_rows(0, ("a,b", "=1+1", 'é"'), share_cells(np.array([0.5, np.nan, 1])))
    assert rows.decode() == '"a,b",0.5000\n\'=1+1,\n"é""",1.0000\n'
