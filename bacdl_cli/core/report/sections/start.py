"""Which of the method's starts won."""

from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.runs.read import Record
from bacdl_cli.core.utils.wording import counted


def start_section(record: Record) -> Section:
    """The starts and their scores."""
    rows = [(name, f"{score:.3f}", "kept" * (name == record.start)) for name, score in record.starts.items()]
    finding = f"Of {counted(len(rows), 'start')}, the fit kept “{record.start}”."
    about = (
        "Each start is a first clustering under another idea of what a cluster is, scored without true labels. "
        "Where two score alike and the labels matter, --resamples shows how firm they are."
    )
    return Section("start", "The start", [finding], about, table=PageTable(("start", "score", ""), rows, (0, 2)))
