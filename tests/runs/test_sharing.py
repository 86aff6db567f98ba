"""What a run folder, a report and a completed file say about people, and how inputs must be linked."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bacdl_cli.core.data.personal import storable

ROWS = np.arange(90)
COLUMNS = {
    "who": [f"Ilse Varga {row}" for row in ROWS],
    "patientName": [f"Ilse Varga {row // 3}" for row in ROWS],
    "contact": [f"iv{row % 4}@example.org" for row in ROWS],
    "remark": ["none"] * 89 + ["sister of Ilse Varga"],
    "case": 70_012_345.0 + 7 * ROWS,
    "stage": np.array(["I", "II", "III"])[ROWS % 3].tolist(),
    "age": 30.0 + ROWS * 7 % 50,
    "total_counts": 1e6 + 977.0 * ROWS,
}
ANNOTATIONS = {name: np.array(cells, object if isinstance(cells, list) else float) for name, cells in COLUMNS.items()}


def test_only_testable_columns_are_stored_and_names_become_numbers():
    kept = storable(ANNOTATIONS)
    assert set(ANNOTATIONS) - set(kept) == {"who", "case"}
    assert all(kept[name] is ANNOTATIONS[name] for name in ("stage", "age", "total_counts"))
    assert kept["patientName"].tolist() == [f"#{row // 3 + 1}" for row in ROWS]
    assert set(kept["remark"]) == {"none", "#1"}


def test_nothing_that_is_written_names_anybody(bacdl, blobs):
    stored = {f"annotation_{at}": np.array(cells) for at, cells in enumerate(COLUMNS.values())}
    np.savez("plain.npz", X0=blobs((30, 30, 30), ratio=0)[0][0])
    bacdl("preprocess", "plain.npz", "-o", "ours.npz")
    np.savez("d.npz", **np.load("ours.npz"), **stored, annotation_names=list(COLUMNS))
    pd.DataFrame(COLUMNS).to_csv("known.csv", index=False)
    assert "no others: patientName, contact, remark, stage" in bacdl("cluster", "d.npz", "-k", 3, "-o", "out/run").err
    assert bacdl("impute", "out/run", "d.npz", "-o", "out/full").status == 0
    assert bacdl("report", "out/run", "--format", "svg").status == 0
    assert bacdl("report", "out/run", "--annotations", "known.csv:patientName", "-o", "out/more.html").status == 0
    written = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert b"III" in written and not [word for word in (b"Varga", b"example.org", b"70012352") if word in written]


@pytest.mark.parametrize(("links", "status"), [(3, 2), (25, 0)])
def test_a_few_colliding_ids_do_not_join_two_experiments(bacdl, links, status):
    rng = np.random.default_rng(0)
    for name, first in (("a", 0), ("b", 500 - links)):
        rows = np.arange(first, first + 500)
        x = 5 * np.eye(4)[rows % 4] + rng.normal(size=(500, 4))
        pd.DataFrame(x, [f"c{row}" for row in rows]).add_prefix(name).to_csv(f"{name}.csv")
    done = bacdl("cluster", "a.csv", "b.csv", "-k", 4, "--no-save")
    assert done.status == status and (not status or done.refused("only 3 samples of 997", "--stack", "--id-pattern"))
