"""A run's tables for a paper, as CSV: the annotations by cluster, and every test."""

from collections.abc import Iterator, Sequence

import numpy as np

from bacdl_cli.core.analysis.associations import LEVELS, Association
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.report.tested import Tested
from bacdl_cli.core.utils.spreadsheet import csv_bytes


def manuscript_tables(study: Tested, labels: Array, names: Sequence[str]) -> dict[str, bytes]:
    """The files by name; none for what was not tested."""
    tables, record = {}, study.record()
    if tests := [test for test in study.tests if not test.column.technical]:
        sizes = ["samples", "", *np.bincount(labels + 1, minlength=len(names) + 1)[1:].tolist(), "", ""]
        rows = [row for test in tests for row in _characteristics(test, labels, len(names))]
        tables["characteristics.csv"] = csv_bytes([["characteristic", "level", *names, "p", "test"], sizes, *rows])
    for name, records in (("associations", record["associations"]), ("cox", (record["survival"] or {}).get("cox"))):
        if records:
            tables[f"{name}.csv"] = csv_bytes([records[0].keys(), *(row.values() for row in records)])
    return tables


def _characteristics(test: Association, labels: Array, k: int) -> Iterator[list[object]]:
    """Counts with their share of the cluster's known values, or the median with the quartiles."""
    column, known = test.column, test.column.known()
    members = [known & (labels == cluster) for cluster in range(k)]
    rows: dict[str, list[object]] = {}
    if test.categorical:
        levels, codes = column.categories(LEVELS)
        for at, level in enumerate(levels):
            rows[level] = [f"{(n := np.sum(codes[m] == at))} ({n / m.sum():.0%})" if m.any() else "" for m in members]
    else:
        quartiles = [np.quantile(column.values[m], [0.5, 0.25, 0.75]) if m.any() else () for m in members]
        rows["median (quartiles)"] = ["{:.4g} ({:.4g} to {:.4g})".format(*q) if len(q) else "" for q in quartiles]
    if (unknown := ~known & (labels >= 0)).any():
        rows["(unknown)"] = np.bincount(labels[unknown], minlength=k).tolist()
    for at, (level, cells) in enumerate(rows.items()):
        yield [column.name, level, *cells, *(("", "") if at else (float(f"{test.p:.3g}"), test.test))]
