"""How large the clusters are, and how sure their labels."""

import numpy as np
from matplotlib.ticker import EngFormatter

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import WIDE
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import percent
from bacdl_cli.core.runs.read import SavedRun
from bacdl_cli.core.utils.spreadsheet import from_text

DOUBTFUL_CHANCE, DOUBTFUL_LEAD = 0.7, 0.2
LISTED = 10


def _is_probability(run: SavedRun) -> bool:
    return run.record.version > 1 and run.record.method == "bacdl"


def doubtful_below(run: SavedRun) -> float:
    """The confidence under which a label counts as doubtful."""
    return DOUBTFUL_CHANCE if _is_probability(run) else DOUBTFUL_LEAD


def sizes_section(run: SavedRun) -> Section:
    """The clusters' sizes and confidence."""
    k, sizes = run.record.k, run.sizes
    each = np.split(run.confidence[np.argsort(run.labels, kind="stable")][-sizes.sum() :], np.cumsum(sizes)[:-1])
    low, median, high = np.transpose([np.quantile(some if len(some) else np.nan, [0.25, 0.5, 0.75]) for some in each])
    figure, (left, right) = drawing.panels(WIDE, 2.4, 2, 2 if k <= 30 else 1)
    colours = drawing.colours(k)
    left.bar(range(k), sizes, color=colours)
    left.yaxis.set_major_formatter(EngFormatter(sep=""))
    right.vlines(range(k), low, high, colors=colours.tolist(), linewidth=2)
    right.scatter(range(k), median, s=28 if k <= 30 else 12, color=colours, clip_on=False)
    right.set_ylim(0, 1)
    for axes, name in ((left, "samples"), (right, "confidence")):
        axes.set(xlabel="cluster", ylabel=name, xlim=(-0.6, k - 0.4))
        drawing.name_columns(axes, list(map(drawing.short, run.names)))
    least = int(np.nanargmin(median))
    findings = [
        f"The clusters hold from {sizes.min():,} to {sizes.max():,} samples."
        if np.ptp(sizes)
        else f"Every cluster holds {sizes[0]:,} samples.",
        f"The least sure is cluster {run.names[least]}, with a median confidence of {median[least]:.2f}.",
    ]
    meaning = (
        "Confidence is the estimated chance that a sample belongs to its cluster."
        if _is_probability(run)
        else "Confidence, from 0 to 1, is how far a sample's cluster leads the runner-up, lowered when the sample "
        "lacks views. It ranks samples and is not a probability."
    )
    about = f"{meaning} A dot is the median; its line spans the middle half."
    return Section("clusters", "Sizes and confidence", findings, about, figure)


def doubtful_section(run: SavedRun, classes: list[str] | None, codes: Array | None) -> Section:
    """The labelled samples with the lowest confidence; with their true class, if that is known."""
    confidence = np.where(run.labels >= 0, run.confidence, np.inf)
    placed, count = int(run.sizes.sum()), int((confidence < doubtful_below(run)).sum())
    rows = []
    for i in np.argsort(confidence, kind="stable")[: min(LISTED, placed)]:
        row = [from_text(str(run.cells[i])), [*run.names, "-1"][run.labels[i]], f"{confidence[i]:.3f}"]
        if classes is not None and codes is not None:
            row.append(classes[codes[i]] if codes[i] >= 0 else "unknown")
        rows.append(row)
    header = ["sample" if run.record.has_ids else "row, from 0", "cluster", "confidence", "true class"]
    share = f"{count:,} of {placed:,} samples ({percent(count / placed)})" if count else "no sample"
    findings = [f"Confidence is under {doubtful_below(run)} for {share}."]
    about = "The samples with the lowest confidence. labels.csv in the run folder has every sample's."
    table = PageTable(header[: len(rows[0])], rows, (0, 3))
    return Section("doubtful", "Most doubtful samples", findings, about, table=table)
