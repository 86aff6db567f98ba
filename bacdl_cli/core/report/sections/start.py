"""The method's starts, and their scores."""

from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.runs.read import Record
from bacdl_cli.core.utils.wording import counted


def start_section(record: Record) -> Section:
    """The starts and their scores."""
    ranked = sorted(record.starts.items(), key=lambda pair: -pair[1])
    rows = [(name, f"{score:.3f}") for name, score in ranked]
    finding = f"Of {counted(len(rows), 'start')}, “{ranked[0][0]}” has the best score."
    about = (
        "Each start is a first clustering under another idea of what a cluster is, scored without true labels. "
        "Where two score alike and the labels matter, --resamples shows how firm they are."
    )
    return Section("start", "The starts", [finding], about, table=PageTable(("start", "score"), rows, (0,)))
