"""Why runs failed."""

from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.report.saved_sweep import SavedSweep

LISTED = 12


def failed_section(sweep: SavedSweep) -> Section:
    """The commonest errors, and where they were."""
    results = sweep.results
    varied = [column for column in ("dataset", "method") if results[column].nunique() > 1]
    errors = sorted(results[~results["ok"]].groupby("error", sort=False), key=lambda group: -len(group[1]))
    rows = [
        (f"{len(runs):,}", *(joined(runs[column].unique(), 3) for column in varied), error)
        for error, runs in errors[:LISTED]
    ]
    header = ("runs", *("data set" if column == "dataset" else column for column in varied), "error")
    about = "The commonest errors; results.csv has each run's. A mean covers only the runs that succeeded."
    return Section("failed", "Failed runs", [], about, table=PageTable(header, rows, range(1, len(header))))
